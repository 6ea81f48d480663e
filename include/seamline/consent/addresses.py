"""The values by which statements and people are matched: records, foreign keys, emails, phones and their hashes.

Each value starts with its kind, as in `email:ann@lee.org`.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl
from phonenumbers import country_code_for_region

from seamline.config.project import Project, tables_with
from seamline.identifiers.email import bare_address, gmail_mailbox, is_placeholder
from seamline.identifiers.finding import emails_in, phones_in
from seamline.identifiers.phone import canonical_phone, national_number, without_country

KINDS = ("email", "phone")
VALUE = "_value"
_ALGORITHMS = {32: hashlib.md5, 40: hashlib.sha1, 64: hashlib.sha256}
"""The hashes that suppression lists come in, by their length in hex."""
HASH_LENGTHS = tuple(_ALGORITHMS)
HASH = r"^(?:0x|\\x)?([0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32})$"
"""A hash in lower case, as a list or a database writes it."""
HASHED = "#"
_MISREAD = "~"
"""Starts the form that a foreign phone number takes where it is written without its country."""
_UNPLACED = "?"
"""Starts a national number in a table that gives no countries. A foreign customer's may be written just the same."""
_FOUND = pl.Schema({"place": pl.UInt32, "text": pl.String, "address": pl.String, VALUE: pl.String})


@dataclass(frozen=True)
class AddressReader:
    """Finds the addresses in cells. A kernel can close over it."""

    home: str
    has_countries: bool
    """Whether any of the project's tables gives countries."""

    @classmethod
    def of(cls, project: Project) -> Self:
        return cls(project.country, bool(tables_with(project, "country")))

    def found(self, kind: str, texts: pl.Series, countries: pl.Series | None) -> pl.DataFrame:
        """A row for each form of each address: its cell's `place`, its `text`, its canonical `address`, and VALUE."""
        if not texts.count():
            return _FOUND.to_frame()
        hashes = texts.to_frame("text").with_row_index("place")
        hashes = hashes.filter(pl.col("text").str.len_bytes() >= min(HASH_LENGTHS))
        hashes = hashes.with_columns(pl.col("text").str.strip_chars().str.to_lowercase())
        hashes = hashes.filter(pl.col("text").str.contains(HASH))
        forms = [hashes.with_columns(value=HASHED + pl.col("text").str.extract(HASH)).with_columns(form="value")]
        plain = texts.clone().scatter(hashes["place"], None) if len(hashes) else texts
        forms += _emails(plain) if kind == "email" else self._phones(plain, countries)
        chosen = ("place", "text", pl.col("value").alias("address"), (f"{kind}:" + pl.col("form")).alias(VALUE))
        return pl.concat(each.select(chosen) for each in forms).drop_nulls(VALUE)

    def _phones(self, texts: pl.Series, countries: pl.Series | None) -> Iterator[pl.DataFrame]:
        home, value = self.home, pl.col("value")
        phones = phones_in(texts, home, countries)
        yield phones.with_columns(form=value)
        yield from (phones.with_columns(form=_MISREAD + each) for each in without_country(phones["value"], home))
        if not self.has_countries:
            return
        is_placed = pl.lit(False) if countries is None else pl.lit(countries[phones["place"]].is_not_null())
        abroad = phones.filter(is_placed & ~value.str.starts_with(f"+{country_code_for_region(home)}"))
        at_home = canonical_phone(abroad["text"], home)
        yield abroad.with_columns(form=_MISREAD + _UNPLACED + at_home).filter(at_home != abroad["value"])
        unplaced = phones.filter(~is_placed & ~pl.col("text").str.contains("+", literal=True))
        yield unplaced.with_columns(form=_UNPLACED + value)


def _emails(texts: pl.Series) -> Iterator[pl.DataFrame]:
    emails = emails_in(texts, is_tagged=True)
    is_real = emails["value"].str.contains("@", literal=True) | ~is_placeholder(emails["value"])
    # Each address of a cell that lists several has a row of its own.
    is_several = emails["value"].str.count_matches("@", literal=True) > 1
    yield emails.filter(is_real & ~is_several).with_columns(form="value")


def matching(named: pl.DataFrame) -> pl.DataFrame:
    """The same rows, with each VALUE that a holder of their address may have.

    A number matches its misreading either way round, but two numbers never match through a misreading.
    """
    value = pl.col(VALUE)
    whole = named.filter(value.str.contains(r"^phone:\??\+"))
    return pl.concat(
        [
            named.with_columns(value.str.replace(f"^phone:{_MISREAD}", "phone:")),
            whole.with_columns(value.str.replace("phone:", f"phone:{_MISREAD}", literal=True)),
        ]
    )


def hashes_of(kind: str, lengths: Sequence[int], found: pl.DataFrame) -> pl.DataFrame:
    """Rows that `found` gave, each with the hash of a spelling that others hash the address in as its VALUE."""
    found = found.filter(~pl.col(VALUE).str.contains(f"^(?:email:{HASHED}|phone:[{HASHED}{_MISREAD}{_UNPLACED}])"))
    address, written = found[VALUE].str.strip_prefix(f"{kind}:"), found["text"].str.strip_chars()
    if kind == "email":
        bare = bare_address(written)
        without_dots = gmail_mailbox(bare) + bare.str.extract(r"(@(?:gmail|googlemail)\.com)$")
        spellings = [address, written, bare, bare.str.to_uppercase(), without_dots]
    else:
        digits = written.str.replace_all(r"\D", "")
        spellings = [address, written, address.str.strip_prefix("+"), national_number(address), digits]
    frames = [found.clear()]
    for place, spelling in enumerate(spellings):
        is_new = pl.all_horizontal(pl.lit(spelling.is_not_null()), *map(spelling.ne_missing, spellings[:place]))
        spelt = found.with_columns(spelling.alias(VALUE)).filter(is_new)
        texts = spelt[VALUE].cast(pl.Binary).to_list()
        for algorithm in map(_ALGORITHMS.__getitem__, lengths):
            hashes = pl.Series([algorithm(text, usedforsecurity=False).digest() for text in texts], dtype=pl.Binary)
            frames.append(spelt.with_columns((f"{kind}:{HASHED}" + hashes.bin.encode("hex")).alias(VALUE)))
    return pl.concat(frames)


def record_value(table: pl.Expr, key: pl.Expr) -> pl.Expr:
    return "record:" + table + ":" + key
