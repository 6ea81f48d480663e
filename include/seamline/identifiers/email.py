"""Emails and phone numbers."""

import string

import polars as pl

from seamline.config.placeholders import NON_VALUES
from seamline.identifiers.phone import (
    LONGEST_NATIONAL_PHONE,
    bare_address,
    gmail_mailbox,
    without_calling_code,
    without_fraction,
)
from seamline.identifiers.text import (
    alphabet,
    extract,
    mark_placeholders,
    simplify,
    where,
)

_EMAIL = alphabet(string.ascii_lowercase + string.digits + string.punctuation)
_NON_MAILBOXES = (*NON_VALUES, "n/a", "no", "no[._-]?(?:e?mail|reply)\\d*", "do[._-]?not[._-]?reply", "test", "fake")
_NON_EMAIL = rf"^(?:{'|'.join(_NON_MAILBOXES)}|x+|123|asdf)(?:@|$)|^[^a-z0-9]*$"

_DIALLED = alphabet(string.digits + "+x")
_SHORTEST_PHONE = 6
_NON_PHONE = rf"^(?:{'|'.join(f'{digit}+' for digit in string.digits)}|1?234567(?:890?)?|9876543210?)$"


def clean_email(values: pl.Series) -> pl.Series:
    email = simplify(values, _EMAIL)
    email = where(email, email.str.contains_any(["<", "+", "mailto:"]), bare_address)
    email = where(email, email.str.contains(r"\.[^@]*@gmail\.com$|@googlemail\.com$"), _as_gmail_reads_it)
    return mark_placeholders(email, email.str.contains(_NON_EMAIL))


def _as_gmail_reads_it(values: pl.Series) -> pl.Series:
    return gmail_mailbox(values) + "@gmail.com"


def clean_phone(values: pl.Series, country: str) -> pl.Series:
    """The national number, without calling code, trunk zero or extension."""
    dialled = simplify(without_fraction(values), _DIALLED)
    dialled = where(dialled, dialled.str.contains("x", literal=True), lambda some: extract(some, "^([^x]*)"))
    may_have_code = (dialled.str.len_bytes() > LONGEST_NATIONAL_PHONE) | dialled.str.contains(r"^0[01]|\+")
    digits = where(dialled, may_have_code, lambda some: without_calling_code(some, country))
    number = digits.str.strip_chars_start("0")
    is_placeholder = (number.str.len_bytes() < _SHORTEST_PHONE) | number.str.contains(_NON_PHONE)
    return mark_placeholders(number.zip_with(number != "", digits), is_placeholder)
