"""The first bad rows of a file that was refused for having too many.

They are a note in `staged/`, so that erasure deletes them at once, and maintenance after `old_versions`.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any

from pydantic import TypeAdapter

from seamline.lake.parts import Part, read_part
from seamline.stores import Store

_ROWS = 100
_SHOWN = ["file", "row", "column", "reason", "text"]


@dataclass(frozen=True)
class Refusal:
    id: int
    """The id of the load that failed, which also tells the note's age."""
    delivery: int
    read: int
    reasons: list[tuple[str | None, str, int]]
    """Each column and reason, with how many rows of the whole file it rejected, commonest first."""
    rows: list[dict[str, Any]]

    @property
    def rejected(self) -> int:
        return sum(count for *_, count in self.reasons)


_JSON = TypeAdapter(Refusal)


def first_rejects(store: Store, parts: Iterable[Part], delivery: int) -> list[dict[str, Any]]:
    import pyarrow.compute as pc

    batches = (batch.filter(pc.field("_delivery") == delivery) for part in parts for batch in read_part(store, part))
    rows = (row for batch in batches for row in batch.slice(0, _ROWS).select(_SHOWN).to_pylist())
    return list(islice(rows, _ROWS))


def save_refusal(store: Store, feed: str, day: date, refusal: Refusal) -> None:
    store.write_bytes(refusal_path(feed, day), _JSON.dump_json(refusal))


def read_refusal(store: Store, feed: str, day: date) -> Refusal | None:
    with suppress(FileNotFoundError):
        return _JSON.validate_json(store.read_bytes(refusal_path(feed, day)))
    return None


def refusal_path(feed: str, day: date) -> str:
    return f"staged/{feed}/{day}.refused.json"
