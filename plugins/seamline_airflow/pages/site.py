"""One project, as one visitor sees it during one request."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from zoneinfo import ZoneInfo

from fastapi import HTTPException, Response

from seamline.config.base import suggest
from seamline.config.loader import PROJECT_FILE, load_project
from seamline.config.project import Project
from seamline.context import Context
from seamline.errors import ConfigError
from seamline.status.day import current_day, find_lake
from seamline.status.words import clock
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.links import page_path
from seamline_airflow.pages.access import Visit
from seamline_airflow.pages.rendering import render


def open_project(folder: Path) -> Project:
    if not (folder / PROJECT_FILE).exists():
        remedy = "Give the API server the project's folder, at the path where the Dag processor has it."
        raise ConfigError(f"Airflow's API server finds no {PROJECT_FILE} in {folder}", remedy)
    return load_project(folder)


class Site:
    def __init__(self, visit: Visit, project: Project) -> None:
        self.visit, self.project, self.now = visit, project, datetime.now(UTC)
        self.context = Context(project, AirflowConnections(), self.now.astimezone(ZoneInfo(project.timezone)).date())
        # Not cached properties: in Python 3.11 those share a lock, so one lake that hangs would stop every project.
        self.lake = find_lake(self.context)
        self.current_day = current_day(project, self.lake, self.now)

    def require(self, kind: str, name: str, known: Collection[str]) -> None:
        if name not in known:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no {kind} named `{name}`. {suggest(name, known)}")

    def render(self, template: str, **values: object) -> Response:
        common = {
            "dag_id": self.visit.dag_id,
            "project": self.project,
            "may_edit": self.visit.may_edit,
            "has_lake": bool(self.lake),
            "now": self.now,
            "today": self.current_day,
            "path": partial(page_path, self.visit.dag_id),
            "clock": lambda moment, day=None: clock(moment, self.project.timezone, day),
        }
        return render(template, common | values)
