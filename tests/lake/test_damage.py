"""A damaged table is rebuilt, or stops the run with a way on that works."""

import shutil
import tarfile
import time
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from seamline.config.plan import Step
from seamline.lake.catalog import move_entry
from seamline.lake.parts import DamageError, PartWriter, check_part
from seamline.runner.steps import run_step
from seamline.stores.folder import FolderStore
from tests.lake.conftest import Acme

EVERYONE = ["ann", "bob", "dee", "eli"]
WRITERS = [("maintain",), ("prune", "--yes"), ("forget", "--email", "ann@mail.org", "--yes"), ("reload", "customers")]


def commits(table):
    return sorted(table.glob("_delta_log/*.json"))


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 1
    file.write_bytes(content)


LOG_DAMAGE = {
    "log lost": lambda table: shutil.rmtree(table / "_delta_log"),
    "log emptied": lambda table: [file.write_bytes(b"") for file in commits(table)],
    "first commit lost": lambda table: commits(table)[0].unlink(),
    "last commit lost": lambda table: commits(table)[-1].unlink(),
    "last commit emptied": lambda table: commits(table)[-1].write_bytes(b""),
    "last commit cut": lambda table: commits(table)[-1].write_bytes(commits(table)[-1].read_bytes()[:-30]),
}
ROW_DAMAGE = {
    "folder lost": shutil.rmtree,
    "parts lost": lambda table: [file.unlink() for file in table.glob("*.parquet")],
    "parts emptied": lambda table: [file.write_bytes(b"") for file in table.glob("*.parquet")],
    "bit flipped": lambda table: [flip(file) for file in table.glob("*.parquet")],
}
DAMAGE = LOG_DAMAGE | ROW_DAMAGE
EDITS = {
    "delete": lambda delta: delta.delete(),
    "update": lambda delta: delta.update({delta.schema().fields[1].name: "'x'"}),
    "append": lambda delta: write_deltalake(delta, delta.to_pyarrow_table(engine="datafusion"), mode="append"),
    "restore": lambda delta: delta.restore(0),
}


def assert_everything_stops(acme, name):
    before = acme.files()
    assert name in acme.seamline("verify", code=1).out
    for command in WRITERS:
        assert name in acme.seamline(*command, code=1).err
    assert acme.files() == before
    error = acme.night(3, "eli", code=1).err
    assert name in error
    assert acme.sent(3) is None
    return error


def assert_goes_on(acme, ids):
    result = acme.night(3, "eli")
    assert acme.sent(3) == EVERYONE
    assert ids < acme.ids
    assert "whole" in acme.seamline("verify").out
    return result


@pytest.mark.parametrize("table", ["customers", "customer_360"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_what_can_be_derived_is_rebuilt_and_the_run_says_so(acme, table, damage):
    ids = acme.ids
    DAMAGE[damage](acme.lake / "tables" / table)
    before = acme.files()
    assert table in acme.seamline("verify", code=1).out
    assert "seamline repair" in acme.seamline("maintain", code=1).err
    assert acme.files() == before
    assert f"warning: rebuilt `{table}`" in assert_goes_on(acme, ids).err


@pytest.mark.parametrize("damage", ["log lost", "folder lost", "bit flipped"])
def test_a_night_with_nothing_new_rebuilds_them_too(acme, damage):
    names = ["customers", "person_keys", "consent", "customer_360", "everyone"]
    before = {name: acme.workspace.rows(name) for name in names}
    for name in names:
        DAMAGE[damage](acme.lake / "tables" / name)
    assert acme.workspace.run("2025-01-02").err.count("warning: rebuilt") == len(names)
    assert {name: acme.workspace.rows(name) for name in names} == before
    acme.seamline("verify")


def test_a_derived_table_that_has_lost_its_state_is_rebuilt(acme):
    for name in ("customer_360", "households"):
        shutil.rmtree(acme.lake / "state" / name)
    assert assert_goes_on(acme, acme.ids).err.count("warning: rebuilt") == 2


def test_a_bit_that_flips_between_the_refresh_and_the_export_is_not_sent(acme):
    acme.workspace.write("drops/2025-01-03.csv", "id,name,email,stop\neli,Eli Novak,eli@mail.org,false")
    acme.workspace.run("2025-01-03", through="refresh")
    ROW_DAMAGE["bit flipped"](acme.lake / "tables/everyone")
    [warning] = run_step(acme.workspace.context("2025-01-03"), Step("export", "mail")).warnings
    assert warning.startswith("rebuilt `everyone`")
    assert acme.sent(3) == EVERYONE


@pytest.mark.parametrize("table", ["identities", "consent_statements"])
@pytest.mark.parametrize("damage", ["log lost", "log emptied", "last commit lost"])
def test_the_log_of_what_cannot_be_derived_is_written_again_when_asked(acme, table, damage):
    ids = acme.ids
    DAMAGE[damage](acme.lake / "tables" / table)
    assert "Run `seamline repair`" in assert_everything_stops(acme, table)
    assert f"rebuilt `{table}`" in acme.seamline("repair").out
    assert_goes_on(acme, ids)


@pytest.mark.parametrize("table", ["identities", "consent_statements"])
@pytest.mark.parametrize("damage", ["folder lost", "parts lost", "bit flipped"])
def test_the_rows_of_what_cannot_be_derived_need_a_backup(acme, table, damage):
    ids, backup = acme.ids, acme.back_up()
    DAMAGE[damage](acme.lake / "tables" / table)
    assert "restore the whole lake from a backup" in assert_everything_stops(acme, table)
    assert "Nothing else in the lake can give it" in acme.seamline("repair", code=1).err
    acme.restore(backup)
    assert_goes_on(acme, ids)


@pytest.mark.parametrize("table", ["identities", "customers"])
def test_a_table_that_is_lost_with_its_state_is_not_taken_for_a_new_one(acme, table):
    for area in ("tables", "state"):
        shutil.rmtree(acme.lake / area / table)
    assert "restore the whole lake from a backup" in assert_everything_stops(acme, table)


def test_an_emptied_ledger_stops_the_run(acme):
    for ledger in acme.lake.glob("state/customers/*/ledger.json.gz"):
        ledger.write_bytes(b"")
    assert "restore the whole lake from a backup" in assert_everything_stops(acme, "customers")


def test_a_feed_is_not_rebuilt_from_files_that_are_damaged_too(acme):
    for file in [*acme.lake.glob("history/**/*.parquet"), *acme.lake.glob("landed/customers/*")]:
        flip(file)
    assert "landed copy" in acme.seamline("verify", code=1).out
    assert "restore the whole lake from a backup" in assert_everything_stops(acme, "customers")


def test_repair_reads_lost_history_again_from_the_landed_files(acme):
    shutil.rmtree(acme.lake / "history")
    assert "history/customers" in acme.seamline("verify", code=1).out
    assert "history/customers" in acme.seamline("maintain", code=1).err
    acme.seamline("repair")
    acme.seamline("undo", "2025-01-02.csv")
    assert acme.workspace.rows("customers", "id", "stop") == [("ann", False), ("bob", False), ("cy", False)]


def test_a_rebuilt_feed_holds_nobody_who_was_erased(acme):
    acme.forget("ann")
    shutil.rmtree(acme.lake / "tables/customers")
    acme.night(3, "ann", "eli")
    assert acme.workspace.rows("customers", "id") == [("bob",), ("cy",), ("dee",), ("eli",)]


@pytest.mark.parametrize("table", ["customers", "identities", "customer_360"])
@pytest.mark.parametrize("edit", EDITS)
def test_another_tools_edit_stops_the_run_until_it_is_taken_back(acme, table, edit):
    ids = acme.ids
    EDITS[edit](acme.workspace.delta(table))
    assert "another tool has changed" in assert_everything_stops(acme, table)
    acme.seamline("repair")
    assert_goes_on(acme, ids)


def test_another_tools_compaction_and_vacuum_are_no_damage(acme):
    delta = acme.workspace.delta("customers")
    assert delta.optimize.compact()["numFilesRemoved"] == 2
    delta.vacuum(0, dry_run=False, enforce_retention_duration=False)
    delta.create_checkpoint()
    acme.seamline("verify")
    assert "warning" not in assert_goes_on(acme, acme.ids).err


def test_a_lost_catalog_is_written_again(acme):
    shutil.rmtree(acme.lake / "catalog")
    assert "warning" not in assert_goes_on(acme, acme.ids).err
    LOG_DAMAGE["last commit lost"](acme.lake / "tables/identities")
    assert "lost commits" in acme.seamline("verify", code=1).out


def test_prune_deletes_a_damaged_table_that_has_left_the_project(acme):
    extra = acme.workspace.write("sql/segments/extra.sql", "SELECT email FROM customer_360")
    acme.night(3, "eli")
    extra.unlink()
    shutil.rmtree(acme.lake / "tables/extra")
    acme.forget("ann", code=1)
    assert "seamline prune" in acme.seamline("repair", code=1).err
    acme.seamline("prune", "--yes")
    acme.seamline("verify")
    assert not list(acme.lake.glob("**/extra*"))


def test_a_tables_entry_moves_with_its_folders(acme):
    lake, rows = acme.workspace.context().lake, acme.workspace.rows("everyone")
    for area in ("tables", "state"):
        (acme.lake / area / "everyone").rename(acme.lake / area / "all")
    move_entry(lake.store, "everyone", "all")
    assert not lake.table("everyone").exists
    assert lake.table("all").rows == len(rows)
    LOG_DAMAGE["last commit lost"](acme.lake / "tables/all")
    with pytest.raises(DamageError, match="lost commits"):
        lake.table("all")


def test_every_flipped_bit_of_a_part_that_can_change_a_row_is_noticed(tmp_path):
    store, rows = FolderStore(tmp_path), pa.table({"email": ["ann@mail.org", "bob@mail.org"]})
    with PartWriter(store, "parts", rows.schema) as writer:
        writer.write(rows)
    [part] = writer.parts
    file, unnoticed = tmp_path / part.path, []
    content = file.read_bytes()
    assert pq.read_table(file).equals(rows)
    for place in range(len(content)):
        file.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            check_part(store, part, thoroughly=True)
        except DamageError:
            continue
        unnoticed.append(content[place])
        assert pl.read_parquet(file).equals(pl.DataFrame(rows))
    assert bytes(unnoticed) == b"SEAMLINE"


class TestALakeOfTheFirstRelease:
    @pytest.fixture
    def old(self, workspace):
        with tarfile.open(Path(__file__).with_name("releases") / "0.1.0.tar.gz") as archive:
            archive.extractall(workspace.root, filter="data")
        return workspace

    def test_it_is_whole(self, old):
        assert "whole" in old.seamline("verify").out

    @pytest.mark.parametrize("lost", ["tables/identities", "tables/customers/_delta_log", "erasures/hashes"])
    def test_a_loss_shows_without_a_catalog(self, old, lost):
        shutil.rmtree(old.root / "lake" / lost)
        assert lost in old.seamline("verify", code=1).out
        assert lost in old.seamline("maintain", code=1).err

    def test_another_tools_edit_of_a_feed_is_taken_back(self, old):
        rows = old.rows("customers")
        old.delta("customers").delete()
        assert "another tool" in old.seamline("maintain", code=1).err
        old.seamline("repair")
        assert old.rows("customers") == rows


def test_verify_names_each_damaged_file_outside_the_tables(acme):
    patterns = ["exports/mail/*/recipients/*.parquet", "exports/mail/*/days/*", "state/identities/*/snapshot/memo.json"]
    files = [next(acme.lake.glob(pattern)) for pattern in patterns]
    for file in files:
        file.write_bytes(file.read_bytes()[:-1])
    result = acme.seamline("verify", code=1)
    assert sorted(line.partition(": ")[0] for line in result.out.splitlines()) == sorted(map(str, files))
    assert "3 problems" in result.err


@pytest.mark.server
def test_in_a_bucket_only_a_file_that_was_replaced_is_downloaded_to_be_checked(workspace, s3_url, monkeypatch):
    acme = Acme(workspace)
    acme.edit("name: acme", f'name: acme\nlake: "{s3_url}"')
    acme.night(1, "ann", "bob")
    lake = workspace.context().lake
    with monkeypatch.context() as patch:
        patch.setattr("seamline.lake.table.check_part", lambda *_, **__: pytest.fail("it was downloaded"))
        [part] = lake.table("customers").parts
    content = bytearray(lake.store.read_bytes(part.path))
    content[20] ^= 1
    lake.store.write_bytes(part.path, bytes(content))
    lake.store.delete_folder("tables/customer_360/_delta_log")
    assert len(acme.seamline("verify", code=1).out.splitlines()) == 2
    assert acme.night(2, "dee").err.count("warning: rebuilt") == 2
    assert acme.sent(2) == ["ann", "bob", "dee"]
    acme.seamline("verify")


def test_a_sensor_rebuilds_the_table_that_it_has_to_read(acme):
    from seamline_airflow.sensors import FileDropSensor

    acme.edit("{url: drops}", "{url: drops, wait: 1h}")
    acme.workspace.write("drops/2025-01-03.csv", "id,name,email,stop")
    rows = acme.workspace.rows("customers")
    shutil.rmtree(acme.lake / "tables/customers/_delta_log")
    sensor = FileDropSensor(task_id="wait", project=acme.root, feed="customers", courier="office")
    sensor._defer_if_late(replace(acme.workspace.context("2025-01-03"), waiting_since=time.time()))
    assert acme.workspace.rows("customers") == rows
