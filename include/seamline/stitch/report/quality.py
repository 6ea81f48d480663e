"""The report that each run stores, for judging a result that has no labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, kernel, read_only, slices
from seamline.kernels.hashing import NO_VALUE, with_several
from seamline.kernels.pairs import unpack
from seamline.stitch.layout import GIVEN, PERSONAL_KINDS, SURNAME, RecordLayout
from seamline.stitch.levels import STEPS_PER_BIT
from seamline.stitch.match.score import Links, to_probability
from seamline.stitch.normalise.cleaners import Slot
from seamline.stitch.people import MOST_DISTINCT, People
from seamline.stitch.records import BATCH_ROWS, Records

Rows = list[dict[str, Any]]
MOST_BLOCKLISTED = 200
CONTACT_KINDS = ("email", "phone", "home")
_EXAMPLES = 10
_SIZE_BANDS = (1, 2, 3, 4, 6, 11, 21, 101, 501)


class PartialReport(NamedTuple):
    """One shard's part of the report, as plain data. Each example starts with the numbers that rank it."""

    bands: list[int]
    largest: list[tuple[int, int, str]]
    overlap: list[tuple[str, str, int]]
    weakest: list[tuple[int, int, int, str, str]]
    mixed: list[tuple[int, int, str]]
    """For each sign of over-merging, the first example's rank, how many people show it, and the example."""


def partial_report(people: People, links: Links) -> PartialReport:
    sizes = np.bincount(people.labels, minlength=1)
    counts = np.bincount(sizes, minlength=_SIZE_BANDS[-1] + 1)
    # Few people are as large as the tenth largest.
    least = max(len(counts) - 1 - int(np.searchsorted(counts[::-1].cumsum(), _EXAMPLES)), 2)
    large = np.flatnonzero(sizes >= least)
    largest = large[np.argsort(sizes[large], kind="stable")[::-1][:_EXAMPLES]].tolist()
    return PartialReport(
        np.add.reduceat(counts, _SIZE_BANDS).tolist(),
        [(int(sizes[row]), int(people.identities[row]), people.ids[row]) for row in largest],
        _overlap(people.labels, people.keys["source_table"]),
        _weakest_links(people, links),
        _over_merging(people),
    )


def quality_report(
    partials: Sequence[PartialReport], junk: pl.DataFrame, oversize: Mapping[str, int], cases: Mapping[str, int]
) -> dict[str, Rows]:
    """Named sections, each a small table. `junk` is `blocklisted`, and `cases` are of `under_merging`."""
    largest = sorted((person for each in partials for person in each.largest), reverse=True)[:_EXAMPLES]
    weakest = sorted(link for each in partials for link in each.weakest)[:_EXAMPLES]
    return {
        "cluster_sizes": _size_bands([sum(band) for band in zip(*(each.bands for each in partials), strict=True)]),
        "largest_people": [{"person_id": person, "records": size} for size, _, person in largest],
        "overlap_between_sources": _overlap_table(partials),
        "blocklisted_values": junk.head(MOST_BLOCKLISTED).to_dicts(),
        "oversize_blocks": [{"rule": rule, "blocks": count} for rule, count in oversize.items() if count],
        "weakest_links": [
            {"record": one, "other_record": other, "probability": round(to_probability(strength / STEPS_PER_BIT), 2)}
            for strength, _, _, one, other in weakest
        ],
        "signs_of_over_merging": _over_merging_table(partials),
        "signs_of_under_merging": [
            {"sign": f"one name and {slot} in several people", "cases": count} for slot, count in cases.items()
        ],
    }


def blocklisted(layout: RecordLayout, junk: pl.DataFrame) -> pl.DataFrame:
    """Each junk value, commonest first."""
    tags = pl.Series([str(slot) for slot in layout.slots])
    return commonest_first(junk.with_columns(tag=tags[junk["slot"]], records=1))


def commonest_first(values: pl.DataFrame) -> pl.DataFrame:
    values = values.group_by("tag", "value", "reason").agg(pl.sum("records"))
    return values.sort("records", "tag", "value", "reason", descending=[True, False, False, False])


def _size_bands(bands: list[int]) -> Rows:
    ends = [f"-{following - 1}" for following in _SIZE_BANDS[1:]] + ["+"]
    return [
        {"records": f"{start}{'' if end == f'-{start}' else end}", "people": people}
        for start, end, people in zip(_SIZE_BANDS, ends, bands, strict=False)
        if people
    ]


def _overlap(labels: Array, tables: pl.Series) -> list[tuple[str, str, int]]:
    present = {}
    for name in tables.unique():
        present[name] = np.zeros(len(labels), np.bool_)
        present[name][labels.compress((tables == name).to_numpy())] = True
    return [(one, other, int(np.count_nonzero(present[one] & present[other]))) for one in present for other in present]


def _overlap_table(partials: Sequence[PartialReport]) -> Rows:
    shared: Counter[tuple[str, str]] = Counter()
    for each in partials:
        shared.update({(one, other): count for one, other, count in each.overlap})
    names = sorted({name for name, _ in shared})
    return [{"people_in": name, **{f"also_in_{other}": shared[name, other] for other in names}} for name in names]


def _weakest_links(people: People, links: Links) -> list[tuple[int, int, int, str, str]]:
    """The records whose best link to the rest of their person is weakest."""
    best = np.full(len(people.labels), np.iinfo(np.int16).min, np.int16)
    is_holding = np.empty(len(links.pairs), np.bool_)
    labels, pairs, strength = (read_only(each.view()) for each in (people.labels, links.pairs, links.strength))
    _mark_holding(labels, pairs, strength, best, is_holding)
    holding = np.flatnonzero(is_holding)
    weakest = holding[np.argsort(strength[holding], kind="stable")[:_EXAMPLES]]
    return [
        (bits, int(people.identities[one]), int(people.identities[other]), people.name_of(one), people.name_of(other))
        for bits, one, other in np.column_stack([strength[weakest], *unpack(pairs[weakest])]).tolist()
    ]


@kernel
def _mark_holding(labels: Array, pairs: Array, strength: Array, best: Array, is_holding: Array) -> None:
    """Mark the links within a person that are as weak as the best of either end."""
    for link in range(len(pairs)):
        left, right = pairs[link] >> 32, pairs[link] & 0xFFFFFFFF
        is_holding[link] = labels[left] == labels[right]
        if is_holding[link]:
            best[left], best[right] = max(best[left], strength[link]), max(best[right], strength[link])
    for link in range(len(pairs)):
        is_holding[link] &= strength[link] == min(best[pairs[link] >> 32], best[pairs[link] & 0xFFFFFFFF])


def _over_merging(people: People) -> list[tuple[int, int, str]]:
    signs, suspects = [], np.flatnonzero(people.traits.mixed > 0)
    for bit in range(len(MOST_DISTINCT)):
        mixed = suspects[people.traits.mixed[suspects] >> bit & 1 == 1]
        signs.append(
            (int(people.identities[mixed[0]]), len(mixed), people.ids[int(mixed[0])]) if len(mixed) else (0, 0, "")
        )
    return signs


def _over_merging_table(partials: Sequence[PartialReport]) -> Rows:
    signs = []
    for position, (slot, most) in enumerate(MOST_DISTINCT.items()):
        found = sorted(each.mixed[position] for each in partials if each.mixed[position][1])
        people, example = sum(count for _, count, _ in found), found[0][2] if found else ""
        signs.append({"sign": f"over {most} values of {PERSONAL_KINDS[slot]}", "people": people, "example": example})
    return signs


def contact_groups(layout: RecordLayout) -> dict[Slot, list[int]]:
    return layout.groups(*CONTACT_KINDS)


def named_contacts(records: Records, labels: Array) -> Iterator[pl.DataFrame]:
    """For each of the `contact_groups`, a `key` for each name and contact, and its holder's `label`."""
    groups = contact_groups(records.layout).values()
    keys = [np.empty((len(slots), len(labels)), np.uint64) for slots in groups]
    for rows in slices(len(labels), BATCH_ROWS):
        values = records.cells.values[rows]
        given, surname = values[:, GIVEN].copy(), values[:, SURNAME].copy()
        names = (given + 3 * surname) * (np.minimum(given, surname) != NO_VALUE)
        for own, slots in zip(keys, groups, strict=True):
            contacts = np.ascontiguousarray(values[:, slots].T)
            own[:, rows] = (contacts + names) * (np.minimum(contacts, names) != NO_VALUE)
    for slots in groups:
        held = pl.DataFrame({"key": keys.pop(0).ravel(), "label": np.tile(labels, len(slots))})
        yield held.filter(pl.col("key") != 0)


def under_merging(layout: RecordLayout, contacts: Iterable[pl.DataFrame]) -> dict[str, int]:
    """How many of the `named_contacts` several people hold."""
    shared = (with_several(held["key"].to_numpy(), held["label"].to_numpy()) for held in contacts)
    return {str(slot): len(keys) for slot, keys in zip(contact_groups(layout), shared, strict=True)}


@dataclass(frozen=True)
class Accuracy:
    """How many pairs of records are predicted to be one person, truly are, and are both."""

    predicted: int
    true: int
    correct: int

    @property
    def precision(self) -> float:
        return self.correct / self.predicted if self.predicted else 1.0

    @property
    def recall(self) -> float:
        return self.correct / self.true if self.true else 1.0

    @property
    def f1(self) -> float:
        return 2 * self.correct / (self.predicted + self.true) if self.predicted + self.true else 1.0

    def __str__(self) -> str:
        return f"precision {self.precision:.4f}, recall {self.recall:.4f}, F1 {self.f1:.4f}"


def pairwise_accuracy(predicted: pl.Series, truth: pl.Series) -> Accuracy:
    """Compare each record's cluster with its true one. Records with no true label are left out."""
    labelled = pl.DataFrame({"predicted": predicted, "truth": truth}).drop_nulls("truth")

    def pairs(*columns: str) -> int:
        sizes = labelled.drop_nulls(columns).group_by(columns).len()["len"].cast(pl.Int64)
        return int((sizes * (sizes - 1) // 2).sum())

    return Accuracy(pairs("predicted"), pairs("truth"), pairs("predicted", "truth"))
