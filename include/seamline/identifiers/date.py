"""Birthdates as eight digits, yyyymmdd, or as four if only the year is known."""

import polars as pl

from seamline.identifiers.text import mark_placeholders, romanise

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?<month>{'|'.join(_MONTHS)})[a-z]*"
_YEAR = r"(?<year>\d{4}|\d\d)\b"
_YEAR_FIRST = (
    r"^(?<year>\d{4})\D+(?<month>\d\d?)\D+(?<day>\d\d?)",
    r"^(?<year>(?:1[6-9]|20)\d\d)(?<month>\d\d)(?<day>\d\d)",
)
_WITH_MONTH_NAME = (rf"^(?<day>\d\d?)(?:st|nd|rd|th)?\W*{_MONTH}\W*{_YEAR}", rf"^{_MONTH}\W*(?<day>\d\d?)\D+{_YEAR}")
_DAY_FIRST = (rf"^(?<day>\d\d?)\D(?<month>\d\d?)\D{_YEAR}", r"^(?<day>\d\d)(?<month>\d\d)(?<year>\d{4})$")
_MONTH_FIRST = (rf"^(?<month>\d\d?)\D(?<day>\d\d?)\D{_YEAR}", r"^(?<month>\d\d)(?<day>\d\d)(?<year>\d{4})$")
_MONTH_FIRST_COUNTRIES = ("US", "PH", "PR")
_LAST_YEAR_OF_THIS_CENTURY = 29
# What databases and spreadsheets write for "no date".
_NON_DATES = r"^(?:0|9999|17530101|18991230|18991231|19000101)"


def clean_birthdate(values: pl.Series, country: str) -> pl.Series:
    """Impossible dates are kept, since most are one slip from the truth."""
    text = romanise(values).str.strip_chars().str.to_lowercase()
    local_order = _MONTH_FIRST if country in _MONTH_FIRST_COUNTRIES else _DAY_FIRST
    dates = text.str.extract(r"^(\d{4})$")
    for pattern in (*_YEAR_FIRST, *_WITH_MONTH_NAME, *local_order):
        if not (dates.is_null() & (text != "")).any():
            break
        parts = text.str.extract_groups(pattern).struct.unnest()
        dates = dates.fill_null(parts.select(_digits(may_be_swapped=pattern in local_order)).to_series())
    dates = dates.fill_null("")
    return mark_placeholders(dates, dates.str.contains(_NON_DATES))


def _digits(*, may_be_swapped: bool) -> pl.Expr:
    year, day = pl.col("year"), pl.col("day").str.zfill(2)
    month = pl.col("month").replace(_MONTHS, [str(number) for number in range(1, 13)]).str.zfill(2)
    century = pl.when(year.cast(pl.Int32, strict=False) > _LAST_YEAR_OF_THIS_CENTURY).then(19).otherwise(20)
    year = pl.when(year.str.len_bytes() == 2).then(century.cast(pl.String) + year).otherwise(year)
    return pl.when(may_be_swapped & (month > "12")).then(year + day + month).otherwise(year + month + day)
