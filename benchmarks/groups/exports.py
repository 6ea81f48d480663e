"""`seamline run` with nothing left to do but one export, in each form, beside polars writing it from the same table."""

import json
import shutil
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from encryption import Key
from harness import emptied, measure
from peers import plain_formats

from groups.bench import PLAIN, Bench, Pair, check
from groups.bookings import COLUMNS, bookings, wide
from groups.projects import command, drop_folder, load_bookings, walk, write_project

_ROWS = 50_000
_COUNTERS = {
    ".csv": plain_formats.csv,
    ".gz": plain_formats.csv,
    ".zip": plain_formats.packed_csv,
    ".json": plain_formats.json,
    ".ndjson": plain_formats.ndjson,
    ".parquet": plain_formats.parquet,
    ".avro": lambda file: pl.read_avro(file, columns=[0]).height,
}


class _Form(NamedTuple):
    path: str
    settings: dict[str, Any] | None = None
    beside: str = "polars"
    job: str = "export"
    usual: int = _ROWS


_FORMS = {
    "CSV": _Form("a.csv"),
    "CSV in parts of 5 MB": _Form("{{file_number}}.csv", {"split": {"megabytes": 5}}, "polars, one file"),
    "CSV by a column": _Form("{{column.hotel}}/a.csv", job="export_by_hotel"),
    "hashed CSV": _Form("a.csv", {"hash": {"email": "email"}}, "polars, hashlib", "export_hashed"),
    "gzipped CSV": _Form("a.csv.gz", beside="polars, isal"),
    "zipped CSV": _Form("a.csv.zip", beside="polars, zipfile", usual=_ROWS // 5),
    "encrypted CSV": _Form("a.csv.pgp", beside="polars, gpg"),
    "JSON": _Form("a.json"),
    "NDJSON": _Form("a.ndjson"),
    "Parquet": _Form("a.parquet"),
    "Avro": _Form("a.avro", usual=_ROWS // 5),
}


def _exporting(root: Path, form: _Form, columns: dict[str, str], **destination: object) -> None:
    export = {"table": "bookings", "destination": "crm", "path": form.path, **(form.settings or {})}
    places = {"crm": {"url": "out", **destination}}
    write_project(root, {"columns": columns}, destinations=places, exports={"all": export})
    for folder in ("out", "lake/exports"):
        shutil.rmtree(root / folder, ignore_errors=True)


def _check_parts(root: Path, rows: int) -> None:
    """Encrypted parts are counted by their manifest."""
    [manifest] = root.glob("out/**/_all.manifest.json")
    parts = {manifest.parent / part["path"]: part["rows"] for part in json.loads(manifest.read_text())["parts"]}
    check(manifest, sum(_COUNTERS.get(part.suffix, parts.get)(part) for part in parts), rows)


def _export(bench: Bench, root: Path, form: _Form, rows: int, columns: dict[str, str] = COLUMNS) -> Pair:
    key, file = Key(bench.work), emptied(root / "plain") / Path(form.path).name
    is_encrypted = form.path.endswith(".pgp")
    _exporting(root, form, columns, **{"pgp": key.encryption} if is_encrypted else {})
    ours = command(root, 1)
    _check_parts(root, rows)
    with key.gpg_home() if is_encrypted else nullcontext("") as home:
        return ours, measure([*PLAIN, form.job, root / "lake/tables/bookings", file], env={"GNUPGHOME": home})


def _wide(bench: Bench, rows: int) -> Pair:
    frame, columns = wide(rows)
    root = write_project(bench.folder("exports"), {"columns": columns})
    frame.write_parquet(drop_folder(root, 1) / "bookings.parquet")
    walk(root, 1, "load")
    return _export(bench, root, _FORMS["CSV"], rows, columns)


def _changes(bench: Bench, rows: int) -> Pair:
    root, changes = load_bookings(bench.folder("exports"), rows), rows // 100
    _exporting(root, _Form("{{day}}.csv", {"send": "changes"}), COLUMNS)
    walk(root, 1)
    shutil.rmtree(root / "out")
    bookings(rows).write_parquet(last := root / "last.parquet")
    bookings(rows, seed=1).head(changes).write_parquet(drop_folder(root, 2) / "bookings.parquet")
    walk(root, 2, "load")
    ours = command(root, 2)
    _check_parts(root, changes)
    theirs = measure([*PLAIN, "export_changes", root / "lake/tables/bookings", root / "plain.csv", last])
    check("The baseline", plain_formats.csv(root / "plain.csv"), changes)
    return ours, theirs


def exports(bench: Bench) -> None:
    loaded = cache(lambda rows: load_bookings(bench.folder(f"exports-{rows}"), rows))
    for name, form in _FORMS.items():
        trial = partial(lambda form, rows: _export(bench, loaded(rows), form, rows), form)
        bench.processes(f"Export {name}", form.beside, form.usual, trial)
    bench.processes("Export 300 columns", "polars", 2_000, partial(_wide, bench))
    bench.processes("Export changes, 1%", "polars", _ROWS, partial(_changes, bench))
