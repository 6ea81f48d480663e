"""Follows people into the feeds that are not stitched: to the keys of their rows there, and to their devices."""

import re
from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from seamline.consent.doubts import feeds_behind
from seamline.lake.erasures import Suppression
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.filter import Sieve, values
from seamline.privacy.filter.roles import DEVICE, PERSON
from seamline.privacy.holdings import Holding, holding, holdings
from seamline.privacy.matching import junk_among
from seamline.privacy.register import Register
from seamline.sql.lineage import Lineage

_VALUES_IN_COMMON = 2


def with_ties(register: Register, suppression: Suppression) -> Suppression:
    context = register.context
    lineage = Lineage(context.project)
    for name in sorted(lineage.stitched & lineage.files.keys()):
        records = _values_by_key(holding(context, name), suppression, lineage)
        for feed in (holding(context, each) for each in feeds_behind(lineage, name) if records):
            if feed.roles.key and not feed.roles.is_stitched:
                suppression = suppression.adding(feed.roles.key_kind, _keys_behind(feed, records))
    for table in holdings(context):
        if table.has_history and not (table.roles.is_stitched or table.roles.device):
            suppression = _with_guest_rows(register, table, suppression)
    for table in holdings(context):
        if table.has_history and table.roles.key and not table.roles.is_stitched:
            kind = DEVICE if table.roles.device else table.roles.key_kind
            suppression = suppression.adding(kind, _links_of_their_own(table, suppression))
    return suppression


def _with_guest_rows(register: Register, feed: Holding, suppression: Suppression) -> Suppression:
    """A row with their email is theirs if no record has its foreign key. So is that key, if no other email has it."""
    sieve, country = Sieve(suppression, feed.roles), feed.roles.country
    for column, kind in (each for each in feed.roles.owners.items() if each[1] != PERSON):

        def ids(batch: pa.RecordBatch, column: str = column, kind: str = kind) -> pl.Series:
            text = as_text(column, batch.schema) if column in batch.schema.names else pl.lit(None, pl.String)
            return pl.DataFrame(batch).with_columns(_id=values.plain(kind, text, country))["_id"]

        theirs = [batch.filter(sieve.sift(batch).has_their_address) for batch in feed.versions()]
        guests = {(kind, each) for batch in theirs for each in ids(batch).drop_nulls()}
        guests -= {fact.identifier for fact in register.holders_of(guests)} | junk_among(guests, feed.context.project)
        unknown = pl.Series([value for _, value in guests], dtype=pl.String)
        for batch in theirs if feed.roles.key else ():
            keys = _links(feed, batch).filter(ids(batch).is_in(unknown.implode()))
            suppression = suppression.adding(feed.roles.key_kind, keys)
        for batch in feed.versions() if guests else ():
            rows = batch.filter(ids(batch).is_in(unknown.implode()).fill_null(False).to_arrow())
            unknown = unknown.filter(~unknown.is_in(ids(rows.filter(sieve.has_anothers_email(rows))).implode()))
        suppression = suppression.adding(kind, unknown)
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
