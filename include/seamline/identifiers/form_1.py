"""The canonical forms of lake format 1. Nothing but erasure hashes that were stored in them has any use for these.

Those hashes cannot be made again, so a change here would let erased people back in.
"""

from functools import cache

import polars as pl
from phonenumbers import COUNTRY_CODE_TO_REGION_CODE, country_code_for_region

_TITLE = r"^(?:(?:mr|mrs|ms|miss|mx|dr|prof)\b\W*)+"


def contact(kind: str, values: pl.Series, country: str) -> pl.Series:
    """Each email or phone in its form, or null."""
    text = pl.first().str.to_lowercase()
    return values.to_frame().select(_email(text) if kind == "email" else _phone(text, country)).to_series()


def given_name(names: pl.Series) -> pl.Series:
    """The first word of a given or a full name, without accents."""
    bare = names.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"\p{M}", "")
    ordered = bare.str.replace(r",\s*(?:jr|sr|ii|iii|iv)\W*$", "").str.replace(r"^.*,", "")
    return ordered.str.strip_chars().str.replace(_TITLE, "").str.extract(r"(\p{L}+)")


def _email(text: pl.Expr) -> pl.Expr:
    bare = text.str.replace_all(r"\s", "").str.replace_all(r"^.*<|>.*$|^mailto:", "").str.replace(r"\+[^@]*@", "@")
    at_gmail = bare.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True) + "@gmail.com"
    return pl.when(bare.str.contains(r"@g(?:oogle)?mail\.com$")).then(at_gmail).when(bare.str.contains("@")).then(bare)


def _phone(text: pl.Expr, country: str) -> pl.Expr:
    """The last ten digits of the national number."""
    text = text.str.strip_suffix(".0").str.replace(r"(\d)[\s,]*(x|ext|#).*", "$1")
    national = text.str.replace_all(r"\(0\)|[^0-9+]", "").str.replace(_calling_code(country), "$1")
    digits = national.str.replace_all("+", "", literal=True).str.strip_chars_start("0")
    return pl.when(digits.str.len_bytes() >= 6).then(digits.str.tail(10))


@cache
def _calling_code(country: str) -> str:
    own, codes = str(country_code_for_region(country)), "|".join(map(str, COUNTRY_CODE_TO_REGION_CODE))
    prefix = r"\+|00|011" if own == "1" else r"\+|00"
    return rf"^(?:{prefix})(?:{codes})|^{own}(\d{{{11 - len(own)},}})$"
