"""Whole columns of phone numbers are read as the phonenumbers library reads them one by one."""

import random

import phonenumbers
import polars as pl
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from seamline.identifiers.phone import can_exist, canonical_phone

REGIONS = sorted(phonenumbers.SUPPORTED_REGIONS)


def e164(number):
    return phonenumbers.format_number(number, PhoneNumberFormat.E164)


def numbers_near_the_examples(region, dice):
    for kind in (PhoneNumberType.FIXED_LINE, PhoneNumberType.MOBILE, PhoneNumberType.TOLL_FREE):
        if example := phonenumbers.example_number_for_type(region, kind):
            whole = e164(example)
            for changed in (0, 3, 5, 7):
                digits = "".join(dice.choices("0123456789", k=min(changed, len(whole) - 5)))
                yield phonenumbers.parse(whole[: len(whole) - len(digits)] + digits)


def spellings(number, home):
    yield from (phonenumbers.format_number(number, form) for form in (0, 1, 2, 3))
    yield phonenumbers.format_out_of_country_calling_number(number, home)
    if number.country_code != 49:  # The library reads these as long national numbers.
        yield e164(number)[1:]
    yield phonenumbers.national_significant_number(number)


def by_the_library(text, region):
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
    is_long_enough = sum(map(str.isdigit, text)) >= 6
    return e164(number) if is_long_enough and phonenumbers.is_valid_number(number) else None


def test_every_countrys_numbers_agree_with_the_library():
    dice = random.Random(1)
    for home in REGIONS:
        regions = (home, dice.choice(REGIONS))
        texts = [t for region in regions for n in numbers_near_the_examples(region, dice) for t in spellings(n, home)]
        numbers = canonical_phone(pl.Series(texts), home)
        for text, number, exists in zip(texts, numbers, can_exist(numbers), strict=True):
            if expected := by_the_library(text, home):
                assert (number, exists) == (expected, True), (home, text)
            elif exists:
                assert phonenumbers.is_valid_number(phonenumbers.parse(number)), (home, text)


@pytest.mark.parametrize(
    ("written", "country", "number"),
    [
        ("'01712345678", "DE", "+491712345678"),
        ('="2065550101"', None, "+12065550101"),
        ("2065550101.0", None, "+12065550101"),
        ("Tel: (206) 555-0101 ext. 12", "United States", "+12065550101"),
        ("＋１ ２０６ ５５５ ０１０１", None, "+12065550101"),
        ("+44 (0)20 7946 0958", None, "+442079460958"),
        ("+44 020 7946 0958", None, "+442079460958"),
        ("0044 20 7946 0958", None, "+442079460958"),
        ("2079460958", "Vereinigtes Königreich", "+442079460958"),
        ("33612345678", "FRA", "+33612345678"),
        ("(206) 555-0101", "FR", "+12065550101"),
        ("020 7946 0958", None, "+102079460958"),
        ("206-555-0101 / 206-555-0102", None, "+12065550101"),
        ("+49 (0)30 / 1234 5678", None, "+493012345678"),
        ("2065550101.00", None, "+12065550101"),
        ("2065550101,0", None, "+12065550101"),
        ("06.12.34.56.00", "FR", "+33612345600"),
        ("4915123456789", "DE", "+4915123456789"),
        ("2079460123", "Scotland", "+442079460123"),
        ("13123456789", "中国", "+8613123456789"),
        ("+52 1 222 123 4567", None, "+522221234567"),
        ("n/a", "FR", None),
        (None, None, None),
    ],
)
def test_numbers_as_people_write_them(written, country, number):
    column, countries = (pl.Series([each], dtype=pl.String) for each in (written, country))
    assert canonical_phone(column, "US", countries).to_list() == [number]
