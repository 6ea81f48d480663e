"""Chooses, for each person and each group of fields, the one record that the group comes from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from seamline.config.profiles import Profiles
from seamline.config.tags import split_tag
from seamline.identifiers.phone import with_calling_code
from seamline.profiles.schema import Group
from seamline.tagged_rows import INSTANT, KEY, PERSON, TaggedSchema

_NUMBER = "_number"
_RANK_BITS, _OFFER_BITS = 32, 10
_LAST_OFFER = (1 << _OFFER_BITS) - 1
# The other fields of these groups, such as `address2`, are rightly empty for most people. If they counted, an old
# flat would for ever beat a new house.
_ESSENTIAL = {"address": ("address", "city", "state", "postal")}


@dataclass(frozen=True)
class _Offer:
    """One set of a source's columns that could fill a group."""

    source: TaggedSchema
    label: str
    columns: dict[str, str]
    """By tag."""


@dataclass(frozen=True)
class Choice:
    """A group's best values. They are looked up a few people at a time, while the last few are being written."""

    group: Group
    values: pl.DataFrame
    """A row for each record in each offer."""
    winners: pl.Series
    """Each person's row in `values`; null if nothing is filled."""
    records: pl.Series
    """The same, as a row of `origins`."""
    origins: pl.DataFrame

    def of(self, people: slice) -> pl.DataFrame:
        origins = self.origins[self.records[people]]
        origins.columns = list(self.group.source_columns)
        return self.values[self.winners[people]].hstack(origins.cast(pl.String))


class Records:
    """The stitched records of some people."""

    def __init__(
        self,
        sources: list[TaggedSchema],
        rows: Sequence[pl.DataFrame],
        people: pl.Series,
        settings: Profiles,
        country: str,
    ) -> None:
        """`rows` has what `dated` gives of each source, and `people` their ids `as_number`."""
        self._sources = sources
        self._settings = settings
        self._country = country
        self._people = len(people)
        self._frames = {source.name: frame for source, frame in zip(sources, rows, strict=True)}
        self._starts = dict(zip(self._frames, accumulate(map(len, rows), initial=0), strict=False))
        every = pl.concat(
            frame.select(PERSON, KEY, "_when", "_arrived", _source=pl.lit(name, pl.Enum(list(self._frames))))
            for name, frame in self._frames.items()
        )
        self._origins = every.select("_source", KEY).rechunk()
        numbers = people.to_frame(PERSON).with_row_index(_NUMBER)
        owners = as_number(every[PERSON]).to_frame().join(numbers, on=PERSON, how="left", maintain_order="left")
        self._owners = owners[_NUMBER].to_numpy()
        # Ranking by recency once lets each group choose with one integer maximum, not a sort.
        self._oldest_first = every.select(pl.arg_sort_by("_when", "_arrived", "_source", KEY)).to_series().to_numpy()
        self._ranks = np.empty(len(every), np.int64)
        self._ranks[self._oldest_first] = np.arange(len(every))

    def best(self, group: Group) -> Choice:
        offers = [offer for source in self._sources for offer in _offers(source, group)]
        kinds = {tag: _common_type(offers, tag) for tag in group.tags}
        values = [self._values(offer, kinds) for offer in offers]
        # From the highest bits down, a score is the merit, the rank by recency and the offer, the first being best.
        highest, shifts = np.zeros(self._people, np.int64), []
        for number, (offer, frame) in enumerate(zip(offers, values, strict=True)):
            own = slice(self._starts[offer.source.name], self._starts[offer.source.name] + len(frame))
            shifts.append(sum(map(len, values[:number])) - own.start)
            scores = (self._merits(offer, group, frame) << _RANK_BITS | self._ranks[own]) << _OFFER_BITS
            np.maximum.at(highest, self._owners[own], scores | (_LAST_OFFER - number))
        served = np.flatnonzero(highest)
        highest = highest[served]
        records = self._oldest_first[(highest >> _OFFER_BITS) & ((1 << _RANK_BITS) - 1)]
        rows = records + np.array(shifts)[_LAST_OFFER - (highest & _LAST_OFFER)]
        winners, records = (
            pl.repeat(None, self._people, dtype=pl.UInt32, eager=True).scatter(served, each) for each in (rows, records)
        )
        return Choice(group, pl.concat(values, rechunk=True).rename(group.column), winners, records, self._origins)

    def _values(self, offer: _Offer, kinds: dict[str, pl.DataType]) -> pl.DataFrame:
        source, frame = offer.source, self._frames[offer.source.name]
        values = frame.select(KEY, **{tag: _value(source, offer.columns.get(tag), kind) for tag, kind in kinds.items()})
        values = pl.DataFrame([_without_blanks(values[tag]) for tag in kinds])
        if kinds.get("phone") == pl.String and (countries := source.columns("country")):
            regions = frame.select(source.text(countries[0])).to_series()
            return values.with_columns(with_calling_code(values["phone"], regions, self._country))
        return values

    def _merits(self, offer: _Offer, group: Group, values: pl.DataFrame) -> NDArray[np.int64]:
        """Completeness, then having the group's own label, then priority; negative if nothing is filled."""
        completeness = values.select(_completeness(group).cast(pl.Int64)).to_series().to_numpy()
        standing = (offer.label == group.label) * 1024 + self._trust(offer.source, group)
        return np.where(completeness, completeness * 2048 + standing, -1)

    def _trust(self, source: TaggedSchema, group: Group) -> int:
        own = {str(kind): tables for kind, tables in self._settings.priority_for.items()}.get(group.kind, ())
        order = [*own, *self._settings.priority]
        return len(order) - order.index(source.name) if source.name in order else 0


def as_number(ids: pl.Series) -> pl.Series:
    """128 bits tell ids apart as surely as their text does, and are compared in a third of the time."""
    high, low = (pl.first().hash(seed).cast(pl.UInt128) for seed in (1, 2))
    return ids.to_frame().select(high * (1 << 64) + low).to_series()


def dated(source: TaggedSchema) -> list[pl.Expr]:
    """The columns that `Records` needs."""
    stated = [*source.columns("update-dt"), *source.tagged.updated, *source.columns("create-dt")]
    instants = (source.instant(column) for column in (*stated, *["_day"] * source.is_feed))
    when = pl.coalesce(*(each for each in instants if each is not None), pl.lit(None, INSTANT))
    arrived = pl.col("_day").cast(pl.Int64) * (1 << 40) + pl.col("_row") if source.is_feed else pl.lit(0, pl.Int64)
    return [*map(pl.col, (PERSON, KEY, *source.tagged.tags)), when.alias("_when"), arrived.alias("_arrived")]


def _offers(source: TaggedSchema, group: Group) -> Iterator[_Offer]:
    labels = {split_tag(tag).label for tags in source.tagged.tags.values() for tag in tags}
    for label in [group.label] if group.label else sorted(labels):
        for columns in zip_longest(*(source.columns(tag, label) for tag in group.tags)):
            yield _Offer(source, label, {tag: name for tag, name in zip(group.tags, columns, strict=True) if name})


def _common_type(offers: list[_Offer], tag: str) -> pl.DataType:
    kinds = {offer.source.type_of(offer.columns[tag]) for offer in offers if tag in offer.columns}
    return pl.Series(pa.array([], kinds.pop())).dtype if len(kinds) == 1 else pl.String()


def _value(source: TaggedSchema, column: str | None, kind: pl.DataType) -> pl.Expr:
    if column is None:
        return pl.lit(None, kind)
    return source.text(column) if kind == pl.String else pl.col(column)


def _without_blanks(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values
    # Text that starts with a visible ASCII character is told from a blank without being read.
    doubtful = ((values < "!") | (values > "~")).arg_true()
    blanks = doubtful.filter(values.gather(doubtful).str.strip_chars() == "")
    return values.scatter(blanks, None) if len(blanks) else values


def _completeness(group: Group) -> pl.Expr:
    """Zero only if every field is empty."""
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
