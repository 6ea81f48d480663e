"""Merges the clusters of small groups of records, the likeliest first.

Two clusters are judged on the evidence of all their pairs. A person may have several emails, phones, addresses and
surnames, so there the best agreement counts, and a record with only an email meets one with only a phone through a
third. But a person has one given name and one birthdate, so there the majority of the pairs decides, and a conflict
wins a tie. One record that fits two people therefore cannot join them. A record that has no name is placed last, when
it is known who else has its email or phone.
"""

from typing import NamedTuple

import numpy as np

from seamline.kernels.compiled import Array, helper, kernel
from seamline.stitch.fields import Field, Level
from seamline.stitch.match.evidence import MAYBE_MISSPELT, WITHOUT_SOURCES, is_conflict, level_of
from seamline.stitch.match.model import OWN_CONTACT, WeightTables, bits_of, is_enough, is_suspect, odds_of

FREE, JOINED, SPLIT, FORBIDDEN = range(4)
"""Rulings: what the constraints say of a pair before its evidence is weighed. SPLIT is by an override."""
AGREES, NEARLY_AGREES, DIFFERS = range(1, 4)
"""A reason has one of these, or zero, in two bits for each field."""
REASON_FIELDS = 30
CLOSE = -1
_LEAST_REPORTED = -2.5
"""In bits: clusters with these odds or better that stay apart are CLOSE."""
_DOUBT = 2.0
"""Bits for each doubling of the smaller cluster, up to eight records: one person's would have a better link."""
_RIVAL_MARGIN = 0.25
_CONFLICT = -6.0
_UNDECIDED = -0.1
_LAST = -100.0
_IMPOSSIBLE = -1000.0
_VOTED = Field.BIRTHDATE.value + 1
"""The fields before this one, but for the surname, are decided by the majority."""
_FOR, _AGAINST = range(2)
_SURNAME, _SOURCE = Field.SURNAME.value, Field.SOURCE.value


class Decisions(NamedTuple):
    """By pair of records: the decision on two clusters, if it is the likeliest pair between them."""

    steps: Array
    """Which of its group's merges it was, counting from 1; CLOSE; or 0 for no decision."""
    odds: Array
    reasons: Array


class _Clusters(NamedTuple):
    """One group's clusters, each at the position of its first member. All but `sizes` are by pair of clusters."""

    evidence: Array
    """By field, that on which they are judged."""
    votes: Array
    """By field: the votes for and against. A pair has two, or one if its conflict may be a misspelling."""
    sides: Array
    """By voted field: the best agreement, and the mildest conflict."""
    rulings: Array
    odds: Array
    ranks: Array
    """The order in which merges are made, highest first."""
    is_enough: Array
    witness: Array
    """Their likeliest pair of records, and its odds."""
    sizes: Array
    """Zero once a cluster has been merged into another."""


def merge_groups(
    bounds: Array, evidence: Array, rulings: Array, tables: WeightTables, threshold: float
) -> tuple[Array, Decisions]:
    """For each member of the groups, the position of its cluster's first member; and the decisions.

    `evidence` and `rulings` have each group's pairs in order: (0, 1), (0, 2), … (1, 2), …
    """
    size = np.diff(bounds).max(initial=0)
    square = (size, size)
    work = _Clusters(
        np.empty((*square, evidence.shape[1]), evidence.dtype),
        np.empty((*square, evidence.shape[1], 2), np.int16),
        np.empty((*square, _VOTED, 2), evidence.dtype),
        np.empty(square, rulings.dtype),
        np.empty(square),
        np.empty(square),
        np.empty(square, np.bool_),
        np.empty((*square, 2)),
        np.empty(size, np.int64),
    )
    firsts = np.arange(bounds[-1])
    decisions = Decisions(*(np.zeros(len(evidence), kind) for kind in (np.int8, np.float32, np.int64)))
    _merge_groups(bounds, evidence, rulings, tables, threshold, work, firsts, decisions)
    return firsts, decisions


@kernel
def _merge_groups(
    bounds: Array,
    evidence: Array,
    rulings: Array,
    tables: WeightTables,
    threshold: float,
    work: _Clusters,
    firsts: Array,
    decisions: Decisions,
) -> None:
    pair = 0
    for group in range(len(bounds) - 1):
        start, count, step = bounds[group], bounds[group + 1] - bounds[group], 0
        for a in range(count):
            work.sizes[a] = 1
        for a in range(count):
            for b in range(a + 1, count):
                _start(work, a, b, evidence[pair], rulings[pair])
                _judge(work, tables, a, b)
                work.witness[a, b, 0], work.witness[a, b, 1] = pair, work.odds[a, b]
                pair += 1
        while True:
            a, b = _likeliest(work, count, threshold)
            if a == b:
                break
            if not _has_rival(work, tables, count, a, b):
                step += 1
                _note(work, a, b, step, decisions)
                _pool(work, tables, count, a, b)
                firsts[start + b] = start + a
        for a in range(count):
            firsts[start + a] = firsts[firsts[start + a]]
            for b in range(a + 1, count if work.sizes[a] else 0):
                if work.sizes[b] and (work.odds[a, b] > _LEAST_REPORTED or is_suspect(work.evidence[a, b])):
                    _note(work, a, b, CLOSE, decisions)


@helper
def _start(clusters: _Clusters, a: int, b: int, evidence: Array, ruling: int) -> None:
    clusters.rulings[a, b] = ruling
    for field in range(len(evidence)):
        level, votes = level_of(evidence[field]), clusters.votes[a, b, field]
        clusters.evidence[a, b, field] = evidence[field]
        # An initial fits too many names to vouch for one.
        is_for, is_against = level > Level.DEFAULT_DATE, is_conflict(level) and level != Level.ONE_SIDED
        votes[_FOR], votes[_AGAINST] = (
            2 * is_for,
            2 * is_against - (evidence[field] & WITHOUT_SOURCES == MAYBE_MISSPELT),
        )
        if field < _VOTED:
            sides = clusters.sides[a, b, field]
            sides[_FOR], sides[_AGAINST] = evidence[field] * (not is_against), evidence[field] * is_against


@helper
def _judge(clusters: _Clusters, tables: WeightTables, a: int, b: int) -> None:
    ruling = clusters.rulings[a, b]
    if ruling in (JOINED, FORBIDDEN):
        clusters.odds[a, b] = _IMPOSSIBLE if ruling == FORBIDDEN else -_IMPOSSIBLE
    else:
        clusters.odds[a, b] = _odds(tables, clusters.evidence[a, b], _doubt(clusters, tables, a, b))
    clusters.ranks[a, b] = clusters.odds[a, b] if ruling == JOINED else _rank(clusters, a, b)
    clusters.is_enough[a, b] = ruling == JOINED or is_enough(clusters.evidence[a, b])


@helper
def _odds(tables: WeightTables, evidence: Array, doubt: float) -> float:
    """The odds of two clusters. If they conflict, these are no better than under the sources of the records that do:
    a list of emails has no fathers and sons to learn from, so its odds must not stand in for a customer file's.
    """
    pooled = own = evidence[_SOURCE]
    for field in (Field.GIVEN_NAME.value, Field.BIRTHDATE.value):
        if is_conflict(level_of(evidence[field])):
            own = evidence[field] - (evidence[field] & WITHOUT_SOURCES)
    odds = -_IMPOSSIBLE
    for turn in range(1 + (own != pooled)):
        evidence[_SOURCE] = own if turn else pooled
        odds = min(odds, odds_of(tables, evidence, doubt))
    evidence[_SOURCE] = pooled
    return odds


@helper
def _rank(clusters: _Clusters, a: int, b: int) -> float:
    """The odds, unless no name or birthdate was compared. Then the odds cannot say whose a contact is, so it goes to
    whoever gives it most consistently: the buyer, and not the friend who had one gift sent under it.
    """
    odds, support = clusters.odds[a, b], 0.0
    for field in (Field.GIVEN_NAME.value, _SURNAME, Field.BIRTHDATE.value):
        if level_of(clusters.evidence[a, b, field]) != Level.MISSING:
            return float(odds)
    for field in (Field.EMAIL.value, Field.PHONE.value):
        agree, differ = clusters.votes[a, b, field, _FOR], clusters.votes[a, b, field, _AGAINST]
        support += agree / max(agree + differ, 1)
    return float(_LAST + min(odds, OWN_CONTACT) + odds / 100 + 2 * support)


@helper
def _doubt(clusters: _Clusters, tables: WeightTables, a: int, b: int) -> float:
    """In bits, how much likelier it is for these clusters than for any two records that their evidence is chance.

    Among many pairs some agree by chance, so an agreement that only one pair in four has is worth two bits less.
    """
    smaller, doubt = min(clusters.sizes[a], clusters.sizes[b], 8), 0.0
    if clusters.sizes[a] == clusters.sizes[b] == 1:
        return tables.alone
    for field in range(clusters.votes.shape[2]):
        votes = clusters.votes[a, b, field]
        if min(votes[_FOR], votes[_AGAINST]):
            worth = bits_of(tables, field, clusters.evidence[a, b, field], 0)
            doubt += max(min(np.log2(1 + votes[_AGAINST] / votes[_FOR]), worth), 0)
    return float(doubt + (_DOUBT * np.log2(smaller) if smaller > 1 else tables.alone))


@helper
def _likeliest(clusters: _Clusters, count: int, threshold: float) -> tuple[int, int]:
    best, first, second = _IMPOSSIBLE, 0, 0
    for a in range(count):
        for b in range(a + 1, count if clusters.sizes[a] else 0):
            may_join = clusters.sizes[b] and clusters.is_enough[a, b] and clusters.rulings[a, b] <= JOINED
            if may_join and clusters.odds[a, b] > threshold and clusters.ranks[a, b] > best:
                best, first, second = clusters.ranks[a, b], a, b
    return first, second


@helper
def _has_rival(clusters: _Clusters, tables: WeightTables, count: int, a: int, b: int) -> bool:
    """Whether one of the two fits somebody else about as well, as J. Smith fits both John and Jane.

    If so, neither merge is made, unless further evidence comes. Somebody whom an override has split off is a rival
    too, so that the freed record does not go to the next best stranger.
    """
    odds, rank, found = clusters.odds[a, b], clusters.ranks[a, b], False
    for rival in range(count if clusters.rulings[a, b] == FREE else 0):
        if not clusters.sizes[rival] or rival in (a, b):
            continue
        for torn, suitor in ((a, b), (b, a)):
            fit, clash = (min(torn, rival), max(torn, rival)), (min(suitor, rival), max(suitor, rival))
            if not (clusters.is_enough[fit] and clusters.odds[fit] > odds - _RIVAL_MARGIN):
                continue
            if clusters.rulings[fit] == SPLIT:
                found |= clusters.odds[clash] < 0
            elif clusters.ranks[fit] > rank - _RIVAL_MARGIN and _conflict(clusters, tables, clash[0], clash[1]):
                clusters.odds[fit], clusters.is_enough[fit], found = _UNDECIDED, False, True
    if found:
        clusters.odds[a, b], clusters.is_enough[a, b] = _UNDECIDED, False
    return found


@helper
def _conflict(clusters: _Clusters, tables: WeightTables, a: int, b: int) -> bool:
    """Whether two clusters are told apart by something that one person's records almost never differ in."""
    worst = 0.0
    for field in range(_VOTED):
        worst = min(worst, bits_of(tables, field, clusters.evidence[a, b, field], 0))
    return bool(clusters.rulings[a, b] >= SPLIT or (worst < _CONFLICT and clusters.odds[a, b] < 0))


@helper
def _note(clusters: _Clusters, a: int, b: int, step: int, decisions: Decisions) -> None:
    if clusters.rulings[a, b] != FREE:
        return
    pair, reason = int(clusters.witness[a, b, 0]), 0
    for field in range(min(clusters.evidence.shape[2], REASON_FIELDS)):
        level = level_of(clusters.evidence[a, b, field])
        if level >= Level.INITIAL:
            reason |= (AGREES if level >= Level.SHARED else NEARLY_AGREES) << 2 * field
        elif is_conflict(level):
            reason |= DIFFERS << 2 * field
    decisions.steps[pair], decisions.odds[pair], decisions.reasons[pair] = step, clusters.odds[a, b], reason


@helper
def _pool(clusters: _Clusters, tables: WeightTables, count: int, a: int, b: int) -> None:
    clusters.sizes[a] += clusters.sizes[b]
    clusters.sizes[b] = 0
    for other in range(count):
        if other == a or not clusters.sizes[other]:
            continue
        kept, gone = (min(a, other), max(a, other)), (min(b, other), max(b, other))
        pooled, further = clusters.evidence[kept], clusters.evidence[gone]
        for field in range(len(pooled)):
            votes = clusters.votes[kept][field]
            for side in range(2):
                votes[side] += clusters.votes[gone][field, side]
            if field < _VOTED and field != _SURNAME:
                sides = clusters.sides[kept][field]
                for side in range(2):
                    sides[side] = _better(tables, field, sides[side], clusters.sides[gone][field, side])
                pooled[field] = sides[_AGAINST if votes[_AGAINST] >= max(votes[_FOR], 1) else _FOR]
            elif field == _SOURCE:
                # Two records of a source that holds each person once count against the whole clusters.
                if bits_of(tables, field, further[field], 0) < bits_of(tables, field, pooled[field], 0):
                    pooled[field] = further[field]
            else:
                pooled[field] = _better(tables, field, pooled[field], further[field])
        clusters.rulings[kept] = max(clusters.rulings[kept], clusters.rulings[gone])
        if clusters.witness[gone][1] > clusters.witness[kept][1]:
            clusters.witness[kept][0], clusters.witness[kept][1] = clusters.witness[gone][0], clusters.witness[gone][1]
        _judge(clusters, tables, kept[0], kept[1])


@helper
def _better(tables: WeightTables, field: int, one: int, other: int) -> int:
    return int(np.int64(other) if _worth(tables, field, other) > _worth(tables, field, one) else np.int64(one))


@helper
def _worth(tables: WeightTables, field: int, evidence: int) -> float:
    """A rank for one field's evidence. Any comparison beats none, and even a conflict of names beats an initial."""
    level = level_of(evidence)
    if level == Level.MISSING:
        return _IMPOSSIBLE
    is_initial = level in (Level.INITIAL.value, Level.OTHER_INITIAL.value)
    return bits_of(tables, field, evidence, 0) + is_initial * _IMPOSSIBLE / 2
