"""Keeps snapshots of the rows last delivered, and works out which were added, changed and removed since."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial, reduce
from typing import Literal

import polars as pl

from seamline.destinations.base import CHANGE_TYPE, Destination
from seamline.destinations.sending import Outgoing
from seamline.engine import Frames, Rows
from seamline.errors import ConfigError, DataError
from seamline.export.history.log import ExportLog
from seamline.export.select import Selection
from seamline.lake.encrypted_rows import ENCRYPTED_SUFFIX, read_encrypted
from seamline.lake.parts import Part, conformed, read_part
from seamline.lake.table import stored_schema

_NAME = "baselines"
_FIRST_RULES, _RULES = 1, 2
# Removals come first: where the whole row is the key, a change is a removal and then an addition.
_CHANGE_TYPES = ("removed", "changed", "added")
_BUCKET_ROWS = 250_000


@dataclass(frozen=True)
class Snapshot:
    """One table's rows as delivered, but before hashing, so that a newly hashed column never leaves as text."""

    paths: list[str]
    rows: int
    content: str
    hashing: str
    """Identifies the settings by which the rows were hashed, or otherwise shaped, on their way out."""
    rules: int = _FIRST_RULES
    """The version of the rules by which values were normalised."""

    def is_shaped_like(self, selection: Selection) -> bool:
        """Whether the settings are still the same. Version 0.1.0 counted the column of countries among them."""
        return self.hashing in (selection.shaping(), selection.shaping(with_countries=True))


class Baselines:
    """The states that the destination may be in, oldest first.

    Usually there is one. After a delivery that was cut short, or whose files a correction is about to replace, nobody
    knows which the recipient has read, so the next sends whatever differs from any of them.
    """

    def __init__(self, log: ExportLog, day: date) -> None:
        self._log, self._day = log, day
        saved = log.read(_NAME) or {"day": str(day), "settled": False, "states": [{}]}
        self.last_day = date.fromisoformat(saved["day"])
        states = saved["states"][-1:] if saved["settled"] and self.last_day < day else saved["states"]
        self._states = [{name: Snapshot(**snapshot) for name, snapshot in state.items()} for state in states]
        self._next: dict[str, Snapshot] = {}

    def earlier(self, name: str) -> list[Snapshot | None]:
        return [state.get(name) for state in self._states]

    def add(self, name: str, selection: Selection) -> Snapshot:
        """Store the rows that are about to be compared and sent."""
        schema = stored_schema(selection.empty.to_arrow().schema)
        parts = selection.engine.write(selection.rows(), f"{self._log.folder}/{_NAME}", schema)
        paths, rows = [part.path for part in parts], sum(part.rows for part in parts)
        self._next[name] = Snapshot(paths, rows, selection.content, selection.shaping(), _RULES)
        return self._next[name]

    def as_sent(self, snapshot: Snapshot | None, selection: Selection) -> Rows:
        """A snapshot in today's columns, with the hashes that the recipient was given."""
        if not snapshot or not snapshot.paths:
            return selection.engine.of(selection.hashing.hashed(selection.empty))
        rows, hashing = self._rows(snapshot, selection), selection.hashing
        if snapshot.rules == _FIRST_RULES:
            return rows.map(hashing.hashed_by_first_rules)
        if not snapshot.is_shaped_like(selection):
            # A column of phone numbers that was not hashed then is still as it was written.
            rows = rows.map(partial(hashing.without_countries.dialled, selection.columns))
        return rows.map(hashing.hashed)

    def _rows(self, snapshot: Snapshot, selection: Selection) -> Rows:
        engine, empty = selection.engine, selection.empty
        if not set(selection.key) <= set(next(frames_of(self._log, snapshot), empty).columns):
            raise ConfigError(
                "the key has a column that was not in the last delivery, so rows cannot be matched",
                "Send the new column once before making it the key, or rename the export to start afresh.",
            )
        # Each part's size is not recorded. Guessing high gives each a task of its own.
        plain = [Part(path, snapshot.rows) for path in snapshot.paths if not path.endswith(ENCRYPTED_SUFFIX)]
        sealed = (read_encrypted(self._log.lake, path) for path in snapshot.paths if path.endswith(ENCRYPTED_SUFFIX))
        few = (engine.of(conformed(frame.lazy(), empty).collect()) for frame in sealed)
        return Rows.chain([engine.read_parts(plain, empty), *few]).of_size(snapshot.rows)

    def begin(self) -> None:
        """Record that the recipient may from now on be in the new state. Call it before anything is sent."""
        if _contents(self._next) != _contents(self._states[-1]):
            self._states.append(self._next)
        self.save(settled=False)

    def save(self, *, settled: bool) -> None:
        """Record the states. They are `settled` once the whole delivery has arrived."""
        states = [{name: asdict(snapshot) for name, snapshot in state.items()} for state in self._states]
        self._log.sync()
        self._log.write(_NAME, {"day": str(self._day), "settled": settled, "states": states})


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


def forget_baselines(log: ExportLog) -> None:
    log.store.delete([f"{log.folder}/{_NAME}.json"])


def delete_unused_snapshots(log: ExportLog) -> None:
    states = (log.read(_NAME) or {}).get("states", [])
    needed = {path for state in states for snapshot in state.values() for path in snapshot["paths"]}
    log.store.delete(set(log.paths(_NAME)) - needed)


def _contents(state: dict[str, Snapshot]) -> dict[str, tuple[str, str, int]]:
    return {name: (snapshot.content, snapshot.hashing, snapshot.rules) for name, snapshot in state.items()}


def changes(baselines: Baselines, selection: Selection, destination: Destination) -> Outgoing:
    """The selection's differences from its baselines."""
    # A recipient of one table's files sees no name, so pointing the export at another table keeps its baseline.
    name = selection.target if destination.separate_targets or len(selection.export.tables) > 1 else ""
    key, counts = selection.key, selection.counts
    now, earlier = baselines.add(name, selection), baselines.earlier(name)
    rehashed = any(each and not each.is_shaped_like(selection) for each in earlier)
    inputs = [(baselines.as_sent(each, selection), pl.struct(key or selection.columns)) for each in (now, *earlier)]
    found = selection.engine.group(inputs, partial(_differences, key, rehashed), at_once=_BUCKET_ROWS).keep()
    kinds = {kind: pl.col(CHANGE_TYPE) == kind for kind in _CHANGE_TYPES}
    counts.update(found.totals(**kinds))
    if not destination.takes_removals:
        del kinds["removed"]
        counts["not_removed"] = counts.pop("removed")
    rows = Rows.chain([found.filter(is_kind) for is_kind in kinds.values()])
    is_first = earlier[0] is None
    return Outgoing(selection.table.name, selection.target, rows, counts, key, is_changes=True, is_whole=is_first)


def _differences(key: Sequence[str], rehashed: bool, current: pl.DataFrame, *earlier: pl.DataFrame) -> Frames:
    """The removed, the changed and the added rows. If they are `rehashed`, every row that stays has changed."""
    if not key:
        key, current = current.columns, current.unique(maintain_order=True)
    elif current.select(key).is_duplicated().any():
        cause = f"several rows have the same {', '.join(key)}, so a change cannot be told from an addition"
        raise DataError(cause, "Set the export's `key` to columns that identify a row.")
    in_every_state = reduce(partial(_matching, on=current.columns, how="semi"), earlier)
    changed = differing = current if rehashed else _matching(current, in_every_state, current.columns, "anti")
    for rows in earlier:
        changed = _matching(changed, rows, key, "semi")
    removed = _matching(pl.concat(earlier), current, key, "anti").unique(key, keep="last", maintain_order=True)
    for kind, rows in zip(_CHANGE_TYPES, (removed, changed, _matching(differing, changed, key, "anti")), strict=True):
        yield rows.with_columns(pl.lit(kind).alias(CHANGE_TYPE))


def _matching(
    rows: pl.DataFrame, others: pl.DataFrame, on: Sequence[str], how: Literal["semi", "anti"]
) -> pl.DataFrame:
    return rows.join(others, on=list(on), how=how, nulls_equal=True, maintain_order="left")
