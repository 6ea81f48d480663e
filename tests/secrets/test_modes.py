"""What Seamline writes on this machine is its owner's alone."""

import os
from datetime import date

import pytest

from seamline_cli.demo.example import make_drops
from tests.faults.project import DAYS, drops, project_files
from tests.faults.site import write_files


@pytest.fixture(autouse=True)
def _lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(folder):
    return [str(path.relative_to(folder)) for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077]


def test_a_lake_is_private_even_in_a_folder_that_was_there(workspace, pgp_project, pgp_key):
    write_files(workspace.root, project_files("folders", workspace.root, "http://127.0.0.1"))
    write_files(workspace.root, {"private.asc": pgp_key.private, "public.asc": pgp_key.public})
    write_files(workspace.root / "drops", dict(drops(pgp_key)))
    lake = workspace.root / "lake"
    lake.mkdir(0o777)
    for day in DAYS[:2]:
        workspace.run(day)
    assert list(lake.glob("tables/identities/_delta_log/*.json"))
    assert open_to_others(lake) == []
    workspace.seamline("maintain")
    assert open_to_others(lake) == []
    # An export is for someone else to read.
    assert (workspace.root / f"out/ads/{DAYS[0]}/loyal.csv").stat().st_mode & 0o777 == 0o666


def test_a_folder_that_everybody_shares_is_not_closed_but_what_goes_in_it_is(feed):
    lake = feed.workspace.root / "lake"
    lake.mkdir()
    lake.chmod(0o1777)
    feed.configure("courier: office, files: a.csv")
    feed.drop("a.csv", "1,x")
    feed.workspace.run(through="load")
    assert open_to_others(lake) == ["."]


def test_the_demos_private_key(tmp_path):
    make_drops(tmp_path, [date(2025, 1, 1), date(2025, 1, 2)], 50)
    assert (tmp_path / "keys/stores.asc").stat().st_mode & 0o777 == 0o600
