"""Chooses, for each person and each group of fields, the one record that the group comes from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.profiles import Profiles
from seamline.config.tags import split_tag
from seamline.contacts import with_calling_code
from seamline.profiles.records import INSTANT, KEY, PERSON, Source
from seamline.sql.layout import Group

NUMBER = "_number"
"""A person's position among those being built."""
_RANK = "_rank"
_ROW_BITS = 32
# The other fields of these groups, such as `address2`, are rightly empty for most people. If they counted, an old
# flat would for ever beat a new house.
_ESSENTIAL = {"address": ("address", "city", "state", "postal")}


@dataclass(frozen=True)
class _Offer:
    """One set of a source's columns that could fill a group."""

    source: Source
    label: str
    columns: dict[str, str]
    """By tag."""


class Records:
    """The stitched records of some people."""

    def __init__(
        self, sources: list[Source], rows: Sequence[pl.DataFrame], people: pl.Series, settings: Profiles, country: str
    ) -> None:
        """`rows` has what `dated` gives of each source."""
        self._sources = sources
        self._settings = settings
        self._country = country
        numbers = as_number(people).to_frame(PERSON).with_row_index(NUMBER)
        owners = as_number(pl.concat(frame[PERSON] for frame in rows)).to_frame()
        owners = owners.join(numbers, on=PERSON, how="left", maintain_order="left").select(NUMBER)
        # Ranking by recency once lets each group choose with one integer maximum, not a sort.
        order = pl.concat(
            frame.select(KEY, "_when", "_arrived", _source=pl.lit(number, pl.UInt32))
            for number, frame in enumerate(rows)
        )
        oldest_first = order.select(pl.arg_sort_by("_when", "_arrived", "_source", KEY)).to_series()
        ranks = pl.zeros(len(order), pl.UInt32, eager=True).scatter(oldest_first, pl.arange(len(order), eager=True))
        places = owners.with_columns(ranks.alias(_RANK)).rechunk()
        self._frames = {}
        for source, frame in zip(sources, rows, strict=True):
            self._frames[source.name] = frame.hstack(places.head(len(frame)))
            places = places.slice(len(frame))

    def best(self, group: Group, people: int) -> pl.DataFrame:
        """The group's columns, with a row for each person in order."""
        offers = [offer for source in self._sources for offer in _offers(source, group)]
        kinds = {tag: _common_type(offers, tag) for tag in group.tags}
        candidates = pl.concat(self._candidates(offer, group, kinds, len(offers) - n) for n, offer in enumerate(offers))
        numbers, scores = candidates[NUMBER].to_numpy(), candidates["_score"].to_numpy()
        highest = np.zeros(people, np.int64)
        np.maximum.at(highest, numbers, scores)
        winners = np.flatnonzero(highest[numbers] == scores)
        rows = pl.repeat(None, people, dtype=pl.UInt32, eager=True).scatter(numbers[winners], winners)
        chosen = candidates.drop(NUMBER, "_score").select(pl.all().gather(rows))
        return chosen.cast({group.source_columns[0]: pl.String})

    def _candidates(self, offer: _Offer, group: Group, kinds: dict[str, pl.DataType], place: int) -> pl.DataFrame:
        source = offer.source
        values = {tag: _value(source, offer.columns.get(tag), kind) for tag, kind in kinds.items()}
        frame = self._frames[source.name]
        if kinds.get("phone") == pl.String and (countries := source.columns("country")):
            phones, regions = frame.with_columns(_phone=values["phone"], _in=source.text(countries[0]))["_phone", "_in"]
            values["phone"] = pl.lit(with_calling_code(phones, regions, self._country))
        filled = frame.lazy().select(NUMBER, KEY, _RANK, **values)
        completeness = _completeness(group)
        score = completeness.cast(pl.Int64) * 2 + (offer.label == group.label)
        score = ((score * 1024 + self._trust(source, group)) * (1 << _ROW_BITS) + pl.col(_RANK)) * 1024 + place
        table, key = group.source_columns
        return filled.select(
            NUMBER,
            pl.when(completeness > 0).then(score).otherwise(-1).alias("_score"),
            *(pl.col(tag).alias(group.column(tag)) for tag in group.tags),
            pl.lit(source.name, pl.Enum(list(self._frames))).alias(table),
            pl.col(KEY).alias(key),
        ).collect(engine="in-memory")

    def _trust(self, source: Source, group: Group) -> int:
        own = {str(kind): tables for kind, tables in self._settings.priority_for.items()}.get(group.kind, ())
        order = [*own, *self._settings.priority]
        return len(order) - order.index(source.name) if source.name in order else 0


def as_number(ids: pl.Series) -> pl.Series:
    """128 bits tell ids apart as surely as their text does, and are compared in a third of the time."""
    high, low = (pl.first().hash(seed).cast(pl.UInt128) for seed in (1, 2))
    return ids.to_frame().select(high * (1 << 64) + low).to_series()


def dated(source: Source) -> list[pl.Expr]:
    """The columns that `Records` needs."""
    stated = [*source.columns("update-dt"), *source.tagged.updated, *source.columns("create-dt")]
    instants = (source.instant(column) for column in (*stated, *["_day"] * source.is_feed))
    when = pl.coalesce(*(each for each in instants if each is not None), pl.lit(None, INSTANT))
    arrived = pl.col("_day").cast(pl.Int64) * (1 << 40) + pl.col("_row") if source.is_feed else pl.lit(0, pl.Int64)
    return [*map(pl.col, (PERSON, KEY, *source.tagged.tags)), when.alias("_when"), arrived.alias("_arrived")]


def _offers(source: Source, group: Group) -> Iterator[_Offer]:
    labels = {split_tag(tag).label for tags in source.tagged.tags.values() for tag in tags}
    for label in [group.label] if group.label else sorted(labels):
        for columns in zip_longest(*(source.columns(tag, label) for tag in group.tags)):
            yield _Offer(source, label, {tag: name for tag, name in zip(group.tags, columns, strict=True) if name})


def _common_type(offers: list[_Offer], tag: str) -> pl.DataType:
    kinds = {offer.source.type_of(offer.columns[tag]) for offer in offers if tag in offer.columns}
    return pl.Series(pa.array([], kinds.pop())).dtype if len(kinds) == 1 else pl.String()


def _value(source: Source, column: str | None, kind: pl.DataType) -> pl.Expr:
    if column is None:
        return pl.lit(None, kind)
    if kind != pl.String:
        return pl.col(column)
    return pl.when(source.text(column).str.strip_chars() != "").then(source.text(column))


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
