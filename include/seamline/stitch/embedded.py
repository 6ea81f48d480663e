"""A run with every record in this process."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from seamline.stitch.compiled import in_parallel
from seamline.stitch.ids import EarlierIds, assign_ids
from seamline.stitch.incremental import Snapshot
from seamline.stitch.job import Job
from seamline.stitch.people import People, blocked_cells
from seamline.stitch.quality import Rows, blocklisted, named_contacts, quality_report, tally, under_merging
from seamline.stitch.roster import Source, columns_read
from seamline.stitch.run import LastRun, Run, run_stitch
from seamline.stitch.snapshot import read_snapshot, write_snapshot
from seamline.stitch.state import IDENTITIES, SCHEMAS, Written, publish, successors, write_blocked_cells, write_table


def stitch_embedded(job: Job) -> Counter[str]:
    """Stitch and publish, and return the run's figures."""
    project = job.context.project
    sources = [Source(tagged, table.batches(columns_read(tagged, table.schema))) for tagged, table in job.tables]
    run = run_stitch(sources, project.stitch, project.country, _last_run(job))
    people = _identify(job, run)
    figures = people.figures()
    figures.update(changed=run.changed, refitted=int(run.refitted))
    figures.update(blocklisted=len(run.snapshot.junk), absent_overrides=run.absent_overrides)
    _publish(job, run, people, figures)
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
        earlier.append(EarlierIds.of(job.identities.scan().collect(), cleaned))
        retired.append(successors(lake).collect()["old_id"])
    assignment = assign_ids(cleaned.identities, run.labels, lake.secret, earlier, retired)
    people = People(run.records, cleaned.identities, run.roster.keys, run.roster.updated, run.labels, assignment)
    if earlier:
        job.check(people.churn(earlier[0]))
    return people


def _publish(job: Job, run: Run, people: People, figures: Counter[str]) -> None:
    """The tables and the report are made while the snapshot is being written."""
    lake, change = job.context.lake, job.identities.change(SCHEMAS[IDENTITIES])
    store, folder, tables = lake.store, change.state_folder, people.tables(job.context.day, lake.secret)
    with ThreadPoolExecutor(2) as background:
        snapshot_written = background.submit(
            write_snapshot, store, folder, _pruned(run) if job.erasing else run.snapshot
        )
        report = background.submit(_quality, run, people)
        parts = in_parallel(lambda name: write_table(store, folder, name, tables[name]()), tables)
        snapshot_written.result()
    tagged = [tagged for tagged, _ in job.tables]
    write_blocked_cells(store, folder, 0, blocked_cells(tagged, run.records.layout, people.keys, run.snapshot.junk))
    oversize = run.snapshot.resolution.oversize_blocks
    written = Written(dict(zip(tables, parts, strict=True)), [len(run.labels)], oversize, report.result())
    publish(lake, change, written, job.state(figures))


def _pruned(run: Run) -> Snapshot:
    resolution = run.snapshot.resolution
    model = replace(resolution.model, frequencies=resolution.model.frequencies.held_by(run.records))
    return replace(run.snapshot, resolution=replace(resolution, model=model))


def _quality(run: Run, people: People) -> dict[str, Rows]:
    resolution = run.snapshot.resolution
    return quality_report(
        [tally(people, resolution.links)],
        blocklisted(run.records.layout, run.snapshot.junk),
        resolution.oversize_blocks,
        under_merging(named_contacts(run.records, run.labels)),
    )
