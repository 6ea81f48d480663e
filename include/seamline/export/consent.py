"""Applies the table `consent` to an export: which rows are left out, and which get another address."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from seamline.config.consent_columns import brands
from seamline.config.exports import Export
from seamline.config.project import Project
from seamline.config.tags import CHANNELS
from seamline.consent.addresses import VALUE, AddressReader, hashes_of
from seamline.engine import Engine, Frames, OpenLake, Rows, scan
from seamline.errors import OnHoldError
from seamline.export.check import PERSON_ID
from seamline.export.contacts import AddressColumn, address_columns
from seamline.export.hashing import SHA256
from seamline.identifiers.finding import emails_in, phones_in
from seamline.lake import Part, Table

UNKNOWN_PERSON, OTHER_ADDRESS = "unknown_person", "address_not_allowed"
OWNER = "_owner"
"""The id of a sent row's person. It is empty if consent was not asked, and null once the person is erased."""
_PART, _LINE, _REASON, _ADDRESS, _USABLE = "_part", "_line", "_reason", "_address", "_usable"
_ROW, _CLOSED = "_part_and_line", "_closed"


class ConsentTables(NamedTuple):
    answers: Table
    statements: Table


@dataclass(frozen=True)
class _Addresses:
    """The exported columns that hold the channel's addresses. A kernel can close over it."""

    kind: str
    columns: Sequence[AddressColumn]
    reader: AddressReader
    country: str | None
    """The table's column of countries."""

    @property
    def needed(self) -> list[str]:
        return [*(column.name for column in self.columns), *filter(None, [self.country])]

    def checked(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows that may have an address which must not be used, with no such address left in them.

        The customer 360's choice gives way to one that may be used. A row with some other address is left out.
        """
        verdicts = [self._is_usable(rows, each).set(_is_closed(rows, each), False) for each in self.columns]
        is_reachable = pl.any_horizontal(pl.lit(False), *(pl.lit(each).fill_null(False) for each in verdicts))
        is_barred = pl.any_horizontal(pl.lit(False), *(pl.lit(~each).fill_null(False) for each in verdicts))
        cells, replaceable = [], pl.lit(False)
        for column, is_usable in zip(self.columns, verdicts, strict=True):
            cell, other = pl.col(column.name), pl.lit(None)
            if column.is_best and rows.schema[column.name] == pl.String:
                hashes = pl.lit(pl.Series([_sha256(each) for each in rows[_ADDRESS]], dtype=pl.String))
                other = pl.when(cell.str.contains(SHA256)).then(hashes).otherwise(_ADDRESS)
                replaceable |= pl.lit(is_usable.is_not_null())
            cells.append(pl.when(pl.lit(is_usable).fill_null(True)).then(cell).otherwise(other).alias(column.name))
        # If an expression has made something else of every address, nothing tells which one it was.
        is_hidden = pl.any_horizontal(pl.lit(False), *(pl.col(each.name).is_not_null() for each in self.columns))
        is_sent = is_reachable | replaceable | ~(is_barred | is_hidden)
        return rows.with_columns(*cells, pl.when(~is_sent).then(pl.lit(OTHER_ADDRESS)).alias(_REASON))

    def _is_usable(self, rows: pl.DataFrame, column: AddressColumn) -> pl.Series:
        """Whether each cell has only addresses that may be used; null if it has none at all."""
        texts = rows[column.name].cast(pl.String, strict=False)
        is_hash = texts.str.contains(SHA256).fill_null(False)
        plain, countries = texts.set(is_hash, None), rows[self.country].cast(pl.String) if self.country else None
        found = emails_in(plain) if self.kind == "email" else phones_in(plain, self.reader.home, countries)
        is_usable = pl.lit(rows[_USABLE][found["place"]]).list.contains(pl.col("value"))
        found = found.with_columns(is_usable=is_usable.fill_null(True))
        found = found.group_by("place").agg(pl.col("is_usable").all())
        verdicts = pl.repeat(None, len(rows), dtype=pl.Boolean, eager=True).scatter(found["place"], found["is_usable"])
        for place in is_hash.arg_true():
            usable = rows[_USABLE][place]
            verdicts[place] = usable is None or texts[place].lower() in map(_sha256, [rows[_ADDRESS][place], *usable])
        return verdicts

    def with_closed(self, rows: Rows, closed: Rows) -> Rows:
        """The rows with _CLOSED, which lists their columns that hold one of the `closed` addresses."""
        from seamline.consent.people import hash_lengths, hashes_in

        forms = partial(self._forms, hash_lengths(hashes_in(closed, self.kind)))
        is_own = pl.col("person_ids").list.contains(pl.col(PERSON_ID)).fill_null(False)
        cells = rows.map(forms).join(closed, VALUE, "inner").filter(~is_own).select(_ROW, _CLOSED)
        lists = rows.engine.group([(cells, pl.col(_ROW))], lambda found: [found.group_by(_ROW).agg(_CLOSED)])
        return rows.join(lists, _ROW, "left")

    def _forms(self, lengths: list[int], rows: pl.DataFrame) -> pl.DataFrame:
        frames, countries = [], rows[self.country].cast(pl.String).fill_null("") if self.country else None
        for name in (each.name for each in self.columns if not each.is_best):
            found = self.reader.found(self.kind, rows[name].cast(pl.String, strict=False), countries)
            found = pl.concat([found, hashes_of(self.kind, lengths, found)]) if lengths else found
            own = rows.select(_ROW, PERSON_ID, pl.lit(name).alias(_CLOSED))
            frames.append(own[found["place"]].with_columns(found[VALUE]))
        return pl.concat(frames)


class ConsentFilter:
    """Reads a table's parts without the rows that may not be sent. `counts` has those, by reason."""

    def __init__(
        self, engine: Engine, project: Project, export: Export, table: Table, parts: list[Part], consent: ConsentTables
    ) -> None:
        # These bring in the SQL parser, which an export with no channel can do without.
        from seamline.consent.answers import closed_addresses
        from seamline.consent.schema import NO_STATEMENTS, TEXTS

        self._engine, self._table, self._parts = engine, table, parts
        kind, stored = CHANNELS[str(export.consent_channel)], table.schema.names
        country = next((name for name in stored if name.lstrip("_").lower() == "country"), None)
        columns = address_columns(project, export, table.name, stored, kind) if kind else []
        addresses = _Addresses(kind, columns, AddressReader.of(project), country)
        self._replaced = [column.name for column in columns]
        self._addresses, self._answers = addresses, _answers_for(engine, export, consent.answers)
        said, channel = engine.read_parts(consent.statements.parts, NO_STATEMENTS), str(export.consent_channel)
        self._closed = partial(closed_addresses, addresses.reader, said, channel, brands(project), export.brand)

        empty = pl.DataFrame(table.schema.empty_table()).select(*dict.fromkeys([PERSON_ID, *addresses.needed]))
        kernel = partial(_numbered, engine.lake, empty)
        rows = engine.spread(list(enumerate(parts)), kernel, _with_place(empty, 0), table.rows)
        if all(column.is_best for column in columns):
            rows = rows.with_columns(pl.lit(None, TEXTS).alias(_CLOSED))
        else:  # Such as an order's address, which may be on a suppression list though no stitched record has it.
            rows = addresses.with_closed(rows.keep(), self._closed())
        found = rows.join(self._answers, PERSON_ID, "left")
        self._edits = found.map(partial(_edits, addresses)).keep()
        reasons = self._edits.map(lambda frame: frame.drop_nulls(_REASON).group_by(_REASON).len()).collect()
        self.counts = Counter({"opted_out": 0, UNKNOWN_PERSON: 0})
        for reason, count in reasons.iter_rows():
            self.counts[reason] += count

    def staying(self, sent: Rows) -> Rows:
        """Of rows that were sent earlier, those that nobody has opted out of. A person who is unknown now has not."""
        stored, owner = sent.empty.columns, pl.col(OWNER) if OWNER in sent.empty else pl.lit("")
        answers = self._answers.select(_person=PERSON_ID, _is_allowed="_is_allowed")
        rows = (
            sent.with_columns(_person=owner)
            .join(answers, "_person", "left")
            .filter(pl.col("_is_allowed").fill_null(True))
        )
        columns = [AddressColumn(each.name, False) for each in self._addresses.columns if each.name in stored]
        if not columns:
            return rows.select(stored)
        rows = rows.with_columns(pl.struct(stored).hash().alias(_ROW)).keep()
        country = self._addresses.country if self._addresses.country in stored else None
        known = rows.with_columns(pl.when("_is_allowed").then("_person").alias(PERSON_ID))
        marked = replace(self._addresses, columns=columns, country=country).with_closed(known, self._closed())
        return rows.join(marked.filter(pl.col(_CLOSED).is_not_null()), _ROW, "anti").select(stored)

    def read(self, empty: pl.DataFrame) -> Rows:
        """The rows that are sent, with the columns of `empty`."""
        engine, parts = self._engine, self._parts
        if not self._edits.size:
            return engine.read_parts(parts, empty)
        # Shuffling the line numbers of the rows to change is far cheaper than shuffling the rows.
        kernel = partial(_edited, engine.lake, parts, empty, [name for name in self._replaced if name in empty])
        return engine.exchange(len(parts), [(self._edits, lambda frame: frame[_PART])], kernel, empty, self._table.rows)


def _answers_for(engine: Engine, export: Export, answers: Table) -> Rows:
    is_branded = export.brand and engine.read(answers, ["brand"]).filter(pl.col("brand").is_not_null()).count()
    brand = pl.lit(export.brand if is_branded else None, pl.String)
    wanted = (pl.col("channel") == export.consent_channel) & pl.col("brand").eq_missing(brand)
    rows = engine.read(answers, [PERSON_ID, "channel", "brand", "allowed", "reason", "address", _USABLE]).filter(wanted)
    is_restricted = pl.col(_USABLE).is_not_null()
    found = rows.select(
        PERSON_ID,
        _USABLE,
        _is_allowed="allowed",
        _reason=pl.when(~pl.col("allowed")).then("reason"),
        _address=pl.when(is_restricted).then("address"),
    ).keep()
    if answers.rows and not found.size:
        cause = f"held back: `{answers.name}` was made before this export had its channel or brand"
        raise OnHoldError(cause, "Run the day through refresh first.")
    return found


def _edits(addresses: _Addresses, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows to leave out, which have a _REASON, and those whose addresses may have to change."""
    reason = pl.when(pl.col("_is_allowed").is_null()).then(pl.lit(UNKNOWN_PERSON)).otherwise(_REASON)
    rows = rows.with_columns(reason.alias(_REASON))
    restricted = rows.filter(pl.col(_REASON).is_null(), pl.any_horizontal(pl.col(_USABLE, _CLOSED).is_not_null()))
    edits = [rows.drop_nulls(_REASON), *([addresses.checked(restricted)] if len(restricted) else [])]
    return pl.concat(edits).select(_PART, _LINE, _REASON, *(column.name for column in addresses.columns))


def _with_place(rows: pl.DataFrame, part: int) -> pl.DataFrame:
    rows = rows.with_row_index(_LINE).with_columns(pl.lit(part, pl.UInt32).alias(_PART))
    return rows.with_columns((pl.col(_LINE).cast(pl.Int64) + (part << 32)).alias(_ROW))


def _is_closed(rows: pl.DataFrame, column: AddressColumn) -> pl.Series:
    return rows[_CLOSED].list.contains(column.name).fill_null(False)


def _numbered(lake: OpenLake, empty: pl.DataFrame, numbered: tuple[int, Part]) -> Frames:
    yield _with_place(pl.concat(scan(lake, [numbered[1]], empty)), numbered[0])


def _edited(
    lake: OpenLake, parts: list[Part], empty: pl.DataFrame, replaced: list[str], number: int, inputs: Sequence[Frames]
) -> Frames:
    frames, start = list(inputs[0]), 0
    edits = pl.concat(frames).sort(_LINE) if frames else None
    for frame in scan(lake, [parts[number]], empty):
        if edits is not None:
            own = edits.filter(pl.col(_LINE).is_between(start, start + len(frame) - 1))
            own, start = own.with_columns(pl.col(_LINE) - start), start + len(frame)
            changed = own.filter(pl.col(_REASON).is_null())
            if len(changed):
                frame = frame.with_columns(frame[name].scatter(changed[_LINE], changed[name]) for name in replaced)
            is_sent = pl.repeat(True, len(frame), eager=True).scatter(own.drop_nulls(_REASON)[_LINE], False)
            frame = frame.filter(is_sent)
        yield frame


def _sha256(address: str | None) -> str | None:
    return address and hashlib.sha256(address.lower().encode()).hexdigest()
