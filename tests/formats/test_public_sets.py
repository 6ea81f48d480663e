"""Other projects' test files, which are kept beside the repository because not all may be redistributed."""

import csv
import json
from pathlib import Path

import cbor2
import pytest

from seamline.errors import DataError

SETS = Path(__file__).parents[3] / "shared/formats"
pytestmark = pytest.mark.skipif(not SETS.exists(), reason="the public test sets are not here")


def files(pattern):
    return pytest.mark.parametrize("file", sorted(SETS.glob(pattern)), ids=lambda file: file.name)


def printed(workspace, *arguments):
    return [json.loads(line) for line in workspace.seamline("read", *arguments).out.splitlines()]


def expected(file, folder="json"):
    return json.loads((file.parents[1] / folder / f"{file.stem}.json").read_text())


def with_nulls(rows):
    return [{name: value or None for name, value in row.items()} for row in rows]


@files("csv-spectrum/csvs/*.csv")
def test_csv_spectrum(workspace, file):
    assert printed(workspace, file) == with_nulls(expected(file))


@files("csv-test-data/csv/*.csv")
def test_csv_test_data(workspace, file):
    if file.stem == "bad-header-wrong-header":
        workspace.configure("""
            name: acme
            couriers: {drops: {url: drops}}
            feeds: {foos: {courier: drops, files: "*", key: foo, columns: {foo: string, bar: string, baz: string}}}
        """)
        assert "none of the feed's columns" in workspace.seamline("read", file, "--feed", "foos", code=1).err
    elif file.stem.startswith("bad-"):
        assert workspace.seamline("read", file, code=1).out == ""
    elif file.stem.startswith("header-"):
        assert printed(workspace, file) == with_nulls(expected(file))
    else:
        # To that set a blank line is a row of one empty field. To a feed it is no row.
        rows = [[value or None for value in row] for row in expected(file) if row != [""]]
        assert [list(row.values()) for row in printed(workspace, file, "--no-header")] == rows


@files("parquet/*.parquet")
def test_parquet(workspace, file):
    as_csv = file.with_name(f"{file.stem}_expect.csv")
    if file.stem == "int96_from_spark":
        assert "outside the years 1 to 9999" in workspace.seamline("read", file, code=1).err
    elif as_csv.exists():
        rows = [["" if value is None else str(value) for value in row.values()] for row in printed(workspace, file)]
        assert rows == list(csv.reader(as_csv.read_text().splitlines()))[1:]
    else:
        assert printed(workspace, file) == expected(file, "parquet/expected")["rows"]


@files("avro/*.avro")
def test_avro(workspace, file):
    rows = map(json.loads, (file.parent / "weather.json").read_text().splitlines())
    assert sorted(printed(workspace, file), key=str) == sorted(rows, key=str)


def test_cbor_vectors(workspace, read):
    for vector in json.loads((SETS / "cbor/appendix_a.json").read_text()):
        record = b"\xa1" + cbor2.dumps("v") + bytes.fromhex(vector["hex"])
        if vector["hex"] == "f818":
            with pytest.raises(DataError, match="damaged"):
                read(record, "a.cbor")
            continue
        (row,) = printed(workspace, workspace.write("a.cbor", record))
        if "decoded" in vector:
            # What no Arrow type holds exactly is text.
            value = vector["decoded"]
            assert row["v"] in (value, json.dumps(value)) or (value, row["v"]) == ("", None), vector
