"""The routes. Airflow does not guard a plugin's app, so all of them, static files too, ask for its user."""

from datetime import date
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from fastapi import Depends, FastAPI, Form, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException as Refusal

from seamline_airflow.names import page_path
from seamline_airflow.pages import views
from seamline_airflow.pages.access import Editor, Reader
from seamline_airflow.pages.dags import readable_projects
from seamline_airflow.pages.rendering import HEADERS, render
from seamline_airflow.pages.site import show

_STATIC = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
_SEARCH_SECONDS = 120

Page = Annotated[int, Query(ge=0, le=10**9)]

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None, redirect_slashes=False)


@app.get("/")
def projects(user: GetUserDep) -> Response:
    found = readable_projects(user)
    if len(found) == 1:
        return RedirectResponse(page_path(found[0].dag_id), HTTPStatus.SEE_OTHER, HEADERS)
    return render("projects", {"projects": found})


@app.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    content = (Path(__file__).parent / "static" / name).read_bytes()
    return Response(content, headers=HEADERS | {"Cache-Control": "private, max-age=300"}, media_type=_STATIC[name])


@app.get("/dags/{dag_id}")
async def today(visit: Reader) -> Response:
    return await show(visit, views.today, None)


@app.get("/dags/{dag_id}/days/{day}")
async def one_day(visit: Reader, day: date) -> Response:
    return await show(visit, views.today, day)


@app.post("/dags/{dag_id}/holds/{table}")
async def accept(visit: Editor, table: str, change: Annotated[str, Form()], day: Annotated[date, Form()]) -> Response:
    return await show(visit, views.accept, table, change, day)


@app.get("/dags/{dag_id}/feeds/{name}")
async def feed(visit: Reader, name: str, file: int | None = None, page: Page = 0, rejects: Page = 0) -> Response:
    return await show(visit, views.feed, name, file, page, rejects)


@app.get("/dags/{dag_id}/couriers/{name}")
async def courier(visit: Reader, name: str, page: Page = 0) -> Response:
    return await show(visit, views.courier, name, page)


@app.get("/dags/{dag_id}/exports/{name}")
async def export(visit: Reader, name: str, day: date | None = None, page: Page = 0) -> Response:
    return await show(visit, views.export, name, day, page)


@app.get("/dags/{dag_id}/identity")
async def identity(visit: Reader) -> Response:
    return await show(visit, views.identity)


@app.post("/dags/{dag_id}/identity")
async def search(visit: Editor, term: Annotated[str, Form(max_length=500)] = "") -> Response:
    """A POST, so that the term is in no URL, and so in no access log and no browser's history."""
    return await show(visit, views.search, term, seconds=_SEARCH_SECONDS)


@app.exception_handler(Refusal)
def refused(request: Request, error: Refusal) -> Response:
    status = HTTPStatus(error.status_code)
    if status == HTTPStatus.UNAUTHORIZED:
        return render("sign_in", {"path": request.url.path}, status)
    return render(
        "error", {"title": status.phrase, "cause": error.detail if error.detail != status.phrase else ""}, status
    )


@app.exception_handler(RequestValidationError)
def misshapen(_: Request, error: RequestValidationError) -> Response:
    cause = "; ".join(f"`{problem['loc'][-1]}`: {problem['msg']}" for problem in error.errors())
    return render("error", {"title": "This request cannot be read", "cause": cause}, HTTPStatus.BAD_REQUEST)
