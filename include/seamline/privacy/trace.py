"""Follows a person, or one row of a feed, back to the files that it came in and on to the exports that held it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.errors import DataError
from seamline.export.history.log import Sent, deliveries_of
from seamline.identifiers.key import could_be_one_key, folded
from seamline.lake import Part
from seamline.lake.history import Kind
from seamline.lake.ledger import in_effect
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.index import Fact, Identifier, IdentifierIndex
from seamline.privacy.preview import ids_ever_held, preview
from seamline.privacy.requests import Match
from seamline.privacy.tables import KINDS, LakeTable, lake_table, lake_tables
from seamline.sql.lineage import Lineage

_ORIGINS = pl.Schema(
    {"table": pl.String, "key": pl.String, "day": pl.Date, "file": pl.String, "row": pl.Int64, "state": pl.String}
)


@dataclass(frozen=True)
class Trace:
    people: list[str]
    origins: pl.DataFrame
    """Each version of each of their rows in a feed, and what became of it."""
    derived: dict[str, int]
    """Their rows in each table that is made from others."""
    sent: list[Sent]


def trace_person(index: IdentifierIndex, match: Match) -> Trace:
    found, origins, derived = preview(index, [match]), [], {}

    def theirs(table: LakeTable, parts: list[Part], kind: Kind) -> Iterator[pa.RecordBatch]:
        return (each.batch.filter(each.is_theirs) for each in table.filtered(found.suppression, parts, kind))

    for table in (each for each in lake_tables(index.context) if each.name in found.receipt.tables):
        if table.has_history:
            origins += [_origins(table, kind, theirs(table, table.history(kind), kind)) for kind in KINDS]
        elif rows := found.receipt.tables[table.name].rows:
            derived[table.name] = rows
    return Trace(match.people, _in_order(origins), derived, found.sent)


def trace_row(context: Context, feed: str, key: str) -> Trace:
    """Trace one row of a feed. It also went wherever its person did, in the tables that are made from its feed."""
    table = lake_table(context, feed)

    def with_the_key(kind: Kind) -> Iterator[pa.RecordBatch]:
        batches = table.read(table.history(kind))
        return (batch.filter((_keys(table, batch) == key).fill_null(False).to_arrow()) for batch in batches)

    origins = pl.concat(_origins(table, kind, with_the_key(kind)) for kind in ("rows", "deletes"))
    if origins.is_empty():
        remedy = 'Write a key of several columns as a JSON array, like ["7","2"]. A rejected row has no key.'
        raise DataError(f"no row of `{feed}` has had that key within the retention period", remedy)
    index = IdentifierIndex(context)
    if table.roles.is_stitched:
        facts = index.facts_of([(feed, key)])
    else:
        facts = _holders(index, {owner for batch in with_the_key("rows") for owner in _owners(table, batch)})
    people = sorted({fact.person for fact in facts if fact.person})
    places = origins.select("_delivery", _row="row")
    sent, tables = (
        deliveries_of(context.lake, ids_ever_held(context.lake, people), places),
        _made_from(context, feed),
    )
    return Trace(people, _in_order([origins]), {}, [each for each in sent if each.table in tables])


def _owners(table: LakeTable, batch: pa.RecordBatch) -> Iterator[Identifier]:
    for column, kind in table.roles.owners.items():
        if column in batch.schema.names:
            value = as_text(column, batch.schema).str.strip_chars()
            yield from ((kind, each) for each in pl.DataFrame(batch).select(value).to_series().drop_nulls())


def _holders(index: IdentifierIndex, keys: set[Identifier]) -> list[Fact]:
    """The records with these keys, as they are written. Another spelling counts only where none has that one."""
    found = []
    for kind, key in keys:
        facts = index.holders_of([(kind, folded(pl.Series([key])).item())])
        same = [fact for fact in facts if fact.written == key]
        found += same or [
            fact for fact in facts if could_be_one_key(pl.Series([key]), pl.Series([fact.written])).item()
        ]
    return found


def _made_from(context: Context, feed: str) -> set[str]:
    lineage = Lineage(context.project)
    return {name for name in lineage.names.values() if name == feed or feed in lineage.upstream(name)}


def _keys(table: LakeTable, batch: pa.RecordBatch) -> pl.Series:
    if not table.roles.key or not set(table.roles.key) <= set(batch.schema.names):
        return pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    return pl.DataFrame(batch).select(record_key(table.roles.key, batch.schema)).to_series()


def _origins(table: LakeTable, kind: Kind, batches: Iterable[pa.RecordBatch]) -> pl.DataFrame:
    prefix = "" if kind == "rejects" else "_"
    columns = [pl.col(f"{prefix}{name}").alias(name) for name in ("day", "file", "row")]
    empty = _ORIGINS.to_frame().select("key", "day", "file", "row", _delivery=pl.lit(0, pl.Int64)).clear()
    frames = (pl.DataFrame(each).select(_keys(table, each).alias("key"), *columns, "_delivery") for each in batches)
    rows = pl.concat([empty, *frames]).unique()
    if rows.height and table.table.rows:
        held = table.table.scan().select("_delivery", row="_row").join(rows.lazy(), on=["_delivery", "row"], how="semi")
        is_held = pl.struct("_delivery", "row").is_in(held.collect().to_struct().implode())
    else:
        is_held = pl.lit(False)
    fate = pl.col("_delivery").replace_strict(_fates(table), default=None, return_dtype=pl.String)
    own = {"rows": "superseded", "deletes": "deletes the key", "rejects": "rejected"}[kind]
    state = pl.when(is_held).then(pl.lit("in the table")).otherwise(pl.coalesce(fate, pl.lit(own)))
    rows = rows.with_columns(table=pl.lit(table.name), state=state)
    return rows.filter(~is_held) if kind == "rejects" else rows  # A reload has since let it in.


def _fates(table: LakeTable) -> dict[int, str]:
    """Why each delivery that no longer counts does not."""
    deliveries = table.ledger.deliveries
    counting = {delivery.arrival.id for delivery in in_effect(deliveries)}
    return {
        each.arrival.id: "undone" if each.undone else "corrected" if each.replaced else "before the latest snapshot"
        for each in deliveries
        if each.arrival.id not in counting
    }


def _in_order(origins: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([_ORIGINS.to_frame(), *(each.select(_ORIGINS.names()) for each in origins)]).sort(pl.all())
