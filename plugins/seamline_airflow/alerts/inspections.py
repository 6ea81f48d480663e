"""The alerts of a task that has succeeded: a day or a file that it went without, an odd volume, a key near expiry."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from seamline.config.pgp import Decryption, Encryption
from seamline.config.plan import Step
from seamline.config.schedules import first_start
from seamline.connections import Connections
from seamline.context import counted
from seamline.pgp.gpg import open_home
from seamline.pgp.keys import EXPIRY_NOTICE, KeySource, expiry_warnings
from seamline.sources.files.listing import may_go_without
from seamline_airflow.alerts.channels import contained
from seamline_airflow.alerts.problems import trouble_with
from seamline_airflow.alerts.tasks import TaskRun
from seamline_airflow.days import is_catching_up

_LONGEST_GAP_DAYS = 31
_NOTICE_DAYS = (0, 1, 3, 7, 14, EXPIRY_NOTICE.days)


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
        _check_keys(task, project.destinations[destination].encryption, f"to `{destination}`")


def _check_files(task: TaskRun, fetch: Step) -> None:
    """Alert on a missing file, unless someone chose to go without it, or it is optional and usually absent."""
    runs = task.pipeline.lake.runs
    today = runs.read(task.day, fetch.id)
    if not today or not today.counts.get("missing") or task.context["params"].get("skip_missing"):
        return
    week = (runs.read(task.day - timedelta(days=back), fetch.id) for back in range(1, 8))
    absences = [bool(record.counts.get("missing")) for record in week if record]
    if 2 * sum(absences) > len(absences) and may_go_without(task.pipeline, fetch.name, fetch.courier):
        return
    held = f"{task.exports_held_by(fetch.name)} The day goes on with the last good data."
    remedy = "Ask the sender for it, and run the day again when it is there."
    alert = task.alert("missing-file", f"a file is missing for {fetch.name}", "; ".join(today.warnings), held, remedy)
    task.send_once(alert, trouble_with(task, fetch.name))


def _check_days(task: TaskRun, fetch: Step) -> None:
    """Alert on days that never ran. After a pause or an outage, Airflow starts only the latest run that was due."""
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
    """The days since the feed last ran, oldest first; none if the feed is new."""
    runs, days = task.pipeline.lake.runs, [task.day - timedelta(days=back + 1) for back in range(_LONGEST_GAP_DAYS)]
    for count, day in enumerate(days):
        if any(runs.read(day, step.id) for step in (fetch, replace(fetch, kind="wait"))):
            return days[:count][::-1]
    return []


def _check_volume(task: TaskRun, feed: str) -> None:
    from seamline_airflow.alerts.volume import unusual_volumes

    held = "Nothing: the rows are loaded, and the day goes on with them."
    remedy = "Ask the sender whether it is right. A corrected file replaces it when the day is run again."
    for occasion, sentence in unusual_volumes(task.pipeline, feed):
        task.send_once(task.alert("volume", f"the volume of {feed} is unusual", sentence, held, remedy), occasion)


def _check_keys(task: TaskRun, settings: Decryption | Encryption | None, direction: str) -> None:
    if not settings:
        return
    held = f"Nothing yet. Files {direction} stop once it has expired, unless a newer key is in use."
    for occasion, sentence, remedy in expiring_keys(settings, task.pipeline.connections):
        task.send_once(task.alert("key-expiry", "a PGP key needs replacing", sentence, held, remedy), occasion)


def expiring_keys(settings: Decryption | Encryption, connections: Connections) -> Iterator[tuple[str, str, str]]:
    """For each key that is about to expire: an id for this notice of it, a sentence, and the remedy."""
    source = KeySource.from_settings(settings, connections)
    if isinstance(settings, Encryption):
        yield from _expiring(source, "Ask the recipient for their new public key, and put it in place of this one.")
        return
    rotate = "Run `seamline keys rotate`, send the new public key, and `seamline keys retire` once the sender uses it."
    yield from _expiring(source, rotate, private=True)
    if settings.signer_file:
        ask = "Ask the sender for their new public key, and add it to `signer_file`."
        yield from _expiring(KeySource.from_file(settings.signer_file), ask)


def _expiring(source: KeySource, remedy: str, *, private: bool = False) -> Iterator[tuple[str, str, str]]:
    with open_home() as gpg:
        keys = source.import_into(gpg, private=private)
    for key in keys:
        for warning in expiry_warnings([key], source.origin, ""):
            assert key.usable_until
            left = (key.usable_until - datetime.now(UTC)).total_seconds() / 86400
            notice = next(days for days in _NOTICE_DAYS if left <= days)
            yield f"{key.usable_until:%Y-%m-%d}.key.{key.fingerprint}.{notice}", warning.strip(), remedy
