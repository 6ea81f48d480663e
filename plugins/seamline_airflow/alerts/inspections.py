"""The alerts of a task that has succeeded: a day or a file that it went without, an odd volume, a key near expiry."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from statistics import median

from seamline.config.couriers import Courier
from seamline.config.pgp import Decryption, Encryption
from seamline.config.plan import Step
from seamline.config.schedules import first_start, last_start_before
from seamline.context import Context, counted
from seamline.lake.gaps import Gaps
from seamline.lake.ledger import read_ledger
from seamline.load.deliveries import Inputs
from seamline.pgp.gpg import open_home
from seamline.pgp.keys import EXPIRY_NOTICE, KeySource, expiry_warnings
from seamline.sources.files.listing import may_go_without
from seamline_airflow.alerts.channels import contained
from seamline_airflow.alerts.problems import TaskRun, trouble_with
from seamline_airflow.request import is_catching_up

_WEEKS = 8
_ENOUGH = 3
"""The fewest days to take a median of. As many days in a row also make a new level the usual."""
_DEVIATIONS = 5
_MAD_TO_DEVIATION = 1.4826
_NOTICE_DAYS = (0, 1, 3, 7, 14, EXPIRY_NOTICE.days)


def unusual_volumes(context: Context, feed: str) -> Iterator[tuple[str, str]]:
    """For each input that is far from its usual, what identifies the occasion, and a sentence."""
    settings, factor = context.project.feeds[feed], context.project.alerts.volume_factor
    inputs = Inputs(settings)
    live = (each for each in read_ledger(context.lake.table(feed)) if not each.replaced)
    adopted = [(arrival, each.parsed.read) for each in live if (arrival := inputs.adopt(each.arrival))]
    for index, source in enumerate(settings.sources):
        courier, is_snapshot = context.project.couriers[source.courier], source.load == "truncate"
        rows: Counter[date] = Counter()
        for arrival, read in adopted:
            if arrival.source == index:
                rows[arrival.day] += read
        day = context.day + timedelta(days=source.day_offset)
        if not is_snapshot and _comes_all_day(courier, day):
            day -= timedelta(days=1)
        if rows and not is_snapshot and not courier.drop_url:
            rows.update(dict.fromkeys(_days_without_rows(context, Step("fetch", feed, source.courier), rows, day), 0))
        if day in rows and (usual := usual_if_far(rows, day, factor, is_snapshot=is_snapshot)) is not None:
            what = f"the {'snapshot' if is_snapshot else 'changes'} of `{feed}` from `{source.courier}` for {day}"
            when = "" if is_snapshot else f" on a {day:%A}"
            sentence = f"{what} came to {counted(rows[day], 'row')}; the usual{when} is about {usual:,.0f}."
            yield f"{day}.volume.{feed}.{index}.{rows[day]}", sentence


def _comes_all_day(courier: Courier, day: date) -> bool:
    """Whether rows keep coming through the day, so that it can be judged only on the next."""
    if not (schedule := courier.schedule):
        return courier.is_continuous
    return last_start_before(schedule, datetime.combine(day, time.max)) > first_start(schedule, day)


def _days_without_rows(context: Context, fetch: Step, rows: Mapping[date, int], last: date) -> Iterator[date]:
    """The days on which a source was asked and had nothing, which leave no delivery."""
    for day in (last - timedelta(days=back) for back in range(7 * _WEEKS + 1)):
        record = context.lake.runs.read(day, fetch.id) if day > min(rows) and day not in rows else None
        if record and record.succeeded:
            yield day


def usual_if_far(rows: Mapping[date, int], day: date, factor: float, *, is_snapshot: bool) -> float | None:
    """The usual count, if the day's is far from it. With too little history, nothing is."""
    past = sorted((each for each in rows if 0 < (day - each).days <= 7 * _WEEKS), reverse=True)
    recent = [rows[each] for each in past]
    if is_snapshot:
        # A whole table has no weekly rhythm, and moves far less than a day's changes do.
        alike, factor = recent[:7], math.sqrt(factor)
    else:
        alike = [rows[each] for each in past if each.weekday() == day.weekday()]
    if len(recent) < _ENOUGH or not alike or not _is_far(rows[day], alike, factor):
        return None
    # One or two of that weekday may themselves be odd, as a first load is.
    if len(alike) < _ENOUGH and not _is_far(rows[day], recent, factor):
        return None
    for latest, needed in ((recent, _ENOUGH), (alike, 2)):
        if len(latest) >= needed and not any(_is_far(rows[day], [count], factor) for count in latest[:needed]):
            return None
    return median(alike)


def _is_far(count: int, others: Sequence[int], factor: float) -> bool:
    """Whether a count is beyond the factor, the others' own swing, and what chance does to small counts."""
    usual = median(others)
    smaller, larger = sorted((count, usual))
    swing = median(_distance(each, usual) for each in others) * _MAD_TO_DEVIATION if len(others) >= _ENOUGH else 0
    return (
        larger >= factor * smaller
        and (not count or _distance(count, usual) > _DEVIATIONS * swing)
        and larger - smaller > _DEVIATIONS * math.sqrt(larger + smaller)
    )


def _distance(count: float, other: float) -> float:
    return abs(math.log1p(count) - math.log1p(other))


def succeeded(task: TaskRun) -> None:
    project, step = task.project, task.step
    if not step or is_catching_up(task.context["dag_run"]):
        return
    if step.kind == "fetch":
        with contained("Missing files could not be looked for"):
            _check_files(task, step)
        _check_keys(task, project.couriers[step.courier].pgp, f"from `{step.courier}`")
    elif step.kind == "load":
        with contained("Gaps could not be looked for"):
            _check_gaps(task, step.name)
        if step.name not in project.alerts.volume_ignores:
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


def _check_gaps(task: TaskRun, feed: str) -> None:
    """Alert once on earlier days that are still due, as after a pause or an outage: Airflow does not catch up."""
    gaps = Gaps.of(task.pipeline.lake, feed, task.project.feeds[feed], task.day)
    if gaps.days:
        alert = task.alert("missing-file", f"{feed} has a gap", gaps.cause, task.exports_held_by(feed), gaps.remedy)
        task.send_once(alert, f"{gaps.days[-1]}.gap.{feed}", trouble_with(task, feed))


def _check_volume(task: TaskRun, feed: str) -> None:
    held = "Nothing: the rows are loaded, and the day goes on with them."
    remedy = "Ask the sender whether it is right. A corrected file replaces it when the day is run again."
    for occasion, sentence in unusual_volumes(task.pipeline, feed):
        task.send_once(task.alert("volume", f"the volume of {feed} is unusual", sentence, held, remedy), occasion)


def _check_keys(task: TaskRun, settings: Decryption | Encryption | None, direction: str) -> None:
    if not settings:
        return
    source = KeySource.from_settings(settings, task.pipeline.connections)
    held = f"Nothing yet. Files {direction} stop once it has expired, unless a newer key is in use."
    if isinstance(settings, Encryption):
        _check_expiry(
            task, source, held, "Ask the recipient for their new public key, and put it in place of this one."
        )
        return
    rotate = "Run `seamline keys rotate`, send the new public key, and `seamline keys retire` once the sender uses it."
    _check_expiry(task, source, held, rotate, private=True)
    if settings.signer_file:
        ask = "Ask the sender for their new public key, and add it to `signer_file`."
        _check_expiry(task, KeySource.from_file(settings.signer_file), held, ask)


def _check_expiry(task: TaskRun, source: KeySource, held: str, remedy: str, *, private: bool = False) -> None:
    with open_home() as gpg:
        keys = source.import_into(gpg, private=private)
    for key in keys:
        for warning in expiry_warnings([key], source.origin, ""):
            assert key.usable_until
            left = (key.usable_until - datetime.now(UTC)).total_seconds() / 86400
            notice = next(days for days in _NOTICE_DAYS if left <= days)
            alert = task.alert("key-expiry", "a PGP key needs replacing", warning.strip(), held, remedy)
            task.send_once(alert, f"{key.usable_until:%Y-%m-%d}.key.{key.fingerprint}.{notice}")
