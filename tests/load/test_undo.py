import random

import polars as pl
import pytest

from tests.load.test_against_a_model import INPUTS, invent_rows, model
from tests.support.feeds import DATED, day


@pytest.fixture
def two_days(feed):
    feed.configure(f"courier: office, files: {DATED}, delete: {{value: D}}")
    feed.drop(f"{day(1)}.csv", "1,a", "2,b", "3,c")
    feed.drop(f"{day(2)}.csv", "1,wrong", "2,D", "4,wrong")
    feed.run(1)
    feed.run(2)
    return feed


def test_undo_restores_what_a_file_overwrote_and_deleted(two_days):
    result = two_days.workspace.seamline("undo", f"{day(2)}.csv")
    assert result.out.startswith(f"items: {day(2)}.csv of {day(2)} is out; the table still has 3 rows, though")
    assert two_days.rows == ["1,a", "2,b", "3,c"]


def test_a_file_of_the_same_name_in_another_folder_is_not_taken_for_it(two_days):
    assert "no such file" in two_days.workspace.seamline("undo", f"west/{day(2)}.csv", code=2).err


def test_a_dry_run_changes_nothing(two_days):
    versions = two_days.workspace.versions()
    assert "from 3 rows to 2" in two_days.workspace.seamline("undo", f"{day(1)}.csv", "--dry-run").out
    assert two_days.workspace.versions() == versions


def test_an_undone_file_stays_out_until_it_is_corrected(two_days):
    two_days.workspace.seamline("undo", f"drops/{day(2)}.csv")
    two_days.run(2)
    two_days.drop(f"{day(2)}.csv", "1,wrong", "2,D", "4,wrong")
    two_days.run(2)
    two_days.workspace.seamline("reload", "items")
    assert two_days.rows == ["1,a", "2,b", "3,c"]
    two_days.drop(f"{day(2)}.csv", "1,right")
    two_days.run(2)
    assert two_days.rows == ["1,right", "2,b", "3,c"]


def test_redo_puts_it_back(two_days):
    rows = two_days.rows
    assert "has not been undone" in two_days.workspace.seamline("redo", f"{day(2)}.csv", code=2).err
    two_days.workspace.seamline("undo", f"{day(2)}.csv")
    assert "seamline redo" in two_days.workspace.seamline("undo", f"{day(2)}.csv", code=2).err
    two_days.workspace.seamline("redo", f"{day(2)}.csv")
    assert two_days.rows == rows


def test_undoing_a_correction_brings_back_the_earlier_version_in_todays_types(feed):
    feed.configure(f"courier: office, files: {DATED}", columns="age: string")
    for row in ("1,first,30", "1,second,31"):
        feed.drop(f"{day(1)}.csv", row, header="id,value,age")
        feed.run(1)
    feed.configure(f"courier: office, files: {DATED}", columns="age: integer")
    feed.workspace.seamline("reload", "items")
    assert "earlier version is back" in feed.workspace.seamline("undo", f"{day(1)}.csv").out
    feed.run(1)
    assert feed.workspace.rows("items", "value", "age") == [("first", 30)]
    feed.workspace.seamline("redo", f"{day(1)}.csv")
    assert feed.workspace.rows("items", "value", "age") == [("second", 31)]


def test_undoing_the_only_file_leaves_an_empty_table(feed):
    feed.configure("courier: office, files: all.csv, load: truncate")
    feed.drop("all.csv", "1,a")
    feed.run(1)
    feed.workspace.seamline("undo", "all.csv")
    assert feed.rows == []


def test_a_rewritten_parquet_folder_is_undone_whole(feed):
    feed.configure('courier: office, files: "{{day}}.parquet"')
    folder = feed.workspace.root / f"drops/{day(1)}.parquet"
    folder.mkdir()
    for version in ("old", "new"):
        for part in folder.iterdir():
            part.unlink()
        for key in "12":
            pl.DataFrame({"id": [key], "value": [version]}).write_parquet(folder / f"part-{version}-{key}.parquet")
        feed.run(1)
    feed.workspace.seamline("undo", folder.name)
    feed.run(1)
    assert feed.rows == ["1,old", "2,old"]
    feed.workspace.seamline("redo", folder.name)
    assert feed.rows == ["1,new", "2,new"]


def test_an_unclear_name_is_refused_with_the_choices(feed):
    feed.configure("courier: office, files: delta.csv")
    for number in (1, 2):
        feed.drop("delta.csv", f"1,day {number}")
        feed.run(number)
    assert f"({day(2)}, {day(1)}). Add --day" in feed.workspace.seamline("undo", "delta.csv", code=2).err
    assert "The nearest: delta.csv" in feed.workspace.seamline("undo", "detla.csv", code=2).err
    feed.workspace.seamline("undo", "delta.csv", "--day", day(2))
    feed.run(3)
    assert feed.rows == ["1,day 1"]


def test_a_folded_file_cannot_be_undone(two_days):
    two_days.workspace.seamline("maintain")
    assert "has been folded" in two_days.workspace.seamline("undo", f"{day(2)}.csv", code=1).err


def test_the_next_run_rebuilds_people_and_exports(workspace):
    workspace.configure("""
        name: test
        couriers: {office: {url: drops}}
        feeds:
          people:
            {courier: office, files: "{{day}}.csv", key: [id], columns: {id: string, email: {type: string, tag: email}}}
        destinations: {crm: {url: out}}
        exports: {all: {table: customer_360, destination: crm, path: all.csv, columns: [email]}}
    """)
    for number, email in ((1, "ann@example.org"), (2, "wrong@example.org")):
        workspace.write(f"drops/{day(number)}.csv", f"id,email\n1,{email}\n")
        workspace.run(day(number))
    workspace.seamline("undo", f"{day(2)}.csv")
    workspace.run(day(2))
    assert (workspace.root / "out/all.csv").read_text().split() == ["email", "ann@example.org"]


def test_rejected_rows_load_once_the_feed_is_fixed_though_the_drop_is_gone(feed):
    settings = f"courier: office, files: {DATED}, max_bad_rows: 60%"
    feed.configure(settings, columns="age: integer")
    for number, age in ((1, "n/a"), (2, "7")):
        file = feed.drop(f"{day(number)}.csv", f"{number}0,a,3", f"{number}1,b,{age}", header="id,value,age")
        feed.run(number)
        file.unlink()
    feed.configure(settings, columns="age: {type: integer, nulls: [n/a]}")
    assert "2 read = 2 loaded" in feed.workspace.seamline("reload", "items", "--rejected").out
    assert feed.rows == ["10,a", "11,b", "20,a", "21,b"]


@pytest.mark.parametrize("seed", range(4))
def test_any_undo_gives_the_table_as_if_the_file_had_never_come(feed, seed):
    rng, versions, undone = random.Random(seed), {}, set()
    feed.configure(INPUTS, columns="at: integer")
    for _ in range(16):
        standing = {file: [each for each in sent if id(each) not in undone] for file, sent in versions.items()}
        if rng.random() < 0.4 and (files := [file for file, sent in standing.items() if sent]):
            number, name = rng.choice(files)
            undone.add(id(standing[number, name][-1]))
            feed.workspace.seamline("undo", f"{day(number)}/{name}.csv")
        else:
            number, name = rng.randint(1, 3), rng.choice(["full_a", "delta_a", "delta_a", "delta_b"])
            rows = [*invent_rows(rng, with_deletes=name != "full_a"), (9, f"v{rng.random()}", 1)]
            versions.setdefault((number, name), []).append(rows)
            feed.drop(f"{day(number)}/{name}.csv", *(f"{k},{v},{at or ''}" for k, v, at in rows), header="id,value,at")
        feed.run(number)
        latest = {file: each for file, sent in versions.items() for each in sent if id(each) not in undone}
        assert feed.rows == model(latest, uses_updated=False)
