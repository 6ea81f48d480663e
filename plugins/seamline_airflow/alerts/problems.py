"""The alerts of a task that has failed, or waits for an answer. Their kinds come from errors' types, not wording."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from typing import Any

from airflow.sdk.execution_time.xcom import XCom

from seamline.config.plan import REPORT, Step, is_due, maker_of
from seamline.config.project import Project
from seamline.config.sections import AlertKind
from seamline.context import Context
from seamline.errors import HeldBackError, MissingFileError, RejectsError, SeamlineError
from seamline.lake.holds import HeldError
from seamline_airflow import names
from seamline_airflow.alerts.channels import Alert, contained, held_up, note, send, send_once
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.request import day_of_run

_ALERTED = "alerted"
_HEADLINES: dict[AlertKind, str] = {
    "failure": "{task} failed",
    "missing-file": "a file is missing for {subject}",
    "rejects": "too many rows of {subject} were rejected",
    "id-churn": "Stitch stopped before changing many person ids",
}
_CLEAR = "In Airflow, clear the task `{task}` with its downstream tasks."
_ACCEPT = "In Airflow, accept the hold on the Today page, which runs `{task}` and its downstream tasks again."
_GO_ON = "Ask the sender for it. In Airflow, clear the task `{task}` when it comes, or mark it a success to go without."


class TaskRun:
    """What an alert needs to know of the task that gives rise to it."""

    def __init__(self, project: Project, context: Any) -> None:
        self.project, self.context, self._task = project, context, context["task"]
        self.id: str = self._task.task_id
        self.step: Step | None = getattr(self._task, "step", None)
        """None for a task that a user has added to the Dag."""
        self.feed = self.step.name if self.step and self.step.stage == "load" else ""

    @cached_property
    def day(self) -> date:
        with contained("The run has no day"):
            return day_of_run(self.context["dag_run"], self.project.timezone)
        return self.project.today()

    @cached_property
    def pipeline(self) -> Context:
        return Context(self.project, AirflowConnections(), self.day)

    def alert(self, kind: AlertKind, headline: str, broke: str, held: str, remedy: str) -> Alert:
        return Alert(kind, self.project.name, self.day, headline, broke, held, remedy, self._links())

    def send(self, alert: Alert) -> None:
        """Send an alert, and note that its channels know of the trouble with the task's feed."""
        told = send(self.project.alerts, alert)
        if self.feed:
            with contained("The alert could not be noted in the lake"):
                for channel in told:
                    note(self.pipeline.lake.store, channel, trouble_with(self, self.feed))

    def send_once(self, alert: Alert, *occasions: str) -> None:
        send_once(self.project.alerts, alert, self.pipeline.lake.store, *occasions)

    def downstream(self) -> str:
        tasks = (self._task, *self._task.get_flat_relatives(upstream=False))
        through = getattr(self._task, "through", "export")
        steps = [step for task in tasks if (step := getattr(task, "step", None)) and step.is_within(through)]
        # The exports that need a feed fresh are in another Dag if its courier has its own schedule.
        if self.feed and not any(getattr(task, "export", None) for task in tasks):
            with contained("The exports that wait could not be worked out"):
                steps += self._exports_needing(self.feed)
        return self._held_up(steps)

    def exports_held_by(self, *tables: str) -> str:
        return self._held_up(self._exports_needing(*tables))

    def _exports_needing(self, *tables: str) -> list[Step]:
        from seamline.export.guard import exports_held_by

        return [Step("export", name) for table in tables for name in exports_held_by(self.pipeline, table)]

    def _held_up(self, steps: Iterable[Step]) -> str:
        return held_up(step for step in steps if is_due(self.project, step, self.day))

    def _links(self) -> dict[str, str]:
        dag, step = self._task.dag_id, self.step
        task = f"{names.run_url(dag, self.context['run_id'])}/tasks/{self.id}"
        where = {"Task": task, "Today": names.today_url(dag, self.day)}
        if step and step.kind == "stitch":
            where["Identity"] = names.page_url(dag, "identity")
        elif step and step.kind == "export":
            where["Export"] = names.page_url(dag, "exports", step.name)
        elif step and step.name:
            where["Feed"] = names.page_url(dag, "feeds", step.name)
        return where


def failed(task: TaskRun) -> None:
    """Alert on a failed task. Airflow calls this after the last try only, and not for the tasks downstream."""
    if exception := task.context.get("exception"):
        # Another library's message may quote customer data.
        unexpected = SeamlineError(f"the task failed unexpectedly ({type(exception).__name__})", "Read the task's log.")
        error = getattr(exception, "error", None)
        _tell(task, error if isinstance(error, SeamlineError) else unexpected)
        task.context["ti"].xcom_push(_ALERTED, True)


def run_failed(last: TaskRun) -> None:
    """At the end of a failed run, alert on tasks that could not, such as one killed for want of memory."""
    dag, run = last.context["dag"], last.context["run_id"]

    def failed_tasks() -> set[str]:
        states = last.context["ti"].get_task_states(dag.dag_id, run_ids=[run]).get(run, {})
        return {name for name, state in states.items() if state == "failed" and dag.has_task(name)}

    silent = {
        each for each in failed_tasks() if not XCom.get_one(key=_ALERTED, dag_id=dag.dag_id, task_id=each, run_id=run)
    }
    # Asked again, since one that was cleared meanwhile has lost its XComs.
    for name in sorted(silent and silent & failed_tasks()):
        cause = "the task ended without a word: it was killed, its worker was lost, or someone marked it failed"
        error = SeamlineError(cause, "Check its worker, and whether that ran out of memory.")
        _tell(TaskRun(last.project, {**last.context, "task": dag.get_task(name)}), error)


def asked(task: TaskRun, subject: str, body: str, error: SeamlineError) -> None:
    remedy = f"In Airflow, answer the task `{task.id}` under Required Actions."
    task.send(task.alert(_kind(task, error) or "approval", subject, body, task.downstream(), remedy))


def trouble_with(task: TaskRun, table: str) -> str:
    """The id of the occasion that a table is in trouble. A channel told of it gets no alerts of its exports."""
    return f"{task.day}.trouble.{table}"


def _tell(task: TaskRun, error: SeamlineError) -> None:
    kind = _kind(task, error) or "failure"
    headline = _HEADLINES[kind].format(task=task.id, subject=(task.step and task.step.name) or "a feed")
    broke = ": ".join(filter(None, (error.stage, error.file, error.cause)))
    remedy = _remedy(task, error)
    if isinstance(error, HeldBackError):
        alert = task.alert(kind, f"exports wait for {error.table}", broke, task.exports_held_by(error.table), remedy)
        task.send_once(alert, trouble_with(task, error.table))
    elif task.step == Step("checks") and (tables := _held_tables(task)):
        # It runs beside the exports that it holds back, so one of those may have told of it first.
        alert = task.alert(kind, headline, broke, task.exports_held_by(*tables), remedy)
        task.send_once(alert, *(trouble_with(task, table) for table in tables))
    else:
        task.send(task.alert(kind, headline, broke, task.downstream(), remedy))


def _held_tables(task: TaskRun) -> list[str]:
    from seamline.runner.reports import failed_checks

    with contained("The held tables could not be read"):
        return [hold.table for hold in failed_checks(task.pipeline)]
    return []


def _kind(task: TaskRun, error: SeamlineError) -> AlertKind | None:
    if isinstance(error, MissingFileError):
        return "missing-file"
    if isinstance(error, RejectsError):
        return "rejects"
    return "id-churn" if isinstance(error, HeldError) and task.step == Step("stitch") else None


def _remedy(task: TaskRun, error: SeamlineError) -> str:
    if isinstance(error, MissingFileError) and task.step and task.step.kind == "wait":
        return _GO_ON.format(task=task.id)
    name = _task_to_clear(task, error)
    advice = (_ACCEPT if isinstance(error, HeldError) else _CLEAR).format(task=name) if name else ""
    return f"{error.remedy} {advice}".strip()


def _task_to_clear(task: TaskRun, error: SeamlineError) -> str | None:
    """The task to run again: the one that makes the faulty table, or None if missing files need a new run."""
    if isinstance(error, HeldBackError):
        tables = [error.table]
    else:
        tables = _held_tables(task) if task.step == Step("checks") else []
    if task.step == REPORT or task.project.feeds.keys() & tables:
        return None
    maker = maker_of(task.project, tables[0]) if tables else None
    return names.task_id(task.project, maker) if maker else task.id
