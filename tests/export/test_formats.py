import csv
import hashlib
import io
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seamline.destinations.cells import guard_formulas
from seamline.errors import ConfigError, DataError

TYPED = pa.table(
    {
        "postal": ["02134", None],
        "orders": [-5, None],
        "score": [0.5, None],
        "value": pa.array([Decimal("12345678901234567890.10"), None], pa.decimal128(22, 2)),
        "vip": [True, None],
        "born": [date(1980, 2, 29), None],
        "seen": [datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC), None],
        "photo": [b"\x00\xff", None],
        "tags": [["a", None], None],
        "home": [{"city": "Paris"}, None],
        "extra": pa.array([[("size", 9)], None], pa.map_(pa.string(), pa.int64())),
        "_file": ["internal", "internal"],
    }
)
PUBLIC = TYPED.drop_columns("_file")


def test_csv_shows_every_type_and_no_internal_column(exporter):
    exporter.send(TYPED, path="people.csv")
    assert exporter.lines() == [
        "postal,orders,score,value,vip,born,seen,photo,tags,home,extra",
        "02134,-5,0.5,12345678901234567890.10,true,1980-02-29,2025-01-02T03:04:05Z,AP8=,"
        '"[""a"",null]","{""city"":""Paris""}","{""size"":9}"',
        ",,,,,,,,,,",
    ]


def test_a_delimiter_of_several_characters_shows_types_the_same_way(exporter):
    exporter.send(TYPED, path="people.csv")
    expected = exporter.lines()[1].replace('"",null', "\0").replace(",", "~~").replace("\0", '"",null')
    exporter.send(TYPED, path="people.csv", delimiter="~~")
    assert exporter.lines()[1] == expected


def test_a_time_is_written_the_same_whatever_its_neighbours(exporter):
    whole, fraction = datetime(1969, 1, 2, 3, 4, 5, tzinfo=UTC), datetime(1969, 1, 2, 3, 4, 5, 250_000, tzinfo=UTC)
    exporter.send(pa.table({"id": [1, 2], "seen": [whole, fraction]}), path="people.csv")
    assert exporter.lines()[1:] == ["1,1969-01-02T03:04:05Z", "2,1969-01-02T03:04:05.250Z"]


def test_json_keeps_nesting_and_every_digit(exporter):
    exporter.send(TYPED, path="people.json")
    full, empty = json.loads(exporter.read("people.json"))
    assert full == {
        "postal": "02134",
        "orders": -5,
        "score": 0.5,
        "value": "12345678901234567890.10",
        "vip": True,
        "born": "1980-02-29",
        "seen": "2025-01-02T03:04:05+00:00",
        "photo": "AP8=",
        "tags": ["a", None],
        "home": {"city": "Paris"},
        "extra": {"size": 9},
    }
    assert empty == dict.fromkeys(PUBLIC.column_names)


def test_parquet_and_avro_keep_types(exporter):
    exporter.send(TYPED, path="people.parquet")
    assert pq.read_table(exporter.out / "people.parquet").to_pylist() == PUBLIC.to_pylist()
    exporter.send(TYPED, path="people.avro")
    rows = list(fastavro.reader(io.BytesIO(exporter.read("people.avro"))))
    assert rows == PUBLIC.to_pylist(maps_as_pydicts="strict")


def test_flat_avro_keeps_every_value_across_its_blocks(exporter):
    cents = [None, 10**22 - 1, *(sign * 2**bits + off for sign in (1, -1) for bits in range(64) for off in (-1, 0))]
    flat = PUBLIC.drop_columns(["tags", "home", "extra", "value"]).take([0, 1, 0] * len(cents) * 3)
    amounts = [None if each is None else Decimal(each).scaleb(-2) for each in cents] * 9
    table = flat.append_column("value", pa.array(amounts, pa.decimal128(22, 2)))
    exporter.send(table, path="people.avro")
    assert list(fastavro.reader(io.BytesIO(exporter.read("people.avro")))) == table.to_pylist()


def test_avro_refuses_a_name_that_its_readers_would(exporter):
    with pytest.raises(ConfigError, match="field named `e-mail`"):
        exporter.send(pa.table({"e-mail": ["a"]}), path="people.avro")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"path": "p.tsv"}, 'n\ttext\n1\t"a""b"\n2\tc,d\n3\t""\n4\t\n'),
        ({"path": "p.psv", "header": False, "line_end": "crlf"}, '1|"a""b"\r\n2|c,d\r\n3|""\r\n4|\r\n'),
        ({"path": "p.dat", "format": "csv", "delimiter": "¦"}, 'n¦text\n1¦"a""b"\n2¦c,d\n3¦""\n4¦\n'),
        ({"path": "p.csv", "delimiter": "d|"}, 'nd|text\n1d|"a""b"\n2d|"c,d"\n3d|""\n4d|\n'),
        ({"path": "p.csv", "quoting": "all"}, '"n","text"\n"1","a""b"\n"2","c,d"\n"3",""\n"4",""\n'),
        ({"path": "p.csv", "quoting": "non_null"}, '"n","text"\n"1","a""b"\n"2","c,d"\n"3",""\n"4",\n'),
        ({"path": "p.csv", "quoting": "non_numeric"}, '"n","text"\n1,"a""b"\n2,"c,d"\n3,""\n4,\n'),
        ({"path": "p.tsv", "quoting": "none"}, 'n\ttext\n1\ta"b\n2\tc,d\n3\t\n4\t\n'),
        ({"path": "p.csv", "columns": ["text"]}, 'text\n"a""b"\n"c,d"\n""\n""\n'),
        ({"path": "p.csv", "columns": ["text", "n"]}, 'text,n\n"a""b",1\n"c,d",2\n"",3\n,4\n'),
    ],
)
def test_text_settings(exporter, settings, expected):
    exporter.send(pa.table({"n": [1, 2, 3, 4], "text": ['a"b', "c,d", "", None]}), **settings)
    assert exporter.read(settings["path"]).decode() == expected


@pytest.mark.parametrize("text", ["secret,value", "secret\nvalue"])
def test_without_quotes_a_cell_that_would_break_its_row_is_refused(exporter, text):
    with pytest.raises(DataError, match="column `note` holds the delimiter") as caught:
        exporter.send(pa.table({"note": [text]}), path="people.csv", quoting="none")
    assert "secret" not in str(caught.value)
    assert exporter.files() == []


FORMULAS = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", "+A1", "-2+3", "\t=1", " =A1", "\r\n=1", "＝1+1", "+1\n=A1"]
HARMLESS = ["+1 (206) 555-0101", "-5", "@handle", "-1.5e-3", "+44 20 7946 0000 ext. 12", "a=b", "-", "+x@example.com"]


@pytest.mark.parametrize("quoting", ["minimal", "all"])
def test_text_that_a_spreadsheet_would_run_stays_text(exporter, quoting):
    rows = pa.table({"=A1": [*FORMULAS, *HARMLESS, None], "n": [-1] * (len(FORMULAS + HARMLESS) + 1)})
    exporter.send(rows, path="people.csv", quoting=quoting)
    cells = [row[0] for row in csv.reader(io.StringIO(exporter.read().decode(), newline=""))]
    assert cells == ["'=A1", *(f"'{text}" for text in FORMULAS), *HARMLESS, ""]
    assert exporter.manifest()["formulas_escaped"] == len(FORMULAS)


def test_a_lone_formula_is_found_wherever_it_lies_in_a_batch():
    chance = random.Random(3)
    characters = pl.Series(map(chr, range(0x3001)))
    for formula in [*FORMULAS, *(characters.filter(characters.str.contains(r"\s")) + "=1+1")]:
        texts = chance.choices(["", None, "Ann", "a text too long to be kept in its view"], k=40)
        texts.insert(place := chance.randrange(5, 35), formula + chance.choice(["", " " * 20]))
        rows = pl.DataFrame({"note": texts})
        for batch in (rows[3:], pl.concat([rows[3:9], rows[9:]], rechunk=False)):
            guarded, count = guard_formulas(batch)
            assert (guarded["note"].to_list(), count) == ([*texts[3:place], f"'{texts[place]}", *texts[place + 1 :]], 1)


@pytest.mark.parametrize(("to", "path"), [({"exact": True}, "people.csv"), ({}, "people.ndjson")])
def test_exact_destinations_and_other_formats_get_the_text_as_it_is(exporter, to, path):
    exporter.send(pa.table({"note": ["=1+1"]}), to=to, path=path)
    assert b"=1+1" in exporter.read(path)
    assert b"'" not in exporter.read(path)
    assert exporter.manifest()["formulas_escaped"] == 0


@pytest.mark.parametrize(
    ("how", "text", "normal"),
    [
        ("email", " Ann.Lee+x@Gmail.COM ", "ann.lee+x@gmail.com"),
        ("google_email", " Ann.Lee+x@Gmail.COM ", "annlee@gmail.com"),
        ("google_email", "Ann.Lee+x@example.com", "ann.lee+x@example.com"),
        ("phone", "(206) 555-0101", "+12065550101"),
        ("phone_digits", "+44 (0)20 7946 0000", "442079460000"),
        ("text", " Jose\u0301 O'Neil", "josé o'neil"),
        ("compact", " José O'Neil", "joséoneil"),
        ("exact", " A ", " A "),
        ("phone", "555-0101", None),
        ("phone", "none", None),
        ("email", "  ", None),
    ],
)
def test_hashed_columns_are_normalised_first(exporter, how, text, normal):
    exporter.send(pa.table({"value": [text, None]}), path="people.json", hash={"value": how})
    expected = normal and hashlib.sha256(normal.encode()).hexdigest()
    assert json.loads(exporter.read("people.json")) == [{"value": expected}, {"value": None}]


def test_a_misspelt_column_to_hash_sends_nothing(exporter):
    with pytest.raises(ConfigError, match=r"no column named `emial`\. Did you mean `email`"):
        exporter.send(pa.table({"email": ["ann@example.com"]}), path="people.csv", hash={"emial": "email"})
    assert exporter.files() == []


@pytest.mark.parametrize("ending", ["csv", "ndjson"])
def test_bytes_inside_a_list_struct_or_map_are_base64(exporter, ending):
    pairs = pa.array([[("k", b"x")]], pa.map_(pa.string(), pa.binary()))
    exporter.send(pa.table({"l": [[{"b": b"x", "n": 1}]], "m": pairs}), path=f"people.{ending}")
    assert exporter.read(f"people.{ending}").count(b"eA==") == 2


def test_a_phone_in_a_column_of_floats_is_hashed(exporter):
    exporter.send(pa.table({"tel": [2065550101.0]}), path="people.csv", hash={"tel": "phone"})
    assert exporter.lines() == ["tel", hashlib.sha256(b"+12065550101").hexdigest()]
