"""Hashes as version 0.1.0 did. A recipient holds those hashes, so a baseline of that version is read by its rules.

Nothing new is hashed in this way. Do not change it, nor make it use `seamline.identifiers`.
"""

import polars as pl

from seamline.config.exports import PHONE_NORMALISERS, Normaliser
from seamline.destinations.cells import as_text
from seamline.export.hashing import Hashing, sha256


def hashed_by_first_rules(hashing: Hashing, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        sha256(_normalise(as_text(frame[name]), how, hashing.home)).alias(name)
        for name, how in hashing.normalisers.items()
    )


def _normalise(texts: pl.Series, how: Normaliser, country: str) -> pl.Series:
    if how == "exact":
        return texts
    if how in PHONE_NORMALISERS:
        numbers = pl.Series([text and _e164(text, country) for text in texts.str.strip_suffix(".0")], dtype=pl.String)
        return numbers if how == "phone" else numbers.str.strip_prefix("+")
    plain = texts.str.normalize("NFC").str.strip_chars().str.to_lowercase()
    if how == "compact":
        return plain.str.replace_all(r"[^\p{L}\p{M}\p{N}]", "")
    if how == "google_email":
        mailbox = plain.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True)
        return (mailbox + plain.str.extract(r"(@(?:gmail|googlemail)\.com)$")).fill_null(plain)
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
