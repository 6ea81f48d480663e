"""Addresses as a street that starts with its house number, a unit, a postcode, a city and a state."""

import string
from typing import NamedTuple

import polars as pl

from seamline.config.words import NON_VALUES
from seamline.identifiers.text import blank_where, extract, extract_where, mark_placeholders, or_else, where
from seamline.identifiers.words import LETTERS, LETTERS_AND_DIGITS, alphabet, per_distinct, simplify, translate

_WORDS = alphabet(string.ascii_lowercase + string.digits + ",#", spaces=string.whitespace + "./-")
_UNIT_WORDS = "apt|appt|apartment|apto|unit|suite|ste|flat|room|whg|wohnung|piso|kv"
# The text is ASCII by now, and a pattern that says so is faster.
_UNIT = rf"(?-u)(?: |,|^)(?:{_UNIT_WORDS}) ?#? ?(?:\w*\d\w*(?: \w\b)?|\w\b)| # ?\w+"
_POSTCODES = r"\d{5}(?: \d{4})?|\d{6}|[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d"
_INLINE_POSTCODE = rf"\d.*[a-z].*[ ,]({_POSTCODES})\b"
_NAMED_HOUSE = rf"^\D*[a-z]\D*,\D*\b({_POSTCODES})\b\D*$"
_STREET_NUMBER = r"\d+ [a-z ]*\b(?:st|street|ave|avenue|rd|road|dr|drive|ln|lane|blvd|boulevard|way|hwy|highway)\b"
_INLINE_CITY = r"\d[^,]*,[ \d]*([a-z][a-z ]+)"
_ABBREVIATIONS = {
    "street": "st",
    "avenue": "ave",
    "av": "ave",
    "avenida": "ave",
    "road": "rd",
    "drive": "dr",
    "lane": "ln",
    "court": "ct",
    "boulevard": "blvd",
    "bd": "blvd",
    "place": "pl",
    "crescent": "cres",
    "circle": "cir",
    "highway": "hwy",
    "parkway": "pkwy",
    "terrace": "ter",
    "square": "sq",
    "close": "cl",
    "trail": "trl",
    "north": "n",
    "south": "s",
    "east": "e",
    "west": "w",
    "saint": "st",
    "mount": "mt",
    "calle": "c",
    "ulitsa": "ul",
    "first": "1st",
    "second": "2nd",
    "third": "3rd",
    "fourth": "4th",
    "fifth": "5th",
}
# Words are given two spaces between them, so that neighbours both match.
_SHORTER = {f" {word} ": short for word, short in _ABBREVIATIONS.items()} | {"strasse ": "str"}
_NON_STREETS = (*NON_VALUES, "noaddress", "homeless", "nofixedabode", "test", "xxx")


class Address(NamedTuple):
    street: pl.Series
    unit: pl.Series
    postal: pl.Series
    city: pl.Series
    state: pl.Series


def clean_address(line: pl.Series, line2: pl.Series, postal: pl.Series, city: pl.Series, state: pl.Series) -> Address:
    """The parts of each address. A part's own column wins, and the first line supplies what is missing."""
    words = simplify(line, _WORDS)
    has_unit = words.str.contains(_UNIT)
    unit = where(extract_where(words, has_unit, f"({_UNIT})"), has_unit, _unit)
    unit = or_else(unit, where(line2, line2 != "", lambda lines: _unit(simplify(lines, _WORDS))))
    words = where(words, has_unit, lambda some: some.str.replace(_UNIT, ""))

    has_parts = words.str.contains(",", literal=True)
    # A house with a name has no number, and its postcode must not be taken for one.
    is_named = where(has_parts, has_parts, lambda _: _is_named_house(words.filter(has_parts)))
    postal = or_else(postal, extract_where(words, is_named, _NAMED_HOUSE))
    words = where(words, is_named, lambda some: some.str.replace(r"[ ,][a-z]*\d.*", ""))
    postal = or_else(postal, extract_where(words, (postal == "") & (words != ""), _INLINE_POSTCODE))
    city = or_else(city, extract_where(words, (city == "") & has_parts, _INLINE_CITY))
    area = per_distinct(postal, _postcode), per_distinct(city, _place), per_distinct(state, _place)
    return Address(_street(where(words, has_parts, _street_part)), unit, *area)


def _is_named_house(words: pl.Series) -> pl.Series:
    return words.str.replace(_STREET_NUMBER, "").str.contains(_NAMED_HOUSE)


def _street_part(words: pl.Series) -> pl.Series:
    """The first part between commas that has a number; a number that stands alone belongs with its neighbour."""
    joined = words.str.replace(r"^ ?([^,\d]+), ?(\d{1,4}\w?\b)|^ ?(\d+\w?),", "${1} ${2}${3}")
    return or_else(extract(joined, r"([^,]*\d[^,]*)"), extract(words, r"^,*([^,]*)")).str.strip_chars()


def _street(words: pl.Series) -> pl.Series:
    number_last = words.str.contains(r"^\D+ \d")
    words = where(words, number_last, lambda some: some.str.replace(r"^(\D+) (\d+\w?)\b", "${2} ${1}"))
    spaced = words.str.replace_all(" ", "  ", literal=True) + " "
    street = translate(spaced.str.replace_many(_SHORTER), LETTERS_AND_DIGITS)
    return mark_placeholders(street, street.is_in(_NON_STREETS))


def _unit(words: pl.Series) -> pl.Series:
    unit = translate(words.str.replace(rf"^[ ,]*(?:{_UNIT_WORDS}|no)(\b|\d)", "${1}"), LETTERS_AND_DIGITS)
    return blank_where(unit, unit.is_in(NON_VALUES))


def _postcode(values: pl.Series) -> pl.Series:
    """Each postcode without the last four digits of a ZIP+4, or the leading zeros that a spreadsheet would drop."""
    code = simplify(values.str.strip_suffix(".0"), LETTERS_AND_DIGITS)
    is_zip_plus_four = code.str.len_bytes() == 9
    code = code.str.head(5).zip_with(is_zip_plus_four, code).str.strip_chars_start("0")
    return blank_where(code, code.is_in((*NON_VALUES, "99999")))


def _place(values: pl.Series) -> pl.Series:
    name = simplify(values, LETTERS)
    return blank_where(name, name.is_in(NON_VALUES))
