"""Holds a new snapshot that looks like a mistake, until someone accepts it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

import polars as pl
import xxhash

from seamline.config.consent_columns import listed_columns, stating_tables
from seamline.config.project import Project
from seamline.context import Context, counted, listed
from seamline.engine import open_engine
from seamline.lake import Table
from seamline.lake.history import parts_of
from seamline.lake.ledger import Delivery, Ledger
from seamline.load.history import Rebuild

_SMALLEST_GUARDED_TABLE = 1000
_FEW_DROPS = 5
_USUAL_SNAPSHOTS = 3
# Dates, times, part numbers and ids, which differ from day to day.
_VARYING = r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{16,}|\d[\d_:.T/-]{2,}\d"


def guard_snapshot(
    context: Context, table: Table, ledger: Ledger, before: Sequence[Delivery], rebuild: Rebuild
) -> None:
    """Hold a new snapshot that is empty or much smaller, or that may have lost opt-outs."""
    if not any(delivery.arrival.snapshot for delivery in rebuild.gained):
        return
    files = [delivery for delivery in rebuild.after if delivery.arrival.snapshot]
    if fault := next(_faults(context, table, ledger, before, rebuild, files), None):
        more = ", ..." if len(files) > 1 else ""
        reason = f"the snapshot of {files[0].arrival.day} ({files[0].arrival.path}{more}) {fault}"
        change = xxhash.xxh3_64_hexdigest(repr([(each.arrival.slot, each.parsed.content) for each in files]).encode())
        context.lake.holds.require_acceptance(table.name, change, reason)


def _faults(
    context: Context, table: Table, ledger: Ledger, before: Sequence[Delivery], rebuild: Rebuild, files: list[Delivery]
) -> Iterator[str]:
    project = context.project
    is_read_again = {each.arrival.id for each in files} == {each.arrival.id for each in before if each.arrival.snapshot}
    if not any(each.parsed.read > each.parsed.rejected for each in files) and not is_read_again:
        yield "is empty"
    if table.rows >= _SMALLEST_GUARDED_TABLE and 3 * rebuild.rows < 2 * table.rows:
        yield f"would shrink `{table.name}` from {table.rows:,} rows to {rebuild.rows:,}"
    if is_read_again or not _carries_consent(project, table.name):
        return
    if lacking := _lacking_files(ledger, files):
        yield f"lacks {counted(len(lacking), 'usual file')} ({listed(lacking)})"
    if columns := [name for name in listed_columns(project, table.name) if name in table.schema.names]:
        drops = _drops(context, table, ledger, rebuild, columns)
        if drops > 1 and drops > min(table.rows / 4, max(_FEW_DROPS, project.consent.max_drops * table.rows)):
            yield f"would take {drops:,} of {table.rows:,} addresses off the suppression list `{table.name}`"


def _carries_consent(project: Project, feed: str) -> bool:
    """Whether the feed has a consent tag, or a table that has one is made from it."""
    names = {table.name for table in stating_tables(project)}
    if feed in names or names <= project.feeds.keys():
        return feed in names
    from seamline.sql.lineage import Lineage

    return any(feed in Lineage(project).upstream(name) for name in names)


def _lacking_files(ledger: Ledger, files: list[Delivery]) -> list[str]:
    """A file of the last snapshot for each that the last few all had, and this one has not."""
    by_day: dict[date, list[Delivery]] = {}
    for delivery in sorted(ledger.deliveries, key=lambda each: each.arrival.slot):
        if delivery.stands and delivery.arrival.snapshot and delivery.arrival.day < files[0].arrival.day:
            by_day.setdefault(delivery.arrival.day, []).append(delivery)
    if not (recent := list(by_day.values())[-_USUAL_SNAPSHOTS:]):
        return []
    before, own = [Counter(map(_pattern, each)) for each in recent], Counter(map(_pattern, files))
    usual = Counter[str]()
    for pattern, count in before[-1].items():
        # Numbered files are one for each store, say, if there are always as many. Otherwise they are parts.
        counts = {each[pattern] for each in before}
        usual[pattern] = count if counts == {count} else min(1, *counts)
    if not usual & own and own.total() >= usual.total():  # The files have new names.
        return []

    def has_successor(delivery: Delivery) -> bool:
        day = str(delivery.arrival.day)
        return any(each.arrival.path.replace(str(each.arrival.day), day) == delivery.arrival.path for each in files)

    last = sorted(recent[-1], key=has_successor)
    return [
        f"like {path}"
        for pattern, count in (usual - own).items()
        for path in [each.arrival.path for each in last if _pattern(each) == pattern][:count]
    ]


def _pattern(delivery: Delivery) -> str:
    return re.sub(_VARYING, "#", delivery.arrival.path)


def _drops(context: Context, table: Table, ledger: Ledger, rebuild: Rebuild, columns: list[str]) -> int:
    """How many of the list's addresses the new snapshot lacks."""
    empty = pl.DataFrame(table.schema.empty_table()).select("_delivery", *columns)

    def addresses(rows: pl.DataFrame) -> pl.DataFrame:
        cells = pl.concat(rows[name].cast(pl.String) for name in columns)
        return cells.str.strip_chars().str.to_lowercase().drop_nulls().to_frame("address")

    parts = [part for part, _ in parts_of(ledger, rebuild.after, "rows")]
    is_in_effect = pl.col("_delivery").is_in([each.arrival.id for each in rebuild.after])
    with open_engine(context) as engine:
        staying = engine.read_parts(parts, empty, is_in_effect).map(addresses)
        return engine.read_parts(table.parts, empty).map(addresses).join(staying, "address", "anti").count()
