"""The Airflow that lives in a project's `airflow/` folder, and knows nothing of any other on this machine."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seamline.errors import ConfigError

HOST = "127.0.0.1"
_ROLES = ("admin", "op", "user", "viewer")
_INHERITED = ("AIRFLOW_CONN_", "AIRFLOW_VAR_", "AIRFLOW__SECRETS__")
_SQLITE_ARGUMENTS = "seamline_cli.up.sqlite.CONNECT_ARGUMENTS"


class Home:
    def __init__(self, project_folder: Path) -> None:
        self._project_folder = project_folder
        self.folder = project_folder / "airflow"
        self.database = self.folder / "airflow.db"
        self.logins_file = self.folder / "simple_auth_manager_passwords.json.generated"

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Make the folder, and keep other users of it out for as long as any process holds this descriptor."""
        try:
            self.folder.mkdir(exist_ok=True)
            # It has logins, and the key to the connections that are stored beside it.
            self.folder.chmod(0o700)
            (self.folder / ".gitignore").write_text("*\n")
            lock = (self.folder / "lock").open("w")
        except OSError as error:
            remedy = "Airflow keeps its state there: make the project's folder writable."
            raise ConfigError(f"cannot write to {self.folder}: {error.strerror}", remedy) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(f"an Airflow is already running in {self.folder}", "Stop it first.") from None
            yield lock.fileno()

    def logins(self) -> dict[str, str]:
        """The password of each user, who is named after their role. If Airflow made them, it would log them."""
        if not self.logins_file.exists():
            self.logins_file.write_text(json.dumps({role: secrets.token_hex(12) for role in _ROLES}, indent=2))
        return dict(json.loads(self.logins_file.read_text()))

    def location_variables(self) -> dict[str, str]:
        """The environment variables that say where this Airflow is."""
        return {"AIRFLOW_HOME": str(self.folder), "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.database}"}

    def environment(self) -> dict[str, str]:
        """This process's environment, with this Airflow's settings in place of any other's."""
        ours = {
            name: text
            for name, text in os.environ.items()
            if name.startswith(_INHERITED) or not name.startswith("AIRFLOW")
        }
        return ours | {
            **self.location_variables(),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self._project_folder / "dags"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
            # airflow.cfg has these as absolute paths, which are another project's once this one is copied.
            "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(self.folder / "logs"),
            "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY": str(self.folder / "logs/dag_processor"),
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(self.folder / "plugins"),
        }

    def serving_environment(self, port: int) -> dict[str, str]:
        url, environment = f"http://{HOST}:{port}", self.environment()
        unproxied = ",".join(filter(None, (environment.get("no_proxy") or environment.get("NO_PROXY"), HOST)))
        return environment | {
            "SEAMLINE_PROJECT": str(self._project_folder),
            "NO_PROXY": unproxied,
            "no_proxy": unproxied,
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{role}:{role}" for role in _ROLES),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS": _SQLITE_ARGUMENTS,
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS_ASYNC": _SQLITE_ARGUMENTS,
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "30",
            # Airflow's limits are for idle servers. On a busy machine they fail tasks that were doing well.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "180",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "180",
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "240",
            "AIRFLOW__CORE__TASK_SUCCESS_OVERTIME": "300",
            "AIRFLOW__TRIGGERER__RUNNER_HEALTH_CHECK_THRESHOLD": "180",
        }
