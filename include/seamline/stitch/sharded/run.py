"""Runs the stages in order. Only notes of a bounded size, and the training sample, come back to this process."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.engine import open_engine
from seamline.engine.stages import Notes
from seamline.errors import DataError
from seamline.lake import Part, PartWriter
from seamline.lake.parts import read_part
from seamline.stitch.job import PendingHold, StitchJob
from seamline.stitch.match.block import over_cap, rules_for
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Model
from seamline.stitch.normalise.inputs import columns_read, refuse_repeated_keys
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.overrides import score_overrides
from seamline.stitch.report.quality import PartialReport, commonest_first, quality_report, under_merging_section
from seamline.stitch.sharded import departed, inputs, matching, partitions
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
            written, figures, hold = _stitch(job, Shards(engine, lake.store, _setup(job, change.state_folder)))
        publish(lake, change, written, job.state(figures, hold))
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


def _stitch(job: StitchJob, shards: Shards) -> tuple[Written, Counter[str], PendingHold]:
    lake, stored = job.context.lake, _stored_inputs(job, shards)
    shards, figures, departed_parts = _read(job, shards, stored)
    keeps_model = job.may_reuse_model and job.model_still_fits(shards.setup.records, figures["changed"])
    snapshot = SnapshotFiles.of(job.identities) if keeps_model else None
    figures["refitted"] = int(snapshot is None)
    model, oversize = _block(job, shards, snapshot)
    lake.store.write_bytes(shards.setup.snapshot.model, model.to_bytes())

    claims = len(stored.claims)
    notes = shards.run(
        (matching.send_pairs, partial(partitions.send_ties, claims, lake.table(CHANGES).parts)),
        (partial(matching.score, model), partial(partitions.join_ties, claims)),
    )
    found = partitions.find_partitions(shards, sum(each["links"] + each["ties"] for each in notes))
    settle = partial(partitions.settle, model, claims, job.context.day, job.departed.erased)
    notes = shards.run(partial(partitions.dispatch, found), settle, partial(partitions.finish, found))
    figures.update(_total(each["figures"] for each in notes))
    parts = {name: [Part(*part) for each in notes for part in each["parts"][name]] for name in SCHEMAS}
    try:
        hold = job.check(_total(each["churn"] for each in notes) + Counter(erased=figures["erased"]))
    except DataError:
        shards.store.delete(part.path for part in parts[IDENTITIES])
        raise
    report = _report(shards, notes, parts[IDENTITIES], oversize)
    return Written(parts, list(shards.setup.snapshot.sizes), oversize, report, departed_parts), figures, hold


def _stored_inputs(job: StitchJob, shards: Shards) -> inputs.StoredInputs:
    claims = [job.identities.parts] if job.identities.exists else []
    if job.seed is not None:
        with PartWriter(shards.store, shards.engine.scratch, pa.schema(MEMBER)) as writer:
            writer.write(job.seed.to_arrow())
        claims.insert(0, writer.parts)
    tables = [(table.parts, columns_read(tagged, table.schema)) for tagged, table in job.tables]
    return inputs.StoredInputs(tables, claims, SnapshotFiles.of(job.identities) if job.may_reuse_snapshot else None)


def _read(job: StitchJob, shards: Shards, stored: inputs.StoredInputs) -> tuple[Shards, Counter[str], list[Part]]:
    """Give each shard its records and their ids, find case-sensitive keys and junk, and write the list of departed."""
    setup, claims = shards.setup, len(stored.claims)
    stages: list[list[StitchStage]] = [
        [partial(inputs.sort_records, claims)],
        [inputs.judge_case],
        [inputs.send_holders],
    ]
    if job.identities.exists:
        stages[0].append(partial(departed.send_arrivals, job.departed, claims - 1))
        stages[1].append(partial(departed.find_returning, job.departed, _merges(job, shards)))
        stages[2].append(partial(departed.claim_ids, claims - 1))
    notes = shards.run(partial(inputs.read, stored), *map(tuple, stages), inputs.judge_holders, inputs.keep_junk)
    refuse_repeated_keys(_total(each["repeats"] for each in notes), setup.tables)
    figures = _total({name: each.get(name, 0) for name in ("overridden", "departures", "erased")} for each in notes)
    sizes, earlier = [each["records"] for each in notes], stored.snapshot.sizes if stored.snapshot else ()
    figures["changed"] = max(sum(sizes), sum(earlier)) - sum(each["unchanged"] for each in notes)
    if job.may_reuse_model and not stored.snapshot:  # With nothing to compare with, only their number shows a change.
        figures["changed"] = abs(sum(sizes) - job.identities.rows)
    parts = [Part(*part) for each in notes for part in each.get("departed", ())]
    return replace(shards, setup=replace(setup, snapshot=replace(setup.snapshot, sizes=sizes))), figures, parts


def _merges(job: StitchJob, shards: Shards) -> list[Part]:
    """The merges among `identity_changes`, if any record could come back. Each shard may have to read them all."""
    ids = pa.schema(dict.fromkeys(("old_id", "new_id"), pa.string()))
    with PartWriter(shards.store, shards.engine.scratch, ids) as writer:
        for batch in job.context.lake.table(CHANGES).batches() if job.departed.parts else ():
            writer.write(pl.DataFrame(batch).filter(change="merged").select(ids.names))
    return writer.parts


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


def _report(shards: Shards, notes: Notes, identities: Sequence[Part], oversize: Mapping[str, int]) -> dict[str, Any]:
    junk = commonest_first(shards.kept("blocklisted"))
    partials = [PartialReport(*each["partial_report"]) for each in notes]
    setup, tallies = shards.setup, [sign for each in notes for sign in each["cases"]]
    under_merged = under_merging_section(setup.layout, tallies, partial(_person_id, shards.store, identities))
    report = quality_report(partials, junk, oversize, under_merged)
    report["overrides"] = score_overrides(shards.store, setup.snapshot, setup.layout, setup.settings)
    return report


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
