"""A run with every record in this process."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from seamline.lake import Table
from seamline.stitch.compiled import in_parallel
from seamline.stitch.ids import EarlierIds, assign_ids
from seamline.stitch.incremental import Snapshot
from seamline.stitch.job import Job
from seamline.stitch.people import People, blocked_cells
from seamline.stitch.quality import blocklisted, named_contacts, quality_report, tally, under_merging
from seamline.stitch.roster import Source, columns_read
from seamline.stitch.run import LastRun, Run, run_stitch
from seamline.stitch.snapshot import read_snapshot, write_snapshot
from seamline.stitch.state import (
    Written,
    drafting,
    is_in_snapshot_order,
    publish,
    successors,
    write_blocked_cells,
    write_table,
)


def stitch_embedded(job: Job) -> Counter[str]:
    """Stitch and publish, and return the run's figures."""
    project = job.context.project
    sources = [Source(tagged, table.batches(columns_read(tagged, table.schema))) for tagged, table in job.tables]
    run = run_stitch(sources, project.stitch, project.country, _last_run(job))
    with drafting(job.identities) as change:
        written, figures = _write(job, run, change.state_folder)
    figures.update(changed=run.changed, refitted=int(run.refitted))
    figures.update(blocklisted=len(run.snapshot.junk), absent_overrides=run.absent_overrides)
    publish(job.context.lake, change, written, job.state(figures))
    return figures


def _last_run(job: Job) -> LastRun | None:
    if not job.may_reuse_snapshot:
        return None
    return LastRun(read_snapshot(job.identities), job.has_same("settings"), job.tolerance)


def _identify(job: Job, run: Run) -> People:
    lake, cleaned = job.context.lake, run.roster.cleaned
    earlier = [] if job.seed is None else [EarlierIds.of(job.seed, cleaned)]
    retired = []
    if job.identities.exists:
        earlier.append(_published_ids(job.identities, run))
        retired.append(successors(lake).collect()["old_id"])
    assignment = assign_ids(cleaned.identities, run.labels, lake.secret, earlier, retired)
    people = People(run.records, cleaned.identities, run.roster.keys, run.roster.updated, run.labels, assignment)
    if earlier:
        job.check(people.churn(earlier[0]))
    return people


def _published_ids(identities: Table, run: Run) -> EarlierIds:
    cleaned = run.roster.cleaned
    if run.earlier_identities is None or not is_in_snapshot_order(identities):
        return EarlierIds.of(identities.scan().collect(), cleaned)
    ids = identities.scan().select("person_id").collect().to_series()
    return EarlierIds.at(cleaned.rows_of(run.earlier_identities), ids, cleaned)


def _write(job: Job, run: Run, folder: str) -> tuple[Written, Counter[str]]:
    """What needs no ids is done while they are assigned, which takes only one core."""
    lake, layout, junk, resolution = job.context.lake, run.records.layout, run.snapshot.junk, run.snapshot.resolution
    with ThreadPoolExecutor(2) as background:
        saved = background.submit(write_snapshot, lake.store, folder, _pruned(run) if job.erasing else run.snapshot)
        cases = background.submit(under_merging, layout, named_contacts(run.records, run.labels))
        people = _identify(job, run)
        tallied = background.submit(tally, people, resolution.links)
        tables = people.tables(job.context.day, lake.secret)
        parts = in_parallel(lambda name: write_table(lake.store, folder, name, tables[name]()), tables)
        cells = blocked_cells([tagged for tagged, _ in job.tables], layout, people.keys, junk)
        write_blocked_cells(lake.store, folder, 0, cells)
        saved.result()
    oversize = resolution.oversize_blocks
    report = quality_report([tallied.result()], blocklisted(layout, junk), oversize, cases.result())
    return Written(dict(zip(tables, parts, strict=True)), [len(run.labels)], oversize, report), people.figures()


def _pruned(run: Run) -> Snapshot:
    resolution = run.snapshot.resolution
    model = replace(resolution.model, frequencies=resolution.model.frequencies.held_by(run.records))
    return replace(run.snapshot, resolution=replace(resolution, model=model))
