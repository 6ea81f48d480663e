"""Who must not be contacted on a channel. In any doubt, a person is opted out."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from seamline.config.flags import NO, YES
from seamline.consent.doubts import feeds_behind
from seamline.consent.rejected import Reject, standing_rejects, with_their_keys
from seamline.context import counted
from seamline.engine import Rows
from seamline.errors import ConfigError
from seamline.identifiers.old import mailbox, numbers
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.values import closed as closed_kind
from seamline.profiles.records import PERSON, Source, Sources
from seamline.profiles.schema import CHANNELS, consent_tags, namespaces, tables_with
from seamline.sql.people import foreign_keys

_HANDLE = "_handle"


class Consent(NamedTuple):
    """Each has one column, PERSON, in which an id may repeat."""

    refusing: Rows
    """Those who opted out."""
    opted_out: Rows
    """The same, and everyone who shares an address with one of them or with an erased person who had."""


def consent(sources: Sources, channel: str, warn: Callable[[str], None]) -> Consent:
    stating = sources.of(tables_with(sources.project, *consent_tags(channel)))
    known = {source.name: source for source in (*sources.stitched, *stating)}.values()
    addresses = {source.name: _addresses(source, channel, sources.project.country) for source in known}
    junk = {source.name: sources.junk_rows(source, source.columns(CHANNELS[channel])) for source in known}

    people, closed = [], []
    for source, rejects in zip(stating, _rejects(sources, stating, channel, warn), strict=True):
        refuses = _refuses(source, channel) | _has_rejected_key(sources, source, rejects)
        refusals = sources.rows(source).filter(refuses)
        _warn_of_unknown_words(source, refusals, channel, warn)
        people += [refusals.select(PERSON), *_key_holders(sources, source, refusals, rejects)]
        closed.append(_handles(refusals, addresses[source.name]))
        _require_somebody(source, refusals, closed[-1])
        closed.append(_handles(junk[source.name].filter(refuses), addresses[source.name]))
        closed.append(_rejected_addresses(sources, source, rejects, channel))
        people += _address_holders(sources, source, rejects, channel)
    refusing = Rows.chain(people).of_size(sources.identities.rows)

    good = Rows.chain([_handles(sources.rows(source), addresses[source.name]) for source in known])
    last_resorts = Rows.chain([_handles(junk[name], handles) for name, handles in addresses.items()])
    inputs = [(rows.filter(pl.col(PERSON).is_not_null()), pl.col(PERSON)) for rows in (good, last_resorts, refusing)]
    erased = Suppression.of(sources.snapshot.lake)
    owned = sources.engine.group(inputs, partial(_owned, erased, closed_kind(CHANNELS[channel]))).keep()
    closed.append(owned.filter(pl.col("closes")).select(PERSON, _HANDLE))
    sharing = owned.join(Rows.chain(closed).keep(), _HANDLE, "semi").select(PERSON)
    return Consent(refusing, Rows.chain([refusing, sharing]).of_size(sources.identities.rows))


def _owned(
    erased: Suppression, kind: str, good: pl.DataFrame, last_resorts: pl.DataFrame, refusing: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """Where each person could be reached, and whether that `closes` the address to all who share it."""
    # A junk address, such as a shop's own, must not close a good one; but who has no other could be contacted there.
    owned = pl.concat([good, last_resorts.join(good, on=PERSON, how="anti")])
    was_closed = pl.Series(erased.holds(kind, owned[_HANDLE]))
    yield owned.with_columns(closes=pl.col(PERSON).is_in(refusing[PERSON].implode()) | was_closed)


def _rejects(sources: Sources, stating: list[Source], channel: str, warn: Callable[[str], None]) -> list[list[Reject]]:
    """For each table, the rejected rows that might have put an opt-out in it."""
    behind = [feeds_behind(sources.snapshot.lineage, source.name) for source in stating]
    feeds = sorted({feed for each in behind for feed in each})
    found = {feed: standing_rejects(sources, feed, channel) for feed in feeds}
    for feed in filter(found.get, feeds):
        warn(f"`{feed}`: {counted(len(found[feed]), 'rejected row')} may opt out of {channel}, and counted as doing so")
    return [[reject for feed in each for reject in found[feed]] for each in behind]


def _has_rejected_key(sources: Sources, source: Source, rejects: list[Reject]) -> pl.Expr:
    key = source.tagged.key
    if not rejects or not key:
        return pl.lit(False)
    rows = sources.engine.read(sources.snapshot[source.name], key).with_columns(_record=source.key)
    keys = {row["_record"] for _, row in with_their_keys(rejects, rows, key, source.schema)}
    return source.key.is_in(pl.Series(list(keys), dtype=pl.String).implode())


def _rejected_addresses(sources: Sources, source: Source, rejects: list[Reject], channel: str) -> Rows:
    values = _rejected_values(sources, rejects, _address_columns(source, channel))
    return _handles(values, _spellings(pl.col(_HANDLE), channel, sources.project.country))


def _address_holders(sources: Sources, source: Source, rejects: list[Reject], channel: str) -> Iterator[Rows]:
    """A rejected row is not stitched, so its email has to tell whose phone it closes, and its phone whose email."""
    for other in CHANNELS.keys() - {channel} if rejects else ():
        named = _rejected_addresses(sources, source, rejects, other)
        yield _holders(sources, named, partial(_addresses, channel=other, country=sources.project.country))


def _key_holders(sources: Sources, source: Source, refusals: Rows, rejects: list[Reject]) -> Iterator[Rows]:
    """A key that several people share gives its row no person, but it may be any of them who opted out."""
    keys = [
        _handles(_rejected_values(sources, rejects, source.columns("fk", name)), [pl.lit(f"{name} ") + pl.col(_HANDLE)])
        for name in namespaces(source.tagged)
    ]
    unplaced = _handles(refusals.filter(pl.col(PERSON).is_null()), _keys(source))
    if keys and (named := Rows.chain([unplaced, *keys]).keep()).size:
        yield _holders(sources, named, _keys)


def _holders(sources: Sources, named: Rows, handles: Callable[[Source], list[pl.Expr]]) -> Rows:
    owned = Rows.chain([_handles(sources.rows(holder), handles(holder)) for holder in sources.stitched])
    return owned.join(named, _HANDLE, "semi").select(PERSON).keep()


def _rejected_values(sources: Sources, rejects: list[Reject], columns: list[str]) -> Rows:
    values = {value.strip().lower() for reject in rejects for column in columns for value in reject.values(column)}
    rows = pl.DataFrame(
        {PERSON: [None] * len(values), _HANDLE: list(values)}, dict.fromkeys((PERSON, _HANDLE), pl.String)
    )
    return sources.engine.of(rows)


def _require_somebody(source: Source, refusals: Rows, listed: Rows) -> None:
    is_bare_list = not source.tagged.is_stitched and not _keys(source)
    if is_bare_list and not listed.count() and refusals.count():
        raise ConfigError(
            f"`{source.name}` has opt-outs, but nothing says whose they are",
            "Tag the column that holds the address as `email` or `phone`, or a customer's id as `fk-NAME`.",
        )


def _warn_of_unknown_words(source: Source, refusals: Rows, channel: str, warn: Callable[[str], None]) -> None:
    """A column that says `subscribed` would otherwise empty every audience, and nothing would say why."""
    for column in source.columns(consent_tags(channel)[0]):
        is_unknown = ~source.word(column).is_in((*YES, *NO))
        if _could_be_text(source, column) and (rows := refusals.filter(is_unknown).count()):
            warn(
                f"`{source.name}`: `{column}` is neither yes nor no in {counted(rows, 'row')}, which opt out of "
                f"{channel}. If some of its words mean yes, make it true or false in a domain SQL table, and tag that"
            )


def _refuses(source: Source, channel: str) -> pl.Expr:
    """An empty cell says nothing. A word that is not plainly a yes to contact is a no."""
    opted_in, opted_out = consent_tags(channel)
    flags = (column for column in source.columns(opted_in) if not pa.types.is_temporal(source.type_of(column)))
    return pl.any_horizontal(
        pl.lit(False),
        *(~source.word(column).is_in(YES) for column in flags),
        *(~source.word(column).is_in(NO) for column in source.columns(opted_out)),
    )


def _addresses(source: Source, channel: str, country: str) -> list[pl.Expr]:
    columns = _address_columns(source, channel)
    return [spelling for column in columns for spelling in _spellings(source.word(column), channel, country)]


def _spellings(address: pl.Expr, channel: str, country: str) -> list[pl.Expr]:
    return [mailbox(address)] if channel == "email" else numbers(address, country)


def _address_columns(source: Source, channel: str) -> list[str]:
    # In a bare list, the column that says who opted out holds the addresses themselves.
    listed = [column for column in source.columns(consent_tags(channel)[1]) if _could_be_text(source, column)]
    return list(dict.fromkeys(source.columns(CHANNELS[channel]) + listed))


def _could_be_text(source: Source, column: str) -> bool:
    return not pa.types.is_boolean(source.type_of(column)) and not pa.types.is_temporal(source.type_of(column))


def _keys(source: Source) -> list[pl.Expr]:
    keys = foreign_keys(source.tagged, source.schema)
    return [pl.when(value != "").then(pl.lit(f"{namespace} ") + value) for namespace, value in keys]


def _handles(rows: Rows, handles: list[pl.Expr]) -> Rows:
    """A row for each thing that a row's person is known by."""

    def listed(frame: pl.DataFrame) -> pl.DataFrame:
        each = (frame.lazy().select(PERSON, handle.alias(_HANDLE)) for handle in handles or [pl.lit(None, pl.String)])
        return pl.concat(each).drop_nulls(_HANDLE).collect()

    return rows.map(listed)
