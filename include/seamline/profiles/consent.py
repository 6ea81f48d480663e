"""Who must not be contacted on a channel. In any doubt, a person is opted out."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from seamline.contacts import (
    LONGEST_NATIONAL_PHONE,
    bare_address,
    gmail_mailbox,
    without_calling_code,
    without_fraction,
)
from seamline.errors import ConfigError
from seamline.profiles.records import NO, PERSON, YES, Source, Sources
from seamline.sql.layout import CHANNELS, consent_tags, tables_with
from seamline.sql.people import foreign_keys

_HANDLE = "_handle"


def opted_out(sources: Sources, channel: str) -> pl.Series:
    """The ids of those who opted out, and of everyone who shares an address with one of them."""
    stating = sources.of(tables_with(sources.project, *consent_tags(channel)))
    known = {source.name: source for source in (*sources.stitched, *stating)}.values()
    addresses = {source.name: _addresses(source, channel, sources.project.country) for source in known}
    junk = {source.name: source.junk_rows(source.columns(CHANNELS[channel])) for source in known}

    people, closed = [], []
    for source in stating:
        refusals = source.rows().filter(_refuses(source, channel)).collect().lazy()
        people += [refusals.select(PERSON), *_key_holders(sources, source, refusals)]
        closed.append(_handles(refusals, addresses[source.name]))
        _require_somebody(source, refusals, closed[-1])
        closed.append(_handles(junk[source.name].filter(_refuses(source, channel)), addresses[source.name]))
    refusing = pl.concat(people).drop_nulls().collect().lazy()

    owned = pl.concat(_handles(source.rows(), addresses[source.name]) for source in known).collect().lazy()
    # A junk address, such as a shop's own, must not close a good one; but who has no other could be contacted there.
    last_resorts = pl.concat(_handles(junk[name], handles) for name, handles in addresses.items())
    owned = pl.concat([owned, last_resorts.join(owned, on=PERSON, how="anti")])
    closed.append(owned.join(refusing, on=PERSON, how="semi"))
    sharing = owned.join(pl.concat(closed), on=_HANDLE, how="semi").select(PERSON)
    return pl.concat([refusing, sharing]).drop_nulls().unique().collect().to_series()


def _require_somebody(source: Source, refusals: pl.LazyFrame, listed: pl.LazyFrame) -> None:
    is_bare_list = not source.tagged.is_stitched and not _keys(source)
    if is_bare_list and len(refusals.collect()) and listed.collect().is_empty():
        raise ConfigError(
            f"`{source.name}` has opt-outs, but nothing says whose they are",
            "Tag the column that holds the address as `email` or `phone`, or a customer's id as `fk-NAME`.",
        )


def _key_holders(sources: Sources, source: Source, refusals: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    """A key that several people share gives its row no person, but it may be any of them who opted out."""
    unplaced = _handles(refusals.filter(pl.col(PERSON).is_null()), _keys(source)).collect()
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
    # In a bare list, the column that says who opted out holds the addresses themselves.
    listed = [column for column in source.columns(consent_tags(channel)[1]) if _could_be_address(source, column)]
    columns = dict.fromkeys(source.columns(CHANNELS[channel]) + listed)
    if channel == "email":
        return [_mailbox(source.word(column)) for column in columns]
    return [number for column in columns for number in _numbers(source.word(column), country)]


def _could_be_address(source: Source, column: str) -> bool:
    return not pa.types.is_boolean(source.type_of(column)) and not pa.types.is_temporal(source.type_of(column))


def _mailbox(email: pl.Expr) -> pl.Expr:
    """Spellings that reach one inbox: with a name round it, with a +suffix or, at Gmail, with dots."""
    bare = bare_address(email.str.replace_all(r"\s", ""))
    is_gmail = bare.str.contains(r"@g(?:oogle)?mail\.com$")
    return pl.when(is_gmail).then(gmail_mailbox(bare) + "@gmail.com").when(bare.str.contains("@")).then(bare)


def _numbers(phone: pl.Expr, country: str) -> list[pl.Expr]:
    """The last digits of the national number, and of the whole one: a foreign number may have lost its `+`."""
    dialled = without_fraction(phone).str.replace(r"(\d)[\s,]*(x|ext|#).*", "$1").str.replace_all(r"\(0\)|[^0-9+]", "")
    numbers = (number.str.strip_chars_start("+0") for number in (without_calling_code(dialled, country), dialled))
    return [pl.when(number.str.len_bytes() >= 6).then(number.str.tail(LONGEST_NATIONAL_PHONE)) for number in numbers]


def _keys(source: Source) -> list[pl.Expr]:
    keys = foreign_keys(source.tagged, source.table.schema)
    return [pl.when(value != "").then(pl.lit(f"{namespace} ") + value) for namespace, value in keys]


def _handles(rows: pl.LazyFrame, handles: list[pl.Expr]) -> pl.LazyFrame:
    """A row for each thing that a row's person is known by."""
    each = (rows.select(PERSON, handle.alias(_HANDLE)) for handle in handles or [pl.lit(None, pl.String)])
    return pl.concat(each).drop_nulls(_HANDLE)
