"""Searches every file of the lake for the people who were erased, removes what is theirs, and lists what remains."""

import gzip
import io
import json
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from seamline.config.loader import PROJECT_FILE
from seamline.context import Context
from seamline.lake.catalog import CATALOG
from seamline.lake.encrypted_rows import ENCRYPTED_SUFFIX, sealed
from seamline.lake.erasures import FOLDER, write_note
from seamline.lake.history import cells_of
from seamline.lake.lake import DESCRIPTOR, OWNER
from seamline.pgp import looks_encrypted
from seamline.privacy.filter import Roles, roles_of
from seamline.privacy.filter.nested import as_batch
from seamline.privacy.receipts import Remainder
from seamline.privacy.tables import lake_tables
from seamline.privacy.values import KEY, NAME, STREET, Values

_NOTES = ("runs", "holds", "couriers", "exports")
"""The areas whose JSON files can quote a path or a request."""
_PATHS_TO_DELETE = ("/written/", "/markers/")
_OF_TABLES = ("tables", "history", "rejects")
_UNSEARCHED = (DESCRIPTOR, OWNER, f"{CATALOG}/", f"{FOLDER}/hashes/", "locks/")
_LINES, _LONGEST_LINE = 50_000, 1 << 20
_WHY = {
    NAME: "a name alone may be a namesake's",
    STREET: "an address alone may be another resident's",
    KEY: "no tag says that this holds people's keys, so it may be equal by chance",
    "phone": "nothing says that these digits are a phone number",
    "hashed email": "it is only a hash, which may keep an opt-out in force",
}


def clean_notes(context: Context, values: Values) -> list[Remainder]:
    """Take their values out of the messages, manifests and lists of paths that runs have left."""
    lake, kept = context.lake, Counter[str]()
    paths = [entry.path for area in _NOTES for entry in lake.store.walk(area) if entry.path.endswith(".json")]
    for path, content in zip(paths, lake.store.each(lake.store.read_bytes, paths), strict=True):
        texts = list(dict.fromkeys(_texts_in(note := json.loads(content))))
        changed = {old: new for old, new in zip(texts, values.redacted(texts), strict=True) if old != new}
        if changed and any(folder in path for folder in _PATHS_TO_DELETE):
            changed = {old: sealed(lake, old) for old in changed}
            kept[_place(path)] += len(changed)
        if changed:
            lake.store.write_bytes(path, json.dumps(_edited(note, changed.get)).encode())
    for path in (entry.path for entry in lake.store.walk("inbox") if entry.path.endswith(".json")):
        with suppress(FileNotFoundError):  # A run beside this one has loaded its files.
            if len(values.in_texts([(content := lake.store.read_bytes(path)).decode()])):
                write_note(lake.store, path, content)
    why = "it is encrypted, and kept so that a delivery to the same place can delete the file"
    return [Remainder(place, "the path of a file that was sent", count, why) for place, count in kept.items()]


def _texts_in(note: Any) -> list[str]:
    found: list[str] = []
    _edited(note, found.append)
    return found


def _edited(note: Any, edit: Callable[[str], str | None]) -> Any:
    if isinstance(note, dict):
        return {_edited(key, edit): _edited(item, edit) for key, item in note.items()}
    if isinstance(note, list):
        return [_edited(item, edit) for item in note]
    return edit(note) or note if isinstance(note, str) else note


def search_lake(context: Context, values: Values) -> tuple[list[Remainder], int, int]:
    """What remains of them, how many files were searched, and how many landed files had to go."""
    store, found, searched = context.lake.store, Counter[tuple[str, str, str]](), 0
    deliveries = [(table.name, each) for table in lake_tables(context) for each in table.ledger.deliveries]
    loaded, doomed = {each.arrival.landed for _, each in deliveries}, []
    paths = [entry.path for entry in store.walk() if not entry.path.startswith(_UNSEARCHED)]
    for path in paths:
        with suppress(FileNotFoundError), store.open(path) as file:  # A run beside this one may have deleted it.
            hits = Counter[tuple[str, str, str]]()
            for some in _search_file(context, values, path, file):
                hits.update(some.select("column", "kind", "shared").iter_rows())
            searched += 1
            if path in loaded and any(not shared and kind in ("email", NAME) for _, kind, shared in hits):
                doomed.append(path)
                continue
            for (column, kind, shared), count in hits.items():
                place = f"{_place(path)}, column {column}" if path.startswith(_OF_TABLES) and column else _place(path)
                found[place, f"their {kind}", _why(path, kind, shared)] += count
    store.delete(doomed)
    for row, kind, shared in values.in_texts(paths).select("row", "kind", "shared").iter_rows():
        found[paths[row].partition("/")[0], f"their {kind} in a file's name", _why("", kind, shared)] += 1
    for name in (name for name, each in deliveries if each.alias and len(values.in_texts([each.arrival.path]))):
        found[
            f"state/{name}", "the name of a file", "it is encrypted, and kept so that the file is not loaded twice"
        ] += 1
    settings = (context.project.root / PROJECT_FILE).read_text("utf-8-sig", "replace").splitlines()
    for kind in values.in_texts(settings)["kind"]:
        found[PROJECT_FILE, f"their {kind}", "Seamline does not edit the project file. Remove it there"] += 1
    remains = [Remainder(place, what, count, why) for (place, what, why), count in sorted(found.items())]
    return remains, searched, len(doomed)


def _place(path: str) -> str:
    return "/".join(path.split("/")[:-1][:2]) or "the lake's root"


def _why(path: str, kind: str, shared: str) -> str:
    if not shared and path.startswith(("landed/", "streams/", "inbox/", "staged/")):
        return "the file has yet to load, or no feed describes it"
    return shared or _WHY.get(kind, "it is in no row that could be tied to them")


def _search_file(context: Context, values: Values, path: str, file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """The hits in a file, however it is packed. An encrypted landed file is searched by `delete_landed`."""
    start = file.read(64)
    file.seek(0)
    with suppress(pa.ArrowException, zipfile.BadZipFile, gzip.BadGzipFile, EOFError, NotImplementedError, RuntimeError):
        if start.startswith(b"PAR1"):
            is_table = path.startswith(_OF_TABLES) and "/_delta_log/" not in path
            roles = roles_of(context.project, path.split("/")[1]) if is_table else Roles("", context.project.country)
            for batch in pq.ParquetFile(file).iter_batches():
                for rows in _as_rows(batch) if path.startswith("rejects/") else [batch]:
                    yield values.in_rows(rows, roles)
        elif start.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(file)
            for rows in (pl.DataFrame(reader.get_batch(each)) for each in range(reader.num_record_batches)):
                yield from map(values.in_texts, rows.select(pl.col(pl.String)))
        elif start.startswith(b"\x1f\x8b"):
            yield from _search_lines(values, gzip.GzipFile(fileobj=file))
        elif start.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(file) as archive:
                yield values.in_texts(archive.namelist())
                for name in archive.namelist():
                    yield from _search_lines(values, archive.open(name))
        elif not looks_encrypted(start) and not path.endswith(ENCRYPTED_SUFFIX):
            yield from _search_lines(values, file)


def _as_rows(rejects: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Rejected rows in their own columns, if they could be split, and the rest. Their `lines` only repeat the text."""
    rows, is_split = pl.DataFrame(rejects).drop("lines", strict=False), pl.col("column").is_not_null()
    yield cells_of(rows.filter(is_split)["text"].drop_nulls())
    yield as_batch(rows.with_columns(pl.when(~is_split).then("text")))


def _search_lines(values: Values, file: IO[bytes] | io.BufferedIOBase) -> Iterator[pl.DataFrame]:
    lines = (line.decode(errors="replace") for line in iter(lambda: file.readline(_LONGEST_LINE), b""))
    while some := list(islice(lines, _LINES)):
        yield values.in_texts(some).with_columns(column=pl.lit(""))
