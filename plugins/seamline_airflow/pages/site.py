"""Who may see a project, and how its pages are made: away from Airflow's threads, with a failure as a page too.

Reading a Dag shows its counts; editing it also shows customers' values.
"""

import asyncio
import json
import logging
import traceback
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache, partial, wraps
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel, Log
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException, Request, Response

from seamline.config.base import suggest
from seamline.config.loader import PROJECT_FILE, load_project
from seamline.context import Context
from seamline.errors import ConfigError, SeamlineError, explaining_outages
from seamline.status.day import current_day, find_lake
from seamline.status.words import clock
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.names import base_url, page_path
from seamline_airflow.pages.dags import daily_dag, project_folder
from seamline_airflow.pages.rendering import render

_SECONDS = 30
_log = logging.getLogger(__name__)


class Site:
    """One project as one visitor sees it. It is opened in the page's own thread, before the view is called."""

    def __init__(self, dag_id: str, folder: Path, user: Any) -> None:
        self.dag_id, self.folder, self.user = dag_id, folder, user
        self.may_edit = _may(user, "PUT", dag_id)

    def open_project(self) -> None:
        if not (self.folder / PROJECT_FILE).exists():
            remedy = "Give the API server the project's folder, at the path where the Dag processor has it."
            raise ConfigError(f"Airflow's API server finds no {PROJECT_FILE} in {self.folder}", remedy)
        self.project, self.now = load_project(self.folder), datetime.now(UTC)

    def open_lake(self) -> None:
        # Not cached properties: in Python 3.11 those share a lock, so one lake that hangs would stop every project.
        self.context = Context(self.project, AirflowConnections(), self.project.today())
        self.lake = find_lake(self.context)
        self.current_day = current_day(self.project, self.lake, self.now)

    def may_clear(self, dag_id: str) -> bool:
        return _may(self.user, "PUT", dag_id, DagAccessEntity.TASK_INSTANCE)

    def audit(self, event: str, **details: object) -> None:
        """Add to Airflow's audit log, which viewers can read: pass no customer's value."""
        with create_session() as session:
            session.add(Log(event, owner=self.user.get_name(), extra=json.dumps(details), dag_id=self.dag_id))

    def require(self, kind: str, name: str, known: Collection[str]) -> None:
        if name not in known:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no {kind} named `{name}`. {suggest(name, known)}")

    def render(self, template: str, **values: object) -> Response:
        common = {
            "dag_id": self.dag_id,
            "project": self.project,
            "may_edit": self.may_edit,
            "has_lake": bool(self.lake),
            "now": self.now,
            "today": self.current_day,
            "path": partial(page_path, self.dag_id),
            "clock": lambda moment, day=None: clock(moment, self.project.timezone, day),
        }
        return render(template, common | values)


def _may(user: Any, method: Literal["GET", "PUT"], dag_id: str, entity: DagAccessEntity | None = None) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    return bool(get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user))


def _reader(dag_id: str, user: GetUserDep) -> Site:
    """Require the right to read the daily Dag. The pages show a whole project, so a courier's Dag is not enough."""
    dag_id = daily_dag(dag_id)
    if not _may(user, "GET", dag_id):
        raise HTTPException(HTTPStatus.FORBIDDEN, "You may not read this project's daily Dag.")
    if not (folder := project_folder(dag_id)):
        raise HTTPException(HTTPStatus.NOT_FOUND, f"Airflow has no Seamline Dag named `{dag_id}`.")
    return Site(dag_id, folder, user)


Reader = Annotated[Site, Depends(_reader)]


def _editor(site: Reader, request: Request) -> Site:
    if not site.may_edit:
        raise HTTPException(HTTPStatus.FORBIDDEN, "This needs the right to edit the Dag.")
    if not _is_from_our_own_page(request):
        raise HTTPException(HTTPStatus.FORBIDDEN, "This form must be sent from Seamline's own page.")
    return site


Editor = Annotated[Site, Depends(_editor)]
"""A visitor who may send forms."""


def _is_from_our_own_page(request: Request) -> bool:
    """A browser sends the login cookie with any site's form, but also says whose form it was."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    # Over plain HTTP there is only the origin. A proxy may have changed the host that we see.
    origin = request.headers.get("origin", "").partition("://")[2]
    return origin in (request.url.netloc, urlsplit(base_url()).netloc)


@cache
def _workers(project: Path) -> ThreadPoolExecutor:
    """A project's own threads, so that a lake that hangs blocks neither Airflow's API nor another project."""
    return ThreadPoolExecutor(4, f"seamline-pages-{project.name}")


def in_own_thread(view: Callable[..., Response], seconds: float = _SECONDS) -> Callable[..., Awaitable[Response]]:
    """Make a view into a route that opens its `site` in the project's threads, and gives up after some seconds."""

    @wraps(view)
    async def route(site: Site, **arguments: object) -> Response:
        work = asyncio.get_running_loop().run_in_executor(
            _workers(site.folder), _make, site, partial(view, **arguments)
        )
        try:
            return await asyncio.wait_for(work, seconds)
        except TimeoutError:
            remedy = "Check that Airflow's API server can reach the lake, and the lake's connection."
            return _failure(site, "The lake is not answering", f"Nothing came within {seconds} seconds.", remedy)

    return route


def _make(site: Site, view: Callable[[Site], Response]) -> Response:
    title = "The project cannot be read"
    try:
        with explaining_outages():
            site.open_project()
            title = "The lake cannot be read"
            site.open_lake()
            return view(site)
    except HTTPException:
        raise
    except SeamlineError as error:
        return _failure(site, title, str(error).removesuffix(error.remedy), error.remedy)
    except Exception as error:
        # A library's own message may quote customer data.
        cause = f"Seamline failed unexpectedly ({type(error).__name__})."
        _log.error("%s\n%s", cause, "".join(traceback.format_tb(error.__traceback__)))
        remedy = "The API server's log says where, and `seamline status --debug` may say why."
        return _failure(site, title, cause, remedy, HTTPStatus.INTERNAL_SERVER_ERROR)


def _failure(site: Site, title: str, cause: str, remedy: str, status: int = HTTPStatus.SERVICE_UNAVAILABLE) -> Response:
    return render("error", {"title": title, "cause": cause, "remedy": remedy, "dag_id": site.dag_id}, status)
