import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

NOON = datetime(2024, 3, 5, 12)


def test_text_stays_text(loader):
    texts = ["02134", "+14155550100", "NA", "NULL", "1.10", "1e5", " padded ", "=1+1", "2024-01-02"]
    loader.check("string", {text: text for text in texts} | {"": None})


@pytest.mark.parametrize(("kind", "text", "value"), [("string", "na", "na"), ("integer", "7", 7)])
def test_null_words_are_opt_in(loader, kind, text, value):
    loader.check({"type": kind, "nulls": ["NA", r"\N"]}, {"NA": None, " NA ": None, r"\N": None, text: value})


def test_trim(loader):
    loader.check({"trim": True}, {" a b ": "a b", "  ": None})


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("integer", pa.array([7.0, 1e15, float("nan"), 1.5]), [7, 10**15, None, "! is not a whole number"]),
        ("integer", pa.array([1, 2**64 - 1], pa.uint64()), [1, "! is too large"]),
        ("integer", pa.array([Decimal("1.000")]), [1]),
        ("float", pa.array([2**53, 2**53 + 1]), [2.0**53, "! has more digits"]),
        ("float", pa.array([0.1, 1.234], pa.float32()), [0.1, 1.234]),
        ("float", pa.array([1.5e300, 1e23, float("nan"), float("inf")]), [1.5e300, 1e23, None, "! is not a number"]),
        ("decimal(8,2)", pa.array([0.1, 0.1 + 0.2]), [Decimal("0.10"), "! has more than 2 decimal places"]),
        ("decimal(8,2)", pa.array([Decimal("1.230"), Decimal("1.235")]), [Decimal("1.23"), "! has more than 2"]),
        ("boolean", pa.array([1, 0, 2]), [True, False, "! is not true"]),
        ("date", pa.array([datetime(2024, 3, 5), NOON]), [date(2024, 3, 5), "! has a time of day"]),
        ("date", pa.array([20240305]), [date(2024, 3, 5)]),
        ("date", pa.array([0, 3_000_000], pa.date32()), [date(1970, 1, 1), "! is not a date"]),
        ("datetime", pa.array([NOON]), [datetime(2024, 3, 5, 11, tzinfo=UTC)]),
        ("datetime", pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")), [NOON.replace(tzinfo=UTC)]),
        (
            "datetime",
            pa.array([datetime(1800, 1, 1)], pa.timestamp("us", "Asia/Tokyo")),
            [datetime(1800, 1, 1, tzinfo=UTC)],
        ),
        ("datetime", pa.array([0, 1], pa.timestamp("ns", "UTC")), [datetime(1970, 1, 1, tzinfo=UTC), "! is finer"]),
        ("datetime", pa.array([date(2024, 3, 5)]), [datetime(2024, 3, 4, 23, tzinfo=UTC)]),
        ("string", pa.array([14155550100.0, 0.5, 1e-9]), ["14155550100", "0.5", "0.000000001"]),
        ("string", pa.array(["a", "", None]).dictionary_encode(), ["a", None, None]),
        ("string", pa.array([b"caf\xc3\xa9", b"caf\xe9"]), ["café", "! is not UTF-8"]),
        ("string", pa.array([uuid.UUID(int=1).bytes], pa.uuid()), [str(uuid.UUID(int=1))]),
        ("string", pa.array([time(9, 30)], pa.time32("ms")), ["09:30:00.000"]),
        ("string", pa.nulls(1), [None]),
        ("integer", pa.array([[1]]), ["! is not a number"]),
    ],
)
def test_typed_values_cast_exactly(loader, kind, values, expected):
    results = loader.cast(kind, values, timezone="Europe/Paris")

    starts = [
        str(want).startswith("! ") and str(got).startswith(want) for got, want in zip(results, expected, strict=True)
    ]
    assert [want if same else got for got, want, same in zip(results, expected, starts, strict=True)] == expected


def test_nested_values_become_json(loader):
    fields = {
        "tags": pa.list_(pa.string()),
        "on": pa.date32(),
        "score": pa.float64(),
        "m": pa.map_(pa.string(), pa.int8()),
    }
    value = {"tags": ["é", None], "on": date(2024, 3, 5), "score": float("nan"), "m": [("a", 1)]}

    text, nothing = loader.cast("string", pa.array([value, None], pa.struct(fields)))

    assert json.loads(text) == {"tags": ["é", None], "on": "2024-03-05", "score": "NaN", "m": {"a": 1}}
    assert nothing is None
