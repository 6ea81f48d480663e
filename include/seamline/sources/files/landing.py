"""Copies dropped files into the lake, as received."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, NamedTuple

import xxhash

from seamline.errors import SeamlineError
from seamline.sources.files.survey import Survey
from seamline.stores import Entry
from seamline.stores.base import changed

_CHUNK = 1 << 20
_PARALLEL_DOWNLOADS = 8


class Landed(NamedTuple):
    path: str
    digest: str


def land(survey: Survey, entries: Sequence[Entry]) -> dict[str, Landed]:
    """By source path. Files that an earlier attempt finished are not downloaded again."""
    # Between two folders, threads only fight over the interpreter.
    is_local = survey.courier.url.scheme == survey.context.project.lake.scheme == "file"
    with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        landed = (map if is_local else pool.map)(lambda entry: _land_one(survey, entry), entries)
        return {entry.path: each for entry, each in zip(entries, landed, strict=True)}


def _land_one(survey: Survey, entry: Entry) -> Landed:
    lake = survey.context.lake.store
    name = xxhash.xxh3_128_hexdigest(json.dumps([survey.courier_name, entry.path, entry.version]).encode())
    target = f"landed/{survey.feed}/{name}"
    try:
        if entry.version and lake.stat(target):
            with lake.open(target) as finished:
                return Landed(target, copy_hashing(finished, None)[0])
        with lake.create(target) as copy, survey.store.open_listed(entry) as source:
            digest, size = copy_hashing(source, copy)
            if size != entry.size:
                raise changed()
    except FileNotFoundError:
        raise changed(entry.path) from None
    except SeamlineError as error:
        error.locate(file=entry.path)
        raise
    return Landed(target, digest)


def copy_hashing(source: BinaryIO, target: BinaryIO | None) -> tuple[str, int]:
    digest, size = xxhash.xxh3_128(), 0
    while chunk := source.read(_CHUNK):
        digest.update(chunk)
        size += len(chunk)
        if target:
            target.write(chunk)
    return digest.hexdigest(), size
