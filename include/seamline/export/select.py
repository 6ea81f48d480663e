"""The rows that an export takes from one table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import polars as pl

from seamline.config.exports import PEOPLE, Export
from seamline.context import counted
from seamline.engine import Engine, Frames, Rows
from seamline.engine.base import OpenLake, scan
from seamline.errors import DataError
from seamline.export.check import CHANGE_TYPE, PERSON_ID
from seamline.export.guard import public_columns
from seamline.export.hashing import Hashing
from seamline.export.history.recipients import marked
from seamline.export.order import PLACED_BY, order_of
from seamline.lake import Part, Table

_PLACE, _PART, _LINE = "_place", "_part", "_line"
_NUMBERED = pl.Schema({_LINE: pl.UInt32, PERSON_ID: pl.String, _PART: pl.UInt32}).to_frame()
_SORTED_AT_ONCE = 250_000


@dataclass
class Outgoing:
    """What is sent of one table. Its rows are read once, and then its counts are final."""

    table: str
    target: str
    rows: Rows
    counts: Counter[str] = field(default_factory=Counter)
    key: tuple[str, ...] = ()
    """Of the rows that changed, unless the whole row is the key."""
    is_whole: bool = True
    """Whether the rows are all that the destination should have."""

    @property
    def empty(self) -> pl.DataFrame:
        return self.rows.empty

    @property
    def columns(self) -> list[str]:
        """Those that a destination which applies changes by key keeps."""
        return [name for name in self.empty.columns if not (self.key and name == CHANGE_TYPE)]

    @property
    def is_present(self) -> pl.Expr:
        """Whether such a destination should have the row, and not remove it."""
        return pl.col(CHANGE_TYPE) != "removed" if self.key else pl.lit(True)

    @property
    def frames(self) -> Iterator[pl.DataFrame]:
        return self.rows.frames()


class Selection:
    """A table's exported columns in order, without the people who have opted out."""

    def __init__(
        self, engine: Engine, export: Export, table: Table, people: Table | None, hashing: Hashing, key: Sequence[str]
    ) -> None:
        """If there is a `key`, the destination keeps rows by it, so each row needs its own."""
        self.engine = engine
        self.table = table
        self.columns = list(export.columns or public_columns(table))
        self._stored = pl.DataFrame(table.schema.empty_table())
        self.empty = hashing.dialled(self.columns, self._stored)
        self.target = export.target_of(table.name)
        keyed = (sorted(self.columns), export.parse_json) if key else ()
        self.shaping = (hashing.normalisers, *keyed, *hashing.dialling)
        """If this changes, so does what the destination should hold of every row."""
        self.counts = Counter[str]()
        self._hashing = hashing
        self._key = list(key)
        self._checksums: list[int] = []
        self._order = order_of(engine, table)
        self._refused = self._without_consent(people, str(export.channel)) if people else None
        if key:
            self._require_distinct_keys()

    @property
    def content(self) -> str:
        """Once the rows have been read: equal for equal rows, whatever their order."""
        return f"{self.empty.schema} {sum(self._checksums) % 2**64}"

    def rows(self) -> Rows:
        if (place := self._order.place) is None:
            rows = self._read(self.columns)
        else:
            placed = self._read([*self.columns, *PLACED_BY.columns]).select(*self.columns, place.alias(_PLACE))
            rows = self.engine.sort(placed, [_PLACE], _SORTED_AT_ONCE).select(*self.columns)
        return self.engine.watched(rows, lambda frame: int(frame.hash_rows().sum()), self._checksums.append)

    def traces(self, day: date, secret: bytes, *, is_feed: bool) -> Rows:
        """Who and what the rows hold. A feed's own `person_id` is its source's, and not one of Stitch's."""
        mark = partial(marked, table=self.table.name, day=day, secret=secret)
        traced_by = ["_delivery", "_row", *[PERSON_ID] * (not is_feed)]
        if columns := [name for name in traced_by if name in self.table.schema.names]:
            return self._read(columns).filter(pl.any_horizontal(pl.all().is_not_null())).map(mark)
        return self.engine.of(mark(pl.DataFrame({PERSON_ID: [None]}).head(self.table.rows)))

    def hashed(self, rows: Rows) -> Rows:
        return rows.map(self._hashing.hashed)

    def in_full(self) -> Outgoing:
        return Outgoing(self.table.name, self.target, self.hashed(self.rows()), self.counts)

    def _read(self, columns: Sequence[str]) -> Rows:
        """Of the rows that are sent, before any is hashed."""
        if not self._key:
            return self._consenting(columns)
        keys = partial(_keys, self._key, self._hashing)
        keyed = self._consenting([*columns, *self._key]).map(lambda frame: frame.filter(keys(frame).is_not_null()))
        return keyed.select(*dict.fromkeys(columns))

    def _require_distinct_keys(self) -> None:
        keys = partial(_keys, self._key, self._hashing)
        hashes = self._consenting(self._key).map(lambda frame: keys(frame).to_frame()).keep()
        filled = hashes.map(pl.DataFrame.drop_nulls)
        self.counts["no_key"] = hashes.size - filled.count()
        if repeats := filled.repeats():
            raise DataError(
                f"in `{self.table.name}`, {counted(repeats, 'row')} would overwrite another with the same "
                + ", ".join(self._key),
                "Set the export's `key` to columns that identify a row.",
            )

    def _consenting(self, columns: Sequence[str]) -> Rows:
        empty, parts = self._stored.select(self._hashing.to_read(columns)), self._order.parts
        if self._refused is None or not self._refused.size:
            rows = self.engine.read_parts(parts, empty)
        else:
            # Only the numbers of the rows to leave out are moved, to where each part is read.
            kernel = partial(_read_without, self.engine.lake, parts, empty)
            inputs = [(self._refused, lambda frame: frame[_PART])]
            rows = self.engine.exchange(len(parts), inputs, kernel, empty, self.table.rows)
        return rows.map(partial(self._hashing.dialled, columns))

    def _without_consent(self, people: Table, channel: str) -> Rows:
        """The part and line of each row whose person is not known to have not opted out."""
        flag = f"{channel}_opted_out"
        if flag not in people.schema.names:
            raise DataError(f"{PEOPLE} does not say who has opted out of {channel}", "Refresh it first.")
        kernel = partial(_numbered_people, self.engine.lake)
        rows = self.engine.spread(list(enumerate(self._order.parts)), kernel, _NUMBERED, self.table.rows)
        found = rows.join(self.engine.read(people, [PERSON_ID, flag]), PERSON_ID, "left")
        refused = found.filter(pl.col(flag).fill_null(True)).select(_PART, _LINE, flag).keep()
        opted_out = refused.filter(pl.col(flag)).count()
        self.counts.update(opted_out=opted_out, unknown_person=refused.size - opted_out)
        return refused


def _numbered_people(lake: OpenLake, numbered: tuple[int, Part]) -> Frames:
    people = pl.concat(scan(lake, [numbered[1]], _NUMBERED.select(PERSON_ID)))
    yield people.with_row_index(_LINE).with_columns(pl.lit(numbered[0], pl.UInt32).alias(_PART))


def _read_without(
    lake: OpenLake, parts: list[Part], empty: pl.DataFrame, number: int, lines: Sequence[Frames]
) -> Frames:
    wanted = pl.repeat(True, parts[number].rows, eager=True)
    for frame in lines[0]:
        wanted = wanted.scatter(frame[_LINE].sort(), False)
    for frame in scan(lake, [parts[number]], empty):
        yield frame.filter(wanted[: len(frame)])
        wanted = wanted[len(frame) :]


def _keys(key: list[str], hashing: Hashing, frame: pl.DataFrame) -> pl.Series:
    """A hash of each key as it is sent; null unless it is filled."""
    keys = hashing.hashed(frame.select(key))
    is_filled = pl.all_horizontal(_is_filled(*each) for each in keys.schema.items())
    return keys.select(key=pl.when(is_filled).then(pl.struct(pl.all()).hash())).to_series()


def _is_filled(name: str, kind: pl.DataType) -> pl.Expr:
    if kind in (pl.String, pl.Binary):
        return (pl.col(name).cast(pl.Binary).bin.size() > 0).fill_null(False)
    return pl.col(name).is_not_null()
