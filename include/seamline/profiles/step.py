"""The two steps that derive tables: domain SQL before Stitch, and everything else after it."""

from contextlib import closing

from seamline.context import Context, Outcome, counted
from seamline.engine import open_engine
from seamline.sql.check import require_buildable
from seamline.sql.lineage import Lineage
from seamline.sql.tables.builder import Builder


def build_domain(context: Context) -> Outcome:
    """Build the tables of sql/domain/."""
    lineage = Lineage(context.project)
    return _build(context, lineage, [name for name in lineage.files if not lineage.runs_after_stitch(name)])


def refresh(context: Context) -> Outcome:
    """Build `customer_360`, then the tables of sql/database/ and sql/segments/."""
    lineage = Lineage(context.project)
    queries = [name for name in lineage.files if lineage.runs_after_stitch(name)]
    _release_removed_tables(context, lineage)
    return _build(context, lineage, ["customer_360", *queries] if lineage.stitched else queries)


def _build(context: Context, lineage: Lineage, tables: list[str]) -> Outcome:
    require_buildable(lineage, tables)
    with open_engine(context) as engine, closing(Builder(context, lineage, engine)) as builder:
        for table in lineage.in_order(tables):
            builder.bring_up_to_date(table)
    counts = {"built": len(builder.built), "unchanged": len(builder.unchanged), "held": len(builder.held)}
    parts = [f"{name} {counted(rows, 'row')}" for name, rows in builder.built.items()]
    parts += [f"{counts[state]} {state}" for state in ("unchanged", "held") if counts[state]]
    return Outcome(", ".join(parts) or "no tables to build", counts, builder.warnings)


def _release_removed_tables(context: Context, lineage: Lineage) -> None:
    """Deleting a held table's SQL file is one way to settle it."""
    for hold in context.lake.holds.waiting():
        if hold.table.lower() not in lineage.names:
            context.lake.holds.clear(hold.table)
