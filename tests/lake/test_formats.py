"""A lake of every format opens whole, and goes on from where it was."""

import json
import tarfile
from pathlib import Path

import pytest

from seamline.lake.lake import FORMAT_VERSION
from tests.lake.make_fixture import CUSTOMERS, ERASED, tables_in


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request, workspace):
    with tarfile.open(Path(__file__).with_name("formats") / f"{request.param}.tar.gz") as archive:
        archive.extractall(workspace.root, filter="data")
    return workspace


def test_everything_in_it_can_be_read(old):
    expected, lake = json.loads((old.root / "expected.json").read_text()), old.context().lake
    assert tables_in(old.root) == expected
    assert {name: lake.table(name).scan().collect().height for name in lake.table_names()} == {
        name: len(rows) for name, rows in expected.items()
    }
    trail = json.loads(old.seamline("trace", "--email", "ben@mail.example", "--json").out)
    assert [each["state"] for each in trail["files"]] == ["in the table", "undone", "in the table"]
    assert [each["days"] for each in trail["exports"]] == [[["2025-01-01", "2025-01-03"]]]
    assert "Ann Whitlock" in old.seamline("person", "--email", "ann@mail.example").out
    assert "is empty" in old.seamline("accept").out
    assert "orders" in old.seamline("status", "--day", "2025-01-04", code=1).out
    assert "holds nothing" in old.seamline("prune").out


def test_the_next_night_keeps_ids_erasures_and_what_was_waiting(old):
    ids = old.rows("identities", "record_key", "person_id")
    old.write("drops/customers_2025-01-04.csv", f"{CUSTOMERS}\n{ERASED}\n7,,Gil Rowe,gil@mail.example,\n")
    old.seamline("accept", "orders")
    old.run("2025-01-04")
    assert set(ids) < set(old.rows("identities", "record_key", "person_id"))
    assert old.rows("customers", "id") == [("1",), ("2",), ("3",), ("7",)]
    assert (old.rows("orders"), len(old.rows("events"))) == ([], 2)
    assert (old.root / "out/2025-01-04/changes.csv").read_text().split()[1].endswith(",gil@mail.example,added")
    assert len((old.root / "out/2025-01-04/changes.csv").read_text().split()) == 2


def test_its_history_still_serves(old):
    old.seamline("undo", "customers_2025-01-02.csv")
    old.seamline("redo", "customers_2025-01-03.csv")
    rows = old.rows("customers", "id", "name")
    assert rows == [("1", "Ann Whitlock"), ("2", "Wrong Name"), ("3", "Ann Whitlock"), ("4", "Dee Marsh")]
    old.seamline("reload", "customers")
    old.seamline("maintain")
    assert old.rows("customers", "id", "name") == rows
