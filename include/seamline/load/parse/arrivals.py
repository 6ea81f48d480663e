"""Parses a feed's arrivals as one load: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from seamline.config.reading import Reading
from seamline.context import Context
from seamline.errors import DataError
from seamline.formats import header_key
from seamline.lake.erasures import Suppression, overtaken
from seamline.lake.history import History
from seamline.lake.ledger import Arrival, Delivery, Ledger, Parsed, read_ledger
from seamline.load.parse.binding import Binding
from seamline.load.parse.chunks import Chunk, Origin
from seamline.load.parse.files import NO_COPY, LandedFiles, located
from seamline.load.parse.recall import recalled_rows
from seamline.load.parse.schema import history_schema
from seamline.load.parse.segment import binding_for
from seamline.load.parse.sorting import Sorter
from seamline.load.parse.suppressing import without_erased
from seamline.load.parse.verdict import check_bad_rows, check_settled, listed_reasons, remarks
from seamline.load.parse.writing import HistoryWriter
from seamline.suppression import Sieve, roles_of

# JSON shows its columns only as they are used, but a file with no key in this many rows is not worth finishing.
_ROWS_WITHOUT_KEY = 100_000


def parse_arrivals(
    context: Context, feed_name: str, arrivals: Sequence[Arrival], load_id: int, suppression: Suppression
) -> History:
    """Write the arrivals' typed rows, delete markers and rejects. If any file fails, nothing is left behind."""
    parse = _Parse(context, feed_name, arrivals, load_id, suppression)
    try:
        history = parse.run()
        if Suppression.of(context.lake).version != suppression.version:
            raise overtaken()
    except BaseException:
        parse.writer.discard()
        raise
    return history


def _left_out_before(context: Context, feed_name: str) -> set[str]:
    deliveries = read_ledger(context.lake.table(feed_name))
    return {header_key(name) for delivery in deliveries for name in delivery.parsed.new_columns}


class _Parse:
    def __init__(
        self, context: Context, feed_name: str, arrivals: Sequence[Arrival], load_id: int, suppression: Suppression
    ) -> None:
        self._context = context
        self._feed = feed = context.project.feeds[feed_name]
        self._zone = feed.timezone or context.project.timezone
        self._sources = feed.sources
        self._left_out_before = cache(lambda: _left_out_before(context, feed_name))
        self._bindings = [binding_for(feed, source) for source in self._sources]
        self._arrivals = arrivals
        self._files = [Parsed() for _ in arrivals]
        self._origins: list[Origin] = []
        self._sorter = Sorter(feed, self._zone, self._origins)
        self._sieve = Sieve(suppression, roles_of(context.project, feed_name)) if suppression else None
        self._ledger = Ledger.of(context.lake.table(feed_name)) if suppression else Ledger()
        sift = partial(without_erased, sieve=self._sieve, feed=feed) if self._sieve else None
        folder = f"{feed_name}/{load_id}"
        self.writer = HistoryWriter(context.lake.store, folder, history_schema(feed), self._sorter, sift)

    def run(self) -> History:
        with closing(self._chunks()) as chunks:
            self.writer.write(chunks)
        by_origin: defaultdict[int, Counter[tuple[str | None, str]]] = defaultdict(Counter)
        for (place, column, reason), count in self.writer.reasons.items():
            by_origin[place][column, reason] = count
        by_file: defaultdict[int, Counter[tuple[str | None, str]]] = defaultdict(Counter)
        for place, origin in enumerate(self._origins):
            with located("parse", origin.name):
                self._close_origin(place, origin, by_origin[place].total())
            by_file[origin.index] += by_origin[place]
        for index, (arrival, parsed) in enumerate(zip(self._arrivals, self._files, strict=True)):
            if not self._is_streamed(arrival):
                with located("parse", arrival.path):
                    check_bad_rows(by_file[index], parsed.read, self._feed.max_bad_rows)
            elif parsed.rejected:
                reasons = listed_reasons(by_file[index])
                parsed.warnings.append(f"{parsed.rejected:,} of {parsed.read:,} events were rejected. {reasons}")
            self.writer.suppressed.enter(arrival.id, parsed)
        return History(self._files, *self.writer.parts())

    def _is_streamed(self, arrival: Arrival) -> bool:
        """Nobody can correct a stream's file and send it again, so nothing in one may fail the load."""
        return self._context.project.couriers[arrival.courier].kind == "stream"

    def _chunks(self) -> Generator[Chunk, None, None]:
        with LandedFiles(self._context, self._arrivals, self._files) as landed:
            loaded = {each.arrival.id: each for each in self._ledger.deliveries}
            for index, arrival in enumerate(self._arrivals):
                if arrival.id in loaded and not self._context.lake.store.stat(arrival.landed):
                    yield from self._recall(index, loaded[arrival.id])
                else:
                    yield from self._read(landed, index)

    def _recall(self, index: int, delivery: Delivery) -> Iterator[Chunk]:
        arrival, place = self._arrivals[index], len(self._origins)
        if self._ledger.loads[delivery.load].is_base:
            raise DataError(NO_COPY, "Have its rows sent for a later day.", file=arrival.path)
        origin = Origin(index, arrival, "", 0, is_recalled=True)
        self._origins.append(origin)
        for rows in recalled_rows(self._context.lake.store, self._ledger, delivery, self._feed):
            origin.count(rows)
            bad = [(place, row) for row in rows.bad]
            yield Chunk(arrival.source, rows.batch, np.full(len(rows.numbers), place), rows.numbers, bad)
        gone = delivery.parsed.read - origin.read
        warning = f"{arrival.path} held an erased person, so it was read from history, where new columns stay null"
        self._files[index] = replace(delivery.parsed, read=gone, rejected=0, suppressed=gone, warnings=[warning])

    def _read(self, landed: LandedFiles, index: int) -> Iterator[Chunk]:
        arrival = self._arrivals[index]
        binding, origin = self._bindings[arrival.source], None
        is_streamed = self._is_streamed(arrival)
        reading = Reading(format="events") if is_streamed else self._sources[arrival.source].read
        with landed.read(index, reading, binding.wanted) as stream:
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
        if self._sieve and (others := binding.undeclared(batch.schema.names)):
            self._files[index].holds_erased |= self._sieve.sift(batch.select(others)).is_changed

    def _close_origin(self, place: int, origin: Origin, rejected: int) -> None:
        parsed, binding = self._files[origin.index], self._bindings[origin.arrival.source]
        parsed.read += origin.read
        parsed.rejected += rejected
        if self._is_streamed(origin.arrival) and not origin.is_recalled:
            parsed.new_columns = binding.undeclared(origin.headers)
        # A file of records that has none, or only broken ones, shows no columns.
        elif (origin.headers or origin.read > rejected) and not origin.is_recalled:
            deleted = self.writer.deleted[place]
            can_delete = bool(self._sources[origin.arrival.source].delete)
            only_deletes = can_delete and deleted + rejected == origin.read and (deleted > 0 or not rejected)
            absent = binding.check(origin.headers, self._left_out_before, only_deletes=only_deletes)
            parsed.absent_columns = list(dict.fromkeys((*parsed.absent_columns, *absent)))
            parsed.new_columns = list(dict.fromkeys((*parsed.new_columns, *binding.undeclared(origin.headers))))
        for name, column in self._feed.columns.items():
            findings = self._sorter.findings[name]
            if findings.rows:
                check_settled(name, column, findings, place)
                parsed.warnings += (f"{origin.name}: {each}" for each in remarks(name, findings, place, self._zone))
