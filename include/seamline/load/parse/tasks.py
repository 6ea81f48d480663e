"""Reads, casts and writes a load's files: all in this process, or a few in each of a cluster's tasks."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from seamline.config.feeds import Feed
from seamline.config.reading import Reading
from seamline.context import Context
from seamline.engine import Engine, OpenLake, open_engine
from seamline.engine.parts import packed
from seamline.errors import ConfigError, DataError
from seamline.formats import row_groups_in
from seamline.lake.history import History
from seamline.lake.ledger import Arrival, Delivery, Ledger, Parsed
from seamline.load.parse.binding import Binding
from seamline.load.parse.cells import history_schema
from seamline.load.parse.chunks import Chunk, FirstRows, Origin, earliest
from seamline.load.parse.files import NO_COPY, Access, LandedFiles, recalled_rows
from seamline.load.parse.segment import binding_for
from seamline.load.parse.sorting import Sorter
from seamline.load.parse.writing import HistoryWriter, Suppressed
from seamline.privacy.filter import ErasureFilter
from seamline.stores import Store

# JSON shows its columns only as they are used, but a file with no key in this many rows is not worth finishing.
_ROWS_WITHOUT_KEY = 100_000
TASK_BYTES = 64 << 20
"""How many bytes of files, as received, a task on a cluster takes."""
_MOST_FILES_A_TASK = 256
_FOOTERS_AT_ONCE = 8


@dataclass(frozen=True)
class ParseJob:
    """What all the tasks of a load have in common."""

    feed: Feed
    zone: str
    folder: str
    """The load's folder under `history` and under `rejects`."""
    access: Access
    streams: set[str]
    """The couriers whose files nobody can correct and send again, so that nothing in one may fail the load."""
    erasures: ErasureFilter | None
    ledger: Ledger
    """Finds in history the rows of files whose landed copy an erasure has deleted."""


@dataclass(frozen=True)
class FileSplit:
    """An arrival, or some of its row groups. Row groups get a task to themselves."""

    arrival: Arrival
    row_groups: range | None = None
    findings: FirstRows | None = None
    """What the whole file shows about its dates and numbers, once all of its row groups have been seen."""


@dataclass
class ParseReport:
    """What parsing some splits wrote and found. It holds no rows, and its files have yet to be checked."""

    history: History
    origins: list[Origin]
    suppressed: Suppressed
    is_settled: bool = True
    """False if some rows were not written, because what they mean depends on the rest of their file."""

    def add(self, later: "ParseReport", *, continues: bool) -> None:
        """Take in the next task's report. If it `continues`, it is about more row groups of this one's last file."""
        own, other = self.history, later.history
        if continues:
            own.files[-1].holds_erased |= other.files[0].holds_erased
            self.origins[-1].add(later.origins[0])
        else:
            self.origins += (replace(origin, index=origin.index + len(own.files)) for origin in later.origins)
            own.files += other.files
        own.rows += other.rows
        own.deletes += other.deletes
        own.rejects += other.rejects
        self.suppressed.add(later.suppressed)


def parse_files(context: Context, job: ParseJob, arrivals: Sequence[Arrival]) -> ParseReport:
    """Write the arrivals' history and rejects, on the project's engine."""
    store = context.lake.store
    if not context.project.on_cluster:
        return _ParseTask(store, job, [FileSplit(arrival) for arrival in arrivals]).run()
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        splits = [split for each in pool.map(partial(_splits, store, job), arrivals) for split in each]
    tasks = list(packed(splits, _weight, TASK_BYTES))
    with open_engine(context) as engine:
        run = partial(_run_tasks, engine, job)
        reports = _settled(tasks, run(tasks), run)
    for task, later in zip(tasks[1:], reports[1:], strict=True):
        groups = task[0].row_groups
        reports[0].add(later, continues=bool(groups and groups.start))
    return reports[0]


class _ParseTask:
    def __init__(self, store: Store, job: ParseJob, splits: Sequence[FileSplit]) -> None:
        self._store, self._job, self._splits = store, job, splits
        self._feed = feed = job.feed
        self._sources = feed.sources
        self._bindings = [binding_for(feed, source) for source in self._sources]
        self._arrivals = [split.arrival for split in splits]
        self._files = [Parsed() for _ in splits]
        self._origins: list[Origin] = []
        self._sorter = Sorter(feed, job.zone, self._origins)

    def run(self) -> ParseReport:
        job, first = self._job, self._splits[0]
        for (name, finding), row in (first.findings or {}).items():
            self._sorter.findings[name].rows[finding][0] = row
        writer = HistoryWriter(self._store, job.folder, history_schema(job.feed), self._sorter, job.erasures)
        with closing(self._chunks()) as chunks:
            is_settled = writer.write(chunks, may_conclude=not first.row_groups or first.findings is not None)
        self._note_in_origins(writer)
        return ParseReport(History(self._files, *writer.parts()), self._origins, writer.suppressed, is_settled)

    def _note_in_origins(self, writer: HistoryWriter) -> None:
        for (number, column, reason), count in writer.reasons.items():
            self._origins[number].reasons[column, reason] = count
        for number, count in writer.deleted.items():
            self._origins[number].deleted = count
        for name, findings in self._sorter.findings.items():
            for finding, rows in findings.rows.items():
                for number, row in rows.items():
                    self._origins[number].findings[name, finding] = row

    def _chunks(self) -> Generator[Chunk, None, None]:
        with LandedFiles(self._store, self._job.access, self._arrivals, self._files) as landed:
            loaded = {each.arrival.id: each for each in self._job.ledger.deliveries}
            for index, arrival in enumerate(self._arrivals):
                if arrival.id in loaded and not self._store.stat(arrival.landed):
                    yield from self._recall(index, loaded[arrival.id])
                else:
                    yield from self._read(landed, index)

    def _recall(self, index: int, delivery: Delivery) -> Iterator[Chunk]:
        """The rows of a file whose landed copy has been erased, from its history."""
        arrival, number = self._arrivals[index], len(self._origins)
        if self._job.ledger.loads[delivery.load].is_base:
            raise DataError(NO_COPY, "Have its rows sent for a later day.", file=arrival.path)
        origin = Origin(index, arrival, "", 0, is_recalled=True)
        self._origins.append(origin)
        for rows in recalled_rows(self._store, self._job.ledger, delivery, self._feed):
            origin.count(rows)
            bad = [(number, row) for row in rows.bad]
            yield Chunk(arrival.source, rows.batch, np.full(len(rows.numbers), number), rows.numbers, bad)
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
        with landed.read(index, reading, binding.wanted, self._splits[index].row_groups) as stream:
            for rows in stream:
                if origin is None or not origin.continues_with(rows):
                    origin = Origin(index, arrival, rows.member, origin.offset + origin.last_row if origin else 0)
                    if is_streamed:
                        self._sorter.set_apart(len(self._origins))
                    self._origins.append(origin)
                origin.count(rows)
                if origin.read > _ROWS_WITHOUT_KEY and not is_streamed:
                    binding.check_key(origin.headers)
                self._check_undeclared_columns(index, binding, rows.batch)
                number = len(self._origins) - 1
                bad = [(number, row) for row in rows.bad]
                yield Chunk(
                    arrival.source, binding.select(rows.batch), np.full(len(rows.numbers), number), rows.numbers, bad
                )

    def _check_undeclared_columns(self, index: int, binding: Binding, batch: pa.RecordBatch) -> None:
        """Note if an erased person is in a column that the feed leaves out, since the landed file still has it."""
        if self._job.erasures and (others := binding.undeclared(batch.schema.names)):
            self._files[index].holds_erased |= self._job.erasures.apply(batch.select(others)).is_changed


def _splits(store: Store, job: ParseJob, arrival: Arrival) -> list[FileSplit]:
    """A large file's row groups in splits. gpg vouches only for a whole file, so an encrypted one is not split."""
    count, groups = arrival.size // TASK_BYTES, 1
    if count > 1 and arrival.courier not in job.access.keys and arrival.courier not in job.streams:
        with suppress(FileNotFoundError), store.open(arrival.landed) as file:
            groups = row_groups_in(file, job.feed.sources[arrival.source].read)
    if (count := min(count, groups)) < 2:
        return [FileSplit(arrival)]
    bounds = (groups * number // count for number in range(count + 1))
    return [FileSplit(arrival, range(*ends)) for ends in pairwise(bounds)]


def _weight(split: FileSplit) -> int:
    return TASK_BYTES + 1 if split.row_groups else split.arrival.size + TASK_BYTES // _MOST_FILES_A_TASK


def _run_tasks(engine: Engine, job: ParseJob, tasks: list[list[FileSplit]]) -> list[ParseReport]:
    reports = []
    for answer in engine.gather(tasks, partial(_run_task, engine.lake, job)):
        if not isinstance(answer, ParseReport):
            raise answer
        reports.append(answer)
    return reports


def _run_task(lake: OpenLake, job: ParseJob, task: list[FileSplit]) -> ParseReport | ConfigError | DataError:
    """A task's report, or its error. If that were raised, Spark would retry, and then report whichever came first."""
    with lake() as store:
        try:
            report = _ParseTask(store, job, task).run()
        except (ConfigError, DataError) as refusal:
            return refusal
        if not report.is_settled:
            history = report.history
            store.delete(part.path for part in (*history.rows, *history.deletes, *history.rejects))
        return report


def _settled(
    tasks: list[list[FileSplit]], reports: list[ParseReport], run: Callable[[list[list[FileSplit]]], list[ParseReport]]
) -> list[ParseReport]:
    """Parse again the row groups that could not tell 01/02 from 02/01 alone, with their whole file's findings."""
    by_file: defaultdict[Arrival, list[FirstRows]] = defaultdict(list)
    for (split, *_), report in zip(tasks, reports, strict=True):
        if split.row_groups:
            by_file[split.arrival].append(report.origins[0].findings)
    findings = {arrival: earliest(each) for arrival, each in by_file.items()}
    unsettled = [task[0] for task, report in zip(tasks, reports, strict=True) if not report.is_settled]
    again = iter(run([[replace(split, findings=findings[split.arrival])] for split in unsettled]))
    return [report if report.is_settled else next(again) for report in reports]
