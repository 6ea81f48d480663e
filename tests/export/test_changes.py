import csv
import hashlib
import random

import pyarrow as pa
import pytest

from seamline.errors import ConfigError, DataError

DAILY = {"path": "{{day|format:'D'}}.csv", "send": "changes"}


def people(**emails):
    return pa.table({"id": pa.array(emails, pa.string()), "email": pa.array(emails.values(), pa.string())})


def changes(exporter, rows, day):
    exporter.put(rows)
    exporter.run(day)
    return exporter.lines(f"{day}.csv")[1:]


def test_each_day_sends_what_was_removed_changed_and_added(exporter):
    exporter.configure(**DAILY, key="id")
    assert changes(exporter, people(a="1", b="2", c=None), 1) == ["a,1,added", "b,2,added", "c,,added"]
    assert changes(exporter, people(b="3", c=None, d="4"), 2) == ["a,1,removed", "b,3,changed", "d,4,added"]
    assert [exporter.manifest()[kind] for kind in ("removed", "changed", "added")] == [1, 1, 1]
    exporter.run(day=5)
    assert exporter.lines("5.csv") == ["id,email,change_type"]
    assert changes(exporter, people(), 6) == ["b,3,removed", "c,,removed", "d,4,removed"]


def test_without_a_key_a_change_is_a_removal_and_an_addition(exporter):
    exporter.configure(**DAILY)
    changes(exporter, people(a="1", b=None), 1)
    assert changes(exporter, people(a="2", b=None), 2) == ["a,1,removed", "a,2,added"]


def test_a_tables_declared_key_is_the_default(exporter):
    exporter.configure(**DAILY, project={"tables": {"people": {"key": "id"}}})
    changes(exporter, people(a="1"), 1)
    assert changes(exporter, people(a="2"), 2) == ["a,2,changed"]


def test_a_correction_is_right_whether_or_not_the_first_delivery_was_read(exporter):
    exporter.configure(**DAILY, key="id")
    changes(exporter, people(a="1", b="1"), 1)
    changes(exporter, people(a="2", b="2", oops="1"), 2)
    assert changes(exporter, people(a="2", b="1"), 2) == ["oops,1,removed", "a,2,changed", "b,1,changed"]
    assert changes(exporter, people(a="2", b="1"), 3) == []


def test_an_earlier_day_does_not_overwrite_its_changes_or_swallow_new_ones(exporter):
    exporter.configure(**DAILY, key="id")
    changes(exporter, people(a="1"), 1)
    changes(exporter, people(a="2"), 2)
    assert changes(exporter, people(a="3"), 1) == ["a,1,added"]
    assert changes(exporter, people(a="3"), 3) == ["a,3,changed"]


def test_a_retry_sends_no_part_twice(exporter):
    exporter.configure(path="{{day|format:'D'}}_{{file_number}}.csv", split={"rows": 1}, send="changes", key="id")
    exporter.put(people(a="1", b="2"))
    exporter.fail_at("1_0000002.csv")
    (exporter.out / "1_0000001.csv").unlink()
    exporter.run()
    assert (exporter.parts(), exporter.lines("1_0000002.csv")[1]) == (["1_0000002.csv"], "b,2,added")


def test_a_recipient_ends_up_with_the_table_whatever_fails_or_is_corrected(exporter, monkeypatch):
    monkeypatch.setattr("seamline.export.changes._BUCKET_ROWS", 3)
    chance, theirs = random.Random(7), {}
    exporter.configure(path="{{day|format:'D'}}/rows.csv", send="changes", key="id", success_file="_DONE")

    def read(day):
        for row in csv.DictReader(exporter.lines(f"{day}/rows.csv")):
            theirs.pop(row["id"], None)
            if row["change_type"] != "removed":
                theirs[row["id"]] = row["email"]

    for day in range(1, 13):
        for attempt in range(chance.randint(1, 3)):
            if attempt and chance.random() < 0.5:
                read(day)
            ours = {key: chance.choice("12") for key in "abcdefghijkl" if chance.random() < 0.7}
            exporter.put(people(**ours))
            is_complete = attempt or chance.random() < 0.6
            exporter.run(day) if is_complete else exporter.fail_at(f"{day}/_DONE", day)
        if is_complete or chance.random() < 0.5:
            read(day)
            assert theirs == ours
    assert len(list(exporter.workspace.root.glob("lake/exports/people/*/baselines/*"))) <= 5


def test_a_newly_hashed_column_does_not_leak_through_removals(exporter):
    exporter.configure(**DAILY, key="id")
    changes(exporter, people(a="ann@example.com", b="bo@example.com"), 1)
    exporter.configure(**DAILY, key="id", hash={"email": "email"})
    ann, bo = (hashlib.sha256(f"{name}@example.com".encode()).hexdigest() for name in ("ann", "bo"))
    assert changes(exporter, people(b="bo@example.com"), 2) == [f"a,{ann},removed", f"b,{bo},changed"]


def test_a_new_column_changes_the_rows_that_fill_it(exporter):
    exporter.configure(**DAILY, key="id")
    changes(exporter, people(a="1", b="1"), 1)
    wider = people(a="1", b="1").append_column("tags", [[["vip"], None]])
    assert changes(exporter, wider, 2) == ['a,1,"[""vip""]",changed']
    exporter.configure(**DAILY, key="code")
    with pytest.raises(ConfigError, match="key has a column that was not in the last delivery"):
        changes(exporter, wider.append_column("code", [[1, 2]]), 3)


def test_a_key_that_repeats_is_refused(exporter):
    with pytest.raises(DataError, match="several rows have the same email"):
        exporter.send(people(a="1", b="1"), **DAILY, key="email")
    assert exporter.files() == []


def test_changes_start_afresh_after_a_full_delivery(exporter):
    exporter.configure(**DAILY, key="id")
    changes(exporter, people(a="1"), 1)
    exporter.configure(path=DAILY["path"])
    changes(exporter, people(a="2"), 2)
    assert not list(exporter.workspace.root.glob("lake/exports/people/*/baselines/*"))
    exporter.configure(**DAILY, key="id")
    assert changes(exporter, people(a="1"), 3) == ["a,1,added"]


def test_an_export_pointed_at_another_table_removes_those_who_are_not_in_it(exporter):
    exporter.send(people(a="1", b="1"), **DAILY)
    exporter.put(people(b="1"), name="vips")
    exporter.configure(**DAILY, table="vips")
    exporter.run(day=2)
    assert exporter.lines("2.csv")[1:] == ["a,1,removed"]
