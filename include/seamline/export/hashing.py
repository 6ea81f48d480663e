"""Normalises identifiers and hashes them with SHA-256, as ad platforms ask."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from seamline.config.exports import Export, Normaliser
from seamline.config.project import Project
from seamline.export.cells import as_text
from seamline.identifiers.old import gmail_mailbox, without_fraction
from seamline.identifiers.phone import with_calling_code
from seamline.profiles.schema import tagged_columns

_PHONES = ("phone", "phone_digits")


@dataclass(frozen=True)
class Hashing:
    """How an export hashes one table's columns. A kernel can close over it."""

    normalisers: Mapping[str, Normaliser]
    country: str
    """The project's."""
    country_column: str | None
    """Says which country a row's phone numbers are of."""

    @classmethod
    def of(cls, project: Project, export: Export, table: str, stored: Sequence[str]) -> Self:
        """`stored` is the table's columns."""
        normalisers = {name: export.hash[name] for name in export.columns or stored if name in export.hash}
        tagged = (each for each in project.tagged_tables if each.name == table)
        countries = (name for each in tagged for name in tagged_columns(each, "country") if name in stored)
        return cls(normalisers, project.country, next(countries, None))

    @property
    def dialling(self) -> tuple[str | None, ...]:
        """The settings outside the export's own that its hashes depend on."""
        return (self.country, self.country_column) if self._phones(list(self.normalisers)) else ()

    def to_read(self, columns: Sequence[str]) -> list[str]:
        """What `dialled` needs."""
        countries = [self.country_column] if self.country_column and self._phones(columns) else []
        return list(dict.fromkeys([*columns, *countries]))

    def dialled(self, columns: Sequence[str], frame: pl.DataFrame) -> pl.DataFrame:
        """The columns, with calling codes on the foreign numbers that will be hashed: the country may not be sent."""
        if self.country_column and (phones := self._phones(columns)):
            countries = as_text(frame[self.country_column])
            frame = frame.with_columns(with_calling_code(as_text(frame[n]), countries, self.country) for n in phones)
        return frame[:, list(dict.fromkeys(columns))]

    def hashed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(
            _sha256(_normalise(as_text(frame[name]), how, self.country)).alias(name)
            for name, how in self.normalisers.items()
            if name in frame
        )

    def _phones(self, columns: Sequence[str]) -> list[str]:
        return [name for name, how in self.normalisers.items() if how in _PHONES and name in columns]


def _sha256(texts: pl.Series) -> pl.Series:
    """An empty value stays null: its hash would match everyone else's who has none."""
    return pl.Series([hashlib.sha256(text.encode()).hexdigest() if text else None for text in texts], dtype=pl.String)


def _normalise(texts: pl.Series, how: Normaliser, country: str) -> pl.Series:
    if how == "exact":
        return texts
    if how in _PHONES:
        numbers = pl.Series([text and _e164(text, country) for text in without_fraction(texts)], dtype=pl.String)
        return numbers if how == "phone" else numbers.str.strip_prefix("+")
    plain = texts.str.normalize("NFC").str.strip_chars().str.to_lowercase()
    if how == "compact":
        return plain.str.replace_all(r"[^\p{L}\p{M}\p{N}]", "")
    if how == "google_email":
        domain = plain.str.extract(r"(@(?:gmail|googlemail)\.com)$")
        return (gmail_mailbox(plain) + domain).fill_null(plain)
    return plain


def _e164(text: str, country: str) -> str | None:
    import phonenumbers

    try:
        number = phonenumbers.parse(text, country)
    except phonenumbers.NumberParseException:
        return None
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
