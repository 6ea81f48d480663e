"""Finds a subject's rows in the feeds that are not stitched: the keys of those rows, and the subject's devices."""

import re
from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from seamline.consent.rejected import feeds_behind
from seamline.identifiers.key import folded
from seamline.lake.erasures import Suppression
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.filter import ErasureFilter
from seamline.privacy.filter.erased import is_an_id, key_entries, with_entries
from seamline.privacy.filter.roles import DEVICE, PERSON
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.requests import junk_among
from seamline.privacy.tables import LakeTable, lake_table, lake_tables
from seamline.sql.lineage import Lineage

_VALUES_IN_COMMON = 2


def with_linked_rows(index: IdentifierIndex, suppression: Suppression) -> Suppression:
    """The suppression list with the keys and devices that its entries lead to."""
    context = index.context
    lineage = Lineage(context.project)
    for name in sorted(lineage.stitched & lineage.files.keys()):
        records = _values_by_key(lake_table(context, name), suppression, lineage)
        for feed in (lake_table(context, each) for each in feeds_behind(lineage, name)):
            if records and feed.roles.key and not feed.roles.is_stitched:
                suppression = suppression.adding(feed.roles.key_kind, _keys_behind(feed, records))
    for table in lake_tables(context):
        if table.has_history and not (table.roles.is_stitched or table.roles.device):
            suppression = _with_guest_rows(index, table, suppression)
    for table in lake_tables(context):
        if table.has_history and table.roles.key and not table.roles.is_stitched:
            kind = DEVICE if table.roles.device else table.roles.key_kind
            suppression = suppression.adding(kind, _links_of_their_own(table, suppression))
    return suppression


def _with_guest_rows(index: IdentifierIndex, feed: LakeTable, suppression: Suppression) -> Suppression:
    """A row with their email is theirs if no record has its foreign key. So is that key, if no other email has it."""
    erased = ErasureFilter(suppression, feed.roles)
    for column, kind in (each for each in feed.roles.owners.items() if each[1] != PERSON):
        theirs = [batch.filter(erased.apply(batch).has_their_address) for batch in feed.versions()]
        written = pl.concat([pl.Series(dtype=pl.String), *(_texts(batch, column) for batch in theirs)])
        guests = {(kind, key) for key in folded(written).drop_nulls() if key}
        guests -= {fact.identifier for fact in index.holders_of(guests)} | junk_among(guests, feed.context.project)
        if not (keys := {key for _, key in guests}):
            continue
        if feed.roles.key:
            rows = pl.concat(_links(feed, _with_key_in(batch, column, keys)) for batch in theirs)
            suppression = suppression.adding(feed.roles.key_kind, rows)
        for batch in (_with_key_in(batch, column, keys) for batch in feed.versions()):
            keys -= set(folded(_texts(batch.filter(erased.has_anothers_email(batch)), column)))
        suppression = with_entries(suppression, key_entries(kind, written.filter(folded(written).is_in(keys))))
    return suppression


def _texts(batch: pa.RecordBatch, column: str) -> pl.Series:
    text = as_text(column, batch.schema) if column in batch.schema.names else pl.lit(None, pl.String)
    return pl.DataFrame(batch).with_columns(_text=text)["_text"]


def _with_key_in(batch: pa.RecordBatch, column: str, keys: set[str]) -> pa.RecordBatch:
    return batch.filter(folded(_texts(batch, column)).is_in(keys).fill_null(False).to_arrow())


def _links_of_their_own(feed: LakeTable, suppression: Suppression) -> pl.Series:
    """An order is theirs in all its versions, and a device in all its events, unless someone else has had it too."""
    erased, nothing = ErasureFilter(suppression, feed.roles), pl.Series(dtype=pl.String)
    theirs = (batch.filter(erased.apply(batch).is_theirs) for batch in feed.versions())
    links = pl.concat([nothing, *(_links(feed, batch) for batch in theirs)]).drop_nulls().unique()
    if links.is_empty():
        return links
    for batch in feed.versions():
        linked = batch.filter(_links(feed, batch).is_in(links.implode()).fill_null(False).to_arrow())
        others = linked.filter(~erased.apply(linked).is_theirs & erased.has_owner(linked))
        links = links.filter(~links.is_in(_links(feed, others).implode()))
    if events := feed.roles.device and feed.context.project.events:
        ignored = [each.strip().lower() for each in events.ignore_ids]
        links = links.filter(is_an_id(links) & ~links.is_in(ignored))
    return links


def _links(feed: LakeTable, batch: pa.RecordBatch) -> pl.Series:
    """What ties each row to others of the same person: an event's device, or else the row's key."""
    roles = feed.roles
    columns = [roles.device] if roles.device else list(roles.key)
    if not set(columns) <= set(batch.schema.names):  # It loaded before the feed had this key.
        return pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    link = record_key(columns, batch.schema)
    link = folded(link) if roles.device else link
    return pl.DataFrame(batch.select(columns)).select(link).to_series()


def _values_by_key(table: LakeTable, suppression: Suppression, lineage: Lineage) -> dict[str, list[set[str]]]:
    """The words in each of their records, by whatever its key may have been made from: `pos-7` from `7`."""
    found: dict[str, list[set[str]]] = {}
    columns = [name for name in lineage.tagged[table.name].tags if name not in table.roles.key]
    for filtered, batch in zip(table.filtered(suppression, table.table.parts), table.versions(), strict=True):
        theirs = batch.filter(filtered.is_theirs)
        for key, words in zip(_links(table, theirs), _words(theirs, columns), strict=True):
            for piece in {key, *re.findall(r"[^\W_]+", key), *re.split(r"[\W_]", key, maxsplit=1)}:
                found.setdefault(piece, []).append(words)
    return found


def _keys_behind(feed: LakeTable, records: dict[str, list[set[str]]]) -> pl.Series:
    """Only its query knows which rows a record was made from. Such a row has its key, and some of its values."""
    keys = []
    for batch in feed.versions():
        rows = batch.filter(_links(feed, batch).is_in(list(records)).fill_null(False).to_arrow())
        columns = [name for name in rows.schema.names if name not in feed.roles.key and not name.startswith("_")]
        for key, words in zip(_links(feed, rows), _words(rows, columns), strict=True):
            if any(own and len(own & words) >= min(_VALUES_IN_COMMON, len(own)) for own in records[key]):
                keys.append(key)
    return pl.Series(keys, dtype=pl.String)


def _words(rows: pa.RecordBatch, columns: list[str]) -> Iterator[set[str]]:
    plain = [name for name in columns if name in rows.schema.names and not pa.types.is_nested(rows[name].type)]
    texts = pl.concat_str(pl.lit(""), *(as_text(name, rows.schema) for name in plain), separator=" ", ignore_nulls=True)
    words = pl.DataFrame(rows).with_columns(_words=texts.str.to_lowercase().str.extract_all(r"[\w@.+-]{3,}"))
    return map(set, words["_words"].to_list())
