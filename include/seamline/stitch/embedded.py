"""A run with every record in this process."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from seamline.lake import Part
from seamline.lake.table import CACHES
from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.ids import EarlierIds, assign_ids
from seamline.stitch.incremental import update
from seamline.stitch.incremental.days import LastRun
from seamline.stitch.job import Job, count_changed
from seamline.stitch.layout import Layout
from seamline.stitch.memo import Memo, read_keys, read_memo, write_keys, write_memo
from seamline.stitch.origins import gather_tables
from seamline.stitch.overrides import find_overrides
from seamline.stitch.people import People, blocked_cells
from seamline.stitch.quality import blocklisted, quality_report, tally
from seamline.stitch.roster import NOT_KNOWN, Roster
from seamline.stitch.run import Run, Task, run_in_full
from seamline.stitch.snapshot import SnapshotFiles, read_snapshot, rows_table, write_findings
from seamline.stitch.state import (
    Written,
    drafting,
    is_in_snapshot_order,
    publish,
    successors,
    write_blocked_cells,
    write_table,
)
from seamline.stores import Store

_BACKGROUND_THREADS = 4
"""Some only wait for the disk."""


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
        self._figures.update(people.figures(), blocklisted=len(run.junk.cells))
        oversize, junk = run.resolution.oversize_blocks, blocklisted(self._layout, run.junk.cells)
        report = quality_report([tallied.result()], junk, oversize, cases.result())
        for saving in self._saving:
            saving.result()
        return Written(dict(zip(tables, parts, strict=True)), [len(labels)], oversize, report), self._figures

    def _cluster(self) -> tuple[Roster, Run, Future[tuple[list[EarlierIds], list[pl.Series]]]]:
        job, project = self._job, self._job.context.project
        snapshot = read_snapshot(job.identities) if job.may_reuse_snapshot else None
        # An erasure starts afresh, so that nothing that is carried over can hold what it removes.
        memo = read_memo(job.identities) if snapshot and not job.erasing else None
        roster = gather_tables(job, self._layout, snapshot.cleaned if snapshot else None, memo)
        self._save(self._files.write, "rows", 0, rows_table(roster.cleaned))

        unchanged = int(np.count_nonzero(roster.earlier_rows != NOT_KNOWN))
        changed = count_changed(len(roster.keys), len(snapshot.resolution.labels) if snapshot else 0, unchanged)
        model = snapshot.resolution.model if snapshot and changed <= job.tolerance else None
        absent = find_overrides(project.stitch, roster.cleaned)[1]
        self._figures.update(changed=changed, refitted=int(model is None), absent_overrides=absent)

        task = Task(roster, self._layout, project.stitch, project.country, partial(self._save, write_keys, self._files))
        places = roster.rows_of(snapshot.cleaned) if snapshot and is_in_snapshot_order(job.identities) else None
        read_ids = partial(_earlier_ids, job, roster, places)
        if snapshot and memo and model and job.has_same("settings"):
            earlier_ids = self._background.submit(read_ids)
            return roster, update(task, LastRun(snapshot, memo, read_keys(job.identities))), earlier_ids
        del snapshot, memo  # Their memory is better spent on the run.
        return roster, run_in_full(task, model, pruning=job.erasing), self._background.submit(read_ids)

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


def _earlier_ids(job: Job, roster: Roster, places: Array | None) -> tuple[list[EarlierIds], list[pl.Series]]:
    """The ids that have a claim, and those that are retired. `places` can say where each row of `identities` is now."""
    earlier = [] if job.seed is None else [EarlierIds.of(job.seed, roster.cleaned)]
    if not job.identities.exists:
        return earlier, []
    if places is None:
        earlier.append(EarlierIds.of(job.identities.scan().collect(), roster.cleaned))
    else:
        ids = job.identities.scan().select("person_id").collect().to_series()
        earlier.append(EarlierIds.at(places, ids, roster.cleaned))
    return earlier, [successors(job.context.lake).collect()["old_id"]]
