"""Normalises identifiers and hashes them with SHA-256, as ad platforms ask."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from seamline.config.exports import PHONE_NORMALISERS, Export, Normaliser
from seamline.config.project import Project
from seamline.destinations.cells import as_text
from seamline.export.check import phone_countries
from seamline.identifiers import email

_JUNK = ""
"""What normalising leaves of a value that must not be hashed. An empty value leaves null."""
SHA256 = r"^[0-9a-fA-F]{64}$"
_GMAIL = r"(@(?:gmail|googlemail)\.com)$"
# What systems write for a null. This has no `na`, `nan` or `nil`, which are also names or a country's code.
_NULL_MARKERS = ("null", "(null)", "<null>", "\\n", "n/a", "#n/a", "none", "undefined", "unknown", "-", "?")


@dataclass(frozen=True)
class Hashing:
    """How an export hashes one table's columns: first `dialled`, then `hashed`. A kernel can close over it."""

    normalisers: Mapping[str, Normaliser]
    home: str
    """The project's country."""
    countries: Mapping[str, str]
    """For a column of phone numbers, the column that says which country each is of."""

    @classmethod
    def of(cls, project: Project, export: Export, table: str, stored: Sequence[str]) -> Self:
        """`stored` is the table's columns."""
        normalisers = {name: export.hash[name] for name in export.columns or stored if name in export.hash}
        countries = phone_countries(project, export, table, stored)
        return cls(normalisers, project.country, {name: each.column for name, each in countries.items() if each.column})

    @property
    def dialling(self) -> tuple[str | None, ...]:
        """The settings outside the export's own that its hashes depend on."""
        if not self._phones(list(self.normalisers)):
            return ()
        return (self.home, *dict.fromkeys(self.countries.values())) if self.countries else (self.home, None)

    @property
    def without_countries(self) -> Self:
        return replace(self, countries={})

    def of_columns(self, columns: Collection[str]) -> Self:
        """The hashing of only these columns, for rows that have no country."""
        return replace(
            self, normalisers={name: how for name, how in self.normalisers.items() if name in columns}, countries={}
        )

    def to_read(self, columns: Sequence[str]) -> list[str]:
        """The columns that `dialled` needs in order to give these."""
        return list(dict.fromkeys([*columns, *(self.countries[name] for name in columns if name in self.countries)]))

    def dialled(self, columns: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
        """These columns, with the phone numbers that will be hashed in E.164."""
        countries = {name: frame[self.countries[name]] for name in columns if name in self.countries}
        numbers = [_in_e164(as_text(frame[name]), self.home, countries.get(name)) for name in self._phones(columns)]
        return frame.with_columns(numbers)[:, list(dict.fromkeys(columns))]

    def hashed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A `dialled` frame as it is sent. Junk becomes null, and a hash stays as it is."""
        return frame.with_columns(map(_hashed, self._normalised(frame)))

    def hashed_by_first_rules(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A baseline that version 0.1.0 stored, with the hashes that it sent."""
        return frame.with_columns(
            _sha256(_by_first_rules(as_text(frame[name]), how, self.home)).alias(name)
            for name, how in self.normalisers.items()
            if name in frame
        )

    def counts(self, frame: pl.DataFrame) -> Counter[str]:
        """How many values of a `dialled` frame are not hashed, as `junk.COLUMN` and `already_hashed.COLUMN`."""
        counts = Counter[str]()
        for texts in self._normalised(frame):
            counts[f"junk.{texts.name}"] = int((texts == _JUNK).sum())
            counts[f"already_hashed.{texts.name}"] = int(texts.str.contains(SHA256).sum())
        return +counts

    def _normalised(self, frame: pl.DataFrame) -> list[pl.Series]:
        return [_normalise(as_text(frame[name]), how) for name, how in self.normalisers.items() if name in frame]

    def _phones(self, columns: Sequence[str]) -> list[str]:
        return [name for name, how in self.normalisers.items() if how in PHONE_NORMALISERS and name in columns]


def _sha256(texts: pl.Series) -> pl.Series:
    """Each text's hash. An empty one gives null, since its hash would match everyone else who has none."""
    hashes = [hashlib.sha256(text.encode()).hexdigest() if text else None for text in texts]
    return pl.Series(texts.name, hashes, pl.String)


def _hashed(texts: pl.Series) -> pl.Series:
    return texts.zip_with(texts.str.contains(SHA256).fill_null(False), _sha256(texts))


def _in_e164(texts: pl.Series, home: str, countries: pl.Series | None) -> pl.Series:
    from seamline.identifiers import phone  # Most exports need no numbering plans.

    countries = None if countries is None else as_text(countries)
    numbers = phone.canonical_phone(texts, home, countries)
    is_junk = ~phone.can_exist(numbers) | phone.is_placeholder(numbers)
    if countries is not None:
        is_junk |= ~phone.is_placed(texts, countries)
    return _with_exceptions(texts, numbers.set(is_junk, None))


def _normalise(texts: pl.Series, how: Normaliser) -> pl.Series:
    if how in PHONE_NORMALISERS:
        return texts if how == "phone" else texts.str.strip_prefix("+")
    if how in ("email", "google_email"):
        addresses = email.bare_address(texts)
        addresses = addresses.set(email.is_placeholder(addresses), None)
        if how == "google_email":
            addresses = (email.gmail_mailbox(addresses) + addresses.str.extract(_GMAIL)).fill_null(addresses)
        return _with_exceptions(texts, addresses)
    is_null_marker = _plain(texts, "text").is_in(_NULL_MARKERS).fill_null(False)
    return _with_exceptions(texts, _plain(texts, how).set(is_null_marker, None))


def _plain(texts: pl.Series, how: Normaliser) -> pl.Series:
    """Text trimmed and in lower case, unless it is `exact`. If it is `compact`, only its letters and digits."""
    if how == "exact":
        return texts
    plain = texts.str.normalize("NFC").str.strip_chars().str.to_lowercase()
    return plain.str.replace_all(r"[^\p{L}\p{M}\p{N}]", "") if how == "compact" else plain


def _with_exceptions(texts: pl.Series, normalised: pl.Series) -> pl.Series:
    """The normalised values, with junk where there is none, null for a blank text, and a hash in lower case."""
    trimmed = pl.lit(texts).str.strip_chars()
    choice = pl.when(trimmed.str.contains(SHA256)).then(trimmed.str.to_lowercase())
    return pl.select(choice.when(trimmed != "").then(pl.lit(normalised).fill_null(_JUNK)).alias(texts.name)).to_series()


def _by_first_rules(texts: pl.Series, how: Normaliser, country: str) -> pl.Series:
    if how in PHONE_NORMALISERS:
        numbers = [text and _first_e164(text, country) for text in texts.str.strip_suffix(".0")]
        return _normalise(pl.Series(numbers, dtype=pl.String), how)
    plain = _plain(texts, how)
    if how == "google_email":
        mailbox = plain.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True)
        return (mailbox + plain.str.extract(_GMAIL)).fill_null(plain)
    return plain


def _first_e164(text: str, country: str) -> str | None:
    import phonenumbers

    try:
        number = phonenumbers.parse(text, country)
    except phonenumbers.NumberParseException:
        return None
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
