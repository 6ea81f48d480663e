"""The model, and how its weights are learnt without labels.

Chance agreement comes from random pairs, and the rest from expectation-maximisation on a sample of the candidates.
"""

import io
import json
from dataclasses import asdict, dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, in_parallel, kernel
from seamline.kernels.pairs import unpack
from seamline.stitch.fields import Field, specs_of
from seamline.stitch.levels import RARITIES, STEPS_PER_BIT, Level, Relation
from seamline.stitch.match.compare import Comparer
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.score import Weights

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
