"""One project as one visitor sees it. A page is made away from Airflow's threads, and a failure becomes a page too."""

import asyncio
import logging
import traceback
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from zoneinfo import ZoneInfo

from fastapi import HTTPException, Response

from seamline.config.base import suggest
from seamline.config.loader import PROJECT_FILE, load_project
from seamline.config.project import Project
from seamline.context import Context
from seamline.errors import ConfigError, SeamlineError, explaining_outages
from seamline.status.day import current_day, find_lake
from seamline.status.words import clock
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.names import page_path
from seamline_airflow.pages.access import Visit
from seamline_airflow.pages.rendering import render

_SECONDS = 30
_log = logging.getLogger(__name__)


def open_project(folder: Path) -> Project:
    if not (folder / PROJECT_FILE).exists():
        remedy = "Give the API server the project's folder, at the path where the Dag processor has it."
        raise ConfigError(f"Airflow's API server finds no {PROJECT_FILE} in {folder}", remedy)
    return load_project(folder)


class Site:
    """What a view is given: the project, its lake and the visitor."""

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


@cache
def _workers(project: Path) -> ThreadPoolExecutor:
    """A project's own threads, so that a lake that hangs blocks neither Airflow's API nor another project."""
    return ThreadPoolExecutor(4, f"seamline-pages-{project.name}")


async def show(visit: Visit, view: Callable[..., Response], *arguments: object, seconds: float = _SECONDS) -> Response:
    work = asyncio.get_running_loop().run_in_executor(_workers(visit.folder), _make, visit, view, *arguments)
    try:
        return await asyncio.wait_for(work, seconds)
    except TimeoutError:
        remedy = "Check that Airflow's API server can reach the lake, and the lake's connection."
        return _failure(visit, "The lake is not answering", f"Nothing came within {seconds} seconds.", remedy)


def _make(visit: Visit, view: Callable[..., Response], *arguments: object) -> Response:
    title = "The project cannot be read"
    try:
        with explaining_outages():
            project = open_project(visit.folder)
            title = "The lake cannot be read"
            return view(Site(visit, project), *arguments)
    except HTTPException:
        raise
    except SeamlineError as error:
        return _failure(visit, title, str(error).removesuffix(error.remedy), error.remedy)
    except Exception as error:
        # A library's own message may quote customer data.
        cause = f"Seamline failed unexpectedly ({type(error).__name__})."
        _log.error("%s\n%s", cause, "".join(traceback.format_tb(error.__traceback__)))
        remedy = "The API server's log says where, and `seamline status --debug` may say why."
        return _failure(visit, title, cause, remedy, HTTPStatus.INTERNAL_SERVER_ERROR)


def _failure(
    visit: Visit, title: str, cause: str, remedy: str, status: HTTPStatus = HTTPStatus.SERVICE_UNAVAILABLE
) -> Response:
    return render("error", {"title": title, "cause": cause, "remedy": remedy, "dag_id": visit.dag_id}, status)
