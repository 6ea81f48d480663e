"""Copies of the rows last delivered, which an export of changes compares with."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date

import polars as pl

from seamline.engine import Rows
from seamline.errors import ConfigError
from seamline.export.history.records import Records, fingerprint
from seamline.export.select import Selection
from seamline.lake.parts import Part, conformed, read_part
from seamline.lake.sealing import SEALED, unsealed
from seamline.lake.table import stored_schema

_NAME = "baselines"


@dataclass(frozen=True)
class Copy:
    """One table's rows before any hashing, so that a newly hashed column never leaves as text in a removal."""

    paths: list[str]
    rows: int
    content: str
    hashing: str
    """Identifies how the rows were hashed, or otherwise shaped, on their way out."""


State = dict[str, Copy]


class Baselines:
    """The states that the destination may be in, oldest first.

    Usually there is one. After a delivery that was cut short, or whose files a correction is about to replace, nobody
    knows which the recipient has read, so the next sends whatever differs from any of them.
    """

    def __init__(self, records: Records, day: date) -> None:
        self._records = records
        self._day = day
        saved = records.read(_NAME) or {"day": str(day), "settled": False, "states": [{}]}
        self.last_day = date.fromisoformat(saved["day"])
        states = saved["states"][-1:] if saved["settled"] and self.last_day < day else saved["states"]
        self._states: list[State] = [{name: Copy(**copy) for name, copy in state.items()} for state in states]
        self._next: State = {}

    def earlier(self, name: str) -> list[Copy | None]:
        return [state.get(name) for state in self._states]

    def add(self, name: str, selection: Selection) -> Copy:
        """Copy the rows that are about to be compared and sent."""
        schema = stored_schema(selection.empty.to_arrow().schema)
        parts = selection.engine.write(selection.rows(), f"{self._records.folder}/{_NAME}", schema)
        paths, rows = [part.path for part in parts], sum(part.rows for part in parts)
        self._next[name] = Copy(paths, rows, selection.content, fingerprint(*selection.shaping))
        return self._next[name]

    def rows(self, copy: Copy | None, selection: Selection, key: Sequence[str]) -> Rows:
        """A copy in today's columns."""
        engine, empty = selection.engine, selection.empty
        if not copy or not copy.paths:
            return engine.of(empty)
        if not set(key) <= set(next(frames_of(self._records, copy), empty).columns):
            raise ConfigError(
                "the key has a column that was not in the last delivery, so rows cannot be matched",
                "Send the new column once before making it the key, or rename the export to start afresh.",
            )
        # A part's rows are not noted. Guessing high gives each a task of its own.
        plain = [Part(path, copy.rows) for path in copy.paths if not path.endswith(SEALED)]
        sealed = (unsealed(self._records.lake, path) for path in copy.paths if path.endswith(SEALED))
        few = (engine.of(conformed(frame.lazy(), empty).collect()) for frame in sealed)
        return Rows.chain([engine.read_parts(plain, empty), *few]).of_size(copy.rows)

    def begin(self) -> None:
        """Call before anything is sent."""
        if _contents(self._next) != _contents(self._states[-1]):
            self._states.append(self._next)
        self._save(settled=False)

    def settle(self) -> None:
        self._save(settled=True)

    def _save(self, *, settled: bool) -> None:
        states = [{name: asdict(copy) for name, copy in state.items()} for state in self._states]
        self._records.store.sync()
        self._records.write(_NAME, {"day": str(self._day), "settled": settled, "states": states})


def frames_of(records: Records, copy: Copy) -> Iterator[pl.DataFrame]:
    """An erasure seals the rows that have yet to be removed."""
    for path in copy.paths:
        if path.endswith(SEALED):
            yield unsealed(records.lake, path)
        else:
            yield from map(pl.DataFrame, read_part(records.store, Part(path, 0)))


def rewrite_copies(records: Records, rewrite: Callable[[str, Copy], Copy]) -> None:
    """`rewrite` is given each copy with the name that it is kept under."""
    if saved := records.read(_NAME):
        for state in saved["states"]:
            state.update({name: asdict(rewrite(name, Copy(**copy))) for name, copy in state.items()})
        records.store.sync()
        records.write(_NAME, saved)
    delete_unused_copies(records)


def forget_baselines(records: Records) -> None:
    records.store.delete([f"{records.folder}/{_NAME}.json"])


def delete_unused_copies(records: Records) -> None:
    states = (records.read(_NAME) or {}).get("states", [])
    needed = {path for state in states for copy in state.values() for path in copy["paths"]}
    records.store.delete(set(records.paths(_NAME)) - needed)


def _contents(state: State) -> dict[str, tuple[str, str]]:
    return {name: (copy.content, copy.hashing) for name, copy in state.items()}
