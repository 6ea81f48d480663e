"""The model: it weighs evidence as the odds, in bits, that two records are one person, and keeps the likely pairs.

Its weights are learnt without labels. Chance agreement comes from random pairs, and the rest from
expectation-maximisation on a sample of the candidates.
"""

from __future__ import annotations

import io
import json
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array, helper, in_parallel, kernel, slices
from seamline.kernels.pairs import is_among, renumbered, unpack
from seamline.stitch.fields import RARITIES, STEPS_PER_BIT, Field, Level, Relation, specs_of
from seamline.stitch.match.compare import Comparer
from seamline.stitch.match.frequencies import Frequencies

_RELATIONS = len(Relation)
_NAMESAKES = Relation.NAMESAKES.value
_TWINS_WITHOUT_BIRTHDATES = -5
"""In bits. Unless their birthdates agree, two people at one address are better explained as housemates."""
_JUNIOR_WITH_ANOTHER_BIRTHDATE = 5
"""In bits: more than a shared email and phone say for one person, since a parent and child may share those too."""
_WEAKEST_LINK = -4
"""In bits. Below even odds, since other records can add to a pair's evidence."""
_BATCH_PAIRS = 50_000
_RANDOM_PAIRS = 100_000
_SAMPLED_CANDIDATES = 100_000
_ROUNDS = 12
_NEVER = 1e-6
_PLAIN_STRANGERS = -12
# What the priors count for, as numbers of pairs.
_PRIOR_RANDOM_PAIRS = 2000
_PRIOR_RELATIONS = np.array([4, 4, 0.6, 0.6, 24])
_FEWEST_NAMESAKES = 0.07
"""The fewest pairs of namesakes for each pair of one person's records. It bounds what a rare name proves alone."""
_RELATIVES_PER_HOUSEMATE = (0.02, 0.3)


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


@dataclass(frozen=True)
class Model:
    """All that Stitch learns from the data as a whole. Once it is fixed, a cluster depends only on its records."""

    frequencies: Frequencies
    caps: dict[str, int]
    """The largest block that each blocking rule compares in full."""
    weights: Weights
    records: int
    """How many records it was fitted to."""

    def to_bytes(self) -> bytes:
        """The model without its counts of values, which grow with the data and are stored apart."""
        header = {"records": self.records, "caps": self.caps, "totals": self.frequencies.totals}
        buffer = io.BytesIO()
        np.savez(buffer, header=json.dumps(header), **asdict(self.weights))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, counts: pl.DataFrame | None = None) -> Self:
        arrays = np.load(io.BytesIO(content))
        header = json.loads(arrays["header"].item())
        weights = Weights(*(arrays[field.name] for field in fields(Weights)))
        return cls(Frequencies.of(header["totals"], counts), header["caps"], weights, header["records"])


def sampling_step(candidates: int) -> int:
    """The step between the candidates that training takes, starting with the first."""
    return candidates // _SAMPLED_CANDIDATES + 1


def rows_paired_at_random(records: int) -> int:
    """How many of the first rows training needs for its random pairs."""
    return int(_random_pairs(records)[1].max(initial=-1)) + 1


def train(compare: Comparer, sample: Array, candidates: int, records: int) -> Weights:
    """Learn the weights from a sample of pairs. `candidates` and `records` count those of the whole project."""
    strangers, evidence = in_parallel(lambda pairs: compare(*pairs), (_random_pairs(records), unpack(sample)))
    priors = _prior_weights(evidence.shape[1], records)
    weights = replace(priors, chance=_chance(strangers, evidence, priors))

    evidence = evidence[weights.incautious_tables().relation_odds(evidence).max(axis=0) > _PLAIN_STRANGERS]
    scale, all_pairs = candidates / max(len(sample), 1), max(records * (records - 1) / 2, 1)
    for _ in range(_ROUNDS):
        odds = np.exp2(weights.incautious_tables().relation_odds(evidence), dtype=np.float64)
        beliefs = odds / (1 + odds.sum(axis=0))
        weights = replace(
            weights,
            shares=_relation_counts(beliefs.sum(axis=1) * scale) / all_pairs,
            person=_bounded(_rates(evidence, beliefs[Relation.SAME_PERSON], priors.person), priors.person),
            household=_household_rates(evidence, beliefs[Relation.HOUSEMATES], priors.household),
        )
    return weights


def _random_pairs(records: int) -> tuple[Array, Array]:
    """Pairs of neighbouring rows. Rows are in the order of their keys' hashes, so these are a random sample."""
    reach = min(_RANDOM_PAIRS // max(records, 1) + 1, records)
    left = np.repeat(np.arange(min(records, _RANDOM_PAIRS)), reach)
    right = left + np.arange(len(left)) % max(reach, 1) + 1
    return left[right < records], right[right < records]


def _prior_weights(fields: int, records: int) -> Weights:
    person, household, chance = (np.full((fields, len(Level)), start) for start in (_NEVER, _NEVER, 1.0))
    by_rarity = np.ones(person.shape, np.bool_)
    for field, spec in enumerate(specs_of(fields)):
        for level, prior in spec.priors.items():
            person[field, level], household[field, level] = prior.person, prior.household or _NEVER
            chance[field, level], by_rarity[field, level] = prior.chance or 1, prior.chance is None
    shares = _PRIOR_RELATIONS / _PRIOR_RELATIONS[0] / max(records, 1)
    return Weights(shares, person, household, chance, by_rarity)


def _chance(strangers: Array, candidates: Array, priors: Weights) -> Array:
    """How often strangers reach each level of each field."""
    chance = priors.chance.copy()
    for field, spec in enumerate(specs_of(len(chance))):
        by_rarity, fixed = priors.by_rarity[field], list(spec.fixed_chance)
        level, rarity = np.divmod(strangers[:, field], RARITIES)
        frequency = np.exp2(rarity * by_rarity[level] / -STEPS_PER_BIT)
        seen = np.bincount(level, 1 / frequency, len(Level))
        # One sighting of a level stands for as many pairs as the value is rare.
        agreeing = candidates[candidates[:, field] // RARITIES > Level.DIFFERENT, field] % RARITIES
        typical = np.exp2(np.median(agreeing) / STEPS_PER_BIT) if len(agreeing) else _PRIOR_RANDOM_PAIRS
        prior_pairs = np.where(by_rarity, typical, _PRIOR_RANDOM_PAIRS)
        chance[field] = (seen + prior_pairs * chance[field]) / (np.count_nonzero(level) + prior_pairs)
        chance[field, Level.EXACT] = 1
        chance[field, fixed] = priors.chance[field, fixed]
    chance[Field.STREET, Level.DIFFERENT] = max(chance[Field.STREET, Level.DIFFERENT], 0.5)
    return chance


def _relation_counts(counts: Array) -> Array:
    counts = counts + _PRIOR_RELATIONS
    counts[Relation.NAMESAKES] = max(counts[Relation.NAMESAKES], _FEWEST_NAMESAKES * counts[Relation.SAME_PERSON])
    relatives = [Relation.TWINS, Relation.PARENT_AND_JUNIOR]
    counts[relatives] = counts[relatives].clip(*np.multiply(_RELATIVES_PER_HOUSEMATE, counts[Relation.HOUSEMATES]))
    return np.asarray(counts)


def _rates(evidence: Array, belief: Array, prior: Array) -> Array:
    """How often each field reaches each level, with each pair weighted by the belief in it."""
    prior_pairs = np.array([spec.prior_pairs for spec in specs_of(len(prior))])
    counts = np.zeros(prior.shape)
    _count_levels(evidence, belief, counts)
    counts += prior_pairs[:, None] * prior
    counts[:, Level.MISSING] = _NEVER
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


@kernel
def _count_levels(evidence: Array, belief: Array, counts: Array) -> None:
    for pair in range(len(evidence)):
        for field in range(len(counts)):
            counts[field, evidence[pair, field] // RARITIES] += belief[pair]


def _household_rates(evidence: Array, belief: Array, prior: Array) -> Array:
    is_shared = np.array([Relation.HOUSEMATES in spec.like_a_household for spec in specs_of(len(prior))])
    return np.where(is_shared[:, None], _rates(evidence, belief, prior), prior)


def _bounded(person: Array, prior: Array) -> Array:
    person[Field.GENERATION] = prior[Field.GENERATION]
    for rates, spec in zip(person, specs_of(len(person)), strict=True):
        if rates[Level.EXACT] < spec.least_exact:
            rates *= (1 - spec.least_exact) / (1 - rates[Level.EXACT])
            rates[Level.EXACT] = spec.least_exact
        for level, most in spec.at_most.items():
            rates[level] = min(rates[level], most)
    return person
