"""What a task asks in Airflow's UI, under Required Actions, instead of failing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import timedelta
from textwrap import indent
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk.exceptions import TaskAwaitingInput
from airflow.sdk.execution_time.hitl import upsert_hitl_detail

from seamline.config.plan import Step, tables_held_by
from seamline.context import Context
from seamline.errors import DataError, MissingFileError, OnHoldError, SeamlineError, UnapprovedError
from seamline.lake.runs import HeldError
from seamline.runner.steps import record_failure
from seamline_airflow import alerts, names

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

APPROVE, REJECT = "Approve", "Reject"
ACCEPT, GO_ON, LOOK_AGAIN, FAIL = "Accept", "Go on without it", "Look again", "Fail"


@dataclass(frozen=True)
class Question:
    subject: str
    options: list[str]
    patience: timedelta
    about: str = ""
    """Identifies the rows or the change, so that the answer holds for no other."""


def question_for(pipeline: Context, step: Step, error: SeamlineError) -> Question | None:
    project = pipeline.project
    if isinstance(error, UnapprovedError):
        patience = project.exports[step.name].approval
        return Question(f"Send {step.name} for {pipeline.day}?", [APPROVE, REJECT], patience, error.content)
    if not project.ask:
        return None
    if isinstance(error, MissingFileError) and step.kind == "wait":
        subject = f"Go on with the last good {step.name} for {pipeline.day}?"
        return Question(subject, [GO_ON, LOOK_AGAIN, FAIL], project.ask)
    tables = tables_held_by(project, step) if isinstance(error, HeldError) else []
    for hold in pipeline.lake.holds.waiting():
        if hold.table in tables:
            return Question(f"Accept the change to {hold.table}?", [ACCEPT, FAIL], project.ask, hold.change)
    return None


def ask(context: TaskContext, pipeline: Context, question: Question, error: SeamlineError) -> NoReturn:
    """Park the task, holding no worker, until it resumes in `execute_answered`."""
    # Indented, so that Markdown leaves file names as they are.
    body = f"{indent(error.cause, '    ')}\n\n[The day so far]({names.today_url(context['dag'].dag_id, pipeline.day)})"
    upsert_hitl_detail(context["ti"].id, question.options, question.subject, body, params={})
    alerts.on_question(context, question.subject, error.cause, error)
    raise TaskAwaitingInput(method_name="execute_answered", kwargs={"about": question.about}, timeout=question.patience)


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
