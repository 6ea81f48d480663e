"""The rows that an export takes from one table."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import partial

import polars as pl

from seamline.config.consent import REASONS_AGAINST
from seamline.config.exports import Export
from seamline.config.project import Project, destination_for
from seamline.context import counted
from seamline.destinations.sending import Outgoing, fingerprint
from seamline.engine import Engine, OpenLake, Rows, scan
from seamline.errors import DataError
from seamline.export.check import PERSON_ID, change_key, public
from seamline.export.consent import OTHER_ADDRESS, OWNER, UNKNOWN_PERSON, ConsentFilter, ConsentTables
from seamline.export.hashing import Hashing
from seamline.export.history.log import marked
from seamline.lake import Part, Table
from seamline.lake.history import PROVENANCE
from seamline.lake.ledger import Ledger, ranks_of

_PLACE = "_place"
_PLACED_BY = pl.DataFrame(schema={"_delivery": pl.Int64, "_row": pl.Int64})
_ROW_BITS = 40
_SORTED_AT_ONCE = 250_000


class Selection:
    """A table's exported columns in order, without the people who may not be contacted."""

    def __init__(
        self,
        engine: Engine,
        project: Project,
        export: Export,
        table: Table,
        consent: ConsentTables | None,
        hashing: Hashing,
    ) -> None:
        self.engine, self.export, self.table, self.hashing = engine, export, table, hashing
        self.columns = list(export.columns or public(table.schema.names))
        self.key = change_key(project, export, table.name, self.columns)
        self.target = export.target_of(table.name)
        self.counts = Counter[str]()
        self._stored = pl.DataFrame(table.schema.empty_table())
        self.empty = hashing.dialled(self.columns, self._stored)
        is_keyed = bool(self.key) and destination_for(project, export).keyed
        self._item_shape = (sorted(self.columns), export.parse_json) if is_keyed else ()
        # Hashing empties junk, so a key that is all hashes can be empty in many rows of a sound table.
        self._needs_key = is_keyed or (bool(self.key) and set(self.key) <= set(export.hash))
        self._checksum = 0
        self._parts, self._place = _in_order(engine, table)
        self._consent = ConsentFilter(engine, project, export, table, self._parts, consent) if consent else None
        if self._consent:
            self.counts.update(self._consent.counts)
        if self._needs_key:
            self._require_distinct_keys()

    @property
    def content(self) -> str:
        """Identifies the rows, whatever their order, once they have been read."""
        return f"{self.empty.schema} {self._checksum % 2**64}"

    @property
    def size(self) -> int:
        left_out = (*REASONS_AGAINST, OTHER_ADDRESS, UNKNOWN_PERSON, "no_key")
        return self.table.rows - sum(self.counts[why] for why in left_out)

    @property
    def shaping(self) -> str:
        """Identifies the settings which, if they change, change what the destination should hold of every row."""
        return fingerprint(*self._item_shape)

    def is_shaped_as(self, shaping: str) -> bool:
        """Version 0.1.0 did not store the hashes that it sent, so its `shaping` has the settings for those too."""
        hashings = (self.hashing, self.hashing.without_countries)
        return shaping in (
            self.shaping,
            *(fingerprint(h.normalisers, *self._item_shape, *h.dialling) for h in hashings),
        )

    def rows(self, *, with_owner: bool = False) -> Rows:
        """The rows before hashing. Read them once, which gives `content` and completes `counts`."""
        read, columns = self.columns, [pl.col(name) for name in self.columns]
        if with_owner:
            read = list(dict.fromkeys([*read, PERSON_ID])) if self._consent else read
            columns.append((pl.col(PERSON_ID).cast(pl.String) if self._consent else pl.lit("")).alias(OWNER))
        if self._place is None:
            rows = self._read(read).select(columns) if with_owner else self._read(read)
        else:
            placed = self._read([*read, *_PLACED_BY.columns]).select(*columns, self._place.alias(_PLACE))
            rows = self.engine.sort(placed, [_PLACE], _SORTED_AT_ONCE).select(pl.exclude(_PLACE))
        return self.engine.watched(rows, partial(_measure, self.hashing), self._note)

    def staying(self, sent: Rows) -> Rows:
        """Of rows that were sent earlier, those whose people and addresses may still be contacted."""
        return self._consent.staying(sent) if self._consent else sent

    def traces(self, day: date, secret: bytes, *, is_feed: bool) -> Rows:
        """Which people and feed rows are sent. A feed's own `person_id` is its source's, and not one of Stitch's."""
        mark = partial(marked, table=self.table.name, day=day, secret=secret)
        traced_by = ["_delivery", "_row"] if is_feed else ["_delivery", "_row", PERSON_ID]
        if columns := [name for name in traced_by if name in self.table.schema.names]:
            return self._read(columns).filter(pl.any_horizontal(pl.all().is_not_null())).map(mark)
        return self.engine.of(mark(pl.DataFrame({PERSON_ID: [None]}).head(self.table.rows)))

    def in_full(self) -> Outgoing:
        return Outgoing(self.table.name, self.target, self.rows().map(self.hashing.hashed), self.counts, self.key)

    def _note(self, measured: tuple[int, Counter[str]]) -> None:
        self._checksum += measured[0]
        self.counts.update(measured[1])

    def _read(self, columns: Sequence[str]) -> Rows:
        """These columns of the rows that are sent, before hashing."""
        if not self._needs_key:
            return self._consenting(columns)
        keys = partial(_keys, self.key, self.hashing)
        keyed = self._consenting([*columns, *self.key]).map(lambda frame: frame.filter(keys(frame).is_not_null()))
        return keyed.select(*dict.fromkeys(columns))

    def _require_distinct_keys(self) -> None:
        keys = partial(_keys, self.key, self.hashing)
        hashes = self._consenting(self.key).map(lambda frame: keys(frame).to_frame()).keep()
        filled = hashes.map(pl.DataFrame.drop_nulls)
        self.counts["no_key"] = hashes.size - filled.count()
        if repeats := filled.repeats():
            cause = f"{counted(repeats, 'row')} would overwrite another with the same {', '.join(self.key)}"
            raise DataError(
                f"in `{self.table.name}`, {cause}", "Set the export's `key` to columns that identify a row."
            )

    def _consenting(self, columns: Sequence[str]) -> Rows:
        empty = self._stored.select(self.hashing.to_read(columns))
        rows = self._consent.read(empty) if self._consent else self.engine.read_parts(self._parts, empty)
        return rows.map(partial(self.hashing.dialled, columns))


def _measure(hashing: Hashing, frame: pl.DataFrame) -> tuple[int, Counter[str]]:
    return int(frame.drop(OWNER, strict=False).hash_rows().sum()), hashing.counts(frame)


def _keys(key: Sequence[str], hashing: Hashing, frame: pl.DataFrame) -> pl.Series:
    """A hash of each key as it is sent; null unless it is filled."""
    keys = hashing.hashed(frame.select(key))
    is_filled = pl.all_horizontal(_is_filled(*each) for each in keys.schema.items())
    return keys.select(key=pl.when(is_filled).then(pl.struct(pl.all()).hash())).to_series()


def _is_filled(name: str, kind: pl.DataType) -> pl.Expr:
    if kind in (pl.String, pl.Binary):
        return (pl.col(name).cast(pl.Binary).bin.size() > 0).fill_null(False)
    return pl.col(name).is_not_null()


def _in_order(engine: Engine, table: Table) -> tuple[list[Part], pl.Expr | None]:
    """A table's parts in order, and what to sort their rows by unless they are in order too.

    A feed's rows go by day, file and line, whichever day was loaded first. Other tables are stored in order.
    """
    parts = [part for part in table.parts if part.rows]
    if not parts or not set(PROVENANCE.names) <= set(table.schema.names) or not Ledger.is_kept_by(table):
        return parts, None
    number = pl.col("_delivery").replace_strict(ranks_of(Ledger.of(table).live), return_dtype=pl.Int64)
    place = number * (1 << _ROW_BITS) + pl.col("_row")
    spans = sorted(zip(engine.gather(parts, partial(_span, engine.lake, place)), parts, strict=True))
    edges = [edge for (first, last, _), _ in spans for edge in (first, last)]
    is_sorted = edges == sorted(edges) and all(is_in_order for (_, _, is_in_order), _ in spans)
    return [part for _, part in spans], None if is_sorted else place


def _span(lake: OpenLake, place: pl.Expr, part: Part) -> tuple[int, int, bool]:
    """The places of a part's first and last rows, and whether its rows are in order."""
    places = pl.concat(scan(lake, [part], _PLACED_BY)).select(place).to_series()
    return places[0], places[-1], places.is_sorted()
