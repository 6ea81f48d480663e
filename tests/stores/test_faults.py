"""Stores that are big, broken, slow or fussy."""

import errno
import gzip
import os
import random
import resource
import socket
import threading
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
import requests

from seamline.errors import ConfigError, TransientError
from seamline.lake.parts import PartWriter
from tests.support.proxy import http_proxy
from tests.support.servers import REMOTE_KINDS, store_at

CONTENT = random.Random(0).randbytes(1_000_003) * 20


class Relay:
    """Passes connections on to a local port, and falls silent once `allowance` bytes have gone by."""

    def __init__(self, port):
        self.allowance = float("inf")
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._sockets[0].getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = [self._sockets[0].accept()[0], socket.create_connection(("127.0.0.1", port))]
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass_on, args=(*pair, ends[1]), daemon=True).start()

    def _pass_on(self, source, target, server):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.allowance > 0:
                self.allowance -= len(data)
                target.sendall(data)
            if self.allowance > 0:
                target.shutdown(socket.SHUT_WR)
        # Only the client is left waiting, since an emulator may serve one request at a time.
        if self.allowance <= 0:
            with suppress(OSError), server:
                server.shutdown(socket.SHUT_RDWR)

    def close(self):
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


@pytest.fixture(params=REMOTE_KINDS)
def kind(request):
    return request.param


@pytest.fixture
def url(kind, request):
    return request.getfixturevalue(f"{kind}_url")


def test_a_stall_times_out_and_the_store_recovers(kind, url, request, monkeypatch):
    store_at(url).write_bytes("large", CONTENT)
    store_at(url).write_bytes("small", b"1")
    server, variable = request.getfixturevalue(f"{kind}_server"), f"AIRFLOW_CONN_{kind.upper()}"
    relay = Relay(server.port)
    request.addfinalizer(relay.close)
    relayed = (
        os.environ[variable].replace(f":{server.port}", f":{relay.port}").replace(f" {server.port}", f" {relay.port}")
    )
    monkeypatch.setenv(variable, relayed.replace('"extra": {', '"extra": {"request_timeout": 3, ').replace(", }", "}"))
    store = store_at(url)
    relay.allowance = 1_000_000
    with pytest.raises(TransientError, match=r"/large: cannot read this: the server stopped answering"):
        store.read_bytes("large")
    relay.allowance = float("inf")
    assert store.read_bytes("small") == b"1"


@pytest.mark.server
def test_polars_gives_up_a_stalled_request_as_soon_as_the_store_would(s3_url, s3_server, set_connection):
    rows, has_read, stalls = pl.DataFrame({"n": [1]}), threading.Event(), []
    with PartWriter(store_at(s3_url), "parts", rows.to_arrow().schema) as writer:
        writer.write(rows)

    def stall_once(_):
        if not stalls:
            stalls.append("begun")
            has_read.wait(120)
            stalls.append("ended")

    with http_proxy(s3_server.port, stall_once) as port:
        set_connection("s3", s3_server.connection, endpoint_url=f"http://127.0.0.1:{port}", request_timeout=3)
        store = store_at(s3_url)
        frames = pl.scan_parquet(store.uri(writer.parts[0].path), storage_options=store.engine_options())
        assert frames.collect().equals(rows)
        assert stalls == ["begun"]
        has_read.set()


@pytest.mark.server
def test_a_reply_from_s3_that_breaks_off_is_asked_for_again(s3_url, s3_server, set_connection):
    store_at(s3_url).write_bytes("a", CONTENT[:1000])
    fates = iter(["reply cut"])
    with http_proxy(s3_server.port, lambda _: next(fates, None)) as port:
        set_connection("s3", s3_server.connection, endpoint_url=f"http://127.0.0.1:{port}")
        assert store_at(s3_url).read_bytes("a") == CONTENT[:1000]


def test_a_file_replaced_during_a_read_is_never_a_mix(url):
    store = store_at(url)
    store.write_bytes("a", CONTENT)
    with store.open("a") as file:
        file.read(10)
        store.write_bytes("a", CONTENT[::-1] + b"!")
        with pytest.raises(TransientError, match="changed while it was being read"):
            file.read()


def test_every_page_is_listed(url, monkeypatch):
    for module in ("remote", "buckets", "sftp"):
        monkeypatch.setattr(f"seamline.stores.{module}.PAGE", 4)
    names = [f"{number:02}.csv" for number in range(13)]
    store = store_at(url)
    for name in names:
        store.write_bytes(name, b"1")
    assert sorted(entry.path for entry in store.list()) == names


@pytest.mark.server
def test_more_keys_than_s3_lists_at_once(s3_url, s3_server):
    for number in range(1001):
        requests.put(f"{s3_server.url}/{s3_url.partition('@')[2]}/{number}").raise_for_status()
    assert sorted(int(entry.path) for entry in store_at(s3_url).list()) == list(range(1001))


@pytest.mark.server
@pytest.mark.parametrize("kind", ["s3", "azure", "gcs"])
def test_a_missing_bucket_is_not_an_empty_one(url):
    store = store_at(url.replace("@bucket-", "@absent-"))
    for attempt in (lambda path: list(store.list(path)), store.stat, store.open, store.read_bytes):
        with pytest.raises(ConfigError, match=r"@absent-.*no bucket or container named `absent-"):
            attempt("a")
    if not url.startswith("gs"):  # The emulator takes an upload to any bucket.
        with pytest.raises(ConfigError, match=r"bucket or folder does not exist|ContainerNotFound"):
            store.write_bytes("a", b"1")


@pytest.mark.server
def test_azure_folder_stubs_are_folders_and_empty_blobs_are_files(azure_url, azure_container):
    azure_container.upload_blob("root/day", b"", metadata={"hdi_isfolder": "true"})
    azure_container.upload_blob("root/bare", b"", metadata={"hdi_isfolder": "true"})
    for name in ("day/", "day/_SUCCESS", "day/empty.csv"):
        azure_container.upload_blob(f"root/{name}", b"")
    store = store_at(azure_url)
    assert sorted(entry[:2] for entry in store.list()) == [("bare", True), ("day", True)]
    assert sorted(entry.path for entry in store.walk()) == ["day/_SUCCESS", "day/empty.csv"]
    assert store.stat("bare").is_folder


@pytest.mark.server
def test_a_blob_marked_as_gzip_is_read_as_stored(azure_url, azure_container):
    from azure.storage.blob import ContentSettings

    packed = gzip.compress(CONTENT[:5_000_000], 0)
    azure_container.upload_blob("root/a.gz", packed, content_settings=ContentSettings(content_encoding="gzip"))
    assert store_at(azure_url).read_bytes("a.gz") == packed


@pytest.mark.server
def test_s3_folder_stubs_are_folders(s3_url, s3_server):
    for key in ("", "day/", "day/a.csv"):
        requests.put(f"{s3_server.url}/{s3_url.partition('@')[2]}/{key}").raise_for_status()
    assert [entry.path for entry in store_at(s3_url).walk()] == ["day/a.csv"]


@pytest.mark.server
class TestSftp:
    def test_without_prefetch(self, sftp_url, sftp_server, set_connection):
        set_connection("sftp", sftp_server.connection, prefetch=False)
        store = store_at(sftp_url)
        store.write_bytes("a", CONTENT[:3_000_000])
        assert store.read_bytes("a") == CONTENT[:3_000_000]

    def test_links_and_the_home_folder(self, sftp_url, tmp_path, tmp_path_factory):
        (tmp_path / "real.csv").write_bytes(b"123")
        (tmp_path / "sftp/link.csv").symlink_to(tmp_path / "real.csv")
        (tmp_path / "sftp/broken.csv").symlink_to(tmp_path / "absent")
        store = store_at(f"sftp://sftp@/~/{tmp_path.relative_to(tmp_path_factory.getbasetemp())}/sftp")
        assert [(entry.path, entry.size) for entry in store.list()] == [("link.csv", 3)]
        store.write_bytes("new/a", b"1")
        assert [entry.path for entry in store.walk("new")] == ["new/a"]

    def test_a_read_only_account(self, sftp_url, sftp_server, set_connection):
        set_connection("sftp", {**sftp_server.connection, "login": "reader"})
        with pytest.raises(ConfigError, match=r"sftp://sftp@/.*/a: cannot write this: access was refused"):
            store_at(sftp_url).write_bytes("a", b"1")

    def test_a_server_that_forbids_renaming(self, sftp_url, sftp_server, set_connection, tmp_path):
        set_connection("sftp", {**sftp_server.connection, "login": "norename"})
        with pytest.raises(ConfigError, match="rename: false"):
            store_at(sftp_url).write_bytes("a", b"1")
        store_at(sftp_url, rename=False).write_bytes("b", b"2")
        assert {path.name: path.read_bytes() for path in (tmp_path / "sftp").iterdir()} == {"b": b"2"}

    def test_a_server_whose_rename_never_replaces(self, sftp_url, sftp_server, set_connection):
        set_connection("sftp", {**sftp_server.connection, "login": "plain"})
        store = store_at(sftp_url)
        store.write_bytes("a", b"old")
        store.write_bytes("a", b"new")
        assert [store.read_bytes(entry.path) for entry in store.list()] == [b"new"]

    def test_a_partner_that_takes_uploads_away_at_once(self, sftp_url, tmp_path):
        def deliver(**options):
            with store_at(sftp_url, **options).create("a.csv") as file:
                file.write(b"rows")
                (upload,) = (tmp_path / "sftp").iterdir()
                upload.rename(tmp_path / upload.name)

        deliver(rename=False)
        assert (tmp_path / "a.csv").read_bytes() == b"rows"
        with pytest.raises(ConfigError, match=r"took the upload away.*rename: false"):
            deliver()


class TestFolder:
    @pytest.mark.parametrize("size", [2000, 2_000_000])
    def test_running_out_of_room(self, folder_url, size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(TransientError, match=r"folder/a: cannot write this.*Free some space"):
                store_at(folder_url).write_bytes("a", CONTENT[:size])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert list(Path(folder_url).iterdir()) == []

    def test_a_folder_that_may_not_be_read_is_not_an_empty_one(self, folder_url, monkeypatch):
        def refuse(path):  # Permissions do not bind root, which may be running the tests.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

        with monkeypatch.context() as patch:
            patch.setattr(os, "listdir", refuse)
            with pytest.raises(ConfigError, match="folder: cannot list this: Permission denied"):
                list(store_at(folder_url).list())

    def test_files_and_their_folders_are_flushed_once(self, folder_url, monkeypatch):
        def flushed(**options):
            inodes = set()
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", lambda descriptor: inodes.add(os.fstat(descriptor).st_ino))
                store.sync(**options)
            return {path for path in ("", "a", "a/1", "b", "b/1") if Path(folder_url, path).stat().st_ino in inodes}

        store = store_at(folder_url)
        store.write_bytes("a/1", b"")
        store.write_bytes("b/1", b"")
        assert flushed(skip=("b/",)) == {"", "a", "a/1"}
        assert flushed() == {"", "b", "b/1"}
        assert flushed() == set()

    def test_something_in_the_way(self, folder_url):
        store = store_at(folder_url)
        store.write_bytes("day/a", b"1")
        for path in ("day", "day/a/b"):
            with pytest.raises(ConfigError, match="move what is in its way"):
                store.write_bytes(path, b"2")
        assert [entry.path for entry in store.walk()] == ["day/a"]

    def test_pipes_and_broken_links_are_not_files(self, folder_url):
        os.mkfifo(f"{folder_url}/pipe.csv")
        Path(folder_url, "loop.csv").symlink_to("loop.csv")
        assert list(store_at(folder_url).list()) == []
