"""A run with every record in this process."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seamline.lake import Part, Table
from seamline.lake.table import CACHES
from seamline.stitch.compiled import Array, in_parallel, load_kernels
from seamline.stitch.ids import EarlierIds, assign_ids
from seamline.stitch.incremental import update
from seamline.stitch.incremental.days import LastRun
from seamline.stitch.job import Job, count_changed
from seamline.stitch.layout import Layout
from seamline.stitch.memo import Memo, read_keys, read_memo, write_keys, write_memo
from seamline.stitch.model import Model
from seamline.stitch.origins import gather_all, gather_unseen
from seamline.stitch.overrides import find_overrides
from seamline.stitch.people import People, blocked_cells
from seamline.stitch.quality import blocklisted, quality_report, tally
from seamline.stitch.roster import NOT_KNOWN, Roster
from seamline.stitch.run import Run, Task, run_in_full
from seamline.stitch.snapshot import Snapshot, SnapshotFiles, read_snapshot, rows_table, write_findings
from seamline.stitch.state import Written, drafting, publish, successors, write_blocked_cells, write_table
from seamline.stores import Store

_BACKGROUND_THREADS = 4
"""Some only wait for the disk."""


class _Claims(NamedTuple):
    earlier: list[EarlierIds]
    retired: list[pl.Series]


def stitch_embedded(job: Job) -> Counter[str]:
    """Stitch and publish, and return the run's figures."""
    with drafting(job.identities) as change, ThreadPoolExecutor(_BACKGROUND_THREADS) as background:
        written, figures = _Stitching(job, change.state_folder, background).write()
    publish(job.context.lake, change, written, job.state(figures))
    return figures


class _Stitching:
    """Much of a run takes only one core, so whatever is ready to be read or written is, in the background."""

    def __init__(self, job: Job, state_folder: str, background: ThreadPoolExecutor) -> None:
        self._job, self._lake, self._files = job, job.context.lake, SnapshotFiles(state_folder)
        self._layout = Layout.fitting(tagged.tags for tagged, _ in job.tables)
        self._background = background
        self._saving: list[Future[None]] = []
        self._figures: Counter[str] = Counter()

    def write(self) -> tuple[Written, Counter[str]]:
        roster, run, earlier_ids = self._cluster()
        traits, cases = self._background.submit(run.traits), self._background.submit(run.under_merging)
        self._save(write_findings, self._files, run.junk.cells, run.resolution)
        self._save(self._write_blocked_cells, roster.keys, run.junk.cells)
        earlier, retired = earlier_ids.result()
        identities, labels = roster.cleaned.identities, run.resolution.labels
        assignment = assign_ids(identities, labels, self._lake.secret, earlier, retired, run.redone)
        people = People(self._layout, identities, roster.keys, labels, traits.result(), assignment)
        if earlier:
            self._job.check(people.churn(earlier[0]))

        tallied = self._background.submit(tally, people, run.resolution.links)
        memo = partial(Memo, roster.origins, roster.updated, run.junk.birthdates, people.traits)
        self._save(lambda store: write_memo(store, self._files, memo(cases.result())))
        tables = people.tables(self._job.context.day, self._lake.secret)
        parts = in_parallel(lambda name: self._write_table(name, tables[name]()), tables)
        _, absent = find_overrides(self._job.context.project.stitch, roster.cleaned)
        self._figures.update(people.figures(), blocklisted=len(run.junk.cells), absent_overrides=absent)
        oversize, junk = run.resolution.oversize_blocks, blocklisted(self._layout, run.junk.cells)
        report = quality_report([tallied.result()], junk, oversize, cases.result())
        for saving in self._saving:
            saving.result()
        return Written(dict(zip(tables, parts, strict=True)), [len(labels)], oversize, report), self._figures

    def _cluster(self) -> tuple[Roster, Run, Future[_Claims]]:
        job, project = self._job, self._job.context.project
        # An erasure starts afresh, so that nothing that is carried over can hold what it removes.
        memo = read_memo(job.identities) if job.may_reuse_snapshot and not job.erasing else None
        published = self._background.submit(_published, job.identities) if memo else None
        load_kernels()
        snapshot = read_snapshot(job.identities) if job.may_reuse_snapshot else None
        if snapshot and memo and published:
            roster = gather_unseen(job, self._layout, snapshot.cleaned, memo, published)
        else:
            roster = gather_all(job, self._layout, snapshot.cleaned if snapshot else None)
        self._save(self._files.write, "rows", 0, rows_table(roster.cleaned))

        model = self._usable_model(roster, snapshot)
        task = Task(roster, self._layout, project.stitch, project.country, partial(self._save, write_keys, self._files))
        placed = (roster.rows_of(snapshot.cleaned), published.result()["person_id"]) if snapshot and published else None
        read_ids = partial(_earlier_ids, job, roster, placed)
        if snapshot and memo and model and job.has_same("settings"):
            earlier_ids = self._background.submit(read_ids)
            return roster, update(task, LastRun(snapshot, memo, read_keys(job.identities))), earlier_ids
        del snapshot, memo, published  # Their memory is better spent on the run.
        return roster, run_in_full(task, model, pruning=job.erasing), self._background.submit(read_ids)

    def _usable_model(self, roster: Roster, snapshot: Snapshot | None) -> Model | None:
        """The stored one, unless too many records have changed."""
        unchanged = int(np.count_nonzero(roster.earlier_rows != NOT_KNOWN))
        changed = count_changed(len(roster.keys), len(snapshot.resolution.labels) if snapshot else 0, unchanged)
        model = snapshot.resolution.model if snapshot and changed <= self._job.tolerance else None
        self._figures.update(changed=changed, refitted=int(model is None))
        return model

    def _write_table(self, name: str, rows: pl.DataFrame) -> list[Part]:
        parts = write_table(self._lake.store, self._files.state_folder, name, rows)
        self._saving.append(self._background.submit(self._lake.store.sync, skip=CACHES))
        return parts

    def _write_blocked_cells(self, store: Store, keys: pl.DataFrame, junk: pl.DataFrame) -> None:
        cells = blocked_cells([tagged for tagged, _ in self._job.tables], self._layout, keys, junk)
        write_blocked_cells(store, self._files.state_folder, 0, cells)

    def _save(self, write: Callable[..., None], *what: Any) -> None:
        def save() -> None:
            write(self._lake.store, *what)
            self._lake.store.sync(skip=CACHES)  # Now, while other threads are busy, rather than at the commit.

        self._saving.append(self._background.submit(save))


def _published(identities: Table) -> pl.DataFrame:
    return identities.scan().cast({"source_table": pl.Categorical}).collect().rechunk()


def _earlier_ids(job: Job, roster: Roster, placed: tuple[Array, pl.Series] | None) -> _Claims:
    """`placed` can have today's row for each row of `identities`, and its id."""
    earlier = [] if job.seed is None else [EarlierIds.of(job.seed, roster.cleaned)]
    if not job.identities.exists:
        return _Claims(earlier, [])
    if placed:
        earlier.append(EarlierIds.at(*placed, roster.cleaned))
    else:
        earlier.append(EarlierIds.of(job.identities.scan().collect(), roster.cleaned))
    return _Claims(earlier, [successors(job.context.lake).collect()["old_id"]])
