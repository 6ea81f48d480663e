"""Weighs evidence as the odds, in bits, that two records are one person, and keeps the likely pairs as links."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array, helper, in_parallel, kernel, slices
from seamline.kernels.pairs import is_among, renumbered, unpack
from seamline.stitch.fields import Field, specs_of
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT, Level, Relation
from seamline.stitch.match.compare import Comparer

_RELATIONS = len(Relation)
_NAMESAKES = Relation.NAMESAKES.value
_TWINS_WITHOUT_BIRTHDATES = -5
"""In bits. Unless their birthdates agree, two people at one address are better explained as housemates."""
_JUNIOR_WITH_ANOTHER_BIRTHDATE = 5
"""In bits: more than a shared email and phone say for one person, since a parent and child may share those too."""
_WEAKEST_LINK = -4
"""In bits. Below even odds, since other records can add to a pair's evidence."""
_BATCH_PAIRS = 50_000


class WeightTables(NamedTuple):
    """Weights as kernels read them."""

    start: Array
    """By relation: its odds against strangers before any evidence."""
    bits: Array
    """By field, evidence and relation: what the evidence adds to those odds."""

    def relation_odds(self, evidence: Array) -> Array:
        """By relation and pair: the odds against strangers."""
        odds = np.empty((_RELATIONS, len(evidence)), np.float32)
        _relation_odds_of_each(self, evidence, odds)
        return odds


@dataclass(frozen=True)
class Weights:
    """What each kind of agreement is worth. All but `shares` are by field and level."""

    shares: Array
    """By relation: its share of all pairs of records."""
    person: Array
    """How often one person's records reach the level."""
    household: Array
    chance: Array
    """How often strangers do; where `by_rarity`, as a multiple of the value's frequency."""
    by_rarity: Array

    @cached_property
    def tables(self) -> WeightTables:
        start, bits = self.incautious_tables()
        by_level = bits.reshape(len(bits), len(Level), RARITIES, _RELATIONS)
        by_level[Field.BIRTHDATE, Level.DIFFERENT, :, Relation.PARENT_AND_JUNIOR] += _JUNIOR_WITH_ANOTHER_BIRTHDATE
        return WeightTables(start, bits)

    def incautious_tables(self) -> WeightTables:
        """The tables without the extra caution about juniors, which in training would inflate their learnt share."""
        rarity = np.arange(RARITIES, dtype=np.float32) / STEPS_PER_BIT * self.by_rarity[..., None]
        surprise = np.maximum(rarity - np.log2(self.chance, dtype=np.float32)[..., None], 0)
        bits = np.zeros((*surprise.shape, _RELATIONS), np.float32)
        person, household = (
            np.log2(rates, dtype=np.float32)[..., None] + surprise for rates in (self.person, self.household)
        )
        for field, spec in enumerate(specs_of(len(bits))):
            for relation in (Relation.SAME_PERSON, *spec.like_one_person):
                bits[field, ..., relation] = person[field]
            for relation in spec.like_a_household:
                bits[field, ..., relation] = household[field]
            # One parent often signs up both twins, so sharing a home's details is no sign of being one person.
            if Relation.HOUSEMATES in spec.like_a_household and field < Field.ATTRIBUTE:
                bits[field, ..., Relation.TWINS] = np.maximum(person[field], household[field])
        bits[:, Level.MISSING] = 0
        bits[Field.BIRTHDATE, Level.MISSING, :, Relation.TWINS] = _TWINS_WITHOUT_BIRTHDATES
        return WeightTables(np.log2(self.shares, dtype=np.float32), bits.reshape(len(bits), -1, _RELATIONS))

    def odds(self, evidence: Array) -> Array:
        odds = np.empty(len(evidence), np.float32)
        _odds_of_each(self.tables, evidence, odds)
        return odds


def to_bits(probability: float) -> float:
    return float(np.log2(probability / (1 - probability)))


def to_probability(bits: float) -> float:
    return float(1 / (1 + np.exp2(-np.clip(bits, -60, 60))))


@helper
def _against_strangers(tables: WeightTables, evidence: Array, relation: int) -> float:
    total = tables.start[relation]
    for field in range(len(evidence)):
        total += tables.bits[field, evidence[field], relation]
    return float(np.float64(total))


@helper
def odds_of(tables: WeightTables, evidence: Array, doubt: float) -> float:
    """The odds, in bits, of one person against all the alternatives. `doubt` bits favour strangers and namesakes."""
    person = _against_strangers(tables, evidence, 0)
    if person < -16:  # Nearly every candidate is this unlikely, and then the alternatives do not matter.
        return person
    alternatives = 2.0**doubt * (1 + 2.0 ** _against_strangers(tables, evidence, _NAMESAKES))
    for relation in range(1, _NAMESAKES):
        alternatives += 2.0 ** _against_strangers(tables, evidence, relation)
    return person - float(np.log2(alternatives))


@kernel
def _odds_of_each(tables: WeightTables, evidence: Array, odds: Array) -> None:
    for pair in range(len(evidence)):
        odds[pair] = odds_of(tables, evidence[pair], 0.0)


@kernel
def _relation_odds_of_each(tables: WeightTables, evidence: Array, odds: Array) -> None:
    for pair in range(len(evidence)):
        for relation in range(_RELATIONS):
            odds[relation, pair] = _against_strangers(tables, evidence[pair], relation)


class Links(NamedTuple):
    """The candidate pairs that are likely enough to be looked at again when clustering."""

    pairs: Array
    """Packed pairs of rows, in order."""
    strength: Array
    """The odds that the pair is one person, in quarters of a bit."""
    support: Array
    """How many blocks proposed the pair."""

    @classmethod
    def among(cls, pairs: Array, support: Array, compare: Comparer, weights: Weights) -> Links:
        def score(batch: slice) -> Links:
            left, right = unpack(pairs[batch])
            evidence = compare(left, right, screen=True)
            odds = weights.odds(evidence)
            kept = np.flatnonzero(odds > _WEAKEST_LINK)
            # However rare a name is, it does not join two records that hold nothing else.
            bare = kept
            for field in range(Field.BIRTHDATE, Field.STREET):  # This is quicker than looking at the records.
                bare = bare[evidence[bare, field] < RARITIES]
            bare = bare[compare.records.hold_only_a_name(left[bare])]
            odds[bare[compare.records.hold_only_a_name(right[bare])]] = _WEAKEST_LINK
            kept = kept[odds[kept] > _WEAKEST_LINK]
            return cls(pairs[batch][kept], (odds[kept] * STEPS_PER_BIT).astype(np.int16), support[batch][kept])

        return cls.concatenate(in_parallel(score, slices(len(pairs), _BATCH_PAIRS)))

    @classmethod
    def of(cls, table: pa.Table | pl.DataFrame) -> Links:
        return cls(*(table[name].to_numpy() for name in cls._fields))

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(self._asdict())

    @classmethod
    def concatenate(cls, parts: list[Links]) -> Links:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Array) -> Links:
        return Links(*(column[chosen] for column in self))

    def between(self, rows: Array) -> Links:
        """The links with both ends among `rows`, which are in order, as positions among them."""
        left, right = unpack(self.pairs)
        inside = self.take(is_among(left, rows) & is_among(right, rows))
        return inside._replace(pairs=renumbered(inside.pairs, rows))

    def in_order(self) -> Links:
        return self.take(np.argsort(self.pairs, kind="stable"))

    def merged_with(self, others: Links) -> Links:
        places = np.searchsorted(self.pairs, others.pairs)
        return Links(*(np.insert(own, places, more) for own, more in zip(self, others, strict=True)))

    def strongest_first(self) -> Array:
        return np.asarray(self.pairs[np.argsort(-self.strength, kind="stable")])
