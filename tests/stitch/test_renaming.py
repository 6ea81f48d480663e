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
