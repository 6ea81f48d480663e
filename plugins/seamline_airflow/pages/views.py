"""What each page is given to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from http import HTTPStatus
from threading import Lock
from typing import Any

from fastapi import HTTPException, Response
from fastapi.responses import RedirectResponse

from seamline.config.plan import Step
from seamline.errors import DataError
from seamline.lake.runs import Hold
from seamline.status import identity as people
from seamline.status.couriers import courier_history
from seamline.status.day import days_until, read_day
from seamline.status.exports import deliveries, delivery_days, manifests, rows_by_day
from seamline.status.feeds import REJECTS_A_PAGE, FeedHistory
from seamline.status.problems import find_problems, read_steps
from seamline_airflow.names import page_path
from seamline_airflow.pages import dags
from seamline_airflow.pages.drawing import draw_person
from seamline_airflow.pages.rendering import HEADERS
from seamline_airflow.pages.site import Site

_HISTORY_DAYS = 30
_ROWS_A_PAGE = 30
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


def today(site: Site, chosen: date | None) -> Response:
    day = chosen or site.current_day
    if not _EARLIEST <= day <= _LATEST:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There are no runs for {day}.")
    tasks = dags.tasks_of(site.project, site.visit.dag_id, days_until(day))
    attempts = {
        each: {step: attempt for step, task in own.items() if (attempt := task.attempt)} for each, own in tasks.items()
    }
    status = read_day(site.context, site.lake, day, site.now, attempts)
    return site.render("today", status=status, tasks=tasks[day], dag=dags.listed(site.visit.dag_id))


def accept(site: Site, table: str, change: str, day: date) -> Response:
    """Accept the change that the visitor saw, and not one that a later run has held since; then resume its run."""
    lake = site.lake
    seen = [hold for hold in lake.holds.all() if (hold.table, hold.change) == (table, change)] if lake else []
    if not (lake and change and seen):
        raise HTTPException(HTTPStatus.CONFLICT, f"That change to `{table}` is no longer held. Look at Today again.")
    lake.holds.accept(seen[0])
    task = _task_stopped_by(site, seen[0], day)
    site.visit.audit("seamline_accept", table=table, reason=seen[0].reason, cleared=task and task.url)
    if task:
        dags.clear(task)
    days = () if day == site.current_day else ("days", day)
    return RedirectResponse(page_path(site.visit.dag_id, *days), HTTPStatus.SEE_OTHER, HEADERS)


def _task_stopped_by(site: Site, hold: Hold, day: date) -> dags.Task | None:
    """The task that makes the table, if the hold stopped that day and the task has ended."""
    steps = read_steps(site.project, site.lake, {day: {}})[day]
    problems = find_problems(site.project, steps, [hold], with_other_holds=False)
    step = next((problem.step for problem in problems if problem.hold), None)
    task = dags.tasks_of(site.project, site.visit.dag_id, [day])[day].get(step) if step else None
    return task if task and task.state in ("failed", "success") and site.visit.may_clear(task.dag_id) else None


def feed(site: Site, name: str, file: int | None, page: int, rejects_page: int) -> Response:
    """A feed's page, with the rejects of one file: by default, the newest that has any."""
    site.require("feed", name, site.project.feeds)
    history = FeedHistory(site.project, site.lake, name)
    with_rejects = (each for each in history.files if each.shows_rejects)
    chosen = next((each for each in with_rejects if file in (None, each.id)), None)
    rejects = chosen and history.rejects(chosen, rejects_page, with_values=site.visit.may_edit)
    return site.render(
        "feed",
        name=name,
        history=history,
        volumes=history.volumes(days_until(site.current_day, _HISTORY_DAYS)),
        files=Paged.of(history.files, page),
        chosen=chosen,
        reasons=rejects and rejects.reasons,
        rejects=rejects and Paged(rejects.rows, rejects_page, rejects.total, REJECTS_A_PAGE),
    )


def courier(site: Site, name: str, page: int) -> Response:
    site.require("courier", name, site.project.couriers)
    if not site.lake:
        return site.render("base", name=name)
    history = courier_history(site.context, name, days_until(site.current_day, _HISTORY_DAYS))
    return site.render("courier", name=name, history=history, paged=Paged.of(history.pulls or history.files, page))


def export(site: Site, name: str, chosen: date | None, page: int) -> Response:
    site.require("export", name, site.project.exports)
    if not site.lake:
        return site.render("base", name=name)
    days, recent = delivery_days(site.context, name), days_until(site.current_day, _HISTORY_DAYS)
    paged = Paged.of(days, page)
    sent = {each.day: each for each in deliveries(site.context, name, list({*paged.rows, *recent} & set(days)))}
    day = chosen or next(iter(paged.rows), None)
    found = manifests(site.context, name, day, with_values=site.visit.may_edit) if day else []
    return site.render(
        "export",
        name=name,
        status=read_steps(site.project, site.lake, {site.current_day: {}})[site.current_day][Step("export", name)],
        sent=sent,
        recent=recent,
        rows=rows_by_day(recent, sent.values()),
        paged=paged,
        day=day,
        manifests=found,
    )


def identity(site: Site) -> Response:
    return site.render("identity", quality=site.lake and people.quality(site.context, with_values=site.visit.may_edit))


def search(site: Site, term: str) -> Response:
    if not site.lake:
        return identity(site)
    try:
        with _searching:
            found = people.search(site.context, term)
    except DataError as error:
        return site.render("search", term=term, obstacle=str(error))
    site.visit.audit("seamline_person_search", found=len(found.people))
    drawing = draw_person(found.people[0], found.links) if len(found.people) == 1 else None
    return site.render("search", term=term, found=found, drawing=drawing)
