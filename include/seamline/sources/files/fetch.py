"""The fetch step: decides which files are new deliveries, lands them, and leaves them in the feed's inbox."""

import time
from dataclasses import replace
from datetime import date, datetime, timedelta

from seamline.config.plan import Step
from seamline.context import Context, Outcome, counted, megabytes
from seamline.errors import TransientError, UnreachableError
from seamline.lake.inbox import Consignment, Control
from seamline.lake.ledger import Arrival
from seamline.lake.parts import fresh_id, time_of
from seamline.lake.repeats import Repeats
from seamline.sources.files.control import stated_rows
from seamline.sources.files.landing import Landed, land
from seamline.sources.files.matching import Match
from seamline.sources.files.survey import Drop, Survey, due_inputs, may_go_without
from seamline.stores import Entry

_ONE_UPLOAD = timedelta(hours=1)


def fetch(context: Context, feed: str, courier: str) -> Outcome:
    try:
        survey = _settled_survey(context, feed, courier)
    except UnreachableError as error:
        # Optional files are worth the retries, unless someone has chosen to go on.
        if not may_go_without(context, feed, courier) or (context.will_retry and not context.skip_missing):
            raise
        counts = {"files": 0, "bytes": 0, "missing": len(due_inputs(context, feed, courier))}
        return Outcome("nothing new", counts, [f"nothing was fetched from the courier `{courier}`: {error.cause}"])
    survey.require_files()
    return _Fetch(survey).run()


def _settled_survey(context: Context, feed: str, courier: str) -> Survey:
    survey = Survey(context, feed, courier)
    if not survey.unsettled_for:
        return survey
    time.sleep(survey.unsettled_for.total_seconds())
    again = Survey(context, feed, courier)
    if [drop.matches for drop in again.drops] != [drop.matches for drop in survey.drops]:
        raise TransientError(f"files of the feed `{feed}` are still being written", "Run again, or raise `wait`.")
    return again


class _Fetch:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.id = fresh_id()
        self.feed = survey.context.project.feeds[survey.feed]
        self.repeats = Repeats(survey.context.lake.store, survey.feed, self.feed)
        self.earlier = [each for each in survey.waiting if each.run_day == survey.context.day]
        self.warnings = [survey.describe_missing(drop) for drop in survey.missing]
        # A courier that waits expects every file anew, so one that was never rewritten is as late as an absent one.
        self.overdue = survey.stale if survey.courier.wait or survey.courier.cutoff else []
        stale = (drop for drop in survey.stale if drop.source.required or self.overdue)
        self.warnings += [f"{drop.pattern} has not changed since an earlier day's run" for drop in stale]

    def run(self) -> Outcome:
        survey = self.survey
        wanted = [match.entry for drop in survey.drops for match in self._wanted(drop)]
        landed = land(survey, wanted)
        arrivals = {arrival.slot: arrival for arrival in self._carried_over()}
        controls = {(control.path, control.day): control for each in self.earlier for control in each.controls}
        withdrawn = {delivery for each in self.earlier for delivery in each.withdrawn}
        for drop in survey.drops:
            found = self._arrivals(drop, landed)
            arrivals.update((arrival.slot, arrival) for arrival in found)
            withdrawn.update(self._vanished_parts(drop, found))
            if found and drop.control:
                rows, paths = stated_rows(survey.store, drop.control), drop.counted_by(drop.control)
                controls[drop.control.path, drop.day] = Control(drop.control.path, rows, drop.day, paths)

        pending = [arrival for arrival in arrivals.values() if survey.loaded.get(arrival.slot) != arrival]
        if pending:
            day = survey.context.day
            survey.inbox.add(
                Consignment(self.id, survey.courier_name, day, pending, [*controls.values()], [*withdrawn])
            )
        survey.inbox.remove(self.earlier)
        self._drop_duplicates(landed, pending)
        self._note_repeats(wanted, landed)
        size = sum(entry.size for entry in wanted)
        counts = {"files": len(pending), "bytes": size, "missing": len(survey.missing) + len(self.overdue)}
        summary = f"{counted(len(pending), 'new file')}, {megabytes(size)}" if pending else "nothing new"
        return Outcome(summary, counts, self.warnings)

    def _wanted(self, drop: Drop) -> list[Match]:
        """A file that is known to be a repeat matters only as a part of a snapshot that has changed."""
        matches = [match for match in drop.matches if self._is_wanted(drop, match)]
        news = [match for match in matches if not self._is_repeat(match.entry)]
        if drop.source.load != "truncate":
            return news
        days = set(map(drop.day_of, news))
        has_other_parts = sum(source.load == "truncate" for source in self.feed.sources) > 1
        return [match for match in matches if has_other_parts or drop.day_of(match) in days]

    def _is_repeat(self, entry: Entry) -> bool:
        latest = self.survey.latest(entry.path)
        return bool(
            latest and self.survey.loaded.get(latest.slot) == latest and self.repeats.has(entry.version, latest)
        )

    def _note_repeats(self, entries: list[Entry], landed: dict[str, Landed]) -> None:
        """Those with the very same bytes. The load finds the ones that were packed or encrypted afresh."""
        versions = ((entry.version, self.survey.latest(entry.path)) for entry in entries)
        self.repeats.add((version, old) for version, old in versions if old and old.digest == landed[old.path].digest)

    def _is_wanted(self, drop: Drop, match: Match) -> bool:
        if not self.survey.is_new(match.entry):
            return False
        # Running an old day again must not swap that night's `delta.csv` for tonight's.
        if not drop.date_of(match) and self._is_for_a_later_run(drop, match):
            warning = f"{match.folder or match.entry.path} was written after {drop.day}, and is left for a later day"
            self.warnings += [warning] * (warning not in self.warnings)
            return False
        return True

    def _is_for_a_later_run(self, drop: Drop, match: Match) -> bool:
        versions = self.survey.versions(match)
        days = {arrival.day for arrival in versions}
        if drop.day in days and drop.day < max(days):
            return True
        if not versions or versions[-1].slot not in self.survey.loaded or not match.entry.modified:
            return False
        # Times tell only where the last version was fetched on its own day, and not in a replay of past days.
        latest, context = versions[-1], self.survey.context
        fetched_on = time_of(latest.fetched).astimezone(context.now.tzinfo).date()
        is_nightly = fetched_on + timedelta(days=drop.source.day_offset) == latest.day
        return is_nightly and drop.day <= latest.day and match.entry.modified >= context.now + timedelta(days=1)

    def _arrivals(self, drop: Drop, landed: dict[str, Landed]) -> list[Arrival]:
        """The drop's files that this run has to load."""
        new, unchanged = [], []
        for match in drop.matches:
            entry, latest = match.entry, self.survey.latest(match.entry.path)
            file = landed.get(entry.path)
            if file and not (latest and latest.digest == file.digest):
                new.append((match, self._arrival(drop, match, file)))
            elif latest and (file or not self.survey.is_new(entry)):
                unchanged.append((match, latest))

        # When some files of a snapshot are overwritten, those that stayed the same belong to the new one too.
        renewed: set[tuple[date, date | str]] = set()
        for match, arrival in new:
            previous = self.survey.latest(arrival.path)
            if arrival.snapshot and (match.folder or previous):
                renewed.add((arrival.day, match.folder or (previous or arrival).day))
        written = ((match.entry.modified, each.day) for match, each in new if each.snapshot and match.entry.modified)
        started = {day: modified for modified, day in sorted(written, reverse=True)}
        arrivals = [arrival for _, arrival in new]
        for match, latest in unchanged:
            day = drop.day_of(match)
            is_sent_again = _was_sent_again(match, latest, started.get(day))
            if day != latest.day and (is_sent_again or (day, match.folder or latest.day) in renewed):
                arrivals.append(replace(latest, day=day, fetched=self.id, landed=self._copy_of(match, latest)))
            elif self.survey.loaded.get(latest.slot) != latest:
                arrivals.append(replace(latest, landed=self._copy_of(match, latest)))
        return arrivals

    def _copy_of(self, match: Match, latest: Arrival) -> str:
        """An erasure may have deleted the one that landed before."""
        if self.survey.context.lake.store.stat(latest.landed):
            return latest.landed
        return land(self.survey, [match.entry])[match.entry.path].path

    def _arrival(self, drop: Drop, match: Match, file: Landed) -> Arrival:
        return Arrival(
            courier=self.survey.courier_name,
            path=match.entry.path,
            day=drop.day_of(match),
            source=drop.index,
            version=match.entry.version,
            digest=file.digest,
            size=match.entry.size,
            landed=file.path,
            fetched=self.id,
            snapshot=drop.source.load == "truncate",
        )

    def _vanished_parts(self, drop: Drop, found: list[Arrival]) -> list[int]:
        """Spark names a folder's parts afresh each time it writes it, so a correction has no path in common."""
        folder_of = {match.entry.path: match.folder for match in drop.matches}
        rewritten = {(arrival.day, f"{folder_of[arrival.path]}/") for arrival in found if folder_of[arrival.path]}
        return [
            arrival.id
            for day, folder in rewritten
            for arrival in self.survey.loaded.values()
            if arrival.day == day and arrival.path.startswith(folder) and arrival.path not in folder_of
        ]

    def _carried_over(self) -> list[Arrival]:
        """What an earlier attempt at this day fetched. A bad file is given up by removing it from the drop."""
        survey, context = self.survey, self.survey.context
        arrivals = [arrival for each in self.earlier for arrival in each.arrivals]
        records = (
            context.lake.runs.read(context.day, step.id)
            for step in (Step("parse", survey.feed), Step("load", survey.feed))
        )
        if not arrivals or all(record is None or record.succeeded for record in records):
            return arrivals
        listed = {match.entry.path for drop in survey.drops for match in drop.matches}
        # The only copy of a required or overwritten file is kept: its fault may have been a key or a setting.
        irreplaceable = {
            drop.index for drop in survey.drops if drop.is_due and drop.source.required and not drop.matches
        }
        kept = []
        for arrival in arrivals:
            is_there = arrival.path in listed and survey.known[arrival.path][-1].day <= arrival.day
            is_only_copy = arrival.path in listed or arrival.source in irreplaceable
            if is_there or (is_only_copy and not context.skip_missing):
                kept.append(arrival)
            else:
                self.warnings.append(
                    f"{arrival.path} failed to load and has left the drop; its copy is {arrival.landed}"
                )
        return kept

    def _drop_duplicates(self, landed: dict[str, Landed], pending: list[Arrival]) -> None:
        needed = {arrival.landed for arrival in pending}
        needed.update(arrival.landed for path in landed for arrival in self.survey.known.get(path, []))
        self.survey.context.lake.store.delete([file.path for file in landed.values() if file.path not in needed])


def _was_sent_again(match: Match, latest: Arrival, snapshot_started: datetime | None) -> bool:
    """Whether an unchanged file was written anew, together with the new files of a snapshot."""
    if not (match.entry.modified and snapshot_started):
        return False
    return match.entry.modified > max(time_of(latest.fetched), snapshot_started - _ONE_UPLOAD)
