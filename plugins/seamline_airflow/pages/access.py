"""Who may see and do what. Reading a Dag shows its counts; editing it also shows customers' values."""

import json
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel, Log
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException, Request

from seamline_airflow.names import base_url
from seamline_airflow.pages.dags import daily_dag, project_folder


@dataclass(frozen=True)
class Visit:
    """A user's request for a page of one project."""

    dag_id: str
    folder: Path
    user: Any
    may_edit: bool

    def may_clear(self, dag_id: str) -> bool:
        return _may(self.user, "PUT", dag_id, DagAccessEntity.TASK_INSTANCE)

    def audit(self, event: str, **details: object) -> None:
        """Add to Airflow's audit log, which viewers can read: pass no customer's value."""
        with create_session() as session:
            session.add(Log(event, owner=self.user.get_name(), extra=json.dumps(details), dag_id=self.dag_id))


def _may(user: Any, method: Literal["GET", "PUT"], dag_id: str, entity: DagAccessEntity | None = None) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    return bool(get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user))


def _reader(dag_id: str, user: GetUserDep) -> Visit:
    """Require the right to read the daily Dag. The pages show a whole project, so a courier's Dag is not enough."""
    dag_id = daily_dag(dag_id)
    if not _may(user, "GET", dag_id):
        raise HTTPException(HTTPStatus.FORBIDDEN, "You may not read this project's daily Dag.")
    if not (folder := project_folder(dag_id)):
        raise HTTPException(HTTPStatus.NOT_FOUND, f"Airflow has no Seamline Dag named `{dag_id}`.")
    return Visit(dag_id, folder, user, _may(user, "PUT", dag_id))


Reader = Annotated[Visit, Depends(_reader)]


def _editor(visit: Reader, request: Request) -> Visit:
    if not visit.may_edit:
        raise HTTPException(HTTPStatus.FORBIDDEN, "This needs the right to edit the Dag.")
    if not _is_from_our_own_page(request):
        raise HTTPException(HTTPStatus.FORBIDDEN, "This form must be sent from Seamline's own page.")
    return visit


Editor = Annotated[Visit, Depends(_editor)]
"""A visitor who may send forms."""


def _is_from_our_own_page(request: Request) -> bool:
    """A browser sends the login cookie with any site's form, but also says whose form it was."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    # Over plain HTTP there is only the origin. A proxy may have changed the host that we see.
    origin = request.headers.get("origin", "").partition("://")[2]
    return origin in (request.url.netloc, urlsplit(base_url()).netloc)
