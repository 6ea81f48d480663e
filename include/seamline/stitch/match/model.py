"""The model: it weighs evidence as the odds, in bits, that two records are one person, and keeps the likely pairs."""

from __future__ import annotations

import io
import json
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.kernels.compiled import Array, helper, in_parallel, kernel, slices
from seamline.kernels.pairs import is_among, renumbered, unpack
from seamline.stitch.fields import RARITIES, STEPS_PER_BIT, Field, Level, Relation, specs_of
from seamline.stitch.match.compare import Comparer
from seamline.stitch.match.evidence import SOURCES_SHIFT, WITHOUT_SOURCES, is_conflict, level_of, levels_of
from seamline.stitch.match.frequencies import Frequencies

RELATIONS = len(Relation)
_JUNIOR, _NAMESAKES = Relation.PARENT_AND_JUNIOR.value, Relation.NAMESAKES.value
_TWINS_WITHOUT_BIRTHDATES = -5
"""In bits. Unless their birthdates agree, two people at one address are better explained as housemates."""
_JUNIOR_WITH_ANOTHER_BIRTHDATE = 5
"""In bits: more than a shared email and phone say for one person, since a parent and child may share those too."""
_JUNIORS_SHARE = {Field.EMAIL: 0.2, Field.PHONE: 0.3, Field.AREA: 1, Field.STREET: 1}
"""A parent and a junior have these in common at least this often for each time that one person's records do. What is
learnt of housemates can be far less, since it takes in townspeople where surnames go with towns."""
OWN_CONTACT = 3.5
"""In bits: about the least odds of records that do not conflict, and have an email or phone of their own in common."""
_OTHER_EMAIL = OWN_CONTACT - 1
"""In bits: about the most for a name alone, if the emails differ."""
_HOPELESS = -16
_WEAKEST_LINK = -4
"""In bits. Below even odds, since other records can add to a pair's evidence."""
_BATCH_PAIRS = 50_000


class WeightTables(NamedTuple):
    """Weights as kernels read them. A field adds its `rates`, and its `surprise` if that `counts`, to the odds of a
    relation against strangers.
    """

    rates: Array
    """By pair of sources, field, level and relation. Those of `Field.SOURCE` are the odds before any evidence."""
    surprise: Array
    """By field and evidence: how rarely strangers have it."""
    counts: Array
    """By field, level and relation: 1, or 0 if such records agree only by chance."""
    alone: float
    """`Weights.alone` in bits."""

    def bits(self, evidence: Array) -> Array:
        """By pair, field and relation: what the evidence adds."""
        fields, levels = np.arange(evidence.shape[1]), levels_of(evidence)
        surprise = self.surprise[fields, evidence & WITHOUT_SOURCES, None] * self.counts[fields, levels]
        return np.asarray(self.rates[evidence >> SOURCES_SHIFT, fields, levels] + surprise)


@dataclass(frozen=True)
class Weights:
    """What each kind of agreement is worth. The rates are by field and level."""

    shares: Array
    """By pair of sources and relation: its share of all pairs of their records."""
    person: Array
    """By pair of sources: how often one person's records reach the level."""
    household: Array
    unrelated: Array
    """Zero where such records reach it by chance."""
    chance: Array
    """How often strangers do; where `by_rarity`, as a multiple of the value's frequency."""
    by_rarity: Array
    alone: Array
    """The share of records that are their person's only one. A record with no better link is either that or this
    person's, so the smaller the share, the likelier a weak link."""

    @cached_property
    def tables(self) -> WeightTables:
        tables = self.incautious_tables()
        tables.rates[:, Field.BIRTHDATE, Level.DIFFERENT, _JUNIOR] += _JUNIOR_WITH_ANOTHER_BIRTHDATE
        for field, least in _JUNIORS_SHARE.items():
            exact = tables.rates[:, field, Level.EXACT]
            exact[:, _JUNIOR] = np.maximum(exact[:, _JUNIOR], exact[:, Relation.SAME_PERSON] + np.log2(least))
        return tables

    def incautious_tables(self, surprise: Array | None = None) -> WeightTables:
        """The tables without the extra caution about juniors, which in training would inflate their learnt share."""
        if surprise is None:
            rarity = np.arange(RARITIES, dtype=np.float32) / STEPS_PER_BIT * self.by_rarity[..., None]
            by_level = np.maximum(rarity - np.log2(self.chance, dtype=np.float32)[..., None], 0)
            by_level[:, Level.MISSING] = 0
            surprise = by_level.reshape(len(by_level), -1)
        rates = np.zeros((*self.person.shape, RELATIONS), np.float32)
        rates[..., Relation.UNRELATED] = self.unrelated
        for field, spec in enumerate(specs_of(len(self.chance))):
            person, household = self.person[:, field], self.household[field]
            rates[:, field, :, [Relation.SAME_PERSON, *spec.like_one_person]] = person
            rates[:, field, :, list(spec.like_a_household)] = household
            for level, rate in spec.relatives.items():
                rates[:, field, level, [Relation.HOUSEMATES, Relation.PARTNERS]] = rate
            # One parent often signs up both twins, so for them too a home's details are no sign of being one person.
            if Relation.HOUSEMATES in spec.like_a_household and field < Field.ATTRIBUTE:
                rates[:, field, :, [Relation.TWINS, Relation.PARTNERS]] = np.maximum(person, household)
        rates[:, :, Level.MISSING] = 0
        counts = (rates[0] > 0).astype(np.float32)
        rates[:, Field.SOURCE, Level.MISSING] = self.shares
        np.log2(rates, out=rates, where=rates > 0)
        rates[:, Field.BIRTHDATE, Level.MISSING, Relation.TWINS] = _TWINS_WITHOUT_BIRTHDATES
        return WeightTables(rates, surprise, counts, float(np.log2(self.alone)))

    def odds(self, evidence: Array) -> Array:
        odds = np.empty(len(evidence), np.float32)
        _odds_of_each(self.tables, evidence, odds)
        return odds


def are_enough(evidence: Array) -> Array:
    """Whether each pair `is_enough`."""
    enough = np.empty(len(evidence), np.bool_)
    _enough_of_each(evidence, enough)
    return enough


def to_bits(probability: float) -> float:
    return float(np.log2(probability / (1 - probability)))


def to_probability(bits: float) -> float:
    return float(1 / (1 + np.exp2(-np.clip(bits, -60, 60))))


@helper
def bits_of(tables: WeightTables, field: int, evidence: int, relation: int) -> float:
    level, sources = np.uint64(level_of(evidence)), np.uint64(evidence >> SOURCES_SHIFT)
    surprise = tables.surprise[field, np.uint64(evidence & WITHOUT_SOURCES)] * tables.counts[field, level, relation]
    return float(tables.rates[sources, field, level, relation] + surprise)


@helper
def against_strangers(tables: WeightTables, evidence: Array) -> tuple[float, ...]:
    """By relation: its odds in bits. One pass serves them all, since a field's weights lie side by side."""
    person = housemates = twins = junior = partners = unrelated = namesakes = 0.0
    for field in range(len(evidence)):
        person += bits_of(tables, field, evidence[field], Relation.SAME_PERSON.value)
        housemates += bits_of(tables, field, evidence[field], Relation.HOUSEMATES.value)
        twins += bits_of(tables, field, evidence[field], Relation.TWINS.value)
        junior += bits_of(tables, field, evidence[field], Relation.PARENT_AND_JUNIOR.value)
        partners += bits_of(tables, field, evidence[field], Relation.PARTNERS.value)
        unrelated += bits_of(tables, field, evidence[field], Relation.UNRELATED.value)
        namesakes += bits_of(tables, field, evidence[field], Relation.NAMESAKES.value)
    return person, housemates, twins, junior, partners, unrelated, namesakes


@helper
def odds_of(tables: WeightTables, evidence: Array, doubt: float) -> float:
    """The odds, in bits, of one person against all the alternatives. `doubt` bits favour strangers and namesakes."""
    person = 0.0
    for field in range(len(evidence)):
        person += bits_of(tables, field, evidence[field], Relation.SAME_PERSON.value)
    if person < _HOPELESS:  # Most candidates are this unlikely, and then the alternatives do not matter.
        return person
    bits = against_strangers(tables, evidence)
    alternatives = np.exp2(doubt) * (1 + np.exp2(bits[_NAMESAKES]))
    for relation in range(1, _NAMESAKES):
        alternatives += np.exp2(bits[relation])
    odds = person - float(np.log2(alternatives))
    if odds < OWN_CONTACT and _have_own_contact(evidence):
        return OWN_CONTACT + (odds - OWN_CONTACT) / 10  # Of two such records, the likelier still comes first.
    if odds > _OTHER_EMAIL and is_conflict(level_of(evidence[Field.EMAIL])) and not is_enough(evidence):
        return _OTHER_EMAIL + (odds - _OTHER_EMAIL) / 10
    return odds


@helper
def _have_own_contact(evidence: Array) -> bool:
    has_email = level_of(evidence[Field.EMAIL]) == Level.EXACT
    # Under one name and email, another phone or address is a move or a gift.
    has_name = min(level_of(evidence[Field.GIVEN_NAME]), level_of(evidence[Field.SURNAME])) >= Level.NICKNAME
    for field in range(len(evidence)):
        may_differ = has_email and has_name and Field.PHONE <= field < Field.ATTRIBUTE
        if is_conflict(level_of(evidence[field])) and not may_differ:
            return False
    may_be_recycled = level_of(evidence[Field.UPDATED]) == Level.YEARS_APART
    return has_email or (level_of(evidence[Field.PHONE]) == Level.EXACT and not may_be_recycled)


@helper
def is_suspect(evidence: Array) -> bool:
    """Whether a steward should see the pair however low its odds are, since a nickname or a placeholder that Stitch
    does not know would look like this: it has one email, or one phone and given name, and only names or places differ.
    """
    for field in (Field.GENERATION.value, Field.GENDER.value, Field.BIRTHDATE.value):
        if level_of(evidence[field]) == Level.DIFFERENT:
            return False
    has_name = level_of(evidence[Field.GIVEN_NAME]) >= Level.INITIAL
    return level_of(evidence[Field.EMAIL]) == Level.EXACT or (
        has_name and level_of(evidence[Field.PHONE]) == Level.EXACT
    )


@helper
def is_enough(evidence: Array) -> bool:
    """Whether the records could be joined at all. That takes an equal email, phone or attribute, or two kinds of
    agreement: however rare a name is, it joins nobody alone. Against two birthdates, a nearly equal phone is chance.
    """
    kinds = int(max(level_of(evidence[Field.GIVEN_NAME]), level_of(evidence[Field.SURNAME])) >= Level.INITIAL)
    kinds += max(level_of(evidence[Field.AREA]), level_of(evidence[Field.STREET])) >= Level.INITIAL
    born = level_of(evidence[Field.BIRTHDATE])
    kinds += born >= Level.INITIAL
    for field in range(Field.EMAIL.value, len(evidence)):
        if field <= Field.PHONE or field >= Field.ATTRIBUTE:
            level = level_of(evidence[field])
            is_chance = field == Field.PHONE and born == Level.DIFFERENT and level < Level.SHARED
            kinds += (level >= Level.INITIAL and not is_chance) + (level == Level.EXACT)
    return bool(kinds >= 2)


@kernel
def _odds_of_each(tables: WeightTables, evidence: Array, odds: Array) -> None:
    for pair in range(len(evidence)):
        odds[pair] = odds_of(tables, evidence[pair], tables.alone)


@kernel
def _enough_of_each(evidence: Array, enough: Array) -> None:
    for pair in range(len(evidence)):
        enough[pair] = is_enough(evidence[pair])


@kernel
def _score_links(tables: WeightTables, evidence: Array, odds: Array, is_kept: Array) -> None:
    for pair in range(len(evidence)):
        odds[pair] = odds_of(tables, evidence[pair], tables.alone)
        is_kept[pair] = odds[pair] > _WEAKEST_LINK or is_suspect(evidence[pair])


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
            evidence = compare(*unpack(pairs[batch]), screen=True)
            odds, is_kept = np.empty(len(evidence), np.float32), np.empty(len(evidence), np.bool_)
            _score_links(weights.tables, evidence, odds, is_kept)
            kept = np.flatnonzero(is_kept)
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
