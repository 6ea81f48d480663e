"""The alerts of a task that has failed, or waits for an answer. Their kinds come from errors' types, not wording."""

from seamline.config.plan import REPORT, Step, maker_of
from seamline.config.sections import AlertKind, Channel
from seamline.errors import HeldBackError, MissingFileError, RejectsError, SeamlineError
from seamline.lake.runs import HeldError
from seamline_airflow.alerts.channels import contained, note
from seamline_airflow.alerts.tasks import TaskRun
from seamline_airflow.names import task_id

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
    from airflow.sdk.execution_time.xcom import XCom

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
    _note_trouble(
        task, task.send(task.alert(_kind(task, error) or "approval", subject, body, task.downstream(), remedy))
    )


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
        _note_trouble(task, task.send(task.alert(kind, headline, broke, task.downstream(), remedy)))


def _note_trouble(task: TaskRun, told: list[Channel]) -> None:
    if not task.feed:
        return
    with contained("The alert could not be noted in the lake"):
        for channel in told:
            note(task.pipeline.lake.store, channel, trouble_with(task, task.feed))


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
    return task_id(task.project, maker) if maker else task.id
