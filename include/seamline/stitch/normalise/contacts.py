"""Emails and phone numbers."""

import string
from functools import cache

import polars as pl

from seamline.config.placeholders import NON_VALUES
from seamline.stitch.normalise.text import (
    DIGITS,
    alphabet,
    extract,
    mark_placeholders,
    simplify,
    translate,
    where,
)

_EMAIL = alphabet(string.ascii_lowercase + string.digits + string.punctuation)
_NON_MAILBOXES = (*NON_VALUES, "n/a", "no", "no[._-]?(?:e?mail|reply)\\d*", "do[._-]?not[._-]?reply", "test", "fake")
_NON_EMAIL = rf"^(?:{'|'.join(_NON_MAILBOXES)}|x+|123|asdf)(?:@|$)|^[^a-z0-9]*$"

_DIALLED = alphabet(string.digits + "+x")
_SHORTEST_PHONE = 6
_LONGEST_NATIONAL_PHONE = 10
_NON_PHONE = rf"^(?:{'|'.join(f'{digit}+' for digit in string.digits)}|1?234567(?:890?)?|9876543210?)$"


def clean_email(values: pl.Series) -> pl.Series:
    email = simplify(values, _EMAIL)
    email = where(email, email.str.contains_any(["<", "+", "mailto:"]), _bare_address)
    email = where(email, email.str.contains(r"\.[^@]*@gmail\.com$|@googlemail\.com$"), _as_gmail_reads_it)
    return mark_placeholders(email, email.str.contains(_NON_EMAIL))


def _bare_address(values: pl.Series) -> pl.Series:
    return values.str.replace_all(r"^.*<|>.*$|^mailto:", "").str.replace(r"\+[^@]*@", "@")


def _as_gmail_reads_it(values: pl.Series) -> pl.Series:
    mailbox = values.str.strip_suffix("@gmail.com").str.strip_suffix("@googlemail.com")
    return mailbox.str.replace_all(".", "", literal=True) + "@gmail.com"


def clean_phone(values: pl.Series, country: str) -> pl.Series:
    """The national number, without calling code, trunk zero or extension."""
    any_code, own_code = _calling_codes(country)
    dialled = simplify(values.str.strip_suffix(".0"), _DIALLED)
    dialled = where(dialled, dialled.str.contains("x", literal=True), lambda some: extract(some, "^([^x]*)"))
    is_international = dialled.str.starts_with("+") | dialled.str.starts_with("00") | dialled.str.starts_with("011")
    digits = translate(where(dialled, is_international, lambda some: some.str.replace(any_code, "")), DIGITS)
    has_own_code = ~is_international & (digits.str.len_bytes() > _LONGEST_NATIONAL_PHONE)
    digits = where(digits, has_own_code, lambda some: some.str.strip_prefix(own_code))
    number = digits.str.strip_chars_start("0")
    is_placeholder = (number.str.len_bytes() < _SHORTEST_PHONE) | number.str.contains(_NON_PHONE)
    return mark_placeholders(number.zip_with(number != "", digits), is_placeholder)


@cache
def _calling_codes(country: str) -> tuple[str, str]:
    """A pattern for any country's international prefix, and this country's calling code."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    codes = {str(code): regions for code, regions in COUNTRY_CODE_TO_REGION_CODE.items()}
    own = next(code for code, regions in codes.items() if country in regions)
    # 011 leaves North America; elsewhere it starts an area code.
    return rf"^(?:\+|00{'|011' if own == '1' else ''})(?:{'|'.join(codes)})", own
