"""The rows that an export takes from one table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from seamline.config.exports import PEOPLE, Export
from seamline.context import counted
from seamline.errors import DataError
from seamline.export.check import PERSON_ID
from seamline.export.gates import public_columns
from seamline.export.hashing import hash_columns
from seamline.export.order import in_order, order_of
from seamline.export.recipients import TRACED_BY, marked
from seamline.lake import Part, Table
from seamline.lake.parts import BATCH_ROWS


@dataclass
class Outgoing:
    """What is sent of one table. Its counts are final once its frames have been read."""

    table: str
    target: str
    empty: pl.DataFrame
    """Has the frames' columns, and no rows."""
    frames: Iterable[pl.DataFrame]
    counts: Counter[str] = field(default_factory=Counter)
    key: tuple[str, ...] = ()
    """Of the rows that changed, unless the whole row is the key."""
    is_whole: bool = True
    """Whether the frames hold every row that the destination should have."""


class Selection:
    """A table's exported columns in order, without the people who have opted out."""

    def __init__(self, export: Export, table: Table, people: Table | None, country: str, key: Sequence[str]) -> None:
        """If there is a `key`, the destination keeps rows by it, so each row needs its own."""
        self.table = table
        self.columns = list(export.columns or public_columns(table))
        self.empty = pl.DataFrame(schema=table.scan().collect_schema()).select(self.columns)
        self.target = export.target_of(table.name)
        self.hashing = {name: export.hash[name] for name in self.columns if name in export.hash}
        self.shaping = (self.hashing, sorted(self.columns), export.parse_json) if key else (self.hashing,)
        """If this changes, so does what the destination should hold of every row."""
        self.counts = Counter[str]()
        self._country = country
        self._key = list(key)
        self._key_hashes = pl.Series(dtype=pl.UInt64)
        self._checksum = 0
        self._order = order_of(table)
        self._keep = self._consenting(people, str(export.channel)) if people else None

    @property
    def content(self) -> str:
        """Once the frames have been read: equal for equal rows, whatever their order."""
        return f"{self.empty.schema} {self._checksum % 2**64}"

    def frames(self) -> Iterator[pl.DataFrame]:
        parts, places = self._order
        position, batches, keep = 0, self._batches(parts, self.columns), self._keep
        if places is not None:
            batches, keep = in_order(batches, places), None if keep is None else keep[places.arg_sort()]
        for batch in batches:
            frame = batch if keep is None else batch.filter(keep[position : position + batch.height])
            position += batch.height
            frame = self._with_keys(frame) if self._key else frame
            self._checksum += int(frame.hash_rows().sum())
            yield frame
        if repeats := len(self._key_hashes) - self._key_hashes.n_unique():
            raise DataError(
                f"in `{self.table.name}`, {counted(repeats, 'row')} would overwrite another with the same "
                + ", ".join(self._key),
                "Set the export's `key` to columns that identify a row.",
            )

    def traces(self, day: date) -> Iterator[pl.DataFrame]:
        """Who and what the frames hold."""
        columns = [name for name in TRACED_BY if name in self.table.schema.names]
        if not columns and self.table.rows:
            yield marked(pl.DataFrame({PERSON_ID: [None]}), self.table.name, day)
        position = 0
        for batch in self._batches(self._order.parts, {*columns, *self._key}) if columns else ():
            frame = batch if self._keep is None else batch.filter(self._keep[position : position + batch.height])
            position += batch.height
            frame = frame.filter(self._keys(frame)[1]) if self._key else frame
            yield marked(frame.select(columns).filter(pl.any_horizontal(pl.all().is_not_null())), self.table.name, day)

    def _keys(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        """As they are sent, and whether each is filled."""
        hashing = {name: self.hashing[name] for name in self._key if name in self.hashing}
        keys = hash_columns(frame.select(self._key), hashing, self._country)
        return keys, keys.select(pl.all_horizontal(_is_filled(*each) for each in keys.schema.items())).to_series()

    def _with_keys(self, frame: pl.DataFrame) -> pl.DataFrame:
        keys, filled = self._keys(frame)
        self.counts["no_key"] += frame.height - int(filled.sum())
        self._key_hashes.append(keys.filter(filled).hash_rows())
        return frame.filter(filled)

    def _batches(self, parts: list[Part], columns: Iterable[str]) -> Iterator[pl.DataFrame]:
        """A part at a time: polars reads further ahead the more cores it has."""
        for part in parts:
            yield from self.table.scan([part]).select(*columns).collect_batches(chunk_size=BATCH_ROWS)

    def hashed(self, frame: pl.DataFrame) -> pl.DataFrame:
        return hash_columns(frame, self.hashing, self._country)

    def in_full(self) -> Outgoing:
        frames = map(self.hashed, self.frames())
        return Outgoing(self.table.name, self.target, self.hashed(self.empty), frames, self.counts)

    def _consenting(self, people: Table, channel: str) -> pl.Series:
        """For each row, whether its person is known not to have opted out."""
        flag = f"{channel}_opted_out"
        if flag not in people.schema.names:
            raise DataError(f"{PEOPLE} does not say who has opted out of {channel}", "Refresh it first.")
        consent = people.scan().select(PERSON_ID, flag)
        rows = self.table.scan(self._order.parts).select(pl.col(PERSON_ID).cast(pl.String))
        opted_out = rows.join(consent, on=PERSON_ID, how="left", maintain_order="left").select(flag).collect()[flag]
        assert len(opted_out) == self.table.rows, f"{PEOPLE} has one row for each person"
        self.counts.update(opted_out=int(opted_out.sum()), unknown_person=opted_out.null_count())
        return ~opted_out.fill_null(True)


def _is_filled(name: str, kind: pl.DataType) -> pl.Expr:
    if kind in (pl.String, pl.Binary):
        return (pl.col(name).cast(pl.Binary).bin.size() > 0).fill_null(False)
    return pl.col(name).is_not_null()
