"""The pages. Airflow does not guard a plugin's app, so every route, static files too, asks for its user."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from http import HTTPStatus
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from fastapi import Depends, FastAPI, Form, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException as Refusal

from seamline.config.plan import Step
from seamline.consent.report import answers_of
from seamline.errors import DataError
from seamline.lake.holds import Hold
from seamline.privacy.receipts import Answer, answers_to, open_receipts, record_answers
from seamline.status import identity as people
from seamline.status.couriers import courier_history
from seamline.status.day import days_until, read_day
from seamline.status.exports import deliveries, delivery_days, manifests, rows_by_day
from seamline.status.feeds import REJECTS_A_PAGE, FeedHistory
from seamline.status.problems import find_problems, read_steps
from seamline_airflow.names import page_path
from seamline_airflow.pages import dags
from seamline_airflow.pages.rendering import HEADERS, draw_person, render
from seamline_airflow.pages.site import Editor, Reader, Site, in_own_thread

_STATIC = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
_SEARCH_SECONDS = 120

Page = Annotated[int, Query(ge=0, le=10**9)]

app = FastAPI(dependencies=[Depends(get_user)], openapi_url=None, redirect_slashes=False)
_HISTORY_DAYS = 30
_ROWS_A_PAGE = 30
_QUESTIONS_SHOWN = 10
_EARLIEST, _LATEST = date(1900, 1, 1), date(9000, 1, 1)
# A search can hold a whole stitch in memory.
_searching = Lock()


@dataclass(frozen=True)
class Paged:
    rows: Sequence[Any]
    number: int
    total: int
    size: int = _ROWS_A_PAGE

    @classmethod
    def of(cls, rows: Sequence[Any], number: int) -> "Paged":
        return cls(rows[number * _ROWS_A_PAGE :][:_ROWS_A_PAGE], number, len(rows))


@app.get("/")
def projects(user: GetUserDep) -> Response:
    found = dags.readable_projects(user)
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
@in_own_thread
def today(site: Reader) -> Response:
    return _day_page(site, site.current_day)


@app.get("/dags/{dag_id}/days/{day}")
@in_own_thread
def one_day(site: Reader, day: date) -> Response:
    return _day_page(site, day)


def _day_page(site: Site, day: date) -> Response:
    if not _EARLIEST <= day <= _LATEST:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There are no runs for {day}.")
    tasks = dags.tasks_of(site.project, site.dag_id, days_until(day))
    attempts = {each: {step: task.attempt for step, task in own.items()} for each, own in tasks.items()}
    status = read_day(site.context, site.lake, day, site.now, attempts)
    return site.render("today", status=status, tasks=tasks[day], dag=dags.listed(site.dag_id))


@app.post("/dags/{dag_id}/holds/{table}")
@in_own_thread
def accept(site: Editor, table: str, change: Annotated[str, Form()], day: Annotated[date, Form()]) -> Response:
    """Accept the change that the visitor saw, and not one that a later run has held since; then resume its run."""
    lake = site.lake
    seen = [hold for hold in lake.holds.all() if (hold.table, hold.change) == (table, change)] if lake else []
    if not (lake and change and seen):
        raise HTTPException(HTTPStatus.CONFLICT, f"That change to `{table}` is no longer held. Look at Today again.")
    lake.holds.accept(seen[0])
    task = _task_stopped_by(site, seen[0], day)
    site.audit("seamline_accept", table=table, reason=seen[0].reason, cleared=task and task.url)
    if task:
        dags.clear(task)
    days = () if day == site.current_day else ("days", day)
    return RedirectResponse(page_path(site.dag_id, *days), HTTPStatus.SEE_OTHER, HEADERS)


def _task_stopped_by(site: Site, hold: Hold, day: date) -> dags.Task | None:
    """The task that makes the table, if the hold stopped that day and the task has ended."""
    steps = read_steps(site.project, site.lake, {day: {}})[day]
    problems = find_problems(site.project, steps, [hold], with_other_holds=False)
    step = next((problem.step for problem in problems if problem.hold), None)
    task = dags.tasks_of(site.project, site.dag_id, [day])[day].get(step) if step else None
    return task if task and task.state in ("failed", "success") and site.may_clear(task.dag_id) else None


@app.get("/dags/{dag_id}/feeds/{name}")
@in_own_thread
def feed(site: Reader, name: str, file: int | None = None, page: Page = 0, rejects: Page = 0) -> Response:
    """A feed's page, with the rejects of one file: by default, the newest that has any."""
    site.require("feed", name, site.project.feeds)
    history = FeedHistory(site.project, site.lake, name)
    with_rejects = (each for each in history.files if each.shows_rejects)
    chosen = next((each for each in with_rejects if file in (None, each.id)), None)
    found = chosen and history.rejects(chosen, rejects, with_values=site.may_edit)
    return site.render(
        "feed",
        name=name,
        history=history,
        volumes=history.volumes(days_until(site.current_day, _HISTORY_DAYS)),
        files=Paged.of(history.files, page),
        chosen=chosen,
        reasons=found and found.reasons,
        rejects=found and Paged(found.rows, rejects, found.total, REJECTS_A_PAGE),
    )


@app.get("/dags/{dag_id}/couriers/{name}")
@in_own_thread
def courier(site: Reader, name: str, page: Page = 0) -> Response:
    site.require("courier", name, site.project.couriers)
    if not site.lake:
        return site.render("base", name=name)
    history = courier_history(site.context, name, days_until(site.current_day, _HISTORY_DAYS))
    return site.render("courier", name=name, history=history, paged=Paged.of(history.pulls or history.files, page))


@app.get("/dags/{dag_id}/exports/{name}")
@in_own_thread
def export(site: Reader, name: str, day: date | None = None, page: Page = 0) -> Response:
    site.require("export", name, site.project.exports)
    if not site.lake:
        return site.render("base", name=name)
    days, recent = delivery_days(site.context, name), days_until(site.current_day, _HISTORY_DAYS)
    paged = Paged.of(days, page)
    sent = {each.day: each for each in deliveries(site.context, name, list({*paged.rows, *recent} & set(days)))}
    day = day or next(iter(paged.rows), None)
    found = manifests(site.context, name, day, with_values=site.may_edit) if day else []
    status = read_steps(site.project, site.lake, {site.current_day: {}})[site.current_day][Step("export", name)]
    chart = {"recent": recent, "rows": rows_by_day(recent, sent.values())}
    return site.render("export", name=name, status=status, sent=sent, paged=paged, day=day, manifests=found, **chart)


@app.get("/dags/{dag_id}/identity")
@in_own_thread
def identity(site: Reader) -> Response:
    return site.render("identity", quality=site.lake and people.quality(site.context, with_values=site.may_edit))


@app.post("/dags/{dag_id}/identity")
@partial(in_own_thread, seconds=_SEARCH_SECONDS)
def search(site: Editor, term: Annotated[str, Form(max_length=500)] = "") -> Response:
    """A POST, so that the term is in no URL, and so in no access log and no browser's history."""
    if not site.lake:
        return site.render("identity", quality=None)
    try:
        with _searching:
            found = people.search(site.context, term)
    except DataError as error:
        return site.render("search", term=term, obstacle=str(error))
    site.audit("seamline_person_search", found=len(found.people))
    drawing = draw_person(found.people[0], found.links) if len(found.people) == 1 else None
    consent = answers_of(site.context, [found.people[0].id]).to_dicts() if drawing else []
    return site.render("search", term=term, found=found, drawing=drawing, consent=consent)


@app.get("/dags/{dag_id}/requests")
@partial(in_own_thread, seconds=_SEARCH_SECONDS)
def requests(site: Reader) -> Response:
    """The erasures that wait for a decision. Only an editor sees the rows."""
    store = site.lake and site.lake.store
    receipts = [(receipt, answers_to(store, receipt)) for receipt in open_receipts(store)] if store else []
    asked = [(receipt, each, said.get(each.id)) for receipt, said in receipts for each in receipt.unanswered]
    shown, rows = sorted(asked, key=lambda each: bool(each[2]))[:_QUESTIONS_SHOWN], {}
    if site.may_edit and shown:
        from seamline.privacy.decisions import rows_in_question

        rows = {each.id: rows_in_question(site.context, each) for _, each, _ in shown}
    return site.render("requests", questions=shown, total=len(asked), rows=rows)


@app.post("/dags/{dag_id}/requests")
@in_own_thread
def decide(
    site: Editor, receipt: Annotated[str, Form()], question: Annotated[str, Form()], answer: Annotated[Answer, Form()]
) -> Response:
    """Note an answer, which the next run carries out."""
    found = [each for each in open_receipts(site.lake.store) if each.id == receipt] if site.lake else []
    if not (site.lake and found and any(each.id == question for each in found[0].unanswered)):
        raise HTTPException(HTTPStatus.CONFLICT, "That question is no longer open. Look at Requests again.")
    record_answers(site.lake.store, found[0], {question: answer})
    site.audit("seamline_decide", receipt=receipt, question=question, answer=answer)
    return RedirectResponse(page_path(site.dag_id, "requests"), HTTPStatus.SEE_OTHER, HEADERS)


@app.exception_handler(Refusal)
def refused(request: Request, error: Refusal) -> Response:
    status = HTTPStatus(error.status_code)
    if status == HTTPStatus.UNAUTHORIZED:
        return render("sign_in", {"path": request.url.path}, status)
    cause = error.detail if error.detail != status.phrase else ""
    return render("error", {"title": status.phrase, "cause": cause}, status)


@app.exception_handler(RequestValidationError)
def misshapen(_: Request, error: RequestValidationError) -> Response:
    cause = "; ".join(f"`{problem['loc'][-1]}`: {problem['msg']}" for problem in error.errors())
    return render("error", {"title": "This request cannot be read", "cause": cause}, HTTPStatus.BAD_REQUEST)
