"""Learns the model's weights without labels: chance from random pairs, and the rest by expectation-maximisation.

It looks at the candidate pairs of a sample of the records. The sample is chosen by the records' values, so that other
keys, or a few more records, give the same weights.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, in_parallel, kernel, slices
from seamline.kernels.hashing import HashIndex
from seamline.kernels.pairs import unpack
from seamline.stitch.fields import RARITIES, SOURCE, STEPS_PER_BIT, Field, Level, Relation, specs_of
from seamline.stitch.match.compare import Comparer
from seamline.stitch.match.evidence import SOURCES_SHIFT, level_of, levels_of
from seamline.stitch.match.model import RELATIONS, Weights, WeightTables, against_strangers
from seamline.stitch.records import Records

_SAMPLED_RECORDS = 20_000
_FEWEST_OF_A_SOURCE = 2000
_RANDOM_PAIRS = 100_000
_BATCH_PAIRS = 50_000
_ROUNDS = 20
_PAIRS_AT_ONCE = 16_384
"""Few enough that their beliefs stay in the processor's cache."""
_NEVER = 1e-6
_PLAIN_STRANGERS = 2.0**-12
_MOST_PARTNERS = 8
"""A record with more likely partners counts for less, so that one busy customer does not shape the weights."""
# What the priors count for, as numbers of pairs.
_PRIOR_RANDOM_PAIRS = 2000
_PRIOR_RELATIONS = np.array([4, 4, 0.6, 0.6, 0.6, 0.6, 24])
_PRIOR_PAIRS_OF_SOURCES = 100
_PRIOR_ALONE = 50
_FEWEST_ALONE = 0.2
_FEWEST_NAMESAKES = 0.05
"""The fewest pairs of namesakes for each pair of one person's records. It bounds what a rare name proves alone."""
_PER_HOUSEMATE = {Relation.TWINS: (0.02, 0.3), Relation.PARENT_AND_JUNIOR: (0.02, 0.1), Relation.PARTNERS: (0.05, 0.3)}
_HOUSEMATES_AT_ONE_ADDRESS = 0.5
_FEWEST_UNRELATED = 0.05
_FEWEST_CONFIRMED = 0.25
"""Of one person's records that both have a phone or a birthdate, at least this share agree in one, or in the email."""


class _Pairs(NamedTuple):
    """The sample's pairs that may be related."""

    evidence: Array
    weights: Array
    """How much each counts in learning rates."""
    scales: Array
    """How many pairs of the whole project each stands for."""


class _Counts(NamedTuple):
    """How many of the sample's pairs are expected to be of each kind, by pair of sources."""

    person: Array
    """By field and level: one person's."""
    household: Array
    relations: Array
    """By relation, in the whole project."""
    tested: Array
    """Those that look like duplicates, and both have a phone or a birthdate."""
    tested_in_project: Array
    confirmed: Array
    """The tested pairs that agree in one of those, or in the email."""


def sampled(records: Records, sizes: Mapping[int, int]) -> Array:
    """Marks the records whose pairs training needs. `sizes` are those of the whole project's sources."""
    return np.asarray(records.contents() < _sampling_rates(records, sizes) * 2.0**64)


def _sampling_rates(records: Records, sizes: Mapping[int, int]) -> Array:
    wanted = max(_SAMPLED_RECORDS / max(len(sizes), 1), _FEWEST_OF_A_SOURCE if len(sizes) <= 50 else 0)
    rates = np.minimum(wanted / np.array(list(sizes.values()), np.float64), 1)
    return HashIndex(np.array(list(sizes), np.uint64)).mapping(rates, 1)(records.values([SOURCE]))


def touching(pairs: Array, is_sampled: Array) -> Array:
    """The pairs that have a sampled record."""
    found = (
        pairs[some].compress(np.logical_or(*map(is_sampled.take, unpack(pairs[some]))))
        for some in slices(len(pairs), _BATCH_PAIRS)
    )
    return np.concatenate(list(found))


def train(compare: Comparer, candidates: Array, sizes: Mapping[int, int]) -> Weights:
    """Learn the weights. The records include all that are `sampled`, and the candidates all the pairs of those."""
    contents, rates = compare.records.contents(), _sampling_rates(compare.records, sizes)
    is_sampled = contents < rates * 2.0**64
    left, right = _distinct(touching(candidates, is_sampled), contents)
    sample = np.flatnonzero(is_sampled)[np.unique(contents[is_sampled], return_index=True)[1]]
    batches = [_random_pairs(sample)]
    batches += [(left[some], right[some]) for some in slices(len(left), _BATCH_PAIRS)]
    strangers, *compared = in_parallel(lambda pairs: compare(*pairs), batches)
    evidence = np.concatenate(compared)
    del compared

    possible = _possible_pairs(compare.records.values([SOURCE])[sample], 1 / rates[sample], compare.sources)
    priors = _prior_weights(evidence.shape[1], possible)
    weights = replace(priors, chance=_chance(strangers, evidence, priors))
    tables = weights.incautious_tables()
    related = _beliefs(tables, evidence).sum(axis=0)
    kept = related > _PLAIN_STRANGERS
    ends = np.stack([left[kept], right[kept]])
    _, places = np.unique(contents[ends], return_inverse=True)
    partners = np.bincount(places.ravel(), np.tile(related[kept], 2))[places]
    shares = is_sampled[ends] * np.minimum(_MOST_PARTNERS / partners, 1) ** 2 / 2
    pairs = _Pairs(evidence[kept], shares.sum(axis=0), (shares / rates[ends]).sum(axis=0))
    for _ in range(_ROUNDS):
        weights = _improved(weights, priors, _expected(weights.incautious_tables(tables.surprise), pairs), possible)
    apart = np.log1p(-_beliefs(weights.tables, pairs.evidence)[Relation.SAME_PERSON].clip(max=1 - _NEVER))
    linked = -np.expm1(np.bincount(places.ravel(), np.tile(apart, 2)))[np.unique(places[is_sampled[ends]])].sum()
    alone = 1 - linked / (len(sample) + _PRIOR_ALONE)
    return replace(weights, alone=np.array(max(alone, _FEWEST_ALONE)))


def _distinct(pairs: Array, contents: Array) -> tuple[Array, Array]:
    """The pairs' ends, with only one of the pairs that have the same values, in an order that depends on those."""
    left, right = unpack(pairs)
    is_turned = contents[left] > contents[right]
    left, right = np.where(is_turned, right, left), np.where(is_turned, left, right)
    _, firsts = np.unique(contents[left] + np.uint64(3) * contents[right], return_index=True)
    return left[firsts], right[firsts]


def _random_pairs(rows: Array) -> tuple[Array, Array]:
    """Pairs of neighbours among these rows, which are in the order of their values' hashes."""
    reach = min(_RANDOM_PAIRS // max(len(rows), 1) + 1, len(rows))
    left = np.repeat(np.arange(len(rows)), reach)
    right = left + np.arange(len(left)) % max(reach, 1) + 1
    return rows[left[right < len(rows)]], rows[right[right < len(rows)]]


def _possible_pairs(sources: Array, scales: Array, largest: Array) -> Array:
    """How many pairs of distinct records each pair of the `largest` sources has. The last source is all the others.

    It is given the source of each distinct record in the sample, and how many each stands for.
    """
    each = np.array(
        [*(scales[sources == source].sum() for source in largest), scales[~np.isin(sources, largest)].sum()]
    )
    one, other = np.tril_indices(len(each))
    pairs: Array = np.where(one == other, each[one] * (each[one] - 1) / 2, each[one] * each[other])
    return pairs


def _prior_weights(fields: int, possible: Array) -> Weights:
    person, household, unrelated, chance = (
        np.full((fields, len(Level)), start) for start in (_NEVER, _NEVER, 0.0, 1.0)
    )
    by_rarity = np.ones(person.shape, np.bool_)
    for field, spec in enumerate(specs_of(fields)):
        for level, prior in spec.priors.items():
            person[field, level], household[field, level] = prior.person, prior.household or _NEVER
            chance[field, level], by_rarity[field, level] = prior.chance or 1, prior.chance is None
            unrelated[field, level] = prior.unrelated
    # To start with, each record has about one more of its person.
    shares = np.outer(np.ones(len(possible)), _PRIOR_RELATIONS / _PRIOR_RELATIONS[0] / np.sqrt(2 * possible.sum() + 1))
    person = np.tile(person, (len(possible), 1, 1))
    return Weights(shares, person, household, unrelated, chance, by_rarity, alone=np.array(1.0))


def _chance(strangers: Array, candidates: Array, priors: Weights) -> Array:
    """How often strangers reach each level of each field."""
    chance = priors.chance.copy()
    for field, spec in enumerate(specs_of(len(chance))):
        by_rarity, fixed = (
            priors.by_rarity[field],
            [*spec.fixed_chance, *spec.fixed, Level.EXACT, Level.SHARED, Level.DEFAULT_DATE],
        )
        level, rarity = levels_of(strangers[:, field]), strangers[:, field] % RARITIES
        frequency = np.exp2(rarity * by_rarity[level] / -STEPS_PER_BIT)
        seen = np.bincount(level, 1 / frequency, len(Level))
        # One sighting of a level stands for as many pairs as the value is rare.
        agreeing = candidates[:, field].compress(levels_of(candidates[:, field]) > Level.DIFFERENT) % RARITIES
        typical = np.exp2(np.median(agreeing) / STEPS_PER_BIT) if len(agreeing) else _PRIOR_RANDOM_PAIRS
        prior_pairs = np.where(by_rarity, typical, _PRIOR_RANDOM_PAIRS)
        chance[field] = (seen + prior_pairs * chance[field]) / (np.count_nonzero(level) + prior_pairs)
        chance[field, fixed] = priors.chance[field, fixed]
    chance[Field.STREET, Level.DIFFERENT] = max(chance[Field.STREET, Level.DIFFERENT], 0.5)
    return chance


def _beliefs(tables: WeightTables, evidence: Array) -> Array:
    """By relation and pair: its probability."""
    odds = np.empty((RELATIONS, len(evidence)))
    _relation_odds(tables, evidence, odds)
    np.exp2(odds, out=odds)
    odds /= 1 + odds.sum(axis=0)
    return odds


@kernel
def _relation_odds(tables: WeightTables, evidence: Array, odds: Array) -> None:
    for pair in range(len(evidence)):
        for relation, bits in enumerate(against_strangers(tables, evidence[pair])):
            odds[relation, pair] = min(max(np.float32(bits), -100), 400)


def _expected(tables: WeightTables, pairs: _Pairs) -> _Counts:
    """What the pairs amount to under these weights."""
    by_level, sources = tables.rates.shape[:-1], len(tables.rates)

    def count(some: slice) -> _Counts:
        batch = _Pairs(*(column[some] for column in pairs))
        counts = _Counts(*map(np.zeros, (by_level, by_level, (sources, RELATIONS), sources, sources, sources)))
        _count(batch, _beliefs(tables, batch.evidence), counts)
        return counts

    batches = in_parallel(count, slices(len(pairs.evidence), _PAIRS_AT_ONCE))
    return _Counts(*(reduce(np.add, each) for each in zip(*batches, strict=True)))


@kernel
def _count(pairs: _Pairs, beliefs: Array, counts: _Counts) -> None:
    for pair in range(len(pairs.evidence)):
        evidence, belief, weight = pairs.evidence[pair], beliefs[:, pair], pairs.weights[pair]
        sources = np.uint64(evidence[Field.SOURCE] >> SOURCES_SHIFT)
        person, housemates = belief[Relation.SAME_PERSON], belief[Relation.HOUSEMATES]
        for field in range(len(evidence)):
            level = np.uint64(level_of(evidence[field]))
            counts.person[sources, field, level] += person * weight
            counts.household[sources, field, level] += housemates * weight
        for relation in range(RELATIONS):
            counts.relations[sources, relation] += belief[relation] * pairs.scales[pair]
        best = max(level_of(evidence[Field.PHONE]), level_of(evidence[Field.BIRTHDATE]))
        tested = (person + belief[Relation.PARENT_AND_JUNIOR]) * (best > Level.MISSING)
        counts.tested[sources] += tested * weight
        counts.tested_in_project[sources] += tested * pairs.scales[pair]
        counts.confirmed[sources] += tested * weight * (max(best, level_of(evidence[Field.EMAIL])) >= Level.INITIAL)


def _improved(weights: Weights, priors: Weights, expected: _Counts, possible: Array) -> Weights:
    """One round's weights. Those of a pair of sources with few pairs stay near the whole project's."""
    person, household = expected.person, expected.household
    specs = specs_of(len(priors.household))
    prior_pairs = np.array([[spec.prior_pairs] for spec in specs])
    overall = _bounded(_rates(person.sum(axis=0, keepdims=True), priors.person[:1], prior_pairs), priors.person[0])
    by_sources = _bounded(_rates(person, overall, np.maximum(prior_pairs, _PRIOR_PAIRS_OF_SOURCES)), priors.person[0])
    is_learnt = np.array([[Relation.HOUSEMATES in spec.like_a_household] for spec in specs])
    at_home = np.where(is_learnt, _rates(household.sum(axis=0), priors.household, prior_pairs), priors.household)
    for field, spec in enumerate(specs):
        at_home[field, list(spec.fixed)] = priors.household[field, list(spec.fixed)]
    person = by_sources if np.count_nonzero(possible) > 1 else overall.repeat(len(possible), axis=0)
    # Where surnames go with towns, most of what is learnt as housemates are townspeople, and not families.
    living_together = min(at_home[Field.STREET, Level.EXACT] / _HOUSEMATES_AT_ONE_ADDRESS, 1)
    return replace(weights, shares=_shares(expected, possible, living_together), person=person, household=at_home)


def _rates(counts: Array, prior: Array, prior_pairs: Array) -> Array:
    """How often each field reaches each level that is learnt."""
    counts = counts + prior_pairs * prior
    for field, spec in enumerate(specs_of(len(prior_pairs))):
        counts[..., field, [Level.MISSING, *spec.fixed]] = _NEVER
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def _bounded(person: Array, prior: Array) -> Array:
    for field, spec in enumerate(specs_of(len(prior))):
        rates = person[:, field]
        exact = np.maximum(rates[:, Level.EXACT], spec.least_exact)
        rates *= ((1 - exact) / (1 - rates[:, Level.EXACT]))[:, None]
        rates[:, Level.EXACT] = exact
        for level, most in spec.at_most.items():
            rates[:, level] = rates[:, level].clip(max=most)
        rates[:, list(spec.fixed)] = prior[field, list(spec.fixed)]
    return person


def _shares(expected: _Counts, possible: Array, living_together: float) -> Array:
    """By pair of sources, each relation's share of their pairs. One that the data does not have gets the project's."""
    counts = expected.relations.T + np.outer(_PRIOR_RELATIONS, np.sqrt(possible / max(possible.sum(), 1)))
    # Sources that have the same people have their families too, however hard their columns make that to see.
    people, housemates = counts[Relation.SAME_PERSON], counts[Relation.HOUSEMATES]
    np.maximum(housemates, people * housemates.sum() / max(people.sum(), _NEVER) / 2, out=housemates)
    for relation, (fewest, most) in _PER_HOUSEMATE.items():
        homes = housemates * (living_together if relation == Relation.PARENT_AND_JUNIOR else 1)
        counts[relation] = counts[relation].clip(fewest * homes, most * homes)

    # In a source that holds each person once, what look like duplicates never have the same phone or birthdate.
    credible = ((expected.confirmed + 1) / (_FEWEST_CONFIRMED * expected.tested + 1)).clip(max=1) ** 2
    counts[Relation.PARENT_AND_JUNIOR] += (1 - credible) * expected.tested_in_project
    counts[Relation.SAME_PERSON] *= credible

    counts[Relation.NAMESAKES] = np.maximum(counts[Relation.NAMESAKES], _FEWEST_NAMESAKES * people)
    counts[Relation.UNRELATED] = np.maximum(counts[Relation.UNRELATED], _FEWEST_UNRELATED * (people + housemates))
    overall = (counts.sum(axis=1, keepdims=True) + _NEVER * _PRIOR_RELATIONS[:, None]) / max(possible.sum(), _NEVER)
    return np.asarray(np.where(possible > 0, counts / possible.clip(1), overall).T)
