"""Who must not be contacted on a channel. In any doubt, a person is opted out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from seamline.contacts import mailbox, numbers
from seamline.context import counted
from seamline.errors import ConfigError
from seamline.lake.erasures import Suppression
from seamline.profiles.records import PERSON, Source, Sources
from seamline.profiles.rejected import Reject, standing_rejects, with_their_keys
from seamline.sql.layout import CHANNELS, consent_tags, namespaces, tables_with
from seamline.sql.opt_outs import NO, YES, feeds_behind
from seamline.sql.people import foreign_keys
from seamline.suppression.values import closed as closed_kind

_HANDLE = "_handle"


class Consent(NamedTuple):
    refusing: pl.Series
    """The ids of those who opted out."""
    opted_out: pl.Series
    """The same, and of everyone who shares an address with one of them or with an erased person who had."""


def opted_out(sources: Sources, channel: str, warn: Callable[[str], None]) -> pl.Series:
    return consent(sources, channel, warn).opted_out


def consent(sources: Sources, channel: str, warn: Callable[[str], None]) -> Consent:
    stating = sources.of(tables_with(sources.project, *consent_tags(channel)))
    known = {source.name: source for source in (*sources.stitched, *stating)}.values()
    addresses = {source.name: _addresses(source, channel, sources.project.country) for source in known}
    junk = {source.name: source.junk_rows(source.columns(CHANNELS[channel])) for source in known}

    people, closed = [], []
    for source, rejects in zip(stating, _rejects(sources, stating, channel, warn), strict=True):
        refuses = _refuses(source, channel) | _has_rejected_key(source, rejects)
        refusals = source.rows().filter(refuses).collect().lazy()
        unplaced = _handles(refusals.filter(pl.col(PERSON).is_null()), _keys(source))
        keys = pl.concat([unplaced, _rejected_keys(source, rejects)])
        people += [refusals.select(PERSON), *_key_holders(sources, keys.collect())]
        closed.append(_handles(refusals, addresses[source.name]))
        _require_somebody(source, refusals, closed[-1])
        closed.append(_handles(junk[source.name].filter(refuses), addresses[source.name]))
        closed.append(_rejected_addresses(source, rejects, channel, sources.project.country))
        people += _address_holders(sources, source, rejects, channel)
    refusing = pl.concat(people).drop_nulls().collect().lazy()

    owned = pl.concat(_handles(source.rows(), addresses[source.name]) for source in known).collect().lazy()
    # A junk address, such as a shop's own, must not close a good one; but who has no other could be contacted there.
    last_resorts = pl.concat(_handles(junk[name], handles) for name, handles in addresses.items())
    owned = pl.concat([owned, last_resorts.join(owned, on=PERSON, how="anti")])
    closed.append(owned.join(refusing, on=PERSON, how="semi"))
    if erased := Suppression.of(sources.snapshot.lake):
        everyones = owned.collect()
        closed.append(everyones.filter(erased.holds(closed_kind(CHANNELS[channel]), everyones[_HANDLE])).lazy())
    sharing = owned.join(pl.concat(closed), on=_HANDLE, how="semi").select(PERSON)
    everyone = pl.concat([refusing, sharing]).drop_nulls().unique()
    return Consent(refusing.collect().to_series(), everyone.collect().to_series())


def _rejects(sources: Sources, stating: list[Source], channel: str, warn: Callable[[str], None]) -> list[list[Reject]]:
    """For each table, the rejected rows that might have put an opt-out in it."""
    behind = [feeds_behind(sources.snapshot.lineage, source.name) for source in stating]
    feeds = sorted({feed for each in behind for feed in each})
    found = {feed: standing_rejects(sources.snapshot.lineage, sources.snapshot[feed], channel) for feed in feeds}
    for feed in filter(found.get, feeds):
        warn(f"`{feed}`: {counted(len(found[feed]), 'rejected row')} may opt out of {channel}, and counted as doing so")
    return [[reject for feed in each for reject in found[feed]] for each in behind]


def _has_rejected_key(source: Source, rejects: list[Reject]) -> pl.Expr:
    if not rejects or not source.tagged.key:
        return pl.lit(False)
    rows = source.table.scan().select(*source.tagged.key, _record=source.key)
    keys = {row["_record"] for _, row in with_their_keys(rejects, rows, source.tagged.key, source.table.schema)}
    return source.key.is_in(pl.Series(list(keys), dtype=pl.String).implode())


def _rejected_keys(source: Source, rejects: list[Reject]) -> pl.LazyFrame:
    handles = (
        _handles(_rejected_values(rejects, source.columns("fk", name)), [pl.lit(f"{name} ") + pl.col(_HANDLE)])
        for name in namespaces(source.tagged)
    )
    return pl.concat([_rejected_values([], []), *handles])


def _rejected_addresses(source: Source, rejects: list[Reject], channel: str, country: str) -> pl.LazyFrame:
    values = _rejected_values(rejects, _address_columns(source, channel))
    return _handles(values, _spellings(pl.col(_HANDLE), channel, country))


def _address_holders(sources: Sources, source: Source, rejects: list[Reject], channel: str) -> Iterator[pl.LazyFrame]:
    """A rejected row is not stitched, so its email has to tell whose phone it closes, and its phone whose email."""
    country = sources.project.country
    for other in CHANNELS.keys() - {channel} if rejects else ():
        named = _rejected_addresses(source, rejects, other, country)
        for holder in sources.stitched:
            owned = _handles(holder.rows(), _addresses(holder, other, country))
            yield owned.join(named, on=_HANDLE, how="semi").select(PERSON)


def _rejected_values(rejects: list[Reject], columns: list[str]) -> pl.LazyFrame:
    values = {value.strip().lower() for reject in rejects for column in columns for value in reject.values(column)}
    return pl.LazyFrame({_HANDLE: list(values)}, {_HANDLE: pl.String}).select(
        pl.lit(None, pl.String).alias(PERSON), _HANDLE
    )


def _require_somebody(source: Source, refusals: pl.LazyFrame, listed: pl.LazyFrame) -> None:
    is_bare_list = not source.tagged.is_stitched and not _keys(source)
    if is_bare_list and len(refusals.collect()) and listed.collect().is_empty():
        raise ConfigError(
            f"`{source.name}` has opt-outs, but nothing says whose they are",
            "Tag the column that holds the address as `email` or `phone`, or a customer's id as `fk-NAME`.",
        )


def _key_holders(sources: Sources, unplaced: pl.DataFrame) -> Iterator[pl.LazyFrame]:
    """A key that several people share gives its row no person, but it may be any of them who opted out."""
    for holder in sources.stitched if len(unplaced) else ():
        yield _handles(holder.rows(), _keys(holder)).join(unplaced.lazy(), on=_HANDLE, how="semi").select(PERSON)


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
    listed = [column for column in source.columns(consent_tags(channel)[1]) if _could_be_address(source, column)]
    return list(dict.fromkeys(source.columns(CHANNELS[channel]) + listed))


def _could_be_address(source: Source, column: str) -> bool:
    return not pa.types.is_boolean(source.type_of(column)) and not pa.types.is_temporal(source.type_of(column))


def _keys(source: Source) -> list[pl.Expr]:
    keys = foreign_keys(source.tagged, source.table.schema)
    return [pl.when(value != "").then(pl.lit(f"{namespace} ") + value) for namespace, value in keys]


def _handles(rows: pl.LazyFrame, handles: list[pl.Expr]) -> pl.LazyFrame:
    """A row for each thing that a row's person is known by."""
    each = (rows.select(PERSON, handle.alias(_HANDLE)) for handle in handles or [pl.lit(None, pl.String)])
    return pl.concat(each).drop_nulls(_HANDLE)
