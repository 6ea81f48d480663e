import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from seamline.config.joda import format_moment

DAY = date(2024, 3, 5)


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


def test_spellings_of_a_date_can_be_mixed(loader):
    spellings = [
        *("2024-03-05", " 2024-3-5 ", "2024/03/05", "2024.03.05", "20240305", "2024-Mar-05", "2024年3月5日"),
        *("05-Mar-2024", "5-MAR-24", "05 March 2024", "05MAR2024", "5th March, 2024", "Tue, 5 Mar 2024"),
        *("Mar 5, 2024", "March 5th 2024", "Tuesday, March 5, 2024", "Mar. 5, 2024"),
        *("2024-03-05 00:00:00.000", "2024-03-05T00:00:00Z", "2024-03-05T00:00:00+09:00", "05Mar2024:00:00:00"),
    ]
    loader.check("date", dict.fromkeys(spellings, DAY) | {"2024-02-29": date(2024, 2, 29), "9999-12-31": date.max})


def test_what_is_not_a_date(loader):
    loader.check(
        "date",
        {
            "2023-02-29": "! is not a day of the calendar",
            "0000-00-00": "! is not a day of the calendar",
            "13/13/2024": "! is not a day of the calendar",
            "2024-03-05 10:30": "! has a time of day",
            "20-01-02": "! is not a date in a known spelling",
            "45356": "! is a number (the column's `format` can be excel",
            "2024-03": "! is not a date in a known spelling",
            "epoch": "! is not a date in a known spelling",
        },
    )


def test_spellings_of_a_datetime(loader):
    afternoon = utc(2024, 3, 5, 14, 30)
    spellings = [
        *("2024-03-05 14:30", "2024-03-05T14:30:00", "2024-03-05 14:30:00.000000000", "2024/03/05 2:30 PM"),
        *("2024-03-05T14:30:00Z", "2024-03-05 14:30:00 UTC", "2024-03-05T09:30:00-05:00", "2024-03-05 20:00+0530"),
        *("2024-03-05 15:30:00+01", "20240305143000", "20240305T143000Z", "20240305 14:30", "2024-03-05 143000"),
        *("Tue, 05 Mar 2024 14:30:00 GMT", "Tue Mar  5 14:30:00 2024", "Mar 5, 2024, 2:30:00\u202fp.m."),
        *("Mar  5 2024  2:30PM", "2024-03-05 16:30:00 GMT+2", "2024-03-05 14:30:00 +0000 UTC"),
    ]
    loader.check(
        "datetime",
        dict.fromkeys(spellings, afternoon)
        | {
            "2024-03-05": utc(2024, 3, 5),
            "2024-03-05 12:15 AM": utc(2024, 3, 5, 0, 15),
            "2024-03-05 12:15 PM": utc(2024, 3, 5, 12, 15),
            "2024-03-05T24:00:00": utc(2024, 3, 6),
            "2024-03-05 14:30:00,12": afternoon.replace(microsecond=120_000),
            "2024-03-05 14:30:00.1234567": "! is finer than a microsecond",
            "2024-03-05 25:00": "! is not a time of day",
            "2024-03-05 14:30 AM": "! is not a time of day",
            "2024-03-05 14:30:00+25:00": "! is not a time of day",
            "2024-03-05 14:30:00 CST": "! is not a datetime in a known spelling",
        },
    )


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [("date", "2024-03-05 23:59", DAY), ("datetime", "2024-03-05 00:00:00.9999999", utc(2024, 3, 5, 0, 0, 0, 999999))],
)
def test_round_cuts_what_is_too_fine(loader, kind, text, value):
    loader.check({"type": kind, "round": True}, {text: value})


@pytest.mark.parametrize(("proof", "settled"), [("31/12/2012", date(2014, 1, 2)), ("12/31/2012", date(2014, 2, 1))])
def test_one_value_settles_the_order_of_day_and_month(loader, proof, settled):
    loader.check("date", {"02/01/2014": settled, "2.1.14": settled, proof: date(2012, 12, 31)})


def test_ambiguous_dates_wait_for_the_end_of_the_file(loader):
    assert set(loader.cast("date", ["02/01/2014"] * 150_000 + ["31/12/2012"])) == {date(2014, 1, 2), date(2012, 12, 31)}


def test_each_file_and_column_has_its_own_order(loader):
    loader.declare({"id": "string", "a": "date", "b": "date"})

    loader.load(
        {
            "uk.csv": "id,a,b\nuk,02/01/2014,02/01/2014\nuk2,31/12/2012,12/31/2012\n",
            "us.csv": "id,a,b\nus,02/01/2014,\nus2,12/31/2012,\n",
        }
    )

    rows = {key: dates for key, *dates in loader.rows("id", "a", "b")}
    assert rows["uk"] == [date(2014, 1, 2), date(2014, 2, 1)]
    assert rows["us"] == [date(2014, 2, 1), None]


def test_another_file_settles_nothing(loader):
    loader.declare({"id": "string", "born": "date"})

    message = loader.load({"a.csv": "id,born\n1,31/12/2012\n", "b.csv": "id,born\n2,02/01/2014\n"}, code=1).err

    assert "parse: 2025-01-01/b.csv: `born` has ambiguous dates (first in row 2)" in message
    assert "`format`" in message
    assert "2014" not in message
    assert not loader.written()


def test_an_impossible_date_settles_nothing(loader):
    assert "ambiguous dates" in loader.load_values("date", ["02/01/2014", "31/02/2012"], code=1).err


def test_a_day_equal_to_its_month_needs_no_order(loader):
    loader.check("date", {"01/01/2014": date(2014, 1, 1)})


def test_both_orders_in_one_column_stop_the_load(loader):
    message = loader.load_values("date", ["31/12/2012", "12/31/2012"], code=1).err

    assert "day first (row 2) and with the month first (row 3)" in message


def test_a_format_settles_the_order_and_leaves_clear_spellings_alone(loader):
    cases = dict.fromkeys(["05/03/2024", "5/3/2024", "05.03.24", "2024-03-05", "05/03/2024 00:00"], DAY)
    loader.check({"type": "date", "format": "dd/MM/yyyy"}, cases | {"12/31/2012": "! is not a day of the calendar"})


@pytest.mark.parametrize(
    "pattern",
    [
        "yyyy-dd-MM HH:mm:ss",
        "ddMMyyyyHHmmss",
        "M/d/yyyy h:mm:ss a",
        "EEEE, d MMMM yyyy 'at' HH.mm.ss",
        "yyyyDDD HHmmssSSS",
        "yyyy-MM-dd'T'HH:mm:ss.SSSZZ",
        "[yyyy] (MM) #dd* HH:mm:ss",
    ],
)
def test_reads_what_a_joda_pattern_writes(loader, pattern):
    rng = random.Random(pattern)
    moments = [utc(1900, 1, 1) + timedelta(seconds=rng.randrange(6 * 10**9)) for _ in range(300)]
    loader.check({"type": "datetime", "format": pattern}, {format_moment(each, pattern): each for each in moments})


@pytest.mark.parametrize(
    ("unit", "text", "value"),
    [
        ("epoch_seconds", "1709649000.25", utc(2024, 3, 5, 14, 30, 0, 250_000)),
        ("epoch_millis", "-1", utc(1969, 12, 31, 23, 59, 59, 999_000)),
        ("epoch_micros", "1709649000000001", utc(2024, 3, 5, 14, 30, 0, 1)),
        ("excel", "45356.395833333336", utc(2024, 3, 5, 14, 30)),
        ("epoch_seconds", "1709649000000", "! is outside the years"),
    ],
)
def test_moments_given_as_a_number(loader, unit, text, value):
    cases = {text: value, "2024-03-05T14:30Z": utc(2024, 3, 5, 14, 30), "soon": "! is not a datetime"}
    loader.check({"type": "datetime", "format": unit}, cases, timezone="America/New_York")


@pytest.mark.parametrize(("tags", "years"), [([], [2025, 2045, 1946]), (["birthdate"], [2025, 1945, 1946])])
def test_a_short_year_is_near_the_delivery_and_a_birth_is_before_it(loader, tags, years):
    results = loader.cast({"type": "date", "tag": tags}, ["01-Jan-25", "01-Jan-45", "01-Jan-46"])

    assert [each.year for each in results] == years


def test_a_birth_later_in_the_year_of_the_delivery_was_a_century_ago(loader):
    loader.check({"type": "date", "tag": "birthdate"}, {"01-Jun-25": date(1925, 6, 1)})


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_times_with_no_zone_agree_with_zoneinfo(loader, zone):
    clocks = [datetime(2024, 1, 1) + timedelta(minutes=30 * step) for step in range(366 * 48)]
    clocks += [datetime(year, 7, 1) for year in (1800, 1950, 2050, 2150)]

    results = loader.cast("datetime", [str(clock) for clock in clocks], timezone=zone)

    assert results == [clock.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for clock in clocks]


def test_times_that_daylight_saving_skips_or_repeats_load_with_a_warning(loader):
    texts = ["2024-03-10 02:30", "Nov 3, 2024 1:30 AM", "9999-12-31 23:59:59"]

    warnings = loader.load_values("datetime", texts, timezone="America/New_York").err

    assert loader.rows("v") == [
        (utc(2024, 3, 10, 7, 30),),
        (utc(2024, 11, 3, 5, 30),),
        (datetime.max.replace(tzinfo=UTC),),
    ]
    assert "America/New_York skips" in warnings
    assert "happen twice in America/New_York" in warnings
    assert "outside the years 1 to 9999" in warnings
