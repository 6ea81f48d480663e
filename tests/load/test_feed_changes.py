import pytest

from tests.support.feeds import DATED, today

SETTINGS = f"courier: office, files: {DATED}"


@pytest.fixture
def loaded(feed):
    feed.configure(SETTINGS, columns="code: integer")
    feed.drop("2025-01-01.csv", "1,a,007,red", "2,a,008,blue", header="id,value,code,colour")
    assert "does not declare them: colour" in feed.run(1).err
    return feed


def test_a_new_column_is_added_without_a_reload_and_filled_by_one(loaded):
    loaded.configure(SETTINGS, columns="code: integer, colour: string")
    loaded.drop("2025-01-02.csv", "2,b,8,green", header="id,value,code,colour")
    loaded.run(2)
    assert loaded.workspace.rows("items", "id", "colour") == [("1", None), ("2", "green")]
    loaded.workspace.seamline("reload", "items")
    assert loaded.workspace.rows("items", "id", "colour") == [("1", "red"), ("2", "green")]


def test_a_column_that_is_no_longer_declared_leaves_the_table(loaded):
    loaded.configure(SETTINGS)
    loaded.run(1)
    assert loaded.workspace.rows("items") == [{"id": "1", "value": "a"}, {"id": "2", "value": "a"}]


def test_a_changed_type_asks_for_a_reload_which_needs_no_drop(loaded):
    loaded.configure(SETTINGS, columns="code: string")
    assert "the type of `code` changed" in loaded.run(1, code=2).err
    (loaded.workspace.root / "drops/2025-01-01.csv").unlink()
    loaded.workspace.seamline("reload", "items")
    assert loaded.workspace.rows("items", "code") == [("007",), ("008",)]
    loaded.run(1)


def test_a_changed_key_asks_for_a_reload(loaded):
    loaded.configure(SETTINGS, columns="code: integer", key="key: [value]")
    assert "seamline reload items" in loaded.run(1, code=2).err
    loaded.workspace.seamline("reload", "items")
    assert loaded.rows == ["2,a"]


def test_only_an_added_column_suggests_a_reload(loaded):
    loaded.configure(SETTINGS)
    assert "reload" not in loaded.run(1).err
    loaded.configure(SETTINGS, columns="colour: string")
    assert "seamline reload items" in loaded.run(1).err


def rename_courier(feed):
    feed.workspace.configure((feed.workspace.root / "seamline.yaml").read_text().replace("office", "depot"))


def test_a_renamed_courier_doubles_no_rows(feed):
    feed.configure("courier: office, files: '*.csv', load: append", key="")
    feed.drop("same.csv", "1,a")
    feed.drop("2025-01-01.csv", "2,wrong")
    feed.run(1)
    rename_courier(feed)
    feed.drop("2025-01-01.csv", "2,right")
    feed.run(2)
    assert feed.rows == ["1,a", "2,right"]
    feed.workspace.seamline("reload", "items")
    assert "fetch items: nothing new" in feed.run(3).err
    assert feed.rows == ["1,a", "2,right"]


@pytest.mark.parametrize("renamed", [False, True])
def test_a_waiting_file_follows_its_input(feed, renamed):
    other = "{courier: office, files: other.csv, required: false}"
    delta = "{courier: office, files: delta.csv, delete: {value: D}}"
    feed.configure(f"inputs: [{other}, {delta}]", columns="at: integer")
    feed.drop("delta.csv", "1,a,1.5", "2,D,", header="id,value,at")
    feed.run(1, code=1)
    feed.configure(f"inputs: [{delta}, {other}]", columns="at: float")
    if renamed:
        rename_courier(feed)
    feed.run(1)
    assert feed.rows == ["1,a"]


def test_a_waiting_file_whose_input_has_gone_is_reported(feed):
    feed.configure("inputs: [{courier: office, files: a.csv}, {courier: office, files: b.csv}]")
    feed.drop("a.csv", "1,a")
    feed.drop("b.csv", "x", header="something else")
    feed.run(1, code=1)
    feed.configure("courier: office, files: a.csv")
    assert "b.csv has not loaded, and its input has left the feed" in feed.run(2).err
    assert feed.rows == ["1,a"]


def test_inputs_that_differ_only_in_their_weekdays_keep_their_own_files(feed):
    full = f"{{courier: office, files: {DATED}, load: truncate, days: wed}}"
    delta = f"{{courier: office, files: {DATED}, days: thu}}"
    feed.configure(f"inputs: [{full}, {delta}]")
    for number in (1, 2):
        feed.drop(f"2025-01-0{number}.csv", f"{number},a")
        feed.run(number)
    feed.configure(f"inputs: [{delta}, {full}]")
    feed.workspace.seamline("reload", "items")
    assert feed.rows == ["1,a", "2,a"]


def test_a_reload_applies_a_changed_load(feed):
    feed.configure(SETTINGS)
    for number in (1, 2):
        feed.drop(f"2025-01-0{number}.csv", f"{number},a")
        feed.run(number)
    for load, rows in (("truncate", ["2,a"]), ("upsert", ["1,a", "2,a"])):
        feed.configure(f"{SETTINGS}, load: {load}")
        feed.workspace.seamline("reload", "items")
        assert feed.rows == rows


def test_overtaken_snapshots_stop_neither_a_reload_nor_a_fold(feed):
    feed.configure(f"{SETTINGS}, load: truncate", columns="code: string")
    for day, code in (("2025-01-01", "not a number"), (today(), "7")):
        feed.drop(f"{day}.csv", f"1,a,{code}", header="id,value,code")
        feed.workspace.run(day)
    feed.configure(f"{SETTINGS}, load: truncate", columns="code: integer")
    feed.workspace.seamline("reload", "items")
    assert "folded the history of 1 file" in feed.workspace.seamline("maintain").out
    assert feed.workspace.rows("items", "code") == [(7,)]
