"""What is known of each person that consent needs: their records, keys, addresses and countries."""

from collections.abc import Callable
from functools import cached_property, partial

import polars as pl

from seamline.config.consent import UNKNOWN_COUNTRY
from seamline.consent.addresses import HASH_LENGTHS, HASHED, KINDS, VALUE, AddressReader, hashes_of, record_value
from seamline.engine import Rows
from seamline.identifiers.key import folded
from seamline.identifiers.phone import region_named
from seamline.privacy.filter.erased import is_an_id
from seamline.sql.people import foreign_keys
from seamline.tagged_rows import INSTANT, PERSON, TaggedReader, TaggedSchema

_HELD = pl.Schema({PERSON: pl.String, VALUE: pl.String})
_ADDRESSES = pl.Schema({**_HELD, **dict.fromkeys(("kind", "address", "text"), pl.String()), "when": INSTANT})
_COUNTRIES = pl.Schema({PERSON: pl.String, "country": pl.String})


class People:
    """The people of one snapshot. All the rows that it gives have PERSON, and all but `countries` have VALUE."""

    def __init__(self, reader: TaggedReader) -> None:
        self.reader = reader
        self.address_reader = AddressReader.of(reader.project)
        self._addresses: dict[str, Rows] = {}
        self._hashes: dict[str, tuple[Rows, Rows]] = {}

    @property
    def records(self) -> Rows:
        value = record_value(pl.col("source_table"), pl.col("record_key"))
        return self.reader.members.select(pl.col("person_id").alias(PERSON), value.alias(VALUE))

    @cached_property
    def keys(self) -> Rows:
        def held(keys: list[tuple[str, pl.Expr]], frame: pl.DataFrame) -> pl.DataFrame:
            each = (frame.select(PERSON, (f"{namespace} " + key).alias(VALUE)) for namespace, key in keys)
            return as_keys(pl.concat([_HELD.to_frame(), *each]))

        return self._of_each_table(lambda table: partial(held, foreign_keys(table.tagged, table.schema)))

    @property
    def countries(self) -> Rows:
        def held(table: TaggedSchema, frame: pl.DataFrame) -> pl.DataFrame:
            each = (
                frame.select(PERSON, country=table.word(column).str.to_uppercase())
                for column in table.columns("country")
            )
            named = pl.concat([_COUNTRIES.to_frame(), *each]).drop_nulls()
            codes = {name: region_named(name) or UNKNOWN_COUNTRY for name in named["country"].unique()}
            return named.with_columns(pl.col("country").replace(codes))

        return self._of_each_table(lambda table: partial(held, table))

    def addresses(self, kinds: list[str], named: Rows | None = None) -> Rows:
        """Where each person could be reached, also under those of its hashes that are a VALUE in `named`.

        A junk address has a null `address`, and counts only if the person has no other.
        """
        found = [self.reader.engine.of(_ADDRESSES.to_frame())]
        for kind in kinds:
            if kind not in self._addresses:
                self._addresses[kind] = self._addresses_of(kind).keep()
            found.append(self._addresses[kind])
            if named and (wanted := hashes_in(named, kind).keep()).size:
                found.append(self._hashed(kind, wanted))
        return Rows.chain(found)

    def _hashed(self, kind: str, wanted: Rows) -> Rows:
        """Hashing every address is slow, so it is done again only for hashes that were not looked for before."""
        if kind not in self._hashes or wanted.join(self._hashes[kind][0], VALUE, "anti").count():
            hashed = self._addresses[kind].map(partial(hashes_of, kind, hash_lengths(wanted)))
            self._hashes[kind] = wanted, hashed.join(wanted, VALUE, "semi").keep()
        return self._hashes[kind][1]

    def _addresses_of(self, kind: str) -> Rows:
        reader, parse = self.reader, partial(_addresses_in, self.address_reader, kind)
        good = self._of_each_table(lambda table: partial(parse, table))
        junk = Rows.chain([reader.junk_rows(t, t.columns(kind)).map(partial(parse, t)) for t in reader.stitched]).keep()
        if not junk.size:
            return good
        # A junk address, such as a shop's own, must not close a good one; but who has no other could be reached there.
        good = good.keep()
        last_resorts = junk.join(good, PERSON, "anti").with_columns(address=pl.lit(None, pl.String))
        return Rows.chain([good, last_resorts])

    def _of_each_table(self, kernel_for: Callable[[TaggedSchema], Callable[[pl.DataFrame], pl.DataFrame]]) -> Rows:
        rows = [self.reader.rows(table).map(kernel_for(table)) for table in self.reader.stitched]
        return Rows.chain(rows).filter(pl.col(PERSON).is_not_null())


def _addresses_in(reader: AddressReader, kind: str, table: TaggedSchema, rows: pl.DataFrame) -> pl.DataFrame:
    frames = [_ADDRESSES.to_frame()]
    countries = next(
        (rows.select(table.text(name).fill_null("")).to_series() for name in table.columns("country")), None
    )
    for column in table.columns(kind):
        found = reader.found(kind, rows.select(table.text(column)).to_series(), countries)
        own = rows.select(PERSON, when=table.recency)[found["place"]]
        frames.append(found.hstack(own).with_columns(kind=pl.lit(kind)).select(_ADDRESSES.names()))
    return pl.concat(frames).drop_nulls(PERSON)


def as_keys(frame: pl.DataFrame) -> pl.DataFrame:
    """Rows whose VALUE is a namespace, a space and a key, as they are matched. Placeholders, such as `guest`, go."""
    frame = frame.filter(is_an_id(frame[VALUE].str.replace(r"^\S* ", "")))
    return frame.with_columns(("key:" + folded(pl.col(VALUE))).alias(VALUE))


def named_addresses(reader: AddressReader, kinds: list[str], statements: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """The `kept` columns of the statements, for each form of each address that they have, with `kind` and VALUE."""
    frames = []
    for kind in kinds or KINDS[:1]:  # With no kinds, an empty frame.
        own = statements.filter(pl.col(kind).is_not_null() & bool(kinds))
        own = own.select(*kept, "_country", _text=pl.col(kind).str.split("\n")).explode("_text")
        found = reader.found(kind, own["_text"], own["_country"])
        frames.append(own.select(kept)[found["place"]].with_columns(found[VALUE], kind=pl.lit(kind)))
    return pl.concat(frames)


def hashes_in(named: Rows, kind: str) -> Rows:
    """The VALUEs that are hashes of this kind of address."""
    return named.select(VALUE).filter(pl.col(VALUE).str.starts_with(f"{kind}:{HASHED}"))


def hash_lengths(hashes: Rows) -> list[int]:
    lengths = hashes.select(pl.col(VALUE).str.split(HASHED).list.last().str.len_bytes().unique())
    return sorted({length for length in lengths.collect().to_series() if length in HASH_LENGTHS})
