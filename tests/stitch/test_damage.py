"""What Stitch keeps in its state folder is made again when it is damaged, and is replaced whatever the clocks say."""

import shutil
import time

import pytest

from seamline.errors import TransientError
from seamline.lake.blocklist import blocked_cells
from seamline.privacy.erase.rebuilding import is_behind
from seamline.stitch.step import checked_condition, stitch
from tests.support.engines import messy, next_day
from tests.support.people import Crowd, Shop

ROWS = [row | {"id": f"r{number}"} for number, row in enumerate(Crowd().fill(100).rows)]
ROWS[0]["email"] = "none@none.com"


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "flipped": flip,
    "missing": lambda path: path.unlink(),
}


def state_folder(workspace):
    return workspace.root / "lake" / workspace.context().lake.table("identities").state_folder


@pytest.mark.parametrize("damage", DAMAGE)
def test_each_file_is_made_again(workspace, damage):
    shop = Shop(workspace)
    first, folder = shop.stitch(ROWS), state_folder(workspace)
    files = [*folder.glob("snapshot/*"), *folder.glob("blocked_cells/*"), folder / "quality.json"]
    assert len(files) > 15
    for name in (str(file.relative_to(folder)) for file in files):
        DAMAGE[damage](state_folder(workspace) / name)
        outcome = stitch(workspace.context())
        assert outcome.warnings == [f"every record was stitched again, as files were missing or damaged: {name}"]
        assert outcome.counts["refitted"] == name.startswith(("snapshot/model", "snapshot/counts"))
        assert shop.ids() == first
        assert ("r0", "email") in blocked_cells(workspace.context().lake.table("identities")).drop(
            "source_table"
        ).rows()
    assert stitch(workspace.context()).summary.startswith("unchanged")


@pytest.mark.parametrize("name", ["rows", "labels", "counts"])
def test_both_engines_make_it_again_on_a_night_with_changes(engines, name):
    rows = messy(600, 20, 20)
    first = engines.stitch(rows)
    flip(max(engines.lake.glob(f"state/identities/*/snapshot/{name}-*")))
    assert "damaged" in engines.stitch(next_day(rows, 5))["outcome"].warnings[0]
    last = engines.stitch(rows)
    assert len({row[:3] for row in first["identities"]} - {row[:3] for row in last["identities"]}) < 10


def test_explain_names_the_way_on(workspace):
    shop = Shop(workspace)
    shop.stitch(ROWS)
    flip(state_folder(workspace) / "snapshot/rows-00000.arrow")
    assert "seamline run --through stitch" in workspace.seamline("explain", "r1", "r2", code=1).err
    shop.stitch()
    workspace.seamline("explain", "r1", "r2")


@pytest.mark.parametrize("way_on", ["restore", "accept"])
def test_a_damaged_list_of_departed_records_is_not_taken_for_an_empty_one(workspace, way_on):
    shop, (ann, bob) = Shop(workspace), (Crowd(seed).person(id=f"r{seed}") for seed in (1, 2))
    first = shop.stitch([ann, bob])
    shop.stitch([bob])
    [file] = state_folder(workspace).glob("departed/*")
    backup = shutil.copy(file, workspace.root / "backup")
    file.write_bytes(b"")
    shop.stitch([ann, bob], code=1)
    assert file.name in shop.result.err
    if way_on == "restore":
        shutil.copy(backup, file)
    else:
        workspace.seamline("accept", "identities")
    assert (shop.stitch() == first) == (way_on == "restore")


def test_files_that_another_run_has_replaced_are_not_damaged(workspace):
    shop = Shop(workspace)
    shop.stitch(ROWS)
    lake = workspace.context().lake
    overtaken = lake.table("identities")
    shop.stitch(ROWS[1:])
    with pytest.raises(TransientError, match="another run"):
        checked_condition(lake, overtaken)


@pytest.mark.parametrize("hours", [1, 24 * 365])
def test_a_run_after_one_whose_clock_was_ahead(workspace, monkeypatch, hours):
    shop, now = Shop(workspace), time.time_ns
    first = shop.stitch(ROWS)
    shop.load(ROWS[5:])
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: now() + hours * 3600 * 10**9)
        stitch(workspace.context())
    assert not is_behind(workspace.context())
    shop.load(ROWS)
    assert is_behind(workspace.context())
    assert shop.stitch() == first
    assert not is_behind(workspace.context())
    assert list(workspace.root.glob("lake/state/identities/*/snapshot")) == [state_folder(workspace) / "snapshot"]
    assert not list(workspace.root.glob("lake/state/identities/*/departed/*"))
