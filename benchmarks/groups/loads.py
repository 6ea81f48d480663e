"""`seamline run --through load` in each mode and shape, beside polars and deltalake or dlt."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import load
import numpy as np
import polars as pl
from encryption import Key, write_packed
from harness import SEAMLINE, Timing, measure
from peers import plain
from peers.make_drop import csv_pieces

from groups.bench import PLAIN, Bench, Pair
from groups.bookings import CANCELLED, COLUMNS, as_csv, bookings, wide
from groups.projects import check_table, command, drop_folder, walk, write_project

_BESIDE = "polars, deltalake"
_ROWS = 60_000
_ROWS_A_FILE = 200


def _drop(root: Path, number: int, frame: pl.DataFrame) -> None:
    (drop_folder(root, number) / "bookings.csv").write_bytes(as_csv(frame))


def _plain(root: Path, number: int, mode: str, columns: dict[str, str] = COLUMNS) -> list[str]:
    return [str(drop_folder(root, number)), str(root / "plain"), mode, json.dumps(columns)]


def _checked(root: Path, rows: int, ours: Timing, theirs: Timing) -> Pair:
    check_table(root / "lake/tables/bookings", rows)
    check_table(root / "plain", rows)
    return ours, theirs


def _first(bench: Bench, frame: pl.DataFrame, columns: dict[str, str]) -> Pair:
    root = write_project(bench.folder("loads"), {"columns": columns})
    _drop(root, 1, frame)
    theirs = measure([*PLAIN, "load", *_plain(root, 1, "append", columns)])
    return _checked(root, len(frame), command(root, 1, "load"), theirs)


def _second(bench: Bench, rows: int, feed: dict[str, object], mode: str, frame: pl.DataFrame, left: int) -> Pair:
    root = write_project(bench.folder("loads"), feed)
    _drop(root, 1, bookings(rows))
    walk(root, 1, "load")
    plain.load(*_plain(root, 1, "append"))
    _drop(root, 2, frame)
    return _checked(root, left, command(root, 2, "load"), measure([*PLAIN, "load", *_plain(root, 2, mode)]))


def _append(bench: Bench, rows: int) -> Pair:
    return _second(bench, rows, {"load": "append", "key": None}, "append", bookings(rows), 2 * rows)


def _truncate(bench: Bench, rows: int) -> Pair:
    return _second(bench, rows, {"load": "truncate"}, "overwrite", bookings(rows, seed=1), rows)


def _upsert(bench: Bench, percent: int, rows: int) -> Pair:
    """A tenth of the changes are deletions, and as many are new rows."""
    changed = bookings(rows, seed=1).head(rows * percent // 100)
    tenth = len(changed) // 10
    gone = changed.head(tenth).with_columns(status=pl.lit(CANCELLED))
    frame = pl.concat([gone, changed.slice(tenth), bookings(rows, rows).head(tenth)])
    return _second(bench, rows, {"delete": {"status": CANCELLED}}, "merge", frame, rows)


def _pieces(root: Path, files: int, ending: str) -> Iterable[tuple[Path, list[bytes]]]:
    for number, piece in enumerate(bookings(files * _ROWS_A_FILE).iter_slices(_ROWS_A_FILE)):
        yield drop_folder(root, 1) / f"{number}.{ending}", [as_csv(piece)]


def _small_files(bench: Bench, files: int) -> Pair:
    root = write_project(bench.folder("loads"))
    for path, content in _pieces(root, files, "csv.gz"):
        write_packed(path, content, None)
    theirs = measure([*PLAIN, "load", *_plain(root, 1, "append")])
    return _checked(root, files * _ROWS_A_FILE, command(root, 1, "load"), theirs)


def _small_encrypted_files(bench: Bench, files: int) -> Pair:
    key = Key(bench.work)
    root = write_project(bench.folder("loads"), couriers={"office": {"url": "drops", "pgp": key.decryption}})
    with key.recipient() as recipient:
        for path, content in _pieces(root, files, "csv.gz.pgp"):
            write_packed(path, content, recipient)
    with key.gpg_home() as home:
        theirs = measure([*PLAIN, "decrypt_and_load", *_plain(root, 1, "append")], env={"GNUPGHOME": home})
    return _checked(root, files * _ROWS_A_FILE, command(root, 1, "load", **key.variables), theirs)


def _encrypted(bench: Bench, rows: int) -> Pair:
    beside_dlt = load.Bench(bench.work, rows, 1)
    drops = beside_dlt.drop(f"whole-{rows}", [(load.FIRST_DAY, csv_pieces(np.arange(rows)))])
    return beside_dlt.seamline(drops, rows), beside_dlt.dlt(drops, rows)


def _read(bench: Bench, rows: int) -> Pair:
    file = bench.folder("loads") / "bookings.csv"
    file.write_bytes(as_csv(bookings(rows)))
    return measure([*SEAMLINE, "read", file], lines=rows), measure([*PLAIN, "print_rows", file], lines=rows)


def loads(bench: Bench) -> None:
    bench.processes("Load a first file", _BESIDE, _ROWS, lambda rows: _first(bench, bookings(rows), COLUMNS))
    bench.processes("Load an encrypted file", "gpg, dlt", _ROWS, partial(_encrypted, bench))
    bench.processes("Load by append", _BESIDE, _ROWS, partial(_append, bench))
    bench.processes("Load by truncate", _BESIDE, _ROWS, partial(_truncate, bench))
    for percent in (1, 80):
        bench.processes(f"Load by upsert and delete, {percent}%", _BESIDE, _ROWS, partial(_upsert, bench, percent))
    bench.processes("Load 300 columns", _BESIDE, 3_000, lambda rows: _first(bench, *wide(rows)))
    bench.processes("Load small files", _BESIDE, 200, partial(_small_files, bench), "files")
    encrypted = partial(_small_encrypted_files, bench)
    bench.processes("Load small encrypted files", f"gpg, {_BESIDE}", 20, encrypted, "files")
    bench.processes("seamline read", "polars", 30_000, partial(_read, bench))
