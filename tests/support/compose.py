"""Runs the services of docker-compose.yaml as plain processes, with its own commands, settings and health checks.

Only places change: volumes become folders, hosts become 127.0.0.1, and ports become free ones.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg

from tests.support.live import Airflow
from tests.support.loopback import SERVERS, debian_libraries, reserved_port, wait_for
from tests.support.postgres import postgres_programs, running_postgres

REPOSITORY = Path(__file__).parents[2]
_PROGRAMS = SERVERS / "compose/bin"
_PORTS = ("8080", "8787", "5432", "9000", "2022")


def compose_services(folder, *options):
    """As `docker compose config` resolves them, away from any .env of the developer's."""
    shutil.copy(REPOSITORY / "docker-compose.yaml", folder)
    command = [_PROGRAMS / "docker-compose", *options, "config", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


class Stack(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root = root
        self.services = compose_services(root, "--profile", "demo")
        self.ports = {port: str(self.enter_context(reserved_port())) for port in _PORTS}
        self.dot_env = {}
        self._started = {}
        for service in self.services.values():
            for volume in service["volumes"]:
                (root / volume["target"].lstrip("/")).mkdir(parents=True, exist_ok=True)
        shutil.copytree(REPOSITORY / "dags", root / "opt/airflow/dags", dirs_exist_ok=True)

    def up(self, *names):
        """Start these after what they depend on, and wait until they are healthy."""
        for name in names:
            self._start(name)
        for name in names:
            self._await_health(name)

    def airflow(self):
        logins = json.loads((self.root / "secrets/logins.json").read_text())
        return Airflow(self.local("http://api-server:8080"), logins, self.root)

    def local(self, text):
        text = re.sub(rf"0\.0\.0\.0|\b({'|'.join(self.services)})(?=:\d)", "127.0.0.1", text.replace("$$", "$"))
        text = re.sub(rf"\b({'|'.join(_PORTS)})\b", lambda port: self.ports[port[0]], text)
        return re.sub(r"(?<![\w/])/(secrets|project|demo|opt/airflow)\b", rf"{self.root}\g<0>", text)

    def _start(self, name):
        if name in self._started:
            return
        service = self.services[name]
        self.up(*(other for other, how in service.get("depends_on", {}).items() if how["required"]))
        if name == "postgres":
            self._started[name] = None
            self._start_postgres(self._environment(name))
            return
        command = [self.local(word) for word in (service["entrypoint"] or []) + service["command"]]
        with (self.root / f"{name}.log").open("w") as log:
            keeper = [sys.executable, "-P", "-m", "seamline_cli.up.keeper", *command]
            how = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "start_new_session": True}
            process = subprocess.Popen(keeper, cwd=self.root / "project", env=self._environment(name), **how)
        self._started[name] = self.enter_context(process)

    def _start_postgres(self, settings):
        """What its image does with these settings."""
        user, password = settings["POSTGRES_USER"], Path(settings["POSTGRES_PASSWORD_FILE"]).read_text()
        server = self.enter_context(running_postgres(user, password, int(self.ports["5432"])))
        with psycopg.connect(dbname="postgres", user=user, autocommit=True, **server) as admin:
            admin.execute(f"CREATE DATABASE {user}")

    def _await_health(self, name):
        process, log = self._started[name], self.root / f"{name}.log"
        if "healthcheck" not in self.services[name]:
            assert process.wait() == 0, log.read_text()
            return
        kind, *words = map(self.local, self.services[name]["healthcheck"]["test"])

        def is_healthy():
            assert not process or process.poll() is None, log.read_text()
            command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
            return subprocess.run(command, env=self._environment(name), capture_output=True).returncode == 0

        wait_for(is_healthy, log.read_text)

    def _environment(self, name):
        image = re.search(r"^ENV (.*)", (REPOSITORY / "Dockerfile").read_text(), re.MULTILINE)[1]
        settings = dict(pair.split("=") for pair in image.split()) | self.services[name]["environment"]
        path = [Path(sys.executable).parent, _PROGRAMS, postgres_programs(), os.environ["PATH"]]
        machine = {name: text for name, text in os.environ.items() if not name.startswith(("AIRFLOW", "AWS_"))}
        machine |= {"PATH": os.pathsep.join(map(str, path)), "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
        machine["AWS_EC2_METADATA_DISABLED"] = "true"
        if name == "postgres":
            machine |= debian_libraries()
        return machine | self.dot_env | {name: self.local(text) for name, text in settings.items()}
