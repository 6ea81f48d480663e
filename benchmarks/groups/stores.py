"""Each kind of store as a courier, a destination and the lake, beside its fsspec client. The servers are local."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl
import requests
from fsspec import AbstractFileSystem, filesystem
from harness import emptied

from groups.bench import Bench, Pair, Worker
from groups.bookings import as_csv, bookings
from groups.projects import day, drop_folder, load_bookings, set_connection, steps, write_project
from seamline.config.locations import Location
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.connections.lookup import find_connection
from tests.support import servers

_ROWS = 30_000
_BUCKET = "bucket"


@contextmanager
def _folder(home: Path) -> Iterator[Location]:
    yield Location("file", str(home))


@contextmanager
def _s3(home: Path) -> Iterator[Location]:
    with servers.serving_s3(home) as server:
        set_connection("store", server.connection)
        requests.put(f"{server.url}/{_BUCKET}").raise_for_status()
        yield Location("s3", _BUCKET, "store")


@contextmanager
def _azure(home: Path) -> Iterator[Location]:
    with servers.serving_azure(home) as server:
        set_connection("store", server.connection)
        _client(place := Location("abfs", _BUCKET, "store")).mkdir(_BUCKET)
        yield place


@contextmanager
def _gcs(home: Path) -> Iterator[Location]:
    with servers.serving_gcs(home) as server:
        set_connection("store", server.connection)
        requests.post(f"{server.url}/storage/v1/b?project=test", json={"name": _BUCKET}).raise_for_status()
        yield Location("gs", _BUCKET, "store")


@contextmanager
def _sftp(home: Path) -> Iterator[Location]:
    with servers.serving_sftp(home) as server:
        set_connection("store", server.connection)
        yield Location("sftp", str(home), "store")


_STORES = {"a folder": _folder, "S3": _s3, "Azure": _azure, "GCS": _gcs, "SFTP": _sftp}
_CAN_HOLD_A_LAKE = ("s3", "abfs")


def _client(place: Location) -> AbstractFileSystem:
    """fsspec's client for the same server."""
    if place.scheme == "file":
        return filesystem("file")
    found = find_connection(place.connection)
    extra = json.loads(found.extra or "{}")
    fresh = {"skip_instance_cache": True}
    if place.scheme == "s3":
        return filesystem("s3", key=found.login, secret=found.password, endpoint_url=extra["endpoint_url"], **fresh)
    if place.scheme == "abfs":
        account = f"BlobEndpoint={found.host};AccountName={found.login};AccountKey={found.password}"
        return filesystem("abfs", connection_string=account, **fresh)
    if place.scheme == "gs":
        return filesystem("gs", project=extra["project"], token="anon", endpoint_url=extra["gcs.endpoint"], **fresh)
    from asyncssh import import_private_key
    from sshfs import SSHFileSystem

    login = {"username": found.login, "client_keys": [import_private_key(extra["private_key"])]}
    # The test server allows one SFTP channel, and sshfs counts two more sessions for a shell.
    return SSHFileSystem(found.host, port=found.port, max_sessions=3, agent_path=None, config=None, **login, **fresh)


def _fresh(store: Location) -> Location:
    place = Location(store.scheme, f"{store.path}/{secrets.token_hex(4)}", store.connection)
    if store.scheme in ("file", "sftp"):
        Path(place.path, str(day(1))).mkdir(parents=True)
    return place


def _put(place: Location, content: bytes, files: int) -> int:
    client = _client(place)
    for number in range(files):
        client.pipe_file(f"{place.path}/{day(1)}/{number}.csv", content)
    return files


def _get(place: Location, target: Path) -> int:
    client = _client(place)
    paths = client.ls(f"{place.path}/{day(1)}", detail=False)
    client.get(paths, [str(target / Path(path).name) for path in paths])
    return len(list(target.iterdir()))


def _fetch(bench: Bench, store: Location, rows: int, files: int, ours: Worker, theirs: Worker) -> Pair:
    place, root = _fresh(store), bench.folder("fetch")
    theirs.time(files, _put, place, as_csv(bookings(rows)), files)
    write_project(root, couriers={"office": {"url": str(place)}})
    return ours.time(files, steps, root, 1, "files", "fetch"), theirs.time(files, _get, place, emptied(root / "plain"))


def _write_csv(table: Path, place: Location) -> int:
    rows, file = pl.read_delta(str(table)).select(pl.exclude("^_.*$")), table.parents[2] / "plain.csv"
    rows.write_csv(file)
    _client(place).put_file(str(file), f"{place.path}/plain.csv")
    return len(rows)


def _send(bench: Bench, store: Location, rows: int, ours: Worker, theirs: Worker) -> Pair:
    place, root = _fresh(store), load_bookings(bench.folder("send"), rows)
    export = {"table": "bookings", "destination": "crm", "path": "a.csv"}
    write_project(root, destinations={"crm": {"url": str(place)}}, exports={"all": export})
    table = root / "lake/tables/bookings"
    return ours.time(rows, steps, root, 1, "rows", "export"), theirs.time(rows, _write_csv, table, place)


def _write_delta(file: Path, place: Location) -> int:
    options = AirflowConnections().remote(place.scheme, place.connection).engine_options()
    rows = pl.read_parquet(file)
    rows.write_delta(f"{place.scheme}://{place.path}/plain", storage_options=options)
    return len(rows)


def _lake(bench: Bench, store: Location, rows: int, ours: Worker, theirs: Worker) -> Pair:
    place = _fresh(store)
    root = write_project(bench.folder("lake"), lake=str(place))
    bookings(rows).write_parquet(file := drop_folder(root, 1) / "bookings.parquet")
    loading = ours.time(rows, steps, root, 1, "rows", "fetch", "parse", "load")
    return loading, theirs.time(rows, _write_delta, file, place)


def _time(bench: Bench, name: str, store: Location) -> None:
    one, many = partial(_fetch, bench, store), partial(_fetch, bench, store, 100)
    bench.calls(f"Fetch a file from {name}", "fsspec", _ROWS, lambda rows, *workers: one(rows, 1, *workers))
    bench.calls(f"Fetch small files from {name}", "fsspec", 10, many, "files")
    bench.calls(f"Send CSV to {name}", "polars, fsspec", _ROWS, partial(_send, bench, store))
    if store.scheme in _CAN_HOLD_A_LAKE:
        bench.calls(f"Load a lake in {name}", "polars, deltalake", _ROWS, partial(_lake, bench, store))


def stores(bench: Bench) -> None:
    for name, serving in _STORES.items():
        with bench.noting_failure(name), serving(bench.folder("server")) as store, bench.same_workers():
            _time(bench, name, store)
