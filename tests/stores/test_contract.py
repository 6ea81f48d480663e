"""What every store does, on a folder, moto, Azurite, gcp-storage-emulator and OpenSSH."""

import gc
import io
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seamline.errors import ConfigError, TransientError
from tests.support.servers import store_at

LARGE = random.Random(0).randbytes(1_000_003) * 18


@pytest.fixture
def store(store_url):
    return store_at(store_url)


def paths(entries):
    return sorted(entry.path + "/" * entry.is_folder for entry in entries)


def test_an_empty_store(store):
    assert list(store.list()) == list(store.list("absent")) == list(store.walk()) == []
    assert store.stat("absent.csv") is None
    with pytest.raises(FileNotFoundError):
        store.open("absent.csv")
    with pytest.raises(FileNotFoundError):
        store.read_bytes("absent.csv")
    store.delete(["absent.csv"])


def test_listing(store):
    for path in ("a.csv", "ab.csv", "b.csv", "day/a.csv", "day/deep/b.csv", "days/c.csv"):
        store.write_bytes(path, b"123")
    assert paths(store.list()) == ["a.csv", "ab.csv", "b.csv", "day/", "days/"]
    assert paths(store.list(prefix="a")) == ["a.csv", "ab.csv"]
    assert paths(store.list("day")) == ["day/a.csv", "day/deep/"]
    assert paths(store.list("day", "de")) == ["day/deep/"]
    assert paths(store.walk("day")) == ["day/a.csv", "day/deep/b.csv"]
    assert list(store.list("a.csv")) == []
    assert store.stat("day").is_folder
    assert store.stat("da") is None
    assert list(store.list("day", "a")) == [store.stat("day/a.csv")]
    with pytest.raises(FileNotFoundError):
        store.open("day")


def test_an_empty_file_is_a_file(store):
    store.write_bytes("day/_SUCCESS", b"")
    assert [(entry.path, entry.is_folder, entry.size) for entry in store.list("day")] == [("day/_SUCCESS", False, 0)]
    assert store.read_bytes("day/_SUCCESS") == b""


def test_names_are_literal(store):
    names = ["a*.csv", "ab.csv", "[ab].csv", "a#1.csv", "a%20b.csv", "a b.csv", "a+b.csv", "a?b=1.csv", "é&'.csv"]
    folder = "x [1] #2 100%"
    for name in names:
        store.write_bytes(f"{folder}/{name}", name.encode())
    assert {entry.path: store.read_bytes(entry.path) for entry in store.walk()} == {
        f"{folder}/{name}": name.encode() for name in names
    }
    assert paths(store.list(folder, "a*")) == [f"{folder}/a*.csv"]
    store.delete([f"{folder}/a*.csv", f"{folder}/[ab].csv", f"{folder}/a#1.csv"])
    assert len(list(store.walk())) == len(names) - 3


def test_changes_by_others_show_at_once(store, store_url):
    sender = store_at(store_url)
    sender.write_bytes("a.csv", b"one")
    (before,) = store.list()
    time.sleep(1.1 if store_url.startswith("sftp") else 0.02)  # SFTP tells times in whole seconds.
    sender.write_bytes("a.csv", b"two")
    sender.write_bytes("b.csv", b"new")
    assert store.stat("a.csv").version != before.version
    assert store.read_bytes("a.csv") == b"two"
    assert paths(store.list()) == ["a.csv", "b.csv"]


@pytest.mark.parametrize(("before", "after"), [(b"one", b"two"), (b"one", b"longer"), (b"", b"one"), (b"one", b"")])
def test_a_file_is_read_as_it_was_listed_or_not_at_all(store, store_url, before, after):
    store.write_bytes("a.csv", before)
    (entry,) = store.list()
    with store.open_listed(entry) as file:
        assert file.read() == before
    is_only_newer = store_url.startswith("sftp") and len(before) == len(after)
    time.sleep(1.1 if is_only_newer else 0.02)
    store.write_bytes("a.csv", after)
    with pytest.raises(TransientError), store.open_listed(entry) as file:
        file.read()


def test_times_are_utc_in_any_zone(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        store.write_bytes("a.csv", b"1")
        times = [store.stat("a.csv").modified, next(store.list()).modified]
    time.tzset()
    for modified in times:
        assert modified.utcoffset() == timedelta()
        assert abs(modified - datetime.now(UTC)) < timedelta(minutes=30)


def test_a_large_file_appears_whole_and_can_seek(store):
    with store.create("large.bin") as file:
        file.write(LARGE[:5])
        file.write(LARGE[5:])
        assert file.tell() == len(LARGE)
        assert store.stat("large.bin") is None
    assert store.read_bytes("large.bin") == LARGE
    with store.open("large.bin") as file:
        file.seek(-7, io.SEEK_END)
        assert file.read(100) == LARGE[-7:]
        file.seek((4 << 20) - 3)
        assert file.read(10) == LARGE[(4 << 20) - 3 :][:10]
    assert paths(store.list()) == ["large.bin"]


@pytest.mark.parametrize("content", [b"new", LARGE], ids=["small", "large"])
def test_a_failed_write_leaves_the_old_file(store, content):
    def fail():
        with store.create("a.csv") as file:
            file.write(content)
            file.close()
            raise KeyError

    store.write_bytes("a.csv", b"old")
    with pytest.raises(KeyError):
        fail()
    gc.collect()
    assert paths(store.list()) == ["a.csv"]
    assert store.read_bytes("a.csv") == b"old"


def test_an_exclusive_write_keeps_the_first(store):
    store.write_bytes("a", b"first", exclusive=True)
    with pytest.raises(FileExistsError):
        store.write_bytes("a", b"second", exclusive=True)
    assert store.read_bytes("a") == b"first"


@pytest.mark.parametrize("content", [b"slow", LARGE], ids=["small", "large"])
def test_an_exclusive_write_loses_to_one_that_ends_first(store, store_url, content):
    if store_url.startswith("gs"):
        pytest.skip("the emulator ignores ifGenerationMatch")

    def race():
        with store.create("a", exclusive=True) as file:
            file.write(content)
            # Azurite takes the parts of an unfinished upload for a blob that exists.
            store.write_bytes("a", b"quick", exclusive=content is not LARGE)

    with pytest.raises(FileExistsError):
        race()
    assert [(entry.path, store.read_bytes(entry.path)) for entry in store.list()] == [("a", b"quick")]


def test_copy_and_delete(store):
    store.write_bytes("a/one", b"1")
    store.copy("a/one", "b/two")
    store.delete(["a/one"])
    store.sync()
    assert [(entry.path, store.read_bytes(entry.path)) for entry in store.walk()] == [("b/two", b"1")]
    with pytest.raises(FileNotFoundError):
        store.copy("a/one", "b/three")


def test_parquet_goes_through_its_files(store):
    table = pa.table({"n": range(1000)})
    with store.create("t.parquet") as file:
        pq.write_table(table, file)
    with store.open("t.parquet") as file:
        assert pq.ParquetFile(file).read() == table


def test_several_threads(store):
    def round_trip(number):
        store.write_bytes(f"new/folder/{number}", b"%d" % number)
        return int(store.read_bytes(f"new/folder/{number}"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(24))) == list(range(24))


@pytest.mark.parametrize("path", ["../out", "a/../../out", "/out"])
def test_paths_stay_inside_the_root(store, path):
    for attempt in (
        lambda: store.write_bytes(path, b""),
        lambda: store.open(path),
        lambda: list(store.list(path)),
        lambda: store.delete([path]),
    ):
        with pytest.raises(ConfigError, match="leads outside"):
            attempt()
