"""Normalises identifiers and hashes them with SHA-256, as ad platforms ask."""

import hashlib
from collections.abc import Mapping

import polars as pl

from seamline.config.exports import Normaliser
from seamline.contacts import gmail_mailbox, without_fraction
from seamline.export.cells import as_text


def hash_columns(frame: pl.DataFrame, normalisers: Mapping[str, Normaliser], country: str) -> pl.DataFrame:
    return frame.with_columns(
        _sha256(_normalise(as_text(frame[name]), how, country)).alias(name) for name, how in normalisers.items()
    )


def _sha256(texts: pl.Series) -> pl.Series:
    """An empty value stays null: its hash would match everyone else's who has none."""
    return pl.Series([hashlib.sha256(text.encode()).hexdigest() if text else None for text in texts], dtype=pl.String)


def _normalise(texts: pl.Series, how: Normaliser, country: str) -> pl.Series:
    if how == "exact":
        return texts
    if how in ("phone", "phone_digits"):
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
