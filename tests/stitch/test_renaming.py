"""A feed's records keep their ids when the feed gets another name."""

from seamline.stitch.ids.renaming import rename_table
from tests.support.people import Crowd, Shop


def rename(workspace, old, new):
    """Rename the feed in the project, and load the last day's file again under that name."""
    project = workspace.root / "seamline.yaml"
    project.write_text(project.read_text().replace(f" {old}:", f" {new}:"))
    rename_table(workspace.context(), old, new)


def test_a_renamed_feeds_records_keep_their_ids(workspace):
    shop = Shop(workspace)
    first = shop.stitch(Crowd().fill(300).rows)
    changes = workspace.rows("identity_changes")
    rename(workspace, "people", "guests")
    versions = workspace.versions()
    rename_table(workspace.context(), "people", "guests")
    assert workspace.versions() == versions
    assert shop.stitch() == first
    assert set(workspace.rows("identities", "source_table")) == {("guests",)}
    assert workspace.rows("identity_changes") == changes


def test_records_that_leave_before_or_just_after_a_rename_come_back(workspace):
    shop, crowd = Shop(workspace), Crowd()
    ann, bob, cat, dan = (crowd.person(id=key) for key in "abcd")
    first = shop.stitch([ann, bob, cat, dan])
    shop.stitch([bob, cat, dan])
    rename(workspace, "people", "guests")
    rename(workspace, "guests", "visitors")
    shop.stitch([dan])
    last = shop.stitch([ann, bob, crowd.person(id="c"), dan])
    assert [key for key in first if last[key] != first[key]] == ["c"]


def test_both_engines_keep_the_model_of_renamed_sources(engines, monkeypatch):
    rows = [row | {"feed": ("web", "tills")[number % 2]} for number, row in enumerate(Crowd().fill(1500).rows)]
    rows = rows[: len(rows) // 2 * 2]  # Sources of one size go in the order of their names' hashes.
    first = engines.stitch(rows)
    before = "web"
    for name in ("site", "store"):
        monkeypatch.setattr("tests.support.engines._FEEDS", (name, "tills"))
        rename_table(engines.use("embedded"), before, name)
        engines.load([row | {"feed": row["feed"].replace("web", name)} for row in rows])
        result, before = engines.stitch(), name
        assert not result["outcome"].counts["refitted"]
        assert result["identity_changes"] == first["identity_changes"]
        assert {row[1:3] for row in result["identities"]} == {row[1:3] for row in first["identities"]}
        # The rows' new order breaks a few ties between links another way. Other weights would change most confidences.
        assert len({row[1:4] for row in result["identities"]} - {row[1:4] for row in first["identities"]}) < 20
