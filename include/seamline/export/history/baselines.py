"""Keeps snapshots of the rows that an export of changes has delivered, to compare the next day's with."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import partial

import polars as pl

from seamline.engine import Engine, Rows
from seamline.export.consent import OWNER
from seamline.export.hashing import Hashing
from seamline.export.history.log import ExportLog
from seamline.export.select import Selection
from seamline.lake.encrypted_rows import ENCRYPTED_SUFFIX, read_encrypted, write_encrypted
from seamline.lake.parts import Part, PartWriter, conformed, read_part
from seamline.lake.table import stored_schema

_NAME = "baselines"
SENT = "_sent_"
"""Starts the name of the column that has a hashed column's values as they were sent."""


@dataclass(frozen=True)
class Snapshot:
    """One table's rows as delivered: its columns before hashing, their hashes, and OWNER."""

    paths: list[str]
    rows: int
    content: str
    hashing: str
    """Identifies the settings by which the rows were shaped on their way out."""
    hashed: list[str] | None = None
    """The columns that are stored as they were SENT. Version 0.1.0 stored neither those nor OWNER."""


class Baselines:
    """The states that the destination may be in, oldest first.

    Usually there is one. After a delivery that was cut short, or whose files a correction is about to replace, nobody
    knows which the recipient has read, so the next sends whatever differs from any of them.
    """

    def __init__(self, log: ExportLog, day: date) -> None:
        self._log, self._day, self._folder = log, day, f"{log.folder}/{_NAME}"
        saved = log.read(_NAME) or {"day": str(day), "settled": False, "states": [{}]}
        states = saved["states"][-1:] if saved["settled"] and saved["day"] < str(day) else saved["states"]
        self._states = [{name: Snapshot(**snapshot) for name, snapshot in state.items()} for state in states]
        self._next: dict[str, Snapshot] = {}

    def earlier(self, name: str) -> list[Snapshot | None]:
        return [state.get(name) for state in self._states]

    def following(self, name: str) -> Snapshot | None:
        return self._next.get(name)

    def add(self, name: str, selection: Selection) -> Snapshot:
        """Store the rows that are about to be compared and sent."""
        with_hashes = partial(_with_hashes, selection.hashing)
        parts = self._write(selection.engine, selection.rows(with_owner=True).map(with_hashes))
        paths, rows = [part.path for part in parts], sum(part.rows for part in parts)
        self._next[name] = Snapshot(paths, rows, selection.content, selection.shaping, [*selection.hashing.normalisers])
        return self._next[name]

    def add_fewer(self, name: str, engine: Engine, staying: Callable[[Rows], Rows]) -> int:
        """Store the last state again, with only the rows that are `staying` and not erased. Returns how many left."""
        if not (last := self._states[-1].get(name)):
            return 0
        self._next[name] = last
        if not last.paths:
            return 0
        plain, sealed = self._parts(engine, last)
        known = (rows.filter(pl.col(OWNER).is_not_null()) for rows in sealed if OWNER in rows)
        few = [kept for rows in known if len(kept := staying(engine.of(rows)).collect())]
        parts = self._write(engine, staying(plain))
        paths = [*(part.path for part in parts), *(write_encrypted(self._log.lake, self._folder, each) for each in few)]
        rows = sum(part.rows for part in parts) + sum(map(len, few))
        self._next[name] = replace(
            last, paths=paths, rows=rows, content=f"{last.content.partition(' of ')[0]} of {rows}"
        )
        return last.rows - rows

    def add_possible_state(self, tables: dict[str, Iterable[pl.DataFrame]]) -> None:
        """Record the rows of one delivery that the recipient may have read, given as they were sent."""
        state = {}
        for name, frames in tables.items():
            parts, columns = [], []
            for frame in frames:
                columns = frame.columns
                hashes = frame.select(pl.all().name.prefix(SENT))
                rows = frame.clear(len(frame)).hstack(hashes).with_columns(pl.lit("").alias(OWNER)).to_arrow()
                with PartWriter(self._log.store, self._folder, stored_schema(rows.schema)) as writer:
                    writer.write(rows)
                parts += writer.parts
            state[name] = Snapshot([part.path for part in parts], sum(part.rows for part in parts), "", "", columns)
        self._states.insert(-1, state)
        self.save(settled=False)

    def _write(self, engine: Engine, rows: Rows) -> list[Part]:
        return engine.write(rows, self._folder, stored_schema(rows.empty.to_arrow().schema))

    def rows_of(self, engine: Engine, snapshot: Snapshot) -> Rows:
        """A snapshot's rows as they are stored. It must have some."""
        plain, sealed = self._parts(engine, snapshot)
        few = (engine.of(conformed(rows.lazy(), plain.empty).collect()) for rows in sealed)
        return Rows.chain([plain, *few]).of_size(snapshot.rows)

    def _parts(self, engine: Engine, snapshot: Snapshot) -> tuple[Rows, list[pl.DataFrame]]:
        # Each part's size is not recorded. Guessing high gives each a task of its own.
        plain = [Part(path, snapshot.rows) for path in snapshot.paths if not path.endswith(ENCRYPTED_SUFFIX)]
        sealed = [read_encrypted(self._log.lake, path) for path in snapshot.paths if path.endswith(ENCRYPTED_SUFFIX)]
        empty = next(frames_of(self._log, snapshot)).clear()
        return engine.read_parts(plain, empty).of_size(snapshot.rows), sealed

    def begin(self) -> None:
        """Record that the recipient may from now on be in the new state. Call it before anything is sent."""
        if _contents(self._next) != _contents(self._states[-1]):
            self._states.append(self._next)
        else:
            self._states[-1] = self._next  # The same rows may have other owners.
        self.save(settled=False)

    def save(self, *, settled: bool) -> None:
        """Record the states. They are `settled` once the whole delivery has arrived."""
        states = [{name: asdict(snapshot) for name, snapshot in state.items()} for state in self._states]
        self._log.sync()
        self._log.write(_NAME, {"day": str(self._day), "settled": settled, "states": states})


def _with_hashes(hashing: Hashing, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(each.alias(SENT + each.name) for each in hashing.hashed(rows.select(*hashing.normalisers)))


def frames_of(log: ExportLog, snapshot: Snapshot) -> Iterator[pl.DataFrame]:
    """A snapshot's rows, including those that an erasure has sealed until their removal is sent."""
    for path in snapshot.paths:
        if path.endswith(ENCRYPTED_SUFFIX):
            yield read_encrypted(log.lake, path)
        else:
            yield from map(pl.DataFrame, read_part(log.store, Part(path, 0)))


def rewrite_snapshots(log: ExportLog, rewrite: Callable[[str, Snapshot], Snapshot]) -> None:
    """Replace each snapshot with what `rewrite` makes of it and of the name that it is kept under."""
    if saved := log.read(_NAME):
        for state in saved["states"]:
            state.update({name: asdict(rewrite(name, Snapshot(**snapshot))) for name, snapshot in state.items()})
        log.sync()
        log.write(_NAME, saved)
    delete_unused_snapshots(log)


def has_baselines(log: ExportLog) -> bool:
    return bool(log.store.stat(f"{log.folder}/{_NAME}.json"))


def forget_baselines(log: ExportLog) -> None:
    log.store.delete([f"{log.folder}/{_NAME}.json"])


def delete_unused_snapshots(log: ExportLog) -> None:
    states = (log.read(_NAME) or {}).get("states", [])
    needed = {path for state in states for snapshot in state.values() for path in snapshot["paths"]}
    log.store.delete(set(log.paths(_NAME)) - needed)


def _contents(state: dict[str, Snapshot]) -> dict[str, tuple[str, str, list[str] | None]]:
    return {name: (snapshot.content, snapshot.hashing, snapshot.hashed) for name, snapshot in state.items()}
