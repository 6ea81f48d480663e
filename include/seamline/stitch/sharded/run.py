"""Runs the stages in order. Only notes of a bounded size, and the training sample, come back to this process."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from seamline.engine import open_engine
from seamline.engine.stages import Notes
from seamline.errors import DataError
from seamline.lake import Part, PartWriter
from seamline.lake.parts import read_part
from seamline.stitch.job import StitchJob
from seamline.stitch.match.block import over_cap, rules_for
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Model
from seamline.stitch.normalise.inputs import columns_read, refuse_repeated_keys
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.overrides import score_overrides
from seamline.stitch.report.quality import PartialReport, commonest_first, quality_report, under_merging_section
from seamline.stitch.sharded import inputs, matching, partitions
from seamline.stitch.sharded.shard import Shards, ShardSetup, StitchStage
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stitch.state import CHANGES, IDENTITIES, MEMBER, SCHEMAS, Written, drafting, publish
from seamline.stores import Store

SHARD_RECORDS = 250_000
_MOST_RECORDS = np.iinfo(np.int32).max


def stitch_sharded(job: StitchJob) -> Counter[str]:
    """Stitch on the project's engine and publish, and return the run's figures."""
    lake = job.context.lake
    with open_engine(job.context) as engine:
        with drafting(job.identities) as change:
            written, figures = _stitch(job, Shards(engine, lake.store, _setup(job, change.state_folder)))
        publish(lake, change, written, job.state(figures))
    return figures


def _setup(job: StitchJob, state_folder: str) -> ShardSetup:
    project, tables = job.context.project, [tagged for tagged, _ in job.tables]
    records = sum(table.rows for _, table in job.tables)
    if records > _MOST_RECORDS:
        cause = f"Stitch takes at most {_MOST_RECORDS:,} records"
        raise DataError(cause, "Stitch a table of distinct customers' rows.")
    shards = max(-(-max(records, job.identities.rows) // SHARD_RECORDS), 1)
    layout, secret = RecordLayout.fitting(table.tags for table in tables), job.context.lake.secret
    return ShardSetup(tables, layout, project.country, project.stitch, secret, shards, SnapshotFiles(state_folder))


def _stitch(job: StitchJob, shards: Shards) -> tuple[Written, Counter[str]]:
    lake, stored = job.context.lake, _stored_inputs(job, shards)
    shards, figures = _read(shards, stored)
    snapshot = stored.snapshot if stored.snapshot and figures["changed"] <= job.tolerance else None
    figures["refitted"] = int(snapshot is None)
    model, oversize = _block(job, shards, snapshot)
    lake.store.write_bytes(shards.setup.snapshot.model, model.to_bytes())

    claims = len(stored.claims)
    notes = shards.run(
        (matching.send_pairs, partial(partitions.send_ties, claims, lake.table(CHANGES).parts)),
        (partial(matching.score, model), partial(partitions.join_ties, claims)),
    )
    found = partitions.find_partitions(shards, sum(each["links"] + each["ties"] for each in notes))
    settle = partial(partitions.settle, model, claims, job.context.day)
    notes = shards.run(partial(partitions.dispatch, found), settle, partial(partitions.finish, found))
    figures.update(_total(each["figures"] for each in notes))
    return _vetted(job, shards, notes, oversize), figures


def _stored_inputs(job: StitchJob, shards: Shards) -> inputs.StoredInputs:
    claims = [job.identities.parts] if job.identities.exists else []
    if job.seed is not None:
        with PartWriter(shards.store, shards.engine.scratch, pa.schema(MEMBER)) as writer:
            writer.write(job.seed.to_arrow())
        claims.insert(0, writer.parts)
    tables = [(table.parts, columns_read(tagged, table.schema)) for tagged, table in job.tables]
    return inputs.StoredInputs(tables, claims, SnapshotFiles.of(job.identities) if job.may_reuse_snapshot else None)


def _read(shards: Shards, stored: inputs.StoredInputs) -> tuple[Shards, Counter[str]]:
    """Give each shard its records, and find their case-sensitive keys and their junk."""
    setup = shards.setup
    reading = partial(inputs.read, stored), partial(inputs.sort_records, len(stored.claims)), inputs.judge_case
    notes = shards.run(*reading, inputs.send_holders, inputs.judge_holders, inputs.keep_junk)
    refuse_repeated_keys(_total(each["repeats"] for each in notes), setup.tables)
    sizes, earlier = [each["records"] for each in notes], stored.snapshot.sizes if stored.snapshot else ()
    changed = max(sum(sizes), sum(earlier)) - sum(each["unchanged"] for each in notes)
    figures = Counter(changed=changed, overridden=sum(each["overridden"] for each in notes))
    return replace(shards, setup=replace(setup, snapshot=replace(setup.snapshot, sizes=sizes))), figures


def _block(job: StitchJob, shards: Shards, stored: SnapshotFiles | None) -> tuple[Model, dict[str, int]]:
    """Find the candidates. Returns the stored model or a new one, and the count of each rule's oversize blocks."""
    store, records = shards.store, shards.setup.records
    model = Model.from_bytes(store.read_bytes(stored.model)) if stored else None
    rules = rules_for(shards.setup.layout, model.records if model else records)
    counting: list[StitchStage] = [inputs.send_entries, inputs.add_up]
    if stored and model and job.stored_counts != "replace":
        pruned = job.stored_counts == "prune"
        counting = [partial(inputs.recall, stored), partial(inputs.look_up, model.frequencies.totals, pruned)]
    notes = shards.run(*counting, partial(matching.send_keys, rules), partial(matching.take_census, rules))
    frequencies = Frequencies.of(notes[0]["totals"])
    totals = np.sum([each["census"] for each in notes], axis=0)
    census = {rule: totals[rules.index(rule)] for rule in sorted(rules, key=str)}
    caps = model.caps if model else {str(rule): rule.affordable_cap(sizes, records) for rule, sizes in census.items()}

    shards.run(partial(matching.propose, rules, caps), matching.keep_candidates)
    model = model or Model(frequencies, caps, matching.fit(shards, frequencies), records)
    oversize = {str(rule): over_cap(sizes, caps[str(rule)]) for rule, sizes in census.items()}
    return replace(model, frequencies=frequencies), oversize


def _vetted(job: StitchJob, shards: Shards, notes: Notes, oversize: Mapping[str, int]) -> Written:
    """What the shards have written, unless the churn of ids must be accepted first."""
    parts = {name: [Part(*part) for each in notes for part in each["parts"][name]] for name in SCHEMAS}
    try:
        job.check(_total(each["churn"] for each in notes))
    except DataError:
        shards.store.delete(part.path for part in parts[IDENTITIES])
        raise
    junk = commonest_first(shards.kept("blocklisted"))
    partials = [PartialReport(*each["partial_report"]) for each in notes]
    setup, tallies = shards.setup, [sign for each in notes for sign in each["cases"]]
    under_merged = under_merging_section(setup.layout, tallies, partial(_person_id, shards.store, parts[IDENTITIES]))
    report = quality_report(partials, junk, oversize, under_merged)
    report["overrides"] = score_overrides(shards.store, setup.snapshot, setup.layout, setup.settings)
    return Written(parts, list(setup.snapshot.sizes), oversize, report)


def _person_id(store: Store, identities: Sequence[Part], row: int) -> str:
    starts = np.cumsum([0, *(part.rows for part in identities)])
    place = int(np.searchsorted(starts, row, "right")) - 1
    ids = pa.Table.from_batches(read_part(store, identities[place], ["person_id"]))["person_id"]
    return str(ids[row - starts[place]])


def _total(counts: Iterable[Mapping[str, Any]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total
