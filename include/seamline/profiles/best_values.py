"""Chooses, for each person and each group of fields, the one record that the group comes from."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, zip_longest

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from seamline.config.project import Project
from seamline.config.tags import split_tag
from seamline.identifiers.phone import with_calling_code
from seamline.profiles.field_groups import Group, field_groups
from seamline.tagged_rows import KEY, PERSON, TaggedSchema, as_number

_NUMBER = "_number"
_EARLIEST = -(1 << 62)
# From its highest bits down, a score is a merit, the record's rank by recency, and the candidate, the first being best.
# So one integer maximum chooses a person's record, with no sort for each group.
_RANK_BITS, _CANDIDATE_BITS = 32, 10
_LAST_CANDIDATE = (1 << _CANDIDATE_BITS) - 1
# The other fields of these groups, such as `address2`, are rightly empty for most people. If they counted, an old
# flat would for ever beat a new house.
_ESSENTIAL = {"address": ("address", "city", "state", "postal")}


@dataclass(frozen=True)
class _Candidate:
    """One set of a table's columns that could fill a group. A table with two phone columns has two."""

    table: TaggedSchema
    label: str
    columns: dict[str, str]
    """The column for each tag."""


class BestValues:
    """The best values of some people. Their sources are looked up a batch at a time, while the last is written."""

    def __init__(self, project: Project, tables: list[TaggedSchema], people: pl.Series, *rows: pl.DataFrame) -> None:
        """`rows` has the `candidate_columns` of each table."""
        self._project = project
        self._tables = tables
        self._people = len(people)
        self._frames = {table.name: frame for table, frame in zip(tables, rows, strict=True)}
        self._starts = dict(zip(self._frames, accumulate(map(len, rows), initial=0), strict=False))
        every = pl.concat(
            frame.select(PERSON, KEY, "_when", "_arrived", _source=pl.lit(name, pl.Enum(list(self._frames))))
            for name, frame in self._frames.items()
        )
        self._provenance = every.select("_source", KEY).rechunk()
        numbers = as_number(people).to_frame(PERSON).with_row_index(_NUMBER)
        owners = as_number(every[PERSON]).to_frame().join(numbers, on=PERSON, how="left", maintain_order="left")
        self._owners = owners[_NUMBER].to_numpy()
        when, arrived = (pl.col(name).cast(pl.Int128).fill_null(_EARLIEST) for name in ("_when", "_arrived"))
        recency = when * (1 << 64) + arrived  # As one number, they sort in half the time.
        self._oldest_first = every.select(pl.arg_sort_by(recency, "_source", KEY)).to_series()
        self._ranks = np.empty(len(every), np.uint32)
        self._ranks[self._oldest_first.to_numpy()] = np.arange(len(every), dtype=np.uint32)
        del every, numbers, owners
        groups = field_groups(project)
        with ThreadPoolExecutor(2) as threads:
            self._choices = dict(zip(groups, threads.map(self._choose, groups), strict=True))

    def __getitem__(self, people: slice) -> pl.DataFrame:
        frames = []
        for group, (values, records) in self._choices.items():
            provenance = self._provenance[records[people]].cast(pl.String)
            provenance.columns = list(group.provenance_columns)
            frames += [values[people], provenance]
        return pl.concat(frames, how="horizontal")

    def _choose(self, group: Group) -> tuple[pl.DataFrame, pl.Series]:
        """Each person's values for the group, and their record, which is numbered through all the tables."""
        candidates = [candidate for table in self._tables for candidate in _candidates(table, group)]
        kinds = {tag: _common_type(candidates, tag) for tag in group.tags}
        values = [self._values(candidate, kinds) for candidate in candidates]
        highest = np.zeros(self._people, np.int64)
        shifts = []  # For each candidate, what turns the number of a record into its row among all the values.
        for number, (candidate, frame) in enumerate(zip(candidates, values, strict=True)):
            start = self._starts[candidate.table.name]
            own = slice(start, start + len(frame))
            shifts.append(sum(map(len, values[:number])) - start)
            scores = (self._merits(candidate, group, frame) << _RANK_BITS | self._ranks[own]) << _CANDIDATE_BITS
            np.maximum.at(highest, self._owners[own], scores | (_LAST_CANDIDATE - number))
        ranks = pl.Series((highest >> _CANDIDATE_BITS).astype(np.uint32)).set(pl.Series(highest == 0), None)
        records = self._oldest_first[ranks]
        numbers = np.where(highest, _LAST_CANDIDATE - (highest & _LAST_CANDIDATE), 0)
        winners = (records + pl.Series(np.take(shifts, numbers))).cast(pl.UInt32)
        # polars gathers several times as fast from one chunk. Only one column at a time is copied for that.
        chosen = pl.DataFrame([column.rechunk()[winners] for column in pl.concat(values)])
        return chosen.rename(group.column), records

    def _values(self, candidate: _Candidate, kinds: dict[str, pl.DataType]) -> pl.DataFrame:
        table, frame = candidate.table, self._frames[candidate.table.name]
        columns = {tag: _value(table, candidate.columns.get(tag), kind) for tag, kind in kinds.items()}
        values = frame.select(KEY, **columns)  # KEY gives the frame its height if all the others are literals.
        values = pl.DataFrame([_without_blanks(values[tag]) for tag in kinds])
        if kinds.get("phone") == pl.String and (countries := table.columns("country")):
            regions = frame.select(table.text(countries[0])).to_series()
            return values.with_columns(with_calling_code(values["phone"], regions, self._project.country))
        return values

    def _merits(self, candidate: _Candidate, group: Group, values: pl.DataFrame) -> NDArray[np.int64]:
        """Each record's merit: completeness, then having the group's own label, then priority. -1 if it is empty."""
        completeness = values.select(_completeness(group).cast(pl.Int64)).to_series().to_numpy()
        standing = self._priority(candidate.table.name, group) + (1024 if candidate.label == group.label else 0)
        return np.where(completeness, completeness * 2048 + standing, -1)

    def _priority(self, table: str, group: Group) -> int:
        settings = self._project.customer_360
        order = [*settings.priority_for.get(group.kind, ()), *settings.priority]
        return len(order) - order.index(table) if table in order else 0


def candidate_columns(table: TaggedSchema) -> list[pl.Expr]:
    """What `BestValues` needs of a stitched table: its tagged columns, and how recent each record is."""
    arrived = pl.col("_day").cast(pl.Int64) * (1 << 40) + pl.col("_row") if table.is_feed else pl.lit(0, pl.Int64)
    return [*map(pl.col, (PERSON, KEY, *table.tagged.tags)), table.recency.alias("_when"), arrived.alias("_arrived")]


def _candidates(table: TaggedSchema, group: Group) -> Iterator[_Candidate]:
    labels = {split_tag(tag).label for tags in table.tagged.tags.values() for tag in tags}
    for label in [group.label] if group.label else sorted(labels):
        for columns in zip_longest(*(table.columns(tag, label) for tag in group.tags)):
            yield _Candidate(table, label, {tag: name for tag, name in zip(group.tags, columns, strict=True) if name})


def _common_type(candidates: Sequence[_Candidate], tag: str) -> pl.DataType:
    kinds = {each.table.type_of(each.columns[tag]) for each in candidates if tag in each.columns}
    return pl.Series(pa.array([], kinds.pop())).dtype if len(kinds) == 1 else pl.String()


def _value(table: TaggedSchema, column: str | None, kind: pl.DataType) -> pl.Expr:
    if column is None:
        return pl.lit(None, kind)
    return table.text(column) if kind == pl.String else pl.col(column)


def _without_blanks(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values
    # Text that starts with a visible ASCII character is not blank, so only the rest need be trimmed.
    doubtful = ((values < "!") | (values > "~")).arg_true()
    blanks = doubtful.filter(values.gather(doubtful).str.strip_chars() == "")
    return values.scatter(blanks, None) if len(blanks) else values


def _completeness(group: Group) -> pl.Expr:
    """Points for how much of the group a record fills. They are zero only if every field is empty."""
    anything = pl.any_horizontal(pl.col(tag).is_not_null() for tag in group.tags).cast(pl.UInt32)
    if group.kind != "name":
        essential = (tag for tag in _ESSENTIAL.get(group.kind, ()) if tag in group.tags)
        return pl.sum_horizontal(anything, *(pl.col(tag).is_not_null() for tag in essential))
    # An initial is half a name. A full name is nearly as good as its parts, but leaves their columns empty.
    parts = [_name_points(tag, r"\w\w|[^\p{Latin}\W]", 4, 2) for tag in ("given-name", "surname") if tag in group.tags]
    whole = [_name_points("full-name", r"\w\w.*[\s,].*\w\w", 7, 3)] if "full-name" in group.tags else []
    return anything + pl.max_horizontal(pl.sum_horizontal(pl.lit(0), *parts), *whole)


def _name_points(tag: str, pattern: str, if_matched: int, otherwise: int) -> pl.Expr:
    matches = pl.col(tag).cast(pl.String).str.contains(pattern)
    return (matches.cast(pl.UInt32) * (if_matched - otherwise) + otherwise).fill_null(0)
