"""Phone numbers. The canonical form is the whole E.164 number, such as +12065550101.

The rules are those of the phonenumbers library. Its numbering plans are applied to a whole column at once, because
its own parser takes 14 seconds for a million numbers.
"""

import re
from dataclasses import dataclass
from functools import cache

import polars as pl
from anyascii import anyascii
from phonenumbers import COUNTRY_CODE_TO_REGION_CODE, SUPPORTED_REGIONS, PhoneMetadata, country_code_for_region

from seamline.config.words import NON_VALUES
from seamline.identifiers.text import mark_placeholders, romanise, where

_CALLING_CODE = rf"^\+({'|'.join(map(str, COUNTRY_CODE_TO_REGION_CODE))})"
_NUMBER_TYPES = (
    *("fixed_line", "mobile", "toll_free", "premium_rate", "shared_cost"),
    *("personal_number", "voip", "pager", "uan", "voicemail"),
)
# Where two languages give one name to different countries, the later counts.
_LANGUAGES = (
    "zh",
    "ja",
    "ko",
    "ar",
    "ru",
    "el",
    "tr",
    "cs",
    "sv",
    "da",
    "pl",
    "pt",
    "nl",
    "it",
    "es",
    "fr",
    "de",
    "en",
)
_OTHER_NAMES = dict.fromkeys(("England", "Scotland", "Wales", "Northern Ireland", "Great Britain"), "GB")
_OTHER_NAMES |= {"United States of America": "US", "Holland": "NL"}
_FEWEST_DIGITS, _USUAL_DIGITS = 6, 11
_PUNCTUATION = dict.fromkeys(" -()./", "")
# A number that has passed through a column of floats ends in ".0", and "+44 (0)20" is dialled without its zero.
_FRACTION_OR_EXTENSION = r"(?i)\.0$|(\d{6})[.,]0+$|(\d)[\s,;.(-]*(?:x|ext|#|poste|interno|anexo|ramal).*"
# A slash also stands inside German numbers, so a separator counts only after nine digits.
_LISTED_NUMBER = r"[+(]*\d(?:\D*?\d){8}.*?(?:$|[,;/|&\n]| or )"
_MOST_DIGITS = 17
_REPEATED_DIGIT = "|".join(f"{digit}+" for digit in range(10))
_PLACEHOLDER = rf"^(?:\+\d{{1,3}}?)?0*(?:{_REPEATED_DIGIT}|1?234567(?:890?)?|9876543210?)$"


def canonical_phone(values: pl.Series, home: str, countries: pl.Series | None = None) -> pl.Series:
    """Each number in E.164 form, or null if the text has too few digits to be one.

    A national number is of its row's country, given as a code or a name, or else of `home`. A number that cannot
    exist is kept, since most are one slip from the truth: see `can_exist`. Of several in one cell, the first counts.
    """
    dialled = _dialled(values)
    numbers = _dialled_in(home, dialled)
    for region, rows in _rows_abroad(countries, home):
        at_home, abroad = numbers[rows], _dialled_in(region, dialled[rows])
        # Somebody who lives abroad may have a number of the shop's country.
        numbers.scatter(rows, at_home.zip_with(can_exist(at_home) & ~can_exist(abroad), abroad))
    return numbers.alias(values.name)


def clean_phone(values: pl.Series, home: str, countries: pl.Series | None = None) -> pl.Series:
    """The canonical form as Stitch compares it: blank if missing, and marked if it is a placeholder."""
    numbers = canonical_phone(values, home, countries)
    is_too_short = numbers.is_null()
    numbers = where(numbers.fill_null(""), is_too_short, lambda some: _dialled(values.filter(is_too_short)))
    return mark_placeholders(numbers, is_too_short | is_placeholder(numbers))


def is_placeholder(numbers: pl.Series) -> pl.Series:
    """Whether each canonical number is one that people type to get past a form, such as 000 000 0000."""
    suspects = numbers.str.contains(_PLACEHOLDER).fill_null(False)
    return where(suspects, suspects, lambda _: national_number(numbers.filter(suspects)).str.contains(_PLACEHOLDER))


def can_exist(numbers: pl.Series) -> pl.Series:
    """Whether each canonical number is in a range that its country uses."""
    codes, national = _split(numbers)
    found = pl.repeat(False, len(numbers), eager=True)
    for code in codes.drop_nulls().unique():
        rows = (codes == code).arg_true()
        found.scatter(rows, national[rows].str.contains(_numbers_of(int(code), _NUMBER_TYPES)))
    return found


def without_country(numbers: pl.Series, home: str) -> list[pl.Series]:
    """What foreign numbers become when they are written without their `+` or their calling code, and read as `home`'s.

    A form that could be a real number of `home` is null, for it is a stranger's. The others can only be a misreading.
    """
    codes, national = _split(numbers)
    is_foreign = (codes != str(country_code_for_region(home))).fill_null(False)
    rows = is_foreign.arg_true().filter(can_exist(numbers.filter(is_foreign)))
    codes, national, forms = codes[rows], national[rows], []
    prefixes = {code: _plan(_main_region(int(code)), int(code)).trunk_prefix for code in codes.unique()}
    for start in (codes, codes.replace_strict(prefixes, return_dtype=pl.String), ""):
        misread = _dialled_in(home, start + national)
        forms.append(numbers.clear(len(numbers)).scatter(rows, misread.set(can_exist(misread), None)))
    return forms


def listed_numbers(values: pl.Series) -> pl.Series:
    """For each cell that lists several numbers, such as `206-555-0101 / 206-555-0102`, their texts; else null."""
    long = values.set((values.str.len_bytes() <= _MOST_DIGITS).fill_null(True), None)
    texts = long.str.extract_all(_LISTED_NUMBER).list.eval(pl.element().str.replace(r"\D+$", ""))
    return pl.select(pl.when(texts.list.len() > 1).then(texts)).to_series()


def is_placed(values: pl.Series, countries: pl.Series) -> pl.Series:
    """False for a national number whose row names a country that is not known, so that its calling code is a guess."""
    names = (name for name in countries.drop_nulls().unique() if _letters(name) not in ("", *NON_VALUES))
    unknown = [name for name in names if not region_named(name)]
    return ~countries.is_in(unknown).fill_null(False) | _dialled(values).str.contains(r"^(?:\+|00)")


def national_number(numbers: pl.Series) -> pl.Series:
    """Each canonical number without its calling code."""
    return _split(numbers)[1]


def with_calling_code(phones: pl.Series, countries: pl.Series, home: str) -> pl.Series:
    """The phones as written, except that a real number in a row of another country than `home` is canonical."""
    phones = phones.clone()
    for region, rows in _rows_abroad(countries, home):
        dialled = _dialled(phones[rows])
        numbers = _dialled_in(region, dialled)
        is_national = can_exist(numbers) & ~dialled.str.contains(r"^(?:\+|00)")
        phones.scatter(rows.filter(is_national), numbers.filter(is_national))
    return phones


def _dialled(values: pl.Series) -> pl.Series:
    """The digits, after a `+` if one comes before them, and without an extension."""
    values = values.fill_null("")
    digits = values.str.replace_many(_PUNCTUATION)
    is_unusual = ~digits.str.contains(r"^\+?[0-9]*$") | values.str.contains(r"\.0{1,3}$")
    is_unusual |= values.str.contains("(0)", literal=True) | (digits.str.len_bytes() > _MOST_DIGITS)
    return where(digits, is_unusual, lambda _: _unusual_dialled(values.filter(is_unusual)))


def _unusual_dialled(values: pl.Series) -> pl.Series:
    text = romanise(values).str.strip_chars()
    first = listed_numbers(text).list.first().fill_null(text)
    text = first.str.replace(_FRACTION_OR_EXTENSION, "$1$2")
    text = text.str.replace(r"(\d\D*)\(0\)", "$1").str.replace_all(r"[^0-9+]", "")
    return text.str.replace_all(r"(.)\++", "$1")


def _dialled_in(region: str, dialled: pl.Series) -> pl.Series:
    """The number that is reached by dialling these digits in a country."""
    plan = _plan(region, country_code_for_region(region))
    is_short = dialled.str.len_bytes() < _FEWEST_DIGITS
    own = f"+{plan.code}"
    national = dialled.str.strip_prefix(own)
    numbers = own + national
    # Nearly all numbers are plain ones of the country itself.
    is_unusual = ~national.str.contains(plan.number) | national.str.contains(plan.any_prefix)
    numbers = where(numbers, is_unusual & ~is_short, lambda _: _in_full(plan, dialled.filter(is_unusual & ~is_short)))
    return numbers.set(is_short, None)


def _in_full(plan: "_Plan", dialled: pl.Series) -> pl.Series:
    dialled = dialled.str.replace(plan.international_prefix, "+$rest")
    is_national = ~dialled.str.starts_with("+")
    after_code = plan.without_trunk_prefix(dialled.str.strip_prefix(str(plan.code)))
    has_code = is_national & dialled.str.starts_with(str(plan.code)) & after_code.str.contains(plan.number)
    # The library would read 4915123456789, a mobile that has lost its +, as a very long number in area 491.
    is_long = has_code & (dialled.str.len_bytes() > _USUAL_DIGITS)
    if is_long.any():  # The pattern is slow to compile.
        is_long &= after_code.str.contains(_numbers_of(plan.code, _NUMBER_TYPES))
    has_code &= ~dialled.str.contains(plan.number) | is_long
    national = after_code.zip_with(has_code, plan.without_trunk_prefix(dialled))
    numbers = (f"+{plan.code}" + national).zip_with(is_national, dialled)
    codes, national = _split(dialled)
    for code in codes.drop_nulls().unique():
        rows, foreign = (codes == code).arg_true(), _plan(_main_region(int(code)), int(code))
        numbers.scatter(rows, f"+{code}" + foreign.without_trunk_prefix(national[rows]))
    # Mexican mobiles had a 1 after the calling code until 2019, and many systems still write it.
    return numbers.str.replace(r"^\+521(\d{10})$", "+52$1")


def _split(numbers: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each number's calling code, or null if it has none that is in use; and the rest of it."""
    starts = numbers.str.head(4)
    distinct = starts.unique()
    codes = starts.replace_strict(distinct, distinct.str.extract(_CALLING_CODE), return_dtype=pl.String)
    return codes, pl.select(pl.lit(numbers).str.slice(codes.str.len_bytes().fill_null(0) + 1)).to_series()


@dataclass(frozen=True)
class _Plan:
    """A country's numbering plan, as regular expressions."""

    code: int
    number: str
    """Matches a national number of a possible length, which may still be in no range that is in use."""
    international_prefix: str
    trunk_prefix: str
    trunk_pattern: str
    """Also matches a carrier's code, and any other digits that are dialled only from within the country."""
    trunk_replacement: str

    @property
    def any_prefix(self) -> str:
        return f"{self.international_prefix}|{self.trunk_pattern}|^{self.code}"

    def without_trunk_prefix(self, national: pl.Series) -> pl.Series:
        bare = national.str.replace(self.trunk_pattern, "")
        if self.trunk_replacement:
            last_group = national.str.extract(self.trunk_pattern, re.compile(self.trunk_pattern).groups)
            bare = bare.zip_with(last_group.is_null(), national.str.replace(self.trunk_pattern, self.trunk_replacement))
        # A number with a slip in it fits the plan neither way.
        has_trunk_zero = national.str.starts_with("0") & ~national.str.contains(self.number)
        return bare.zip_with(bare.str.contains(self.number) | has_trunk_zero, national)


@cache
def _plan(region: str, code: int) -> _Plan:
    plan = _metadata(region, code)
    return _Plan(
        code,
        _numbers_of(code, ("general_desc",)),
        # People write 00 even where it is not dialled.
        rf"^(?:{plan.international_prefix or '00'}|00)(?P<rest>[1-9])",
        plan.national_prefix or "",
        f"^(?:{plan.national_prefix_for_parsing or '$.'})",
        re.sub(r"\\(\d)", r"${\1}", plan.national_prefix_transform_rule or ""),
    )


@cache
def _numbers_of(code: int, kinds: tuple[str, ...]) -> str:
    """A pattern for the national numbers of these kinds, in all the countries that share a calling code."""
    plans = (_metadata(region, code) for region in COUNTRY_CODE_TO_REGION_CODE[code])
    types = (getattr(plan, name) for plan in plans for name in kinds)
    patterns = (each.national_number_pattern for each in types if each and each.national_number_pattern)
    return f"(?-u)^(?:{'|'.join(patterns)})$"


def _main_region(code: int) -> str:
    return COUNTRY_CODE_TO_REGION_CODE[code][0]


def _metadata(region: str, code: int) -> PhoneMetadata:
    plan = PhoneMetadata.metadata_for_region_or_calling_code(code, region)
    assert plan
    return plan


def _rows_abroad(countries: pl.Series | None, home: str) -> list[tuple[str, pl.Series]]:
    """Each country that has another calling code than `home`, with its rows."""
    if countries is None:
        return []
    known = {name: region_named(name) for name in countries.drop_nulls().unique()}
    own = country_code_for_region(home)
    abroad = {name: region for name, region in known.items() if region and country_code_for_region(region) != own}
    regions = countries.replace_strict(abroad, default=None, return_dtype=pl.String)
    return [(region, (regions == region).arg_true()) for region in sorted(set(abroad.values()))]


def region_named(name: str) -> str | None:
    region = name if name in SUPPORTED_REGIONS else _regions_by_name().get(_letters(name))
    return region if region in SUPPORTED_REGIONS else None


@cache
def _regions_by_name() -> dict[str, str]:
    """Countries' codes, by the `_letters` of their names and of their codes of two and three letters."""
    from babel import Locale
    from babel.core import get_global

    named = [(name, code) for language in _LANGUAGES for code, name in Locale(language).territories.items()]
    named += [(alias, codes[0]) for alias, codes in get_global("territory_aliases").items() if len(codes) == 1]
    named += [(code, code) for code in Locale("en").territories]
    named += _OTHER_NAMES.items()
    return {_letters(name): code for name, code in named if _letters(name)}


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, anyascii(name).lower()))
