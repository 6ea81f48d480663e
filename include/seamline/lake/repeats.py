"""Files that were sent again and held nothing new. No ledger has them, so each run would fetch and read them anew."""

import json
from collections.abc import Iterable
from functools import cached_property

import xxhash

from seamline.config.feeds import Feed
from seamline.lake.ledger import Arrival
from seamline.stores import Store


class Repeats:
    """For each path, the last version found to repeat an arrival. A note that is lost costs only one more fetch."""

    def __init__(self, store: Store, name: str, feed: Feed) -> None:
        self._store = store
        self._path = f"inbox/{name}/repeats"
        # Other settings may read other members of an archive.
        self._readings = [source.read for source in feed.sources]

    def has(self, version: str, original: Arrival) -> bool:
        return self._notes.get(_hashed(original.place)) == self._note(version, original)

    def add(self, repeats: Iterable[tuple[str, Arrival]]) -> None:
        notes = {_hashed(original.place): self._note(version, original) for version, original in repeats if version}
        if notes and not notes.items() <= self._notes.items():
            self._notes.update(notes)
            self._store.write_bytes(self._path, json.dumps(self._notes).encode())

    @cached_property
    def _notes(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._store.read_bytes(self._path)))
        except (FileNotFoundError, ValueError):  # It is not flushed, so a power cut can leave it empty.
            return {}

    def _note(self, version: str, original: Arrival) -> str:
        return _hashed((version, original.id, original.fetched, self._readings))


def _hashed(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(value).encode())
