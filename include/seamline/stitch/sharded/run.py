"""Conducts a run over shards. Only notes of a bounded size, and the training sample, come back to this process."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from seamline.errors import DataError
from seamline.lake import Part, PartWriter
from seamline.stitch.cluster.constraints import named_records
from seamline.stitch.job import StitchJob, count_changed
from seamline.stitch.layout import RecordLayout
from seamline.stitch.match.block import over_cap, rules_for
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Model
from seamline.stitch.normalise.inputs import columns_read, refuse_repeated_keys
from seamline.stitch.report.quality import PartialReport, commonest_first, quality_report
from seamline.stitch.sharded import blocks, counts, enrol, junk, scoring, settling, ties
from seamline.stitch.sharded.components import find_partitions
from seamline.stitch.sharded.exchange import Notes, Runner, ShardSetup, together
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stitch.state import CHANGES, IDENTITIES, SCHEMAS, Written, drafting, publish

SHARD_RECORDS = 250_000
_MOST_RECORDS = np.iinfo(np.int32).max


def stitch_sharded(job: StitchJob, runner: Runner) -> Counter[str]:
    """Stitch and publish, and return the run's figures."""
    with drafting(job.identities) as change:
        written, figures = _stitch(job, runner, _setup(job, runner, change.state_folder))
    publish(job.context.lake, change, written, job.state(figures))
    return figures


def _setup(job: StitchJob, runner: Runner, state_folder: str) -> ShardSetup:
    project, tables = job.context.project, [tagged for tagged, _ in job.tables]
    records = sum(table.rows for _, table in job.tables)
    if records > _MOST_RECORDS:
        raise DataError(
            f"Stitch takes at most {_MOST_RECORDS:,} records", "Stitch a table of distinct customers' rows."
        )
    shards = max(-(-max(records, job.identities.rows) // SHARD_RECORDS), 1)
    layout, secret = RecordLayout.fitting(table.tags for table in tables), job.context.lake.secret
    return ShardSetup(
        tables, layout, project.country, project.stitch, secret, shards, runner.scratch, SnapshotFiles(state_folder)
    )


def _stitch(job: StitchJob, runner: Runner, setup: ShardSetup) -> tuple[Written, Counter[str]]:
    lake, inputs = job.context.lake, _inputs(job, setup)
    setup, figures = _enrol(runner, setup, inputs)
    stored = inputs.snapshot if inputs.snapshot and figures["changed"] <= job.tolerance else None
    figures["refitted"] = int(stored is None)
    model, oversize = _block(job, runner, setup, stored)
    lake.store.write_bytes(setup.snapshot.model, model.to_bytes())

    claims = len(inputs.claims)
    notes = runner.run(
        setup,
        together(scoring.send_pairs, partial(ties.send_ties, claims, lake.table(CHANGES).parts)),
        together(partial(scoring.score, model), partial(ties.join_ties, claims)),
    )
    partitions = find_partitions(runner, setup, sum(each["links"] + each["ties"] for each in notes))
    notes = runner.run(
        setup,
        partial(settling.dispatch, partitions),
        partial(settling.settle, model, claims, job.context.day),
        partial(settling.finish, partitions),
    )
    figures.update(_total(each["figures"] for each in notes))
    return _vetted(job, setup, notes, oversize), figures


def _inputs(job: StitchJob, setup: ShardSetup) -> enrol.Inputs:
    claims = [job.identities.parts] if job.identities.exists else []
    if job.seed is not None:
        with PartWriter(job.context.lake.store, setup.scratch, SCHEMAS[IDENTITIES]) as writer:
            writer.write(job.seed.to_arrow())
        claims.insert(0, writer.parts)
    tables = [(table.parts, columns_read(tagged, table.schema)) for tagged, table in job.tables]
    return enrol.Inputs(tables, claims, SnapshotFiles.of(job.identities) if job.may_reuse_snapshot else None)


def _enrol(runner: Runner, setup: ShardSetup, inputs: enrol.Inputs) -> tuple[ShardSetup, Counter[str]]:
    """Give each shard its records, and find their junk."""
    enrolling = together(partial(enrol.enrol, len(inputs.claims)), junk.declare)
    notes = runner.run(setup, partial(enrol.read, inputs), enrolling, junk.judge, junk.blank)
    refuse_repeated_keys(_total(each["repeats"] for each in notes), setup.tables)
    sizes, earlier = [each["records"] for each in notes], inputs.snapshot.sizes if inputs.snapshot else ()
    figures = Counter(
        changed=count_changed(sum(sizes), sum(earlier), sum(each["unchanged"] for each in notes)),
        absent_overrides=len(named_records(setup.settings)) - sum(each["overridden"] for each in notes),
    )
    return replace(setup, snapshot=replace(setup.snapshot, sizes=sizes)), figures


def _block(
    job: StitchJob, runner: Runner, setup: ShardSetup, stored: SnapshotFiles | None
) -> tuple[Model, dict[str, int]]:
    """Find the candidates. Returns the stored model or a new one, and the count of each rule's oversize blocks."""
    store, records = job.context.lake.store, setup.records
    model = Model.from_bytes(store.read_bytes(stored.model)) if stored else None
    rules = rules_for(setup.layout, model.records if model else records)
    counting = counts.afresh()
    if stored and model:
        counting = counts.from_snapshot(stored, model.frequencies.totals, pruned=job.erasing)
    notes = runner.run(setup, *counting, partial(blocks.send_keys, rules), partial(blocks.take_census, rules))
    frequencies = Frequencies.of(notes[0]["totals"])
    totals = np.sum([each["census"] for each in notes], axis=0)
    census = {rule: totals[rules.index(rule)] for rule in sorted(rules, key=str)}
    caps = model.caps if model else {str(rule): rule.affordable_cap(sizes, records) for rule, sizes in census.items()}

    notes = runner.run(setup, partial(blocks.propose, rules, caps), blocks.gather)
    candidates = [each["candidates"] for each in notes]
    model = model or Model(frequencies, caps, scoring.fit(runner, setup, store, frequencies, candidates), records)
    return model, {str(rule): over_cap(sizes, caps[str(rule)]) for rule, sizes in census.items()}


def _vetted(job: StitchJob, setup: ShardSetup, notes: Notes, oversize: Mapping[str, int]) -> Written:
    store = job.context.lake.store
    parts = {name: [Part(*part) for each in notes for part in each["parts"][name]] for name in SCHEMAS}
    try:
        job.check(_total(each["churn"] for each in notes))
    except DataError:
        store.delete(part.path for part in parts[IDENTITIES])
        raise
    values = commonest_first(pl.concat(setup.kept(store, "blocklisted", shard) for shard in range(setup.shards)))
    partials, cases = [PartialReport(*each["tally"]) for each in notes], _total(each["cases"] for each in notes)
    return Written(parts, list(setup.snapshot.sizes), oversize, quality_report(partials, values, oversize, cases))


def _total(counts: Iterable[Mapping[str, Any]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total
