import pytest

from tests.support.feeds import DATED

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
