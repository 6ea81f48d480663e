"""What a running task does around its step: load a range of days, ask a question, and announce changed tables.

This imports the engine, so operators import it only once they run.
"""

from dataclasses import replace
from datetime import date, timedelta
from textwrap import indent
from typing import Any, NoReturn

from airflow.sdk import Asset
from airflow.sdk import Context as TaskContext
from airflow.sdk.exceptions import TaskAwaitingInput
from airflow.sdk.execution_time.hitl import upsert_hitl_detail

from seamline.config.plan import Step, leading_to, make_plan, only_couriers, tables_held_by, tables_made_by
from seamline.context import Context, Outcome, counted
from seamline.errors import DataError, MissingFileError, OnHoldError, SeamlineError, TransientError, UnapprovedError
from seamline.lake.holds import HeldError
from seamline.runner.steps import record_failure
from seamline.runner.walk import load_days
from seamline_airflow import alerts, names
from seamline_airflow.request import Request

APPROVE, REJECT = "Approve", "Reject"
ACCEPT, GO_ON, LOOK_AGAIN, FAIL = "Accept", "Go on without it", "Look again", "Fail"
_NOT_STARTED = (None, "scheduled", "queued")
_MOST_RUNS = 100
"""The most runs to ask Airflow about, since their ids travel in a URL."""


def load_range(pipeline: Context, request: Request, step: Step, log: Any) -> Outcome:
    """Run a step, with those that lead to it, for each day. Missing files are left for the report."""
    plan = leading_to(only_couriers(make_plan(pipeline.project), request.couriers), step)
    totals: dict[str, int] = {"days": 0}
    faults: list[SeamlineError] = []
    for finished in load_days(pipeline, request.days, plan):
        result = finished.result
        if isinstance(result, SeamlineError):
            log.warning("%s %s", finished.day, result)
            result.stage = f"{finished.day} {result.stage}"
            if finished.is_fault:
                faults.append(result)
            continue
        log_outcome(log, finished.day, finished.step, result)
        if finished.step == step:
            added = {name: totals.get(name, 0) + count for name, count in result.counts.items() if name != "rows"}
            totals |= result.counts | added | {"days": totals["days"] + 1}
    if faults:
        # Fail with a transient fault only if all are, since only then can a retry mend them.
        worst = next((fault for fault in faults if not isinstance(fault, TransientError)), faults[0])
        if len(faults) > 1:
            worst.remedy += f" The log has {counted(len(faults) - 1, 'other failure')}."
        raise worst
    return Outcome(f"loaded {totals['days']:,} of {counted(len(request.days), 'day')}", totals)


def log_outcome(log: Any, day: date, step: Step, outcome: Outcome) -> None:
    for warning in outcome.warnings:
        log.warning("%s", warning)
    log.info("%s %s: %s", day, step.id, outcome.summary)


def another_run_will_follow(context: TaskContext) -> bool:
    """Whether another live run of the backfill has yet to start this task. Two runs never both see the other so."""
    task = context["ti"]
    states = task.get_task_states(task.dag_id, task_ids=[task.task_id])
    runs = [run for run, own in states.items() if run.startswith("backfill__") and own[task.task_id] in _NOT_STARTED]
    latest = sorted(runs)[-_MOST_RUNS:]
    return bool(latest and task.get_dr_count(task.dag_id, run_ids=latest, states=["queued", "running"]))


def ask_if_possible(context: TaskContext, pipeline: Context, step: Step, error: SeamlineError) -> None:
    """If a person can settle the error, ask under Required Actions. The task then resumes in `execute_answered`."""
    project, day = pipeline.project, pipeline.day

    def ask(subject: str, options: list[str], patience: timedelta, about: str = "") -> NoReturn:
        """`about` identifies the rows or the change, so that the answer holds for no other."""
        # Indented, so that Markdown leaves file names as they are.
        body = f"{indent(error.cause, '    ')}\n\n[The day so far]({names.today_url(context['dag'].dag_id, day)})"
        upsert_hitl_detail(context["ti"].id, options, subject, body, params={})
        alerts.on_question(context, subject, error.cause, error)
        raise TaskAwaitingInput(method_name="execute_answered", kwargs={"about": about}, timeout=patience)

    if isinstance(error, UnapprovedError):
        ask(f"Send {step.name} for {day}?", [APPROVE, REJECT], project.exports[step.name].approval, error.content)
    if project.ask and isinstance(error, MissingFileError) and step.kind == "wait":
        ask(f"Go on with the last good {step.name} for {day}?", [GO_ON, LOOK_AGAIN, FAIL], project.ask)
    if project.ask and isinstance(error, HeldError):
        held = [hold for hold in pipeline.lake.holds.waiting() if hold.table in tables_held_by(project, step)]
        for hold in (hold for hold in held if hold.reason in error.cause):
            ask(f"Accept the change to {hold.name}?", [ACCEPT, FAIL], project.ask, hold.change)


def obey(pipeline: Context, step: Step, about: str, event: dict[str, Any]) -> Context:
    """The context to try the step again with. Without an answer, that try fails unless its cause has gone."""
    choice = next(iter(event.get("chosen_options", ())), None)
    if choice in (REJECT, FAIL):
        user = event["responded_by_user"]["name"]
        cause = f"held back: {user} rejected it, and nothing was sent" if choice == REJECT else f"{user} stopped it"
        error = (OnHoldError if choice == REJECT else DataError)(cause, "To be asked again, clear the task.")
        record_failure(pipeline, step, error)
        raise error
    if choice == ACCEPT:
        for hold in pipeline.lake.holds.waiting():
            if hold.change == about:
                pipeline.lake.holds.accept(hold)
    approved = (about,) if choice == APPROVE else ()
    return replace(pipeline, skip_missing=pipeline.skip_missing or choice == GO_ON, approved=approved)


def outlets_with_news(context: TaskContext, pipeline: Context, step: Step) -> list[Any]:
    """The task's outlets, less the tables that followers have heard of as they now are."""
    tables = {names.asset_name(pipeline.project, table): table for table in tables_made_by(pipeline.project, step)}
    return [
        outlet
        for outlet in context["task"].outlets
        if not (isinstance(outlet, Asset) and outlet.name in tables)
        or _announce(context, pipeline, outlet, tables[outlet.name])
    ]


def _announce(context: TaskContext, pipeline: Context, asset: Asset, name: str) -> bool:
    """Whether the table has changed since its last event, as a failed try or a command may also have done."""
    table, memory, run = pipeline.lake.table(name), context["asset_state_store"][asset], context["dag_run"]
    # The event comes only with the task's success, so a retry has to announce the table again.
    news: dict[str, Any] = {"stamp": table.stamp, "run": f"{run.dag_id}/{run.run_id}/{run.clear_number}"}
    last = memory.get("announced")
    if not table.exists or (isinstance(last, dict) and last["stamp"] == table.stamp and last != news):
        return False
    memory.set("announced", news)
    context["outlet_events"][asset].extra = {"day": str(pipeline.day), "version": table.version, "rows": table.rows}
    return True
