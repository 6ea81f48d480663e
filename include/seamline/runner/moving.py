"""Moves what the lake holds of a feed or an export to a new name: first a copy, then all that refers to it.

Each function can be called again after an interruption.
"""

import gzip
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from seamline.config.plan import Step
from seamline.consent.renaming import rename_source
from seamline.context import Context
from seamline.export.history.renaming import copy_log, rename_sent_table
from seamline.lake import Lake
from seamline.lake.catalog import TableEntry, move_entry, write_entry
from seamline.lake.erasures import read_note, rewrite_draft, unfinished_erasures, write_note
from seamline.lake.renames import Rename
from seamline.privacy.receipts import Receipt, open_receipts
from seamline.sources.pull.history import rename_feed_in_records
from seamline.stitch.ids.renaming import rename_table
from seamline.stores import Entry, Store
from seamline.stores.base import is_partial

_AREAS = ("history", "rejects", "inbox", "staged", "state", "tables")
_STEPS = {"feed": ("wait", "fetch", "parse", "load"), "export": ("export",)}


def copy(context: Context, rename: Rename) -> None:
    """Copy the files to the new name, and again if a step that was already running has changed them meanwhile."""
    store, (kind, old, new) = context.lake.store, rename
    areas, copied = _areas(context, rename), None
    while (files := _files(store, areas, old)) != copied:
        if kind == "export":
            copy_log(store, old, new)
        else:
            write_entry(store, new, TableEntry())  # So that half a copy is not taken for a damaged table.
            for area in reversed(_AREAS):
                store.delete_folder(f"{area}/{new}")
            store.each(partial(_copy_file, store, partial(_moved, areas, rename)), [each.path for each in files])
        copied = files


def finish(context: Context, rename: Rename) -> None:
    """Make the rest of the lake use the new name, and delete the files of the old."""
    lake, store, (kind, old, new) = context.lake, context.lake.store, rename
    if kind == "feed":
        move_entry(store, old, new)
        rename_table(context, old, new)
        rename_source(lake, old, new)
        _rename_in_lineage(lake, old, new)
        rename_sent_table(store, old, new)
        for courier in context.project.feeds[new].couriers:
            rename_feed_in_records(lake, courier, old, new)
    _rename_in_open_erasures(store, rename)
    _move_holds(lake, rename)
    _move_step_records(lake, rename)
    for area in reversed(_areas(context, rename)):
        store.delete_folder(f"{area}/{old}")


def _areas(context: Context, rename: Rename) -> tuple[str, ...]:
    """The lake's folders that have one of this name. One under landed/ that a courier writes to stays where it is."""
    if rename.kind == "export":
        return ("exports",)
    is_shared = any(each.landing_root(name) == rename.old for name, each in context.project.couriers.items())
    return _AREAS if is_shared else ("landed", *_AREAS)


def _files(store: Store, areas: Collection[str], name: str) -> list[Entry]:
    entries = (entry for area in areas for entry in sorted(store.walk(f"{area}/{name}")))
    # Linking a file changes its version in a folder.
    return [entry._replace(version="") for entry in entries if not is_partial(entry.path)]


def _moved(areas: Collection[str], rename: Rename, path: str) -> str:
    area, name, rest = path.split("/", 2)
    return f"{area}/{rename.new}/{rest}" if area in areas and name == rename.old else path


def _copy_file(store: Store, moved: Callable[[str], str], path: str) -> None:
    """Copy a feed's file. Its ledgers and its notes name other files of the lake."""
    if path.startswith("state/") and path.endswith(".json.gz"):
        ledger = _with_paths(json.loads(gzip.decompress(store.read_bytes(path))), moved)
        return store.write_bytes(moved(path), gzip.compress(json.dumps(ledger).encode(), 1))
    if path.startswith(("inbox/", "staged/")) and path.endswith(".json"):
        note = json.loads(read_note(store, path))
        if (changed := _with_paths(note, moved)) != note:
            return write_note(store, moved(path), json.dumps(changed).encode())
    return store.copy(path, moved(path))


def _with_paths(node: Any, moved: Callable[[str], str], key: str = "") -> Any:
    """A ledger's or a note's JSON, with the new path of each landed file and each part."""
    match key, node:
        case "landed", str():
            return moved(node)
        case "rows" | "deletes" | "rejects", [str(path), int(rows)]:
            return [moved(path), rows]
        case _, list():
            return [_with_paths(item, moved, key) for item in node]
        case _, dict():
            return {name: _with_paths(value, moved, name) for name, value in node.items()}
    return node


def _rename_in_lineage(lake: Lake, old: str, new: str) -> None:
    """Rename the feed among what each table was made from, by which exports tell whether it is up to date."""
    for table in map(lake.table, lake.table_names()):
        if old in (made_from := table.state.get("made_from", {})):
            made_from[new] = made_from.pop(old)
            lake.store.write_bytes(f"{table.state_folder}/state.json", json.dumps(table.state).encode())


def _rename_in_open_erasures(store: Store, rename: Rename) -> None:
    """A closed receipt keeps the names of its day."""
    for receipt in open_receipts(store):
        _renamed_receipt(receipt, rename).save(store)
    for name, draft in unfinished_erasures(store).items():
        rewrite_draft(store, name, _renamed_receipt(Receipt.from_json(draft), rename).to_json())


def _renamed_receipt(receipt: Receipt, rename: Rename) -> Receipt:
    def now(name: str) -> str:
        return rename.new if name == rename.old else name

    if rename.kind == "export":
        return replace(receipt, recipients=[replace(each, export=now(each.export)) for each in receipt.recipients])
    return replace(
        receipt,
        tables={now(name): found for name, found in receipt.tables.items()},
        recipients=[replace(each, table=now(each.table)) for each in receipt.recipients],
        questions=[replace(each, table=now(each.table)) for each in receipt.questions],
    )


def _move_holds(lake: Lake, rename: Rename) -> None:
    old, new = (Step("export", name).id if rename.kind == "export" else name for name in (rename.old, rename.new))
    for hold in lake.holds.on(old):
        lake.holds.save(replace(hold, table=new, reason=hold.reason.replace(f"`{rename.old}`", f"`{rename.new}`")))
    lake.store.sync()
    lake.holds.clear(old)


def _move_step_records(lake: Lake, rename: Rename) -> None:
    """They say which days have run, and so which are still due."""
    store, ending = lake.store, f".{rename.old}.json"
    paths = [entry.path for entry in store.walk("runs") if entry.path.endswith(ending)]
    paths = [path for path in paths if path.rpartition("/")[2].partition(".")[0] in _STEPS[rename.kind]]

    def write(path: str) -> None:
        folder, _, step = f"{path.removesuffix(ending)}.{rename.new}".rpartition("/")
        record = json.loads(store.read_bytes(path)) | {"step": step}
        store.write_bytes(f"{folder}/{step}.json", json.dumps(record).encode())

    store.each(write, paths)
    store.sync()
    store.delete(paths)
