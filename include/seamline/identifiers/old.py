"""Which spellings of an email address or a phone number mean the same, for Stitch, opt-outs and hashing alike."""

from functools import cache
from typing import TypeVar

import polars as pl

Text = TypeVar("Text", pl.Series, pl.Expr)
LONGEST_NATIONAL_PHONE = 10
_LANGUAGES = ("pl", "pt", "nl", "it", "es", "fr", "de", "en")


def bare_address(email: Text) -> Text:
    """A lower-case address without a name round it, `mailto:` or a +suffix."""
    return email.str.replace_all(r"^.*<|>.*$|^mailto:", "").str.replace(r"\+[^@]*@", "@")


def gmail_mailbox(email: Text) -> Text:
    """What comes before the @, as Gmail reads it."""
    return email.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True)


def without_fraction(phone: Text) -> Text:
    """A phone number that has passed through a column of floats ends in `.0`."""
    return phone.str.strip_suffix(".0")


def without_calling_code(dialled: Text, country: str) -> Text:
    """`dialled` holds only digits and `+`. A trunk zero stays."""
    return dialled.str.replace(_calling_code(country), "$1").str.replace_all("+", "", literal=True)


def with_calling_code(phones: pl.Series, countries: pl.Series, home: str) -> pl.Series:
    """National numbers of a country other than `home` become international: dialled from home, they are a stranger's.

    `countries` has each number's, as a code or a name. A number that could not be of that country stays as it is.
    """
    from phonenumbers import SUPPORTED_REGIONS, PhoneMetadata, country_code_for_region

    codes = {country: _country_codes().get(_letters(country)) for country in countries.drop_nulls().unique()}
    regions = countries.replace_strict(codes, default=None, return_dtype=pl.String)
    phones = phones.clone()
    for region in SUPPORTED_REGIONS.intersection(regions.unique()):
        plan = PhoneMetadata.metadata_for_region(region)
        if plan is None or plan.country_code == country_code_for_region(home):
            continue
        rows = (regions == region).arg_true()
        dialled = without_fraction(phones.gather(rows)).str.replace_all(r"[\s()./-]", "")
        kinds = "|".join(kind.national_number_pattern or "$." for kind in (plan.mobile, plan.fixed_line) if kind)
        national = dialled.str.extract(f"^(?:{plan.national_prefix or ''})?({kinds})$")
        phones = phones.scatter(rows.filter(national.is_not_null()), f"+{plan.country_code}" + national.drop_nulls())
    return phones


def mailbox(email: pl.Expr) -> pl.Expr:
    """Spellings that reach one inbox: with a name round it, with a +suffix or, at Gmail, with dots."""
    bare = bare_address(email.str.replace_all(r"\s", ""))
    is_gmail = bare.str.contains(r"@g(?:oogle)?mail\.com$")
    return pl.when(is_gmail).then(gmail_mailbox(bare) + "@gmail.com").when(bare.str.contains("@")).then(bare)


def numbers(phone: pl.Expr, country: str) -> list[pl.Expr]:
    """The last digits of the national number, and of the whole one: a foreign number may have lost its `+`."""
    dialled = without_fraction(phone).str.replace(r"(\d)[\s,]*(x|ext|#).*", "$1").str.replace_all(r"\(0\)|[^0-9+]", "")
    numbers = (number.str.strip_chars_start("+0") for number in (without_calling_code(dialled, country), dialled))
    return [pl.when(number.str.len_bytes() >= 6).then(number.str.tail(LONGEST_NATIONAL_PHONE)) for number in numbers]


@cache
def _country_codes() -> dict[str, str]:
    """By the `_letters` of a country's names, and of its codes of two and three letters."""
    from babel import Locale
    from babel.core import get_global

    named = [(name, code) for language in _LANGUAGES for code, name in Locale(language).territories.items()]
    named += [(alias, codes[0]) for alias, codes in get_global("territory_aliases").items() if len(codes) == 1]
    named += [(code, code) for code in Locale("en").territories]
    return {_letters(name): code for name, code in named if _letters(name)}


def _letters(name: str) -> str:
    from anyascii import anyascii

    return "".join(filter(str.isalpha, anyascii(name).lower()))


@cache
def _calling_code(country: str) -> str:
    """Any country's code after an international prefix, or this country's at the start of a long number."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE, country_code_for_region

    own, codes = str(country_code_for_region(country)), "|".join(map(str, COUNTRY_CODE_TO_REGION_CODE))
    # 011 leaves North America; elsewhere it starts an area code.
    prefix = r"\+|00|011" if own == "1" else r"\+|00"
    return rf"^(?:{prefix})(?:{codes})|^{own}(\d{{{LONGEST_NATIONAL_PHONE + 1 - len(own)},}})$"
