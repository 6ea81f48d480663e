"""Reads an export's manifests at its destination, and the files that they list."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from itertools import product
from posixpath import dirname, join
from typing import Any

import polars as pl

from seamline.config.export_paths import path_values
from seamline.config.exports import Export
from seamline.config.templates import render
from seamline.destinations.files import FilesSettings
from seamline.destinations.sending import ExportRun, Found
from seamline.errors import ConfigError
from seamline.lake.renames import Renames
from seamline.stores import Store


def manifest_name(export: str) -> str:
    return f"_{export}.manifest.json"


def find_deliveries(run: ExportRun, settings: FilesSettings, store: Store, known: Mapping[date, int]) -> list[Found]:
    export, context, paths = run.export, run.context, set()
    names = Renames.of(context.lake.store).names_of("export", run.name)
    for day, number in known.items():
        now = datetime.combine(day, time(), context.now.tzinfo)
        for name, table in product(names, export.tables):
            values = path_values(context.project.name, name, table, export.target_of(table), now, number + 1)
            paths.add(join(render(export.layout.manifest_folder, values), manifest_name(name)))
    return [found for found in store.each(partial(_found, export, settings, store), sorted(paths)) if found]


def _found(export: Export, settings: FilesSettings, store: Store, path: str) -> Found | None:
    # A partner may let Seamline write and not read.
    with suppress(FileNotFoundError, ConfigError, ValueError, KeyError):
        manifest, folder = json.loads(store.read_bytes(path)), dirname(path)
        parts = [each | {"path": join(folder, each["path"])} for each in manifest["parts"]]
        is_plain = not settings.pgp and export.header and all(each["table"] for each in parts)
        day, number = date.fromisoformat(manifest["day"]), int(manifest["delivery"])
        is_readable = partial(_are_there, store, parts) if is_plain else bool
        place, is_changes = join(settings.address, folder), manifest["send"] == "changes"
        return Found(day, number, place, is_changes, is_readable, partial(_read, export, store, parts))
    return None


def _read(export: Export, store: Store, parts: list[dict[str, Any]], table: str) -> Iterator[pl.DataFrame]:
    from seamline.config.reading import Reading
    from seamline.formats import read_stream

    for part in (each for each in parts if each["table"] == table and each["rows"]):
        with store.open(part["path"]) as file:
            for rows in read_stream(file, part["path"], Reading(delimiter=export.delimiter)):
                yield pl.DataFrame(rows.batch)


def _are_there(store: Store, parts: list[dict[str, Any]]) -> bool:
    return all(store.stat(each["path"]) for each in parts)
