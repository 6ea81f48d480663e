"""Reads, casts and writes some of a load's files. The embedded engine takes them all, and a cluster's task a few."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.config.reading import Reading
from seamline.errors import DataError
from seamline.lake.history import History
from seamline.lake.ledger import Arrival, Delivery, Ledger, Parsed
from seamline.load.parse.binding import Binding
from seamline.load.parse.chunks import Chunk, Origin, Shown
from seamline.load.parse.files import NO_COPY, Access, LandedFiles
from seamline.load.parse.recall import recalled_rows
from seamline.load.parse.schema import history_schema
from seamline.load.parse.segment import binding_for
from seamline.load.parse.sorting import Sorter
from seamline.load.parse.suppressing import Suppressed, without_erased
from seamline.load.parse.writing import HistoryWriter
from seamline.privacy.filter import Sieve
from seamline.stores import Store

# JSON shows its columns only as they are used, but a file with no key in this many rows is not worth finishing.
_ROWS_WITHOUT_KEY = 100_000


@dataclass(frozen=True)
class Job:
    """What all the pieces of a load have in common."""

    feed: Feed
    zone: str
    folder: str
    """Under `history` and `rejects`."""
    access: Access
    streams: set[str]
    """Couriers. Nobody can correct a stream's file and send it again, so nothing in one may fail the load."""
    sieve: Sieve | None
    ledger: Ledger
    """For files whose landed copy an erasure has deleted."""


@dataclass(frozen=True)
class Piece:
    """An arrival, or some row groups of one. Those are parsed with no other piece."""

    arrival: Arrival
    row_groups: range | None = None
    shown: Shown | None = None
    """What the whole file shows about its dates and numbers, once all of its row groups have been seen."""


@dataclass
class Report:
    """What parsing some pieces wrote and found. It holds no rows, and its files have yet to be judged."""

    history: History
    origins: list[Origin]
    suppressed: Suppressed
    is_settled: bool = True
    """If not, some rows are missing, because their meaning hangs on the rest of their file."""

    def add(self, later: "Report", *, goes_on: bool) -> None:
        """If it `goes_on`, the later one is about more row groups of this one's last file."""
        own, other = self.history, later.history
        if goes_on:
            own.files[-1].holds_erased |= other.files[0].holds_erased
            self.origins[-1].add(later.origins[0])
        else:
            self.origins += (replace(origin, index=origin.index + len(own.files)) for origin in later.origins)
            own.files += other.files
        own.rows += other.rows
        own.deletes += other.deletes
        own.rejects += other.rejects
        self.suppressed.add(later.suppressed)


def parse_pieces(store: Store, job: Job, pieces: Sequence[Piece]) -> Report:
    return _Parse(store, job, pieces).run()


class _Parse:
    def __init__(self, store: Store, job: Job, pieces: Sequence[Piece]) -> None:
        self._store, self._job, self._pieces = store, job, pieces
        self._feed = feed = job.feed
        self._sources = feed.sources
        self._bindings = [binding_for(feed, source) for source in self._sources]
        self._arrivals = [piece.arrival for piece in pieces]
        self._files = [Parsed() for _ in pieces]
        self._origins: list[Origin] = []
        self._sorter = Sorter(feed, job.zone, self._origins)

    def run(self) -> Report:
        job, first = self._job, self._pieces[0]
        for (name, finding), row in (first.shown or {}).items():
            self._sorter.findings[name].rows[finding][0] = row
        sift = partial(without_erased, sieve=job.sieve, feed=job.feed) if job.sieve else None
        writer = HistoryWriter(self._store, job.folder, history_schema(job.feed), self._sorter, sift)
        with closing(self._chunks()) as chunks:
            is_settled = writer.write(chunks, may_conclude=not first.row_groups or first.shown is not None)
        self._note_in_origins(writer)
        return Report(History(self._files, *writer.parts()), self._origins, writer.suppressed, is_settled)

    def _note_in_origins(self, writer: HistoryWriter) -> None:
        for (place, column, reason), count in writer.reasons.items():
            self._origins[place].reasons[column, reason] = count
        for place, count in writer.deleted.items():
            self._origins[place].deleted = count
        for name, findings in self._sorter.findings.items():
            for finding, rows in findings.rows.items():
                for place, row in rows.items():
                    self._origins[place].shown[name, finding] = row

    def _chunks(self) -> Generator[Chunk, None, None]:
        with LandedFiles(self._store, self._job.access, self._arrivals, self._files) as landed:
            loaded = {each.arrival.id: each for each in self._job.ledger.deliveries}
            for index, arrival in enumerate(self._arrivals):
                if arrival.id in loaded and not self._store.stat(arrival.landed):
                    yield from self._recall(index, loaded[arrival.id])
                else:
                    yield from self._read(landed, index)

    def _recall(self, index: int, delivery: Delivery) -> Iterator[Chunk]:
        arrival, place = self._arrivals[index], len(self._origins)
        if self._job.ledger.loads[delivery.load].is_base:
            raise DataError(NO_COPY, "Have its rows sent for a later day.", file=arrival.path)
        origin = Origin(index, arrival, "", 0, is_recalled=True)
        self._origins.append(origin)
        for rows in recalled_rows(self._store, self._job.ledger, delivery, self._feed):
            origin.count(rows)
            bad = [(place, row) for row in rows.bad]
            yield Chunk(arrival.source, rows.batch, np.full(len(rows.numbers), place), rows.numbers, bad)
        gone = delivery.parsed.read - origin.read
        warning = (
            f"{arrival.path} may have held an erased person, so it was read from history, where new columns stay null"
        )
        self._files[index] = replace(delivery.parsed, read=gone, rejected=0, suppressed=gone, warnings=[warning])

    def _read(self, landed: LandedFiles, index: int) -> Iterator[Chunk]:
        arrival = self._arrivals[index]
        binding, origin = self._bindings[arrival.source], None
        is_streamed = arrival.courier in self._job.streams
        reading = Reading(format="events") if is_streamed else self._sources[arrival.source].read
        with landed.read(index, reading, binding.wanted, self._pieces[index].row_groups) as stream:
            for rows in stream:
                if origin is None or not origin.goes_on_with(rows):
                    origin = Origin(index, arrival, rows.member, origin.offset + origin.last_row if origin else 0)
                    if is_streamed:
                        self._sorter.set_apart(len(self._origins))
                    self._origins.append(origin)
                origin.count(rows)
                if origin.read > _ROWS_WITHOUT_KEY and not is_streamed:
                    binding.check_key(origin.headers)
                self._look_beyond_the_feed(index, binding, rows.batch)
                place = len(self._origins) - 1
                bad = [(place, row) for row in rows.bad]
                yield Chunk(
                    arrival.source, binding.select(rows.batch), np.full(len(rows.numbers), place), rows.numbers, bad
                )

    def _look_beyond_the_feed(self, index: int, binding: Binding, batch: pa.RecordBatch) -> None:
        """The landed file also has the columns that the feed leaves out."""
        if self._job.sieve and (others := binding.undeclared(batch.schema.names)):
            self._files[index].holds_erased |= self._job.sieve.sift(batch.select(others)).is_changed
