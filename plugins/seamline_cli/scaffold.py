"""The files that every new project folder gets."""

import json
from pathlib import Path

from seamline.config.project import SQL_FOLDERS, Project
from seamline.errors import ConfigError

_DAG_PATH = "dags/seamline_dag.py"
_DAG_FILE = '''"""The Airflow Dags of the Seamline project in the folder above."""

from pathlib import Path

from seamline_airflow.factory import make_dags

dag, *others = make_dags(Path(__file__).resolve().parent.parent)
'''
_GITIGNORE = "# Customer data and keys stay out of version control.\n/airflow/\n/drops/\n/keys/\n/lake/\n/out/\n"


def json_schema() -> str:
    return json.dumps(Project.model_json_schema(), indent=2, ensure_ascii=False) + "\n"


def write_dag_file(folder: Path) -> Path | None:
    """Give the project a Dag file, unless it has one."""
    file = folder / _DAG_PATH
    if file.exists() or any(b"seamline_airflow" in each.read_bytes() for each in file.parent.rglob("*.py")):
        return None
    file.parent.mkdir(exist_ok=True)
    file.write_text(_DAG_FILE, encoding="utf-8")
    return file


def write_project(folder: Path, files: dict[str, str]) -> None:
    """Write `files` and the common ones, leaving alone any that exist."""
    common = {"seamline.schema.json": json_schema(), _DAG_PATH: _DAG_FILE, ".gitignore": _GITIGNORE}
    try:
        for kind in SQL_FOLDERS:
            (folder / "sql" / kind).mkdir(parents=True, exist_ok=True)
        for name, text in (files | common).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if not (folder / name).exists():
                (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename}: {error.strerror}", "Name another folder.") from error
