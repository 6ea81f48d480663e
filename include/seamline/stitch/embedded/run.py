"""A run with every record in this process."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, in_parallel
from seamline.lake import Part
from seamline.lake.table import CACHES
from seamline.stitch.cluster.constraints import count_overridden
from seamline.stitch.embedded.cache import RunCache, read_cache, read_keys, read_rows, write_cache, write_keys
from seamline.stitch.embedded.full import Findings, RunRequest, run_in_full
from seamline.stitch.embedded.incremental import LastRun, update
from seamline.stitch.ids.assign import EarlierIds, assign_ids, todays_rows
from seamline.stitch.ids.departed import write_departed
from seamline.stitch.ids.merged import ENDS_AN_ID, changes_of, follow_merges, merges
from seamline.stitch.job import PendingHold, StitchJob
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, InputRecords
from seamline.stitch.normalise.junk import only_junk
from seamline.stitch.people import People, write_blocked_cells
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.overrides import score_overrides
from seamline.stitch.report.quality import blocklisted, partial_report, quality_report, tally, under_merging_section
from seamline.stitch.snapshot import Resolution, Snapshot, SnapshotFiles, read_model, read_snapshot
from seamline.stitch.state import DEPARTED_FOLDER, MEMBER, Written, copy_file, drafting, publish, write_table
from seamline.stores import Store

_BACKGROUND_THREADS = 4
"""More than there may be cores, since some only wait for the disk."""
_QUIET_RECORDS = 50_000
_QUIET_SHARE = 0.015
"""If more than this share and this count of the records change, their blocks hold so many of the others that a full
run needs less memory."""


class _KnownIds(NamedTuple):
    earlier: list[EarlierIds]
    retired: list[pl.Series]
    departed: list[Part]
    """The list of departed records, as this run has written it."""
    departures: int = 0
    erased: int = 0
    """How many more records have left, and are not on the list because they were erased."""


def stitch_embedded(job: StitchJob) -> Counter[str]:
    """Stitch and publish, and return the run's figures."""
    with drafting(job.identities) as change, ThreadPoolExecutor(_BACKGROUND_THREADS) as background:
        written, figures, hold = _Stitching(job, change.state_folder, background).write()
    publish(job.context.lake, change, written, job.state(figures, hold))
    return figures


class _Stitching:
    """One run. Much of it takes only one core, so whatever can be read or written meanwhile is, in the background."""

    def __init__(self, job: StitchJob, state_folder: str, background: ThreadPoolExecutor) -> None:
        self._job, self._lake, self._files = job, job.context.lake, SnapshotFiles(state_folder)
        self._layout = RecordLayout.fitting(tagged.tags for tagged, _ in job.tables)
        self._background = background
        self._saving: list[Future[None]] = []
        self._figures: Counter[str] = Counter()

    def write(self) -> tuple[Written, Counter[str], PendingHold]:
        inputs, run, earlier_ids = self._cluster()
        traits, cases = self._background.submit(run.traits), self._background.submit(run.under_merging)
        junk, case_sensitive, found, redone = run.junk, run.case_sensitive, run.resolution, run.redone
        clustering = run.clustering
        del run  # Its functions hold the unpacked records, or the last snapshot.
        self._save(self._write_findings, junk.cells, case_sensitive, found)
        tagged = [each for each, _ in self._job.tables]
        self._save(write_blocked_cells, self._files.state_folder, 0, tagged, inputs.keys, junk.cells)
        earlier, retired, departed, self._figures["departures"], erased = earlier_ids.result()
        identities, secret = inputs.cleaned.identities, self._lake.secret
        assignment = assign_ids(identities, found.labels, secret, earlier, retired, redone, self._job.departed.erased)
        people = People(self._layout, identities, inputs.keys, clustering, traits.result(), assignment)
        hold = self._job.check(people.churn(earlier[0]) + Counter(erased=erased)) if earlier else None

        cache = RunCache(inputs.origins, inputs.updated, junk.birthdates, people.traits, cases.result(), clustering)
        self._save(write_cache, self._files, cache)
        tables = people.tables(self._job.context.day, secret)
        report_part = self._background.submit(partial_report, people)
        parts = in_parallel(lambda name: self._write_table(name, tables[name]()), tables)
        overridden = count_overridden(self._job.context.project.stitch, inputs.cleaned)
        self._figures.update(people.figures(), blocklisted=len(only_junk(junk.cells)), overridden=overridden)
        oversize, listed = found.oversize_blocks, blocklisted(self._layout, junk.cells)
        under_merged = under_merging_section(self._layout, tally(cache.under_merging), people.ids.item)
        report = quality_report([report_part.result()], listed, oversize, under_merged)
        for saving in self._saving:
            saving.result()
        files, settings = replace(self._files, sizes=[len(identities)]), self._job.context.project.stitch
        report["overrides"] = score_overrides(self._lake.store, files, self._layout, settings)
        written = Written(dict(zip(tables, parts, strict=True)), [len(identities)], oversize, report, departed)
        return written, self._figures, hold

    def _cluster(self) -> tuple[InputRecords, Findings, Future[_KnownIds]]:
        job, project = self._job, self._job.context.project
        inputs, snapshot, cache = self._read()
        self._save(self._files.write_rows, 0, inputs.cleaned)

        unchanged = int(np.count_nonzero(inputs.earlier_rows != NOT_KNOWN))
        changed = max(len(inputs.keys), len(snapshot.resolution.labels) if snapshot else 0) - unchanged
        model = snapshot.resolution.model if snapshot else None
        if job.may_reuse_model and not snapshot:  # With nothing to compare with, only their number shows a change.
            changed, model = abs(len(inputs.keys) - job.identities.rows), read_model(job.identities)
        if model and not job.model_still_fits(len(inputs.keys), changed):
            model = None
        self._figures.update(changed=changed, refitted=int(model is None))
        is_quiet = unchanged > 0 and changed <= max(_QUIET_RECORDS, _QUIET_SHARE * len(inputs.keys))

        keep_keys = partial(self._save, write_keys, self._files)
        request = RunRequest(inputs, self._layout, project.stitch, project.country, keep_keys)
        read_ids = partial(self._earlier_ids, inputs, inputs.rows_of(snapshot.cleaned) if snapshot and cache else None)
        if snapshot and cache and model and is_quiet and job.has_same("settings"):
            earlier_ids = self._background.submit(read_ids, snapshot.cleaned)
            return inputs, update(request, LastRun(snapshot, cache, read_keys(job.identities))), earlier_ids
        del snapshot, cache  # Their memory is better spent on the run.
        return inputs, run_in_full(request, model, job.stored_counts), self._background.submit(read_ids)

    def _read(self) -> tuple[InputRecords, Snapshot | None, RunCache | None]:
        """Today's records, and as much of the last run as can be used."""
        job = self._job
        if not job.may_reuse_snapshot:
            return read_rows(job, self._layout), None, None
        snapshot = read_snapshot(job.identities)
        if not job.has_same("method"):
            inputs = read_rows(job, self._layout)
            unchanged = snapshot.cleaned.unchanged_rows(inputs.cleaned.identities, inputs.cleaned.fingerprints)
            return replace(inputs, earlier_rows=unchanged), snapshot, None
        # An erasure uses no cache, so that nothing that is carried over can hold what it removes.
        cache = None if job.erasing or job.condition.damaged else read_cache(job.identities)
        return read_rows(job, self._layout, snapshot.cleaned, cache), snapshot, cache

    def _write_table(self, name: str, rows: pl.DataFrame) -> list[Part]:
        parts = write_table(self._lake.store, self._files.state_folder, name, rows)
        self._saving.append(self._background.submit(self._lake.store.sync, skip=CACHES))
        return parts

    def _write_findings(self, store: Store, junk: pl.DataFrame, case_sensitive: Array, found: Resolution) -> None:
        files = self._files
        files.write_labels(store, 0, found.components, found.labels)
        files.write(store, "links", 0, found.links.to_frame())
        files.write(store, "junk", 0, junk)
        files.write(store, "case", 0, pl.DataFrame({"key": case_sensitive}))
        files.write(store, "counts", 0, found.model.frequencies.to_frame())
        store.write_bytes(files.model, found.model.to_bytes())

    def _save(self, write: Callable[..., None], *what: Any) -> None:
        def save() -> None:
            write(self._lake.store, *what)
            self._lake.store.sync(skip=CACHES)  # Now, while other threads are busy, rather than at the commit.

        self._saving.append(self._background.submit(save))

    def _earlier_ids(self, inputs: InputRecords, rows: Array | None, last: CleanedRecords | None = None) -> _KnownIds:
        """The ids that today's people may inherit. `rows`, if known, has today's row for each row of `identities`."""
        job, seed, cleaned = self._job, self._job.seed, inputs.cleaned
        seeded = [] if seed is None else [EarlierIds.at(todays_rows(seed, cleaned), seed["person_id"], cleaned)]
        if not job.identities.exists:
            return _KnownIds(seeded, [], [])
        published = job.identities.scan().select(*MEMBER)
        if rows is None:
            published = published.collect().lazy()
            rows = todays_rows(published.collect(), cleaned)
        ids = EarlierIds.at(rows, published.select("person_id").collect().to_series(), cleaned)
        gone = np.flatnonzero(rows == NOT_KNOWN)
        members = published.select(pl.all().gather(gone)) if len(gone) else published.clear()
        leaving = job.departed.leaving(self._lake.store, members.collect(), last)
        ids, parts = self._update_departed(inputs, ids, leaving)
        retired = changes_of(self._lake).filter(ENDS_AN_ID).select("old_id").collect().to_series()
        return _KnownIds([*seeded, ids], [retired], parts, len(leaving), len(gone) - len(leaving))

    def _update_departed(
        self, inputs: InputRecords, ids: EarlierIds, leaving: pl.DataFrame
    ) -> tuple[EarlierIds, list[Part]]:
        """The ids with those of the records that have come back, and the parts of the new list."""
        departed, store, folder = self._job.departed, self._lake.store, self._files.state_folder
        rows = ids.by_row.is_null().arg_true() if departed.parts else pl.Series(dtype=pl.UInt32)
        if len(rows):
            keys = departed.key_hashes(inputs.keys["record_key"][rows])
            listed = departed.read(store, ["key"])["key"]
            rows = rows.filter(keys.is_in(listed.filter(listed.is_in(keys.implode())).implode()))
        if not (len(rows) or len(leaving) or departed.erased_ids):
            copies = [
                Part(f"{folder}/{DEPARTED_FOLDER}/{path.rpartition('/')[2]}", size) for path, size in departed.parts
            ]
            for part, copy in zip(departed.parts, copies, strict=True):
                copy_file(store, part.path, copy.path)
            return ids, copies
        arriving = departed.arriving(inputs.keys, inputs.cleaned, rows)
        returning, rest = departed.take_returning(departed.read(store), arriving)
        if len(returning):
            returning = returning.with_columns(follow_merges(merges(self._lake), returning["person_id"]))
        return ids.with_returning(returning), write_departed(store, folder, [rest, leaving])
