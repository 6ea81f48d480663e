"""Follows people into the feeds that are not stitched: to the keys of their rows there, and to their devices."""

import re
from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.lake.erasures import Suppression
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.holdings import Holding, holding, holdings
from seamline.sql.lineage import Lineage
from seamline.sql.opt_outs import feeds_behind
from seamline.suppression import Sieve, values
from seamline.suppression.roles import DEVICE

_VALUES_IN_COMMON = 2


def with_ties(context: Context, suppression: Suppression) -> Suppression:
    lineage = Lineage(context.project)
    for name in sorted(lineage.stitched & lineage.files.keys()):
        records = _values_by_key(holding(context, name), suppression, lineage)
        for feed in (holding(context, each) for each in feeds_behind(lineage, name) if records):
            if feed.roles.key and not feed.roles.is_stitched:
                suppression = suppression.adding(feed.roles.key_kind, _keys_behind(feed, records))
    for table in holdings(context):
        if table.has_history and table.roles.key and not table.roles.is_stitched:
            kind = DEVICE if table.roles.device else table.roles.key_kind
            suppression = suppression.adding(kind, _links_of_their_own(table, suppression))
    return suppression


def _links_of_their_own(feed: Holding, suppression: Suppression) -> pl.Series:
    """An order is theirs in all its versions, and a device in all its events, unless someone else has had it too."""
    sieve, nothing = Sieve(suppression, feed.roles), pl.Series(dtype=pl.String)
    theirs = (batch.filter(sieve.sift(batch).is_theirs) for batch in feed.versions())
    links = pl.concat([nothing, *(_links(feed, batch) for batch in theirs)]).drop_nulls().unique()
    for batch in feed.versions() if len(links) else ():
        linked = batch.filter(_links(feed, batch).is_in(links.implode()).fill_null(False).to_arrow())
        others = linked.filter(~sieve.sift(linked).is_theirs & sieve.has_owner(linked))
        links = links.filter(~links.is_in(_links(feed, others).implode()))
    if events := feed.roles.device and feed.context.project.events:
        ignored = [each.strip().lower() for each in events.ignore_ids]
        links = links.filter(pl.select(values.is_an_id(pl.lit(links))).to_series() & ~links.is_in(ignored))
    return links


def _links(feed: Holding, batch: pa.RecordBatch) -> pl.Series:
    roles = feed.roles
    columns = [roles.device] if roles.device else list(roles.key)
    if not set(columns) <= set(batch.schema.names):  # It loaded before the feed had this key.
        return pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    link = record_key(columns, batch.schema)
    link = values.plain(DEVICE, link, roles.country) if roles.device else link
    return pl.DataFrame(batch.select(columns)).select(link).to_series()


def _values_by_key(table: Holding, suppression: Suppression, lineage: Lineage) -> dict[str, list[set[str]]]:
    """The words in each of their records, by whatever its key may have been made from: `pos-7` from `7`."""
    found: dict[str, list[set[str]]] = {}
    columns = [name for name in lineage.tagged[table.name].tags if name not in table.roles.key]
    for sifted, batch in zip(table.sift(suppression, table.table.parts), table.versions(), strict=True):
        theirs = batch.filter(sifted.is_theirs)
        for key, words in zip(_links(table, theirs), _words(theirs, columns), strict=True):
            for piece in {key, *re.findall(r"[^\W_]+", key), *re.split(r"[\W_]", key, maxsplit=1)}:
                found.setdefault(piece, []).append(words)
    return found


def _keys_behind(feed: Holding, records: dict[str, list[set[str]]]) -> pl.Series:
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
