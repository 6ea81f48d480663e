"""Dates and times: the one parser of their spellings, and the canonical form of a birthdate.

Each spelling is a regular expression with a named group for each part. `first` and `second` are a day and a month
whose order the spelling does not tell. Loads turn the parts into typed columns, and Stitch into birthdates.
"""

import re
from collections.abc import Sequence

import polars as pl

from seamline.config.joda import MONTHS, tokens
from seamline.identifiers.text import mark_placeholders

PARTS = ("year", "month", "day", "first", "second", "ordinal", "hour", "minute", "seconds", "fraction", "half", "zone")
MONTH_NUMBERS = {name[:3].lower(): str(number) for number, name in enumerate(MONTHS, 1)}

_NAMED_MONTH = f"(?P<month>sept|{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)})"
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4})"
_ANY_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_FRACTION = "(?:[.,](?P<fraction>[0-9]+))?"
_HALF = r"(?P<half>[ap])\.?\s?m\.?"
_ZONE = r"(?P<zone>z|utc?|gmt|(?:utc|gmt)?[-+][0-9]{1,2}(?::?[0-9]{2})?)"
_CLOCK = rf"(?P<hour>[0-9]{{1,2}}):(?P<minute>[0-9]{{2}})(?::(?P<seconds>[0-9]{{2}}){_FRACTION})?"
_COMPACT_CLOCK = rf"(?P<hour>[0-9]{{2}})(?:(?P<minute>[0-9]{{2}})(?:(?P<seconds>[0-9]{{2}}){_FRACTION})?)?"
_TIME = rf"(?:(?:T|:|,?\s+(?:at\s)?){_CLOCK}(?:\s?{_HALF})?(?:\s?{_ZONE}(?:\sUTC)?)?)?"
_ISO_DATE = f"{_YEAR}-(?P<month>[0-9]{{2}})-(?P<day>[0-9]{{2}})"
_PAIR = r"(?P<first>[0-9]{{1,2}}){gap}(?P<second>[0-9]{{1,2}}){gap}"

_USUAL = (
    rf"{_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.](?P<day>[0-9]{{1,2}}){_TIME}",
    _PAIR.format(gap="/") + _ANY_YEAR + _TIME,
    _PAIR.format(gap=r"\.\s?") + _ANY_YEAR + _TIME,
    # With dashes and a short year, the year may as well come first.
    _PAIR.format(gap=r"[-\s]") + _YEAR + _TIME,
    rf"(?P<year>(?:1[789]|2[0-9]|99)[0-9]{{2}})(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}})(?:[T\s]?{_COMPACT_CLOCK}{_ZONE}?)?",
    rf"{_YEAR}(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}})[T\s]{_CLOCK}(?:\s?{_HALF})?(?:\s?{_ZONE})?",
    rf"{_ISO_DATE}[T\s]{_COMPACT_CLOCK}(?:\s?{_HALF})?(?:\s?{_ZONE})?",
    rf"(?:{_WEEKDAY},?\s)?{_DAY}(?:[-/]|\.?\s?){_NAMED_MONTH}(?:[-/]|\.?,?\s?){_ANY_YEAR}{_TIME}",
    rf"(?:{_WEEKDAY},?\s)?{_NAMED_MONTH}(?:[-/]|\.?\s+){_DAY}(?:[-/]|,?\s){_ANY_YEAR}{_TIME}",
    rf"{_YEAR}[-/\s]{_NAMED_MONTH}[-/\s]{_DAY}{_TIME}",
    rf"{_WEEKDAY}\s{_NAMED_MONTH}\s+{_DAY}\s{_CLOCK}(?:\s{_ZONE})?\s{_YEAR}",
    rf"{_YEAR}\s?[年년]\s?(?P<month>[0-9]{{1,2}})\s?[月월]\s?(?P<day>[0-9]{{1,2}})\s?[日일]{_TIME}",
)
_NUMBERED = {"M": "month", "d": "day", "H": "hour", "h": "hour", "m": "minute", "s": "seconds"}
_FIXED = {"E": _WEEKDAY, "a": _HALF, "S": "(?P<fraction>[0-9]+)", "Z": _ZONE, "X": _ZONE}

# A load refuses these as ambiguous. For comparing records, a likely reading is better than none.
_GUESSED_FIRST = ("(?P<first>[0-3][0-9])(?P<second>[0-3][0-9])(?P<year>(?:19|20)[0-9]{2})",)
_GUESSED_LAST = (
    _YEAR,
    _PAIR.format(gap=r"\D") + _ANY_YEAR,
    rf"{_YEAR}\D*(?P<month>[0-9]{{2}})\D*(?P<day>[0-9]{{2}})(?:\D.*)?",
    rf"{_YEAR}\D+(?P<month>[0-9]{{1,2}})\D+(?P<day>[0-9]{{1,2}})",
    rf"{_DAY}\W*{_NAMED_MONTH}\W*{_ANY_YEAR}",
    rf"{_NAMED_MONTH}\W*{_DAY}\D+{_ANY_YEAR}",
)
_MONTH_FIRST_COUNTRIES = ("US", "PH", "PR")
_LAST_YEAR_OF_THIS_CENTURY = 29
# What databases and spreadsheets write for "no date".
_NON_DATES = r"^(?:0|9999|17530101|18991230|18991231|19000101)"


def spellings(pattern: str | None) -> Sequence[str]:
    """What to try, in order: the column's own pattern, then the usual ones."""
    return (_from_joda(pattern), *_USUAL) if pattern else _USUAL


def is_day_first(pattern: str | None) -> bool | None:
    """The order that a pattern states for spellings such as 01/02/2024, if it states one."""
    fields = [text[0] for text, is_field in tokens(pattern or "") if is_field and text[0] in "yYMd"]
    return {"d": True, "M": False}.get(fields[0]) if fields else None


def _from_joda(pattern: str) -> str:
    parts = list(tokens(pattern))
    numeric = [is_field and text[0] not in "EaZX" and not text.startswith("MMM") for text, is_field in parts]
    # Numbers with nothing between them can be told apart only by their widths.
    crowded = [any(numeric[max(at - 1, 0) : at] + numeric[at + 1 : at + 2]) for at in range(len(parts))]
    pieces = [
        _field(text, fixed) if is_field else re.escape(text).replace(r"\ ", r"\s+")
        for (text, is_field), fixed in zip(parts, crowded, strict=True)
    ]
    has_time = any(is_field and text[0] in "HhmsSZX" for text, is_field in parts)
    return "".join(pieces) + ("" if has_time else _TIME)


def _field(text: str, fixed_width: bool) -> str:
    letter = text[0]
    if letter in "yY":
        return "(?P<year>[0-9]{2})" if len(text) == 2 else _YEAR
    if text.startswith("MMM"):
        return _NAMED_MONTH
    if letter == "D":
        return f"(?P<ordinal>[0-9]{{{3 if fixed_width else 1},3}})"
    return _FIXED.get(letter) or f"(?P<{_NUMBERED[letter]}>[0-9]{{{len(text) if fixed_width else 1},2}})"


def split(text: pl.Series, patterns: Sequence[str]) -> pl.DataFrame:
    """Each value's parts as text, by the first pattern that it matches; all null if there is none."""
    left = text.to_frame("text").with_row_index("at")
    found = [pl.DataFrame(schema={"at": pl.UInt32} | dict.fromkeys(PARTS, pl.String))]
    for pattern in patterns:
        if not (left["text"] != "").any():  # Each further pattern would have to be compiled.
            break
        whole = f"(?i)^{pattern}$"
        matches = left["text"].str.contains(whole)
        if matches.any():
            found.append(left.filter(matches).with_columns(pl.col("text").str.extract_groups(whole)).unnest("text"))
            left = left.filter(~matches)
    return pl.concat([*found, left.select("at")], how="diagonal").sort("at").select(PARTS)


def clean_birthdate(values: pl.Series, country: str) -> pl.Series:
    """Each date as yyyymmdd, or as yyyy if only its year is known; blank if missing, and marked if a placeholder.

    A day that the calendar does not have is kept, since most are one slip from the truth.
    """
    text = values.str.normalize("NFKC").str.to_lowercase().str.replace(r"[t\s]+[0-9]+:[0-9]{2}.*", "")
    text = text.str.replace(rf"({'|'.join(MONTH_NUMBERS)})\p{{L}}*", "$1").str.strip_chars()
    parts = split(text, (*_GUESSED_FIRST, *_USUAL, *_GUESSED_LAST))
    year, first, second = pl.col("year"), pl.col("first").str.zfill(2), pl.col("second").str.zfill(2)
    century = pl.when(year.cast(pl.Int32) > _LAST_YEAR_OF_THIS_CENTURY).then(19).otherwise(20).cast(pl.String)
    is_month_first = first <= "12" if country in _MONTH_FIRST_COUNTRIES else second > "12"
    digits = pl.concat_str(
        pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year),
        pl.col("month").replace(MONTH_NUMBERS).str.zfill(2) + pl.col("day").str.zfill(2),
        pl.when(is_month_first).then(first + second).otherwise(second + first),
        ignore_nulls=True,
    )
    dates = parts.select(digits).to_series()
    return mark_placeholders(dates, dates.str.contains(_NON_DATES))
