"""Makes a page away from Airflow's own threads, and turns whatever goes wrong into a page that says so."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http import HTTPStatus
from pathlib import Path

from fastapi import HTTPException, Response

from seamline.errors import SeamlineError
from seamline.outages import explaining_outages
from seamline_airflow.pages.access import Visit
from seamline_airflow.pages.rendering import render
from seamline_airflow.pages.site import Site, open_project

_SECONDS = 30
_log = logging.getLogger(__name__)


@cache
def _workers(project: Path) -> ThreadPoolExecutor:
    """A lake that hangs must take neither the threads that running tasks talk to, nor another project's."""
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
