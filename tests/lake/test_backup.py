"""Backing up and restoring as docs/backup.md says, and what becomes of erasures."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.support.traces import traces


def flip_a_hash(file):
    first = np.load(file)["hashes_of_form_2"][0]
    file.write_bytes(file.read_bytes().replace(first.tobytes(), (first ^ np.uint64(1)).tobytes()))


HASH_DAMAGE = {
    "file lost": lambda file: file.unlink(),
    "file emptied": lambda file: file.write_bytes(b""),
    "bit flipped": flip_a_hash,
    "hashes lost": lambda file: shutil.rmtree(file.parent),
    "folder lost": lambda file: shutil.rmtree(file.parent.parent),
}


def test_a_restored_lake_catches_up_with_the_same_ids(acme):
    subprocess.run(["tar", "-cf", "backup.tar", "lake"], check=True)
    acme.night(3, "eli", stopping=["bob"])
    ids = acme.ids
    acme.lake.rename(acme.root / "lake.damaged")
    subprocess.run(["tar", "-xpf", "backup.tar"], check=True)
    acme.seamline("verify")
    acme.seamline("run", "--from", "2025-01-03", "--to", "2025-01-03")
    assert acme.ids == ids
    assert ("bob@mail.org", True) in acme.workspace.rows("customer_360", "email", "email_opted_out")


@pytest.mark.parametrize("damage", HASH_DAMAGE)
def test_lost_erasure_hashes_stop_everything_until_they_are_back(acme, damage):
    acme.forget("ann")
    backup = acme.back_up()
    shutil.rmtree(acme.root / ".seamline")
    HASH_DAMAGE[damage](next(acme.lake.glob("erasures/hashes/*.finished")))
    before = acme.files()
    assert "Copy `erasures/` from a backup" in acme.night(3, "ann", code=1).err
    assert "could load again" in acme.seamline("verify", code=1).out
    acme.seamline("maintain", code=1)
    acme.seamline("repair", code=1)
    acme.forget("bob", code=1)
    assert acme.files() == before
    shutil.rmtree(acme.lake / "erasures", ignore_errors=True)
    shutil.copytree(backup / "erasures", acme.lake / "erasures")
    acme.night(3, "ann")
    assert acme.sent(3) == ["bob", "dee"]


def test_hashes_from_before_the_last_erasure_are_not_enough(acme):
    acme.forget("ann")
    backup = acme.back_up()
    acme.forget("bob")
    shutil.rmtree(acme.lake / "erasures")
    shutil.copytree(backup / "erasures", acme.lake / "erasures")
    assert "hashes of erased people are missing" in acme.night(3, "bob", code=1).err


@pytest.mark.parametrize("earlier", [[], ["dee"]])
def test_erasures_since_the_backup_are_carried_out_again_from_their_hashes(acme, earlier):
    for person in earlier:
        acme.forget(person)
    backup = acme.back_up()
    acme.forget("ann")
    newest = acme.back_up("newest")
    acme.restore(backup)
    assert "lacks erasures that this project has made" in acme.night(3, "eli", code=1).err
    shutil.copytree(newest / "erasures", acme.lake / "erasures", dirs_exist_ok=True)
    assert "carried out again" in acme.night(3, "eli").err
    assert acme.workspace.rows("customer_360", "email") == [
        (f"{each}@mail.org",) for each in ("bob", "cy", "dee", "eli") if each not in earlier
    ]
    assert traces(acme.lake, ["ann@mail.org", "Ann Lee"]) == {}
    assert "carried out again" not in acme.night(4, "ann").err
    assert "ann" not in acme.sent(4)


def test_without_their_hashes_they_are_repeated_by_hand(acme):
    backup = acme.back_up()
    acme.forget("ann")
    acme.restore(backup)
    assert "seamline adopt-lake" in acme.night(3, "eli", code=1).err
    acme.seamline("adopt-lake")
    acme.forget("ann")
    acme.night(3, "ann", "eli")
    assert acme.sent(3) == ["bob", "dee", "eli"]


def test_a_dry_run_leaves_the_projects_note_alone(acme):
    note = (acme.root / ".seamline/lakes.json").read_bytes()
    acme.workspace.run("2025-01-02", "--dry-run")
    assert (acme.root / ".seamline/lakes.json").read_bytes() == note
