"""The fetch step of an API or a database: decides whether to pull, and what kind of delivery a pull is."""

import shutil
from dataclasses import replace
from datetime import date, timedelta
from typing import BinaryIO

import xxhash

from seamline.config.plan import Step
from seamline.context import Context, Outcome, counted, megabytes
from seamline.errors import SeamlineError, TransientError
from seamline.lake.erasures import Suppression
from seamline.lake.ledger import Arrival, Cursor
from seamline.lake.parts import fresh_id
from seamline.privacy.erase.raw import mentions_erased
from seamline.privacy.filter import Roles, Sieve
from seamline.sources.handover import Handover
from seamline.sources.pull.job import Pulled, Usage
from seamline.sources.pull.metering import Pull


def fetch(context: Context, feed: str, courier: str) -> Outcome:
    return _Fetch(context, feed, courier).run()


def land(context: Context, courier: str) -> Outcome:
    pull = Pull(context, courier)
    with pull.download() as (pulled, job):
        path = f"landed/{pull.folder(pulled.suffix)}/{fresh_id()}-{courier}{pulled.suffix}"
        erased = Suppression.of(context.lake)
        if erased and mentions_erased(Sieve(erased, Roles("", context.project.country)), job.file, path):
            warning = f"what the courier `{courier}` pulled holds an erased person, so it is not kept"
            return Outcome(f"nothing landed ({_spent(pull.usage)})", _counts(pull.usage), [warning])
        job.file.seek(0)
        with context.lake.store.create(path) as copy:
            shutil.copyfileobj(job.file, copy)
    return Outcome(f"{path} ({_spent(pull.usage)})", _counts(pull.usage, files=1))


class _Fetch:
    def __init__(self, context: Context, feed: str, courier: str) -> None:
        self.context, self.feed, self.name = context, feed, courier
        self.handover = Handover(context, feed, courier)
        self.source = self.handover.source
        self.pull = Pull(context, courier, feed)
        self.scope = xxhash.xxh3_64_hexdigest(repr(self.pull.courier.question).encode())
        self.is_snapshot = self.source.load == "truncate"
        self.is_per_day = self.pull.courier.is_dated and not self.pull.courier.is_incremental
        """Whether the source answers for the day that it is asked about, and not for the present."""
        self.is_filed_by_day = self.is_per_day or len(context.project.feeds[feed].sources) > 1
        """Whether the same rows on another day are news, as they are if other inputs change the table in between."""
        self.known = sorted([*self.handover.loaded, *self.handover.waiting], key=lambda arrival: arrival.fetched)
        self.day = self._delivery_day()
        self.waiting = [arrival for arrival in self.handover.waiting if self._takes_over(arrival)]
        self.warnings: list[str] = []

    def run(self) -> Outcome:
        context = self.context
        if not self.source.expects(context.day + timedelta(days=self.source.day_offset)):
            return Outcome("not due on this day", _counts(Usage()))
        if context.day < min(self.day, context.project.today()):
            self.waiting = [each for each, run_day in self.handover.waiting.items() if run_day == context.day]
            self._hand_over(self._still_waiting(is_covered=False))
            return Outcome(f"not asked, since the feed has newer rows, of {self.day}", _counts(Usage()))
        # Once a held snapshot is accepted, that very one must load: a busy source would never repeat it.
        if any(each.snapshot for each in self.waiting) and context.lake.holds.is_accepted(self.feed):
            self.warnings.append(f"the courier `{self.name}` was not asked again, so that the accepted pull can load")
            return self._hand_over(self.waiting)
        try:
            with self.pull.download(self._cursor) as (pulled, job):
                return self._hand_over(self._deliveries(pulled, job.file))
        except SeamlineError as error:
            is_absent = isinstance(error, TransientError) or getattr(error, "status", None) == 404
            if not is_absent or (self.source.required and not context.skip_missing):
                raise
            self.warnings.append(f"nothing was pulled from the courier `{self.name}`: {error.cause}")
        return self._hand_over(self._still_waiting(is_covered=False), missing=1)

    def _delivery_day(self) -> date:
        """The present is never filed under an earlier day than rows that are older."""
        snapshots = (each.arrival for each in self.handover.ledger.live if each.arrival.snapshot and each.stands)
        older = () if self.is_per_day else (*self.known, *snapshots)
        return max([self.context.day, *(arrival.day for arrival in older)])

    def _takes_over(self, arrival: Arrival) -> bool:
        """Whether a new pull would ask for a waiting one's rows again. If not, that waits for its own day's run."""
        is_present = arrival.cursor is not None or (arrival.snapshot and not self.is_per_day)
        return is_present or self.handover.waiting[arrival] == self.context.day

    @property
    def _cursor(self) -> str | None:
        cursor = self.handover.loaded[-1].cursor if self.handover.loaded else None
        return cursor.value or None if cursor and cursor.scope == self.scope else None

    def _deliveries(self, pulled: Pulled, file: BinaryIO) -> list[Arrival]:
        """All that is to load, with this pull unless it brings nothing new."""
        has_rows = self.is_snapshot or not pulled.is_empty
        repeated = self._repeated(pulled) if has_rows else None
        if repeated in self.waiting:
            self.waiting.remove(repeated)
        waiting = self._still_waiting(is_covered=has_rows)
        if has_rows and not pulled.is_incremental:
            waiting = [each for each in waiting if each.day != self.day and not self.is_snapshot]
        if repeated:
            return [*waiting, repeated] if repeated in self.handover.waiting else waiting
        return [*waiting, self._land(pulled, file)] if has_rows or self._renews_cursor(pulled) else waiting

    def _repeated(self, pulled: Pulled) -> Arrival | None:
        """The earlier pull that this one adds nothing to."""
        any_day = pulled.is_incremental or not self.is_filed_by_day
        latest = next((each for each in reversed(self.known) if any_day or each.day == self.day), None)
        if not latest or latest.snapshot != self.is_snapshot:
            return None
        if not pulled.is_incremental:
            return latest if pulled.version == latest.version else None
        cursor = latest.cursor
        # Only a loaded pull can be echoed. Less than a waiting one held may be that pull with its bad rows removed.
        echoes = cursor.echoes if cursor and latest not in self.handover.waiting else ()
        return latest if cursor and cursor.scope == self.scope and pulled.version in (latest.version, *echoes) else None

    def _renews_cursor(self, pulled: Pulled) -> bool:
        """A sync token can expire, so a new one is published even with no rows, though only once a day."""
        return pulled.cursor not in (None, self._cursor) and all(arrival.day < self.day for arrival in self.known)

    def _still_waiting(self, *, is_covered: bool) -> list[Arrival]:
        """A pull that cannot be parsed would block its feed for good, so it gives way to one that asked again."""
        kept, may_give_up = [], is_covered or self.context.skip_missing
        for arrival in self.waiting:
            parse = self.context.lake.runs.read(self.handover.waiting[arrival], Step("parse", self.feed).id)
            if may_give_up and parse and not parse.succeeded:
                self.warnings.append(f"an earlier pull failed to parse and is given up; its copy is {arrival.landed}")
            else:
                kept.append(arrival)
        return kept

    def _land(self, pulled: Pulled, file: BinaryIO) -> Arrival:
        # A path that the day already has is a correction. `~` sorts changes after the day's snapshot, and
        # the name is the feed's so that neither that order nor what is a correction depends on couriers' names.
        label = f"~{self.handover.id}" if pulled.is_incremental else f"-{self.day}" * self.is_filed_by_day
        arrival = self.handover.land(f"{self.feed}{label}{pulled.suffix}", file, self.pull.folder(pulled.suffix))
        cursor = Cursor(pulled.cursor or "", self.scope, pulled.echoes) if pulled.is_incremental else None
        return replace(arrival, day=self.day, version=pulled.version or arrival.version, cursor=cursor)

    def _hand_over(self, arrivals: list[Arrival], missing: int = 0) -> Outcome:
        # A whole pull replaces its day's earlier one even under another path, as when the format has changed.
        paths = {arrival.day: arrival.path for arrival in arrivals if not arrival.cursor}
        whole = (each for each in self.handover.loaded if not each.cursor or self.is_snapshot)
        withdrawn = [each for each in whole if paths.get(each.day, each.path) != each.path]
        self.handover.hand_over(arrivals, withdrawn, self.handover.waiting.keys() - {*self.waiting, *arrivals})
        usage = self.pull.usage
        news = counted(len(arrivals), "pull") + " to load" if arrivals else "nothing new"
        return Outcome(f"{news} ({_spent(usage)})", _counts(usage, len(arrivals), missing), self.warnings)


def _spent(usage: Usage) -> str:
    return f"{counted(usage.requests, 'request')}, {megabytes(usage.size)}"


def _counts(usage: Usage, files: int = 0, missing: int = 0) -> dict[str, int]:
    return {"files": files, "bytes": usage.size, "requests": usage.requests, "missing": missing}
