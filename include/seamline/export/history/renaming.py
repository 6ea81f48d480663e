"""Gives an export's log the export's new name, or that of a table which it sends."""

import json
from typing import Any

import polars as pl

from seamline.export.history.log import RECIPIENTS, SCHEMA, log_folders
from seamline.lake import Part, PartWriter
from seamline.lake.parts import read_part
from seamline.stores import Store


def copy_log(store: Store, old: str, new: str) -> None:
    """Copy all that is kept of an export, for each of its addresses."""
    before, after = f"exports/{old}/", f"exports/{new}/"

    def copy(path: str) -> None:
        target = after + path.removeprefix(before)
        if not path.endswith("/baselines.json"):
            return store.copy(path, target)
        saved = json.loads(store.read_bytes(path))
        for snapshot in (snapshot for state in saved["states"] for snapshot in state.values()):
            snapshot["paths"] = [after + each.removeprefix(before) for each in snapshot["paths"]]
        return store.write_bytes(target, json.dumps(saved).encode())

    store.delete_folder(f"exports/{new}")
    store.each(copy, [entry.path for entry in store.walk(f"exports/{old}")])


def rename_sent_table(store: Store, old: str, new: str) -> None:
    """Rename a table in every export's record of its audiences. Calling it again does no harm."""
    for folder in log_folders(store):
        for path in [entry.path for entry in store.list(f"{folder}/days") if entry.path.endswith(".json")]:
            attempt: dict[str, Any] = json.loads(store.read_bytes(path))
            if keys := [key for key in ("sizes", "swings") if old in attempt.get(key, ())]:
                for key in keys:
                    attempt[key][new] = attempt[key].pop(old)
                store.write_bytes(path, json.dumps(attempt).encode())
        for path in [entry.path for entry in store.list(f"{folder}/{RECIPIENTS}") if entry.path.endswith(".parquet")]:
            _rename_in_part(store, Part(path, 0), old, new)


def _rename_in_part(store: Store, part: Part, old: str, new: str) -> None:
    if not any((pl.Series(batch[0]) == old).any() for batch in read_part(store, part, ["table"])):
        return
    # The name starts with the day, and is the same on a second attempt.
    folder, _, name = part.path.removesuffix(".parquet").rpartition("/")
    with PartWriter(store, folder, SCHEMA, name) as writer:
        for batch in read_part(store, part):
            writer.write(pl.DataFrame(batch).with_columns(pl.col("table").replace(old, new)).to_arrow())
    store.sync()
    store.delete([part.path])
