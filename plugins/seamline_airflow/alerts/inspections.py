"""The alerts of a task that has succeeded: a day or a file that it went without, an odd volume, a key near expiry."""

from dataclasses import replace
from datetime import date, timedelta

from seamline.config.pgp import Decryption, Encryption
from seamline.config.plan import Step
from seamline.config.schedules import first_start
from seamline.context import counted
from seamline.sources.files.listing import may_go_without
from seamline_airflow.alerts.channels import contained
from seamline_airflow.alerts.problems import trouble_with
from seamline_airflow.alerts.tasks import TaskRun
from seamline_airflow.days import is_catching_up

_LONGEST_GAP_DAYS = 31


def succeeded(task: TaskRun) -> None:
    project, step = task.project, task.step
    if not step or is_catching_up(task.context["dag_run"]):
        return
    if step.kind == "fetch":
        with contained("Missing files could not be looked for"):
            _check_files(task, step)
        with contained("Days that did not run could not be looked for"):
            _check_days(task, step)
        _check_keys(task, project.couriers[step.courier].pgp, f"from `{step.courier}`")
    elif step.kind == "load" and step.name not in project.alerts.volume_ignores:
        _check_volume(task, step.name)
    elif step.kind == "export":
        destination = project.exports[step.name].destination
        _check_keys(task, project.destinations[destination].pgp, f"to `{destination}`")


def _check_files(task: TaskRun, fetch: Step) -> None:
    """Not if someone chose to go without, nor if an optional file is absent more often than not."""
    runs = task.engine.lake.runs
    today = runs.read(task.day, fetch.id)
    if not today or not today.counts.get("missing") or task.context["params"].get("skip_missing"):
        return
    week = (runs.read(task.day - timedelta(days=back), fetch.id) for back in range(1, 8))
    absences = [bool(record.counts.get("missing")) for record in week if record]
    if 2 * sum(absences) > len(absences) and may_go_without(task.engine, fetch.name, fetch.courier):
        return
    held = f"{task.exports_held_by(fetch.name)} The day goes on with the last good data."
    remedy = "Ask the sender for it, and run the day again when it is there."
    alert = task.alert("missing-file", f"a file is missing for {fetch.name}", "; ".join(today.warnings), held, remedy)
    task.send_once(alert, trouble_with(task, fetch.name))


def _check_days(task: TaskRun, fetch: Step) -> None:
    """After a pause, an outage or a run that overran, Airflow starts only the latest of the runs that were due."""
    schedule = getattr(task.context["task"].dag.timetable, "expression", None)
    if task.context["dag_run"].run_type != "scheduled" or not schedule:
        return
    if not (days := [day for day in _days_since_last_run(task, fetch) if first_start(schedule, day).date() == day]):
        return
    headline = f"{counted(len(days), 'day')} before it did not run"
    broke = f"no run was started for {', '.join(map(str, days))}: the Dag was paused, down, or busy with a run."
    held = "The files and exports of those days. This day goes on without them."
    remedy = f"In Airflow, trigger the Dag with From {days[0]} and To {days[-1]}."
    task.send_once(
        task.alert("failure", headline, broke, held, remedy), f"{days[0]}.not-run.{task.context['task'].dag_id}"
    )


def _days_since_last_run(task: TaskRun, fetch: Step) -> list[date]:
    """Oldest first. None if the feed is new."""
    runs, days = task.engine.lake.runs, [task.day - timedelta(days=back + 1) for back in range(_LONGEST_GAP_DAYS)]
    for count, day in enumerate(days):
        if any(runs.read(day, step.id) for step in (fetch, replace(fetch, kind="wait"))):
            return days[:count][::-1]
    return []


def _check_volume(task: TaskRun, feed: str) -> None:
    from seamline_airflow.alerts.volume import unusual_volumes

    held = "Nothing: the rows are loaded, and the day goes on with them."
    remedy = "Ask the sender whether it is right. A corrected file replaces it when the day is run again."
    for occasion, sentence in unusual_volumes(task.engine, feed):
        task.send_once(task.alert("volume", f"the volume of {feed} is unusual", sentence, held, remedy), occasion)


def _check_keys(task: TaskRun, settings: Decryption | Encryption | None, direction: str) -> None:
    if not settings:
        return
    from seamline_airflow.alerts.keys import expiring_keys

    held = f"Nothing yet. Files {direction} stop once it has expired, unless a newer key is in use."
    for occasion, sentence, remedy in expiring_keys(settings, task.engine.connections):
        task.send_once(task.alert("key-expiry", "a PGP key needs replacing", sentence, held, remedy), occasion)
