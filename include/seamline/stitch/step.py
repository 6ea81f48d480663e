"""The pipeline's stitch step: tagged tables in, `identities` and the tables that follow from it out."""

import hashlib
import json
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from seamline.config.project import Project, TaggedTable
from seamline.context import Context, Outcome, counted
from seamline.errors import ConfigError, DataError
from seamline.lake import Lake, Table
from seamline.lake.blocklist import BLOCKED_CELLS_SCHEMA
from seamline.stitch.ids import Assignment, EarlierIds, assign_ids
from seamline.stitch.normalise import source_columns
from seamline.stitch.quality import quality_report
from seamline.stitch.related import households, person_keys
from seamline.stitch.roster import Roster, Source, columns_read
from seamline.stitch.run import LastRun, Run, run_stitch
from seamline.stitch.state import CHANGES, IDENTITIES, Results, catch_up, publish, read_snapshot, successors

_METHOD = 6
"""Raise this with any change to cleaning, blocking or comparing: it makes stored snapshots obsolete."""

_DRIFT = 0.1
"""The model is fitted again once this share of the records it was fitted to have come, gone or changed."""
_CHURN_SHARE = 0.02
_CHURN_RECORDS = 1000
_SUSPICIOUSLY_LARGE = 500
_KINDS_OF_CHANGE = ("new", "merged", "split", "retired")


def stitch(context: Context, *, refit: bool = False, seed: pl.DataFrame | None = None) -> Outcome:
    """Stitch, unless nothing has changed. `seed` is shaped like `identities`, and has ids to take over."""
    project, lake = context.project, context.lake
    identities = lake.table(IDENTITIES)
    catch_up(lake, identities)
    tables = [(tagged, lake.table(tagged.name)) for tagged in stitched_tables(project)]
    inputs = {
        "tags": tags_digest(project),
        "settings": _digest(project.stitch.model_dump()),
        "tables": _digest([table.stamp for _, table in tables]),
    }
    if identities.state.get("inputs") == inputs and not refit and seed is None:
        lake.holds.clear(IDENTITIES)
        counts = {name: identities.state["counts"][name] for name in ("records", "people")}
        return Outcome(f"unchanged: {_summary(counts)}", counts)

    sources = [_source(tagged, table) for tagged, table in tables]
    run = run_stitch(sources, project.stitch, project.country, None if refit else _last_run(identities, inputs))
    assignment = _assign(lake, identities, run, seed)
    counts = _counts(run, assignment)
    tolerance = _DRIFT * counts["records"] if run.refitted else identities.state["tolerance"] - run.changed
    state = {"inputs": inputs, "counts": counts, "tolerance": tolerance}
    publish(lake, identities, _results(context, run, assignment), state)
    lake.holds.clear(IDENTITIES)
    return Outcome(_summary(counts), counts, _warnings(run))


def stitched_tables(project: Project) -> list[TaggedTable]:
    return [table for table in project.tagged_tables if table.is_stitched]


def tags_digest(project: Project) -> str:
    """Changes with anything that a record's cleaned form depends on, besides its values."""
    return _digest([_METHOD, project.country, *map(asdict, stitched_tables(project))])


def _digest(thing: Any) -> str:
    return hashlib.sha256(json.dumps(thing).encode()).hexdigest()[:16]


def _source(tagged: TaggedTable, table: Table) -> Source:
    if not tagged.key:
        raise ConfigError(f"`{tagged.name}` has profile tags but no key", f"Set `tables.{tagged.name}.key`.")
    if table.exists and (missing := [name for name in tagged.key if name not in table.schema.names]):
        raise ConfigError(f"`{tagged.name}` has no column `{missing[0]}`, which is in its key", "Correct the key.")
    return Source(tagged, table.batches([name for name in columns_read(tagged) if name in table.schema.names]))


def _last_run(identities: Table, inputs: dict[str, str]) -> LastRun | None:
    last = identities.state.get("inputs", {})
    snapshot = read_snapshot(identities) if last.get("tags") == inputs["tags"] else None
    if snapshot is None:
        return None
    return LastRun(snapshot, last["settings"] == inputs["settings"], identities.state["tolerance"])


def _assign(lake: Lake, identities: Table, run: Run, seed: pl.DataFrame | None) -> Assignment:
    stored = [EarlierIds.of(identities.scan().collect(), run.roster)] if identities.exists else []
    retired = [successors(lake)["old_id"]] if identities.exists else []
    if seed is not None:
        for ids in retired:
            seed = seed.filter(~pl.col("person_id").is_in(ids.implode()))
        seeded = EarlierIds.of(seed, run.roster)
        if not seeded.by_row.count():
            raise DataError(
                "the file names no record of a stitched table", "Load the tables first, and check the columns."
            )
        return assign_ids(run.roster, run.labels, lake.secret, [seeded, *stored], retired)
    assignment = assign_ids(run.roster, run.labels, lake.secret, stored, retired)
    for earlier in stored:
        _hold_churn(lake, run.roster, earlier.by_row, assignment.person_ids)
    return assignment


def _hold_churn(lake: Lake, roster: Roster, earlier_ids: pl.Series, person_ids: pl.Series) -> None:
    moved = (earlier_ids != person_ids).fill_null(value=False)
    count, existing = int(moved.sum()), earlier_ids.count()
    if count > max(_CHURN_RECORDS, _CHURN_SHARE * existing):
        change = _digest([roster.cleaned.identities[moved.to_numpy()].tolist(), person_ids.filter(moved).to_list()])
        reason = f"{count:,} of {existing:,} records ({count / existing:.1%}) would change their person id"
        lake.holds.require_acceptance(IDENTITIES, change, reason)


def _results(context: Context, run: Run, assignment: Assignment) -> Results:
    ids = assignment.person_ids
    identities = run.roster.keys.with_columns(person_id=ids)
    tables = {
        IDENTITIES: lambda: identities,
        CHANGES: lambda: assignment.changes.with_columns(day=context.day),
        "households": lambda: households(run.records, run.labels, run.roster.updated, ids, context.lake.secret),
        "person_keys": lambda: person_keys(run.records, run.labels, ids),
    }
    quality = partial(quality_report, run.records, run.snapshot, identities)
    return Results(tables, run.snapshot, _blocked_cells(context.project, run), quality)


def _blocked_cells(project: Project, run: Run) -> pl.DataFrame:
    sources = [
        (table.name, slot, column)
        for table in stitched_tables(project)
        for slot, columns in enumerate(source_columns(table.tags, run.records.layout))
        for column in columns
    ]
    schema = pl.Schema({"source_table": pl.Categorical(), "slot": pl.UInt16(), "column": pl.String()})
    junk = run.snapshot.junk
    cells = run.roster.keys[junk["row"]].with_columns(junk["slot"])
    cells = cells.join(pl.DataFrame(sources, schema, orient="row"), on=["source_table", "slot"])
    return cells.select(BLOCKED_CELLS_SCHEMA.names()).cast(BLOCKED_CELLS_SCHEMA).unique()


def _counts(run: Run, assignment: Assignment) -> dict[str, int]:
    changes = dict(assignment.changes["change"].value_counts().rows())
    return {
        "records": len(run.labels),
        "people": run.people,
        "changed": run.changed,
        "refitted": int(run.refitted),
        "blocklisted": len(run.snapshot.junk),
        **{kind: changes.get(kind, 0) for kind in _KINDS_OF_CHANGE},
    }


def _summary(counts: dict[str, int]) -> str:
    people = "1 person" if counts["people"] == 1 else f"{counts['people']:,} people"
    changes = ", ".join(f"{counts[kind]:,} {kind}" for kind in _KINDS_OF_CHANGE if counts.get(kind))
    return f"{counted(counts['records'], 'record')}, {people}" + (f" ({changes})" if changes else "")


def _warnings(run: Run) -> list[str]:
    warnings = []
    if run.absent_overrides:
        warnings.append(f"overrides name {counted(run.absent_overrides, 'record')} that no stitched table has")
    if large := int(np.count_nonzero(np.bincount(run.labels) > _SUSPICIOUSLY_LARGE)):
        warnings.append(f"{counted(large, 'cluster')} of over {_SUSPICIOUSLY_LARGE} records: see `seamline quality`")
    return warnings
