"""The pipeline's stitch step: tagged tables in, `identities` and the tables that follow from it out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import itemgetter

import polars as pl

from seamline.config.project import Project, TaggedTable
from seamline.context import Context, Outcome, counted, listed
from seamline.errors import ConfigError
from seamline.lake import Lake, Table
from seamline.lake.table import RivalError
from seamline.stitch.cluster.constraints import named_records
from seamline.stitch.embedded.run import stitch_embedded
from seamline.stitch.ids.merged import successors
from seamline.stitch.job import KINDS_OF_CHANGE, StitchJob, counts_of, digest
from seamline.stitch.people import SUSPICIOUSLY_LARGE
from seamline.stitch.report.overrides import absent_warnings
from seamline.stitch.sharded.run import stitch_sharded
from seamline.stitch.snapshot import Condition
from seamline.stitch.state import IDENTITIES, catch_up

_METHOD = "12"
"""Raise this when values are cleaned or compared differently. The next run then redoes every record, with the stored
weights. Until it does, `explain` shows the values as the last run cleaned them."""
_SNAPSHOT_FORMAT = 11
"""Raise this only when a stored snapshot or model can no longer be read, as when slots, levels or blocking rules
change. The next run then fits a new model, and `explain` waits for it."""


def stitch(
    context: Context,
    *,
    refit: bool = False,
    erasing: bool = False,
    again: bool = False,
    seed: pl.DataFrame | None = None,
) -> Outcome:
    """Stitch, unless nothing has changed. `seed` is shaped like `identities`, and has ids to take over.

    A run for `erasing` keeps the model, lest other people's ids move, less the counts of values that no record holds.
    `again` writes the tables anew though nothing has changed, as when one of them is damaged.
    """
    project, lake = context.project, context.lake
    identities = lake.table(IDENTITIES)
    catch_up(lake, identities)
    tables = [(tagged, lake.table(tagged.name)) for tagged in stitched_tables(project)]
    inputs = {
        "tags": tags_digest(project),
        "method": _METHOD,
        "settings": digest(project.stitch.model_dump()),
        "tables": tables_digest(table for _, table in tables),
    }
    condition = checked_condition(lake, identities)
    is_settled = not (condition.damaged or identities.state.get("pending_hold"))
    if identities.state.get("inputs") == inputs and is_settled and not (refit or erasing or again) and seed is None:
        lake.holds.clear(IDENTITIES)
        counts = {name: identities.state["counts"][name] for name in ("records", "people")}
        return Outcome(f"unchanged: {_summary(counts)}", counts)

    for tagged, table in tables:
        _check_key(tagged, table)
    if seed is not None and identities.exists:
        seed = seed.lazy().join(successors(lake), left_on="person_id", right_on="old_id", how="anti").collect()
    job = StitchJob(context, identities, condition, tables, inputs, refit, erasing, seed)
    figures = stitch_sharded(job) if project.on_cluster else stitch_embedded(job)
    published, summary = lake.table(IDENTITIES), _summary(figures)
    if not published.state["pending_hold"]:
        lake.holds.clear(IDENTITIES)
    if cause := published.state["refit_cause"]:
        summary += f"; refitted the model, because {cause}"
    return Outcome(summary, counts_of(figures), _warnings(project, published, figures, condition.damaged))


def checked_condition(lake: Lake, identities: Table) -> Condition:
    """The condition of the last run's files. Those that a run beside this one has just replaced are not damaged."""
    condition = Condition.of(identities)
    if condition.damaged and lake.table(IDENTITIES).stamp != identities.stamp:
        raise RivalError(f"another run changed the table `{IDENTITIES}` first", "Run again.")
    return condition


def stitched_tables(project: Project) -> list[TaggedTable]:
    return [table for table in project.tagged_tables if table.is_stitched]


def tables_digest(tables: Iterable[Table]) -> str:
    return digest([table.stamp for table in tables])


def tags_digest(project: Project, names: Mapping[str, str] | None = None) -> str:
    """A digest of all that decides whether a stored snapshot can be read, were the tables to have these `names`."""
    tables = (
        {"name": (names or {}).get(each.name, each.name), "key": each.key, "tags": each.tags, "updated": each.updated}
        for each in stitched_tables(project)
    )
    return digest([_SNAPSHOT_FORMAT, project.country, *sorted(tables, key=itemgetter("name"))])


def _check_key(tagged: TaggedTable, table: Table) -> None:
    if not tagged.key:
        raise ConfigError(f"`{tagged.name}` has profile tags but no key", f"Set `tables.{tagged.name}.key`.")
    if table.exists and (missing := [name for name in tagged.key if name not in table.schema.names]):
        raise ConfigError(f"`{tagged.name}` has no column `{missing[0]}`, which is in its key", "Correct the key.")


def _summary(counts: dict[str, int]) -> str:
    people = "1 person" if counts["people"] == 1 else f"{counts['people']:,} people"
    changes = ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS_OF_CHANGE if counts.get(kind))
    return f"{counted(counts['records'], 'record')}, {people}" + (f" ({changes})" if changes else "")


def _warnings(project: Project, identities: Table, figures: Counter[str], damaged: list[str]) -> list[str]:
    warnings = []
    if damaged:
        warnings.append(f"every record was stitched again, as files were missing or damaged: {listed(damaged)}")
    if len(named_records(project.stitch)) > figures["overridden"]:
        warnings += absent_warnings(identities, stitched_tables(project), project.stitch)
    if large := figures["large"]:
        warnings.append(f"{counted(large, 'cluster')} of over {SUSPICIOUSLY_LARGE} records: see `seamline quality`")
    return warnings
