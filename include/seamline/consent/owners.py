"""Finds whose each statement is.

A no also remembers every record and address that its people have had. It stays with all of them when a record is
deleted, or when the person is split in two.
"""

from collections.abc import Iterator
from functools import partial

import polars as pl

from seamline.config.sections import split_reference
from seamline.config.tags import CHANNELS
from seamline.consent.addresses import KINDS, VALUE, AddressReader, matching, record_value
from seamline.consent.people import People, as_keys, named_addresses
from seamline.consent.schema import ID, IS_NEGATIVE, IS_REFUSAL, SEVERAL, STORED, TEXTS, with_id
from seamline.engine import Rows
from seamline.tagged_rows import PERSON

_KIND = pl.col("channel").replace_strict(CHANNELS, return_dtype=pl.String)
_WHOSE = (
    *(ID, "_series", "record_key", "_keys", *KINDS, "_country", "_covered"),
    *("channel", "said", "_is_rejected", "_about_address"),
)
"""The columns that tell whose a statement is. What is kept may go to disk, so it has no others."""
_ROWS_WRITTEN_AT_ONCE = 250_000
_IS_SURE = "_is_sure"
"""Whether a value counts only if a single person has it."""


def with_people(people: People, statements: Rows) -> Rows:
    """The statements with their `person_ids`, and with what each no has `_covered` brought up to date."""
    every = statements.map(with_id).keep()
    counting = every.select(*_WHOSE, "_counts").filter(pl.col("_counts")).keep()
    refusals = counting.select(ID, "said", "channel", "_covered").filter(IS_REFUSAL).keep()
    owners = _owners(people, counting)
    own = owners.filter(pl.col("_is_firm")).select(ID, PERSON)
    links = refusals.select(ID, pl.col("_covered").alias(VALUE)).map(lambda rows: rows.explode(VALUE).drop_nulls())
    covered = people.records.join(links, VALUE, "inner").select(ID, PERSON)
    released = _told_apart(people, own).keep()
    kinds = sorted(
        {
            kind
            for channel in refusals.select(pl.col("channel").unique()).collect().to_series()
            for kind in closed_kinds(channel)
        }
    )
    held = Rows.chain([people.records, _plain_addresses(people, kinds)])
    theirs = Rows.chain([own.join(refusals, ID, "semi"), covered, released])
    values = held.join(theirs, PERSON, "inner").select(ID, PERSON, VALUE)
    inputs = [(rows, pl.col(ID)) for rows in (every, owners, covered, released, values)]
    return people.reader.engine.group(inputs, _updated)


def closed_kinds(channel: str) -> list[str]:
    """The kinds of address that a no closes to everybody who has them."""
    return list(KINDS) if channel == "ads" else [kind for kind in KINDS if kind == CHANNELS[channel]]


def _owners(people: People, statements: Rows) -> Rows:
    """ID and PERSON, by each statement's record or foreign keys, or else by its addresses.

    Those who only share an address with its record, or have a junk one, are not `_is_firm`: a no does not follow them.
    """
    stitched = [table.name for table in people.reader.stitched]
    is_of_record = pl.col("_series").is_in(stitched) & pl.col("record_key").is_not_null()
    record = pl.when(is_of_record).then(record_value(pl.col("_series"), pl.col("record_key")))
    records = statements.select(ID, record.alias(VALUE)).filter(pl.col(VALUE).is_not_null())
    found = [people.records.join(records, VALUE, "inner").select(ID, PERSON).keep()]

    def without_owner(rows: Rows) -> Rows:
        return rows.join(Rows.chain(found), ID, "anti")

    recordless = without_owner(statements).keep()
    keyed = recordless.filter(pl.col("_keys").is_not_null()).map(_keys).keep()
    if keyed.size:
        found.append(people.keys.beside(keyed, pl.col(VALUE), _holders).keep())
    # A rejected row is not stitched, and a table of nothing but consent does not say whose an address is.
    is_open = pl.col("_is_rejected") | (pl.col("_about_address") & (_KIND != "") & _own_address().is_not_null())
    by_address = Rows.chain([statements.filter(is_open), without_owner(recordless.filter(~is_open))])
    named = by_address.map(partial(_addresses, people.address_reader)).keep()
    firm = Rows.chain(found).with_columns(_is_firm=True)
    if not named.size:
        return firm
    kinds = named.select(pl.col("kind").unique()).collect()["kind"].unique().sort().to_list()
    held = people.addresses(kinds, named)
    held = held.select(PERSON, VALUE, _is_firm=pl.col("address").is_not_null())
    holders = held.beside(named.map(matching), pl.col(VALUE), _holders).keep()
    sharers = holders.join(firm, ID, "semi").with_columns(_is_firm=False)
    return Rows.chain([firm, sharers, without_owner(holders)]).keep()


def _own_address() -> pl.Expr:
    """The address that a statement has for its own channel."""
    return pl.coalesce(pl.when(kind == _KIND).then(kind) for kind in KINDS)


def _keys(statements: pl.DataFrame) -> pl.DataFrame:
    keys = statements.select(ID, pl.col("_keys").str.split(SEVERAL).alias(VALUE), (~IS_NEGATIVE).alias(_IS_SURE))
    return as_keys(keys.explode(VALUE).drop_nulls())


def _addresses(reader: AddressReader, statements: pl.DataFrame) -> pl.DataFrame:
    """An address of another kind tells whose a row is only if it has none for its own channel, or was rejected."""
    lacks_own = _own_address().is_null()
    rows = statements.with_columns(
        *(pl.when(lacks_own | pl.col("_is_rejected") | (kind == _KIND)).then(kind).alias(kind) for kind in KINDS),
        (~IS_NEGATIVE & lacks_own).alias(_IS_SURE),
    )
    return named_addresses(reader, list(KINDS), rows, ID, _IS_SURE)


def _holders(held: pl.DataFrame, named: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A no is of everybody who may have said it. A yes that names nobody for sure is nobody's."""
    found = held.join(named, on=VALUE).drop(VALUE, "kind", strict=False).unique()
    yield found.filter(~pl.col(_IS_SURE) | pl.col(ID).is_unique()).select(ID, pl.exclude(ID, _IS_SURE))


def _plain_addresses(people: People, kinds: list[str]) -> Rows:
    addresses = people.addresses(kinds).select(PERSON, VALUE)
    return addresses.filter(~pl.col(VALUE).str.contains(r"^phone:[~?]"))


def _told_apart(people: People, own: Rows) -> Rows:
    """ID and PERSON of the people who are, by `stitch.different_people`, not the statement's owner."""
    groups = people.reader.project.stitch.different_people
    listed = [(n, "record:" + ":".join(split_reference(each))) for n, group in enumerate(groups) for each in group]
    if not listed:
        return people.reader.engine.of(own.empty)
    named = pl.DataFrame(listed, ["group", VALUE], orient="row")
    named = named.join(people.records.filter(pl.col(VALUE).is_in(named[VALUE].implode())).collect(), on=VALUE)
    pairs = named.join(named, on="group").select(PERSON, other=f"{PERSON}_right").unique()
    return own.map(lambda rows: rows.join(pairs, on=PERSON).select(ID, pl.col("other").alias(PERSON)))


def _updated(
    statements: pl.DataFrame, own: pl.DataFrame, covered: pl.DataFrame, released: pl.DataFrame, values: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    pair = [ID, PERSON]
    released = released.join(own, on=pair, how="anti")
    firm = pl.concat([own.filter("_is_firm").select(pair), covered.join(released, on=pair, how="anti")])
    owners = pl.concat([own.select(pair), firm]).unique()
    refusals = statements.select(ID, "said", "channel", "_covered").filter(IS_REFUSAL)
    before = refusals.select(ID, pl.col("_covered").alias(VALUE)).explode(VALUE).drop_nulls()
    before = before.join(values.join(released, on=pair, how="semi"), on=[ID, VALUE], how="anti")
    now = values.join(firm, on=pair, how="semi").join(refusals.select(ID, "channel").unique(), on=ID)
    is_closed = pl.col(VALUE).str.starts_with(_KIND + ":") | (pl.col("channel") == "ads")
    now = now.filter(is_closed | pl.col(VALUE).str.starts_with("record:")).select(ID, VALUE)
    links = pl.concat([before, now]).unique().sort(VALUE).group_by(ID).agg(_covered=pl.col(VALUE))
    is_shared = owners[ID].is_duplicated()  # Few are, and only those need the slow sort.
    shared = owners.filter(is_shared).sort(PERSON).group_by(ID).agg(person_ids=pl.col(PERSON))
    ids = pl.concat([shared, owners.filter(~is_shared).select(ID, person_ids=pl.concat_list(PERSON))])
    found = statements.select(ID)  # Only the ids are joined, so that the other columns are not copied.
    for each in (ids, links):
        found = found.join(each, on=ID, how="left", maintain_order="left")
    rows = statements.with_columns(found["person_ids"], found["_covered"])
    rows = rows.with_columns(pl.col("person_ids").fill_null(pl.lit([], TEXTS))).select(STORED.names())
    yield from rows.iter_slices(_ROWS_WRITTEN_AT_ONCE) if len(rows) else [rows]
