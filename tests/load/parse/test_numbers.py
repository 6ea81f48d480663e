import random
from decimal import ROUND_HALF_UP, Decimal

import pytest

MONEY = "decimal(8,2)"


def test_integers(loader):
    loader.check(
        "integer",
        {
            "7": 7,
            "-7": -7,
            "+7": 7,
            " 007 ": 7,
            "7.0": 7,
            "7.": 7,
            "1e3": 1000,
            "1,234": 1234,
            "1 234 567": 1234567,
            "1\u202f234": 1234,
            "1'234": 1234,
            "12,34,567": 1234567,
            "−7": -7,
            "－１２": -12,
            "10²": "! is not a number",
            "7-": -7,
            "(7)": -7,
            "": None,
            " ": None,
            "9223372036854775807": 2**63 - 1,
            "-9223372036854775808": -(2**63),
            "9223372036854775808": "! is too large",
            "9" * 50: "! is too large",
            "1.7": "! is not a whole number",
            "1e-3": "! is not a whole number",
            "1.23457E+11": "! was cut short by a spreadsheet",
            "0x1F": "! is not a number",
            "1_000": "! is not a number",
            "12 34": "! is not a number",
            "(-7)": "! is not a number",
            "-": "! is not a number",
            "NULL": "! is not a number",
        },
    )


@pytest.mark.parametrize(
    ("kind", "clean", "odd"),
    [
        ("integer", "1", "0x1F"),
        ("float", "1.5", "nan"),
        ("float", "1.5", "inf"),
        ("float", "1.5", "1e999"),
        ("float", "1.5", "9007199254740993"),
        (MONEY, "1.50", "1.239"),
        (MONEY, "1.50", "1000000.00"),
        (MONEY, "1.50", str(2**128 + 1)),
        ("decimal(38,2)", "1.50", str(2**128 // 100 + 7)),
        ("decimal(38,20)", "1.50", "34535702238655216179"),
        ("decimal(20,0)", "1", "1.23457E+11"),
        ("date", "2024-01-02", "0000-01-01"),
        ("datetime", "2024-01-02 03:04:05", "0000-01-01 00:00:00"),
        ("datetime", "2024-01-02T03:04:05Z", "9999-12-31T23:59:59-05:00"),
    ],
)
def test_one_odd_value_among_clean_ones_is_rejected(loader, kind, clean, odd):
    results = loader.cast(kind, [clean] * 50 + [odd])

    assert [str(result).startswith("! ") for result in results] == [False] * 50 + [True]


def test_decimals(loader):
    loader.check(
        MONEY,
        {
            "12.5": Decimal("12.50"),
            "12.5000": Decimal("12.50"),
            ".5": Decimal("0.50"),
            "-0.01": Decimal("-0.01"),
            "999999.99": Decimal("999999.99"),
            "$1,234.50": Decimal("1234.50"),
            "-$5.00": Decimal("-5.00"),
            "$-5.00": Decimal("-5.00"),
            "($5.00)": Decimal("-5.00"),
            "5.00 €": Decimal("5.00"),
            "1,234": Decimal("1234.00"),
            "1.25E2": Decimal("125.00"),
            "1.239": "! has more than 2 decimal places",
            "1." + "0" * 50 + "1": "! has more than 2 decimal places",
            "1000000": "! is too large",
            "12,5": "! has a decimal comma",
            "12%": "! is not a number",
        },
    )


def test_floats(loader):
    loader.check(
        "float",
        {
            "0.1": 0.1,
            "1.234": 1.234,
            "-1.5e-7": -1.5e-7,
            "1,234.5": 1234.5,
            "9007199254740992": 2.0**53,
            "6.02e23": 6.02e23,
            "1e-999": "! is beyond the range",
        },
    )


def test_a_decimal_comma_is_settled_by_the_file(loader):
    loader.check(MONEY, {"1.234": Decimal(1234), "1,230": Decimal("1.23"), "7": 7, "1.234,50 €": Decimal("1234.5")})


def test_a_late_decimal_comma_settles_the_rows_before_it(loader):
    assert set(loader.cast("float", ["1.234"] * 150_000 + ["0,5"])) == {1234.0, 0.5}


def test_a_column_with_no_proof_follows_the_others_of_its_file(loader):
    loader.declare({"id": "string", "paid": MONEY, "points": "integer", "score": "float"})

    loader.load(
        {
            "de.csv": "id;paid;points;score\n1;12,50;1.000;1.234\n",
            "us.csv": "id,paid,points,score\n2,12.50,1.000,1.234\n",
        }
    )

    assert loader.rows("id", "points", "score") == [("1", 1000, 1234.0), ("2", 1, 1.234)]


def test_with_no_proof_a_point_is_a_decimal_point(loader):
    loader.check("float", {"1.234": 1.234, "12": 12.0})


def test_with_no_proof_a_comma_in_an_integer_groups_thousands(loader):
    loader.check("integer", {"1,000": 1000, "12": 12})


@pytest.mark.parametrize(("kind", "text"), [("float", "1,234"), (MONEY, "1,230"), ("integer", "1.000")])
def test_a_number_that_nothing_settles_stops_the_load(loader, kind, text):
    message = loader.load_values(kind, ["12", text], code=1).err

    assert "`v` has ambiguous numbers (first in row 3)" in message
    assert "decimal_mark" in message
    assert not loader.written()


def test_a_declared_decimal_mark(loader):
    cases = {"1,234": 1.234, "1.234": 1234.0, "-0,5": -0.5, "1.5": "! has a decimal point"}
    loader.check({"type": "float", "decimal_mark": ","}, cases)


@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize(("kind", "places"), [("decimal(12,2)", 2), ("integer", 0)])
def test_agrees_with_python_decimals(loader, kind, places, rounds):
    rng = random.Random(1)
    numbers = [Decimal(rng.randrange(-(10**7), 10**7)).scaleb(-rng.randrange(5)) for _ in range(2000)]
    numbers += map(Decimal, ["0.125", "-0.125", "2.5", "-2.5", "0.9951", "0.12499999"])

    results = loader.cast({"type": kind, "round": rounds}, [format(n, rng.choice(["f", ",f", "+f"])) for n in numbers])

    for number, result in zip(numbers, results, strict=True):
        rounded = number.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)
        assert result == rounded if rounds or rounded == number else result.startswith("! ")


def test_booleans(loader):
    truths = dict.fromkeys(["true", "TRUE", " True ", "t", "Y", "yes", "1", "1.0", "WAHR"], True)
    falsehoods = dict.fromkeys(["false", "F", "n", "No", "0", "off"], False)
    loader.check("boolean", truths | falsehoods | {"": None, " ": None, "2": "! is not true", "maybe": "! is not true"})
