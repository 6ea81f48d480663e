"""Who must not be contacted on a channel. In any doubt, a person is opted out."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from phonenumbers import country_code_for_region

from seamline.config.project import Project, namespaces, tables_with
from seamline.config.tags import CHANNELS, consent_tags
from seamline.config.words import NO, YES
from seamline.consent.rejected import Reject, feeds_behind, standing_rejects, with_their_keys
from seamline.context import counted
from seamline.engine import Rows
from seamline.errors import ConfigError
from seamline.identifiers.email import is_placeholder
from seamline.identifiers.finding import emails_in, phones_in
from seamline.identifiers.key import folded
from seamline.identifiers.phone import canonical_phone, without_country
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.erased import was_opted_out
from seamline.sql.people import foreign_keys
from seamline.tagged_rows import PERSON, TaggedReader, TaggedSchema

Parser = Callable[[pl.DataFrame], Iterator[pl.DataFrame]]
"""Finds some rows' addresses or keys. It gives the `place` of each one's row, and its canonical `value`."""
_VALUE = "_value"
_MISREAD = "~"
"""Starts the form that a foreign phone number takes where it is written without its country."""
_UNPLACED = "?"
"""Starts a national number in a table that gives no countries. A foreign customer's may be written just the same."""


class Consent(NamedTuple):
    """Each has one column, PERSON, in which an id may repeat."""

    refusing: Rows
    """Those who opted out."""
    opted_out: Rows
    """The same, and everyone who shares an address with one of them or with an erased person who had."""


def consent(reader: TaggedReader, channel: str, warn: Callable[[str], None]) -> Consent:
    stating = reader.of(tables_with(reader.project, *consent_tags(channel)))
    known = {table.name: table for table in (*reader.stitched, *stating)}.values()
    addresses = {table.name: _addresses(table, channel, reader.project) for table in known}
    junk = {table.name: reader.junk_rows(table, table.columns(CHANNELS[channel])) for table in known}

    people, closed = [], []
    for table, rejects in zip(stating, _rejects(reader, stating, channel, warn), strict=True):
        refuses = _refuses(table, channel) | _has_rejected_key(reader, table, rejects)
        refusals = reader.rows(table).filter(refuses)
        _warn_of_unknown_words(table, refusals, channel, warn)
        people += [refusals.select(PERSON), *_key_holders(reader, table, refusals, rejects)]
        closed.append(_values(refusals, addresses[table.name]))
        _require_somebody(table, refusals, closed[-1])
        closed.append(_values(junk[table.name].filter(refuses), addresses[table.name]))
        closed.append(_rejected_addresses(reader, table, rejects, channel))
        people += _address_holders(reader, table, rejects, channel)
    refusing = Rows.chain(people).of_size(reader.identities.rows)

    good = Rows.chain([_values(reader.rows(table), addresses[table.name]) for table in known])
    last_resorts = Rows.chain([_values(junk[name], parser) for name, parser in addresses.items()])
    inputs = [(rows.filter(pl.col(PERSON).is_not_null()), pl.col(PERSON)) for rows in (good, last_resorts, refusing)]
    kernel = partial(_owned, Suppression.of(reader.snapshot.lake), CHANNELS[channel], reader.project.country)
    owned = reader.engine.group(inputs, kernel).keep()
    closed.append(owned.filter(pl.col("closes")).select(PERSON, _VALUE))
    sharing = _sharing(owned, Rows.chain(closed))
    return Consent(refusing, Rows.chain([refusing, sharing]).of_size(reader.identities.rows))


def _owned(
    erased: Suppression, kind: str, home: str, good: pl.DataFrame, last_resorts: pl.DataFrame, refusing: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Where each person could be reached, and whether that `closes` the address to all who share it."""
    # A junk address, such as a shop's own, must not close a good one; but who has no other could be contacted there.
    owned = pl.concat([good, last_resorts.join(good, on=PERSON, how="anti")])
    was_closed = pl.Series(was_opted_out(erased, kind, owned[_VALUE], home))
    yield owned.with_columns(closes=pl.col(PERSON).is_in(refusing[PERSON].implode()) | was_closed)


def _sharing(owned: Rows, named: Rows) -> Rows:
    """The people in `owned` who have a value that is in `named`."""

    def matching(frame: pl.DataFrame) -> pl.DataFrame:
        # A number matches its misreading either way round, but two numbers never match through a misreading.
        values = frame[_VALUE]
        whole = values.filter(~values.str.starts_with(_MISREAD))
        phones = whole.filter(whole.str.contains(r"^\??\+"))
        return pl.concat([values.str.strip_prefix(_MISREAD), _MISREAD + phones]).to_frame(_VALUE)

    return owned.join(named.map(matching).keep(), _VALUE, "semi").select(PERSON)


def _rejects(
    reader: TaggedReader, stating: list[TaggedSchema], channel: str, warn: Callable[[str], None]
) -> list[list[Reject]]:
    """For each table, the rejected rows that might have put an opt-out in it."""
    behind = [feeds_behind(reader.snapshot.lineage, table.name) for table in stating]
    feeds = sorted({feed for each in behind for feed in each})
    found = {feed: standing_rejects(reader, feed, channel) for feed in feeds}
    for feed in filter(found.get, feeds):
        warn(f"`{feed}`: {counted(len(found[feed]), 'rejected row')} may opt out of {channel}, and counted as doing so")
    return [[reject for feed in each for reject in found[feed]] for each in behind]


def _has_rejected_key(reader: TaggedReader, table: TaggedSchema, rejects: list[Reject]) -> pl.Expr:
    key = table.tagged.key
    if not rejects or not key:
        return pl.lit(False)
    rows = reader.engine.read(reader.snapshot[table.name], key).with_columns(_record=table.key)
    keys = {row["_record"] for _, row in with_their_keys(rejects, rows, key, table.schema)}
    return table.key.is_in(pl.Series(list(keys), dtype=pl.String).implode())


def _rejected_addresses(reader: TaggedReader, table: TaggedSchema, rejects: list[Reject], channel: str) -> Rows:
    country_columns, found = table.columns("country")[:1], set()
    for reject in rejects:
        countries = {guess.get(column) for guess in reject.guesses for column in country_columns} or {None}
        for column in _address_columns(table, channel):
            found |= {(None, value, country) for value in reject.values(column) for country in countries}
    rows = pl.DataFrame(list(found), dict.fromkeys((PERSON, _VALUE, "country"), pl.String), orient="row")
    project = reader.project

    def parse(some: pl.DataFrame) -> Iterator[pl.DataFrame]:
        return _found(channel, some[_VALUE], project, some["country"] if country_columns else None)

    return _values(reader.engine.of(rows), parse)


def _address_holders(reader: TaggedReader, table: TaggedSchema, rejects: list[Reject], channel: str) -> Iterator[Rows]:
    """A rejected row is not stitched, so its email has to tell whose phone it closes, and its phone whose email."""
    if rejects:
        for other in CHANNELS.keys() - {channel}:
            named = _rejected_addresses(reader, table, rejects, other)
            yield _holders(reader, named, partial(_addresses, channel=other, project=reader.project))


def _key_holders(reader: TaggedReader, table: TaggedSchema, refusals: Rows, rejects: list[Reject]) -> Iterator[Rows]:
    """A key that several people share gives its row no person, but it may be any of them who opted out."""
    if not namespaces(table.tagged):
        return
    columns = [(name, column) for name in namespaces(table.tagged) for column in table.columns("fk", name)]
    keys = {(None, name, key) for name, column in columns for reject in rejects for key in reject.values(column)}
    rejected = pl.DataFrame(list(keys), dict.fromkeys((PERSON, "name", _VALUE), pl.String), orient="row")
    rejected = rejected.select(PERSON, (pl.col("name") + " " + folded(pl.col(_VALUE))).alias(_VALUE))
    unplaced = _values(refusals.filter(pl.col(PERSON).is_null()), _keys(table))
    if (named := Rows.chain([unplaced, reader.engine.of(rejected)]).keep()).size:
        yield _holders(reader, named, _keys)


def _holders(reader: TaggedReader, named: Rows, parser_for: Callable[[TaggedSchema], Parser]) -> Rows:
    owned = Rows.chain([_values(reader.rows(table), parser_for(table)) for table in reader.stitched])
    return _sharing(owned, named).keep()


def _require_somebody(table: TaggedSchema, refusals: Rows, listed: Rows) -> None:
    is_bare_list = not table.tagged.is_stitched and not namespaces(table.tagged)
    if is_bare_list and not listed.count() and refusals.count():
        raise ConfigError(
            f"`{table.name}` has opt-outs, but nothing says whose they are",
            "Tag the column that holds the address as `email` or `phone`, or a customer's id as `fk-NAME`.",
        )


def _warn_of_unknown_words(table: TaggedSchema, refusals: Rows, channel: str, warn: Callable[[str], None]) -> None:
    """A column that says `subscribed` would otherwise empty every audience, and nothing would say why."""
    for column in table.columns(consent_tags(channel)[0]):
        is_unknown = ~table.word(column).is_in((*YES, *NO))
        if _could_be_text(table, column) and (rows := refusals.filter(is_unknown).count()):
            warn(
                f"`{table.name}`: `{column}` is neither yes nor no in {counted(rows, 'row')}, which opt out of "
                f"{channel}. If some of its words mean yes, make it true or false in a domain SQL table, and tag that"
            )


def _refuses(table: TaggedSchema, channel: str) -> pl.Expr:
    """Whether a row opts out. An empty cell says nothing, and a word that is not plainly a yes to contact is a no."""
    opted_in, opted_out = consent_tags(channel)
    flags = (column for column in table.columns(opted_in) if not pa.types.is_temporal(table.type_of(column)))
    return pl.any_horizontal(
        pl.lit(False),
        *(~table.word(column).is_in(YES) for column in flags),
        *(~table.word(column).is_in(NO) for column in table.columns(opted_out)),
    )


def _addresses(table: TaggedSchema, channel: str, project: Project) -> Parser:
    def parse(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        countries = next((rows.select(table.text(name)).to_series() for name in table.columns("country")), None)
        for column in _address_columns(table, channel):
            texts = rows.select(table.text(column)).to_series()
            yield from _found(channel, texts, project, countries, is_tagged=column in table.columns("email"))

    return parse


def _found(
    channel: str, texts: pl.Series, project: Project, countries: pl.Series | None, *, is_tagged: bool = False
) -> Iterator[pl.DataFrame]:
    if channel == "email":
        emails = emails_in(texts, is_tagged=is_tagged)
        yield emails.filter(emails["value"].str.contains("@", literal=True) | ~is_placeholder(emails["value"]))
        return
    home, value = project.country, pl.col("value")
    yield (phones := phones_in(texts, home, countries))
    yield from (phones.with_columns(value=_MISREAD + each) for each in without_country(phones["value"], home))
    if countries is not None:
        abroad = phones.filter(~value.str.starts_with(f"+{country_code_for_region(home)}"))
        at_home = canonical_phone(abroad["text"], home)
        yield abroad.with_columns(value=_MISREAD + _UNPLACED + at_home).filter(at_home != abroad["value"])
    elif tables_with(project, "country"):
        yield phones.filter(~pl.col("text").str.contains("+", literal=True)).with_columns(value=_UNPLACED + value)


def _address_columns(table: TaggedSchema, channel: str) -> list[str]:
    # In a bare list, the column that says who opted out holds the addresses themselves.
    listed = [column for column in table.columns(consent_tags(channel)[1]) if _could_be_text(table, column)]
    return list(dict.fromkeys(table.columns(CHANNELS[channel]) + listed))


def _could_be_text(table: TaggedSchema, column: str) -> bool:
    return not pa.types.is_boolean(table.type_of(column)) and not pa.types.is_temporal(table.type_of(column))


def _keys(table: TaggedSchema) -> Parser:
    keys = [pl.when(key != "").then(f"{name} " + key) for name, key in foreign_keys(table.tagged, table.schema)]
    return lambda rows: (rows.select(value=key).with_row_index("place") for key in keys)


def _values(rows: Rows, parser: Parser) -> Rows:
    """A row with PERSON for each address or key that a row has."""

    def listed(frame: pl.DataFrame) -> pl.DataFrame:
        found = (pl.DataFrame({PERSON: frame[PERSON][each["place"]], _VALUE: each["value"]}) for each in parser(frame))
        return pl.concat([pl.DataFrame(schema={PERSON: pl.String, _VALUE: pl.String}), *found]).drop_nulls(_VALUE)

    return rows.map(listed)
