"""The report that each run stores, for judging a result that has no labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, slices
from seamline.kernels.hashing import NO_VALUE, with_several
from seamline.stitch.fields import GIVEN, SURNAME
from seamline.stitch.normalise.junk import only_junk
from seamline.stitch.people import MOST_DISTINCT, People
from seamline.stitch.records import BATCH_ROWS, PERSONAL_KINDS, RecordLayout, Records

MOST_BLOCKLISTED = 200
CONTACT_KINDS = ("email", "phone", "home")
_EXAMPLES = 10
_CASES = pl.Schema({"sign": pl.Int16, "key": pl.UInt64, "label": pl.Int32, "other": pl.Int32})
_SIZE_BANDS = (1, 2, 3, 4, 6, 11, 21, 101, 501)
_BAND_NAMES = ("1", "2", "3", "4-5", "6-10", "11-20", "21-100", "101-500", "501+")


class PartialReport(NamedTuple):
    """One shard's part of the report, as plain data. Each example starts with the numbers that rank it."""

    bands: list[int]
    largest: list[tuple[int, int, str]]
    overlap: dict[str, dict[str, int]]
    matches: list[tuple[float, int, int, dict[str, Any]]]
    mixed: list[tuple[int, int, int, str]]
    """Each sign of over-merging that is shown: its position, the example's rank, how many people, and the example."""


def partial_report(people: People) -> PartialReport:
    sizes = np.bincount(people.labels, minlength=1)
    counts = np.bincount(sizes, minlength=_SIZE_BANDS[-1] + 1)
    # Few people are as large as the tenth largest.
    least = max(len(counts) - 1 - int(np.searchsorted(counts[::-1].cumsum(), _EXAMPLES)), 2)
    large = np.flatnonzero(sizes >= least)
    rows = large[np.argsort(sizes[large], kind="stable")[::-1][:_EXAMPLES]].tolist()
    largest = [(int(sizes[row]), int(people.identities[row]), people.ids[row]) for row in rows]

    tables = people.keys["source_table"]
    is_in = {name: np.zeros(len(tables), np.bool_) for name in tables.unique()}
    for name, marks in is_in.items():
        marks[people.labels.compress((tables == name).to_numpy())] = True
    overlap = {one: {other: int(np.count_nonzero(is_in[one] & is_in[other])) for other in is_in} for one in is_in}

    mixed, suspects = [], np.flatnonzero(people.traits.mixed > 0)
    for bit in range(len(MOST_DISTINCT)):
        if len(found := suspects[people.traits.mixed[suspects] >> bit & 1 == 1]):
            mixed.append((bit, int(people.identities[found[0]]), len(found), people.ids[int(found[0])]))
    bands = np.add.reduceat(counts, _SIZE_BANDS).tolist()
    return PartialReport(bands, largest, overlap, _first_matches(people), mixed)


def quality_report(
    partials: Sequence[PartialReport],
    junk: pl.DataFrame,
    oversize: Mapping[str, int],
    under_merged: list[dict[str, Any]],
) -> dict[str, list[dict[str, Any]]]:
    """Named sections, each a small table. `junk` is `blocklisted`, and the last is an `under_merging_section`."""
    bands = zip(_BAND_NAMES, np.sum([each.bands for each in partials], axis=0).tolist(), strict=True)
    largest = sorted((person for each in partials for person in each.largest), reverse=True)[:_EXAMPLES]
    matches = sorted((match for each in partials for match in each.matches), key=lambda match: match[:3])[:_EXAMPLES]
    tables = sorted({name for each in partials for name in each.overlap})

    def overlap(one: str) -> dict[str, int]:
        counts = [each.overlap.get(one, {}) for each in partials]
        return {f"also_in_{other}": sum(own.get(other, 0) for own in counts) for other in tables}

    over_merging = []
    for position, (slot, most) in enumerate(MOST_DISTINCT.items()):
        found = sorted(sign for each in partials for sign in each.mixed if sign[0] == position)
        people, example = sum(count for _, _, count, _ in found), found[0][3] if found else ""
        sign = f"over {most} values of {PERSONAL_KINDS[slot]}"
        over_merging.append({"sign": sign, "people": people, "example": example})
    return {
        "cluster_sizes": [{"records": band, "people": people} for band, people in bands if people],
        "largest_people": [{"person_id": person, "records": size} for size, _, person in largest],
        "overlap_between_sources": [{"people_in": name, **overlap(name)} for name in tables],
        "blocklisted_values": junk.head(MOST_BLOCKLISTED).to_dicts(),
        "oversize_blocks": [{"rule": rule, "blocks": count} for rule, count in oversize.items() if count],
        "possible_matches": [match[-1] for match in matches],
        "signs_of_over_merging": over_merging,
        "signs_of_under_merging": under_merged,
    }


def blocklisted(layout: RecordLayout, junk: pl.DataFrame) -> pl.DataFrame:
    """Each junk value, commonest first."""
    tags = pl.Series([str(slot) for slot in layout.slots])
    junk = only_junk(junk)
    return commonest_first(junk.with_columns(tag=tags[junk["slot"]], records=1))


def commonest_first(values: pl.DataFrame) -> pl.DataFrame:
    values = values.group_by("tag", "value", "reason").agg(pl.sum("records"))
    return values.sort("records", "tag", "value", "reason", descending=[True, False, False, False])


def _first_matches(people: People) -> list[tuple[float, int, int, dict[str, Any]]]:
    first = people.possible_matches.head(_EXAMPLES)
    names = {f"{side}record": pl.format("{}:{}", f"{side}source_table", f"{side}record_key") for side in ("", "other_")}
    shown = first.with_columns(**names).select(*names, "probability", "joined", "reason", "priority").to_dicts()
    ends = (people.identities[first[end].to_numpy()].tolist() for end in ("row", "other_row"))
    return list(zip(-first["priority"], *ends, shown, strict=True))


def under_merging_signs(layout: RecordLayout) -> list[str]:
    """The signs, in the order of `contacts`."""
    signs = [f"one name and {slot} in several people" for slot in layout.groups(*CONTACT_KINDS)]
    return signs + [f"one {slot} in two people, and in nobody else" for slot in layout.groups("email")]


def contacts(records: Records, labels: Array) -> Iterator[pl.DataFrame]:
    """For each sign of under-merging, a `key` for each contact, with its name or without, and its holder's `label`."""
    groups = records.layout.groups(*CONTACT_KINDS).values()
    keys = [np.empty((len(slots), len(labels)), np.uint64) for slots in groups]
    for rows in slices(len(labels), BATCH_ROWS):
        values = records.cells.values[rows]
        given, surname = values[:, GIVEN].copy(), values[:, SURNAME].copy()
        names = (given + 3 * surname) * (np.minimum(given, surname) != NO_VALUE)
        for own, slots in zip(keys, groups, strict=True):
            held = np.ascontiguousarray(values[:, slots].T)
            own[:, rows] = (held + names) * (np.minimum(held, names) != NO_VALUE)

    def with_labels(own: Array, slots: Sequence[int]) -> pl.DataFrame:
        return pl.DataFrame({"key": own, "label": np.tile(labels, len(slots))}).filter(pl.col("key") != NO_VALUE)

    for slots in groups:
        yield with_labels(keys.pop(0).ravel(), slots)
    for slots in records.layout.groups("email").values():
        yield with_labels(records.values(slots), slots)


def under_merging(layout: RecordLayout, held: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The cases among these `contacts`: each one's `sign` and `key`, and the labels of its first and last people."""
    cases, named = [_CASES.to_frame()], len(layout.groups(*CONTACT_KINDS))
    for sign, own in enumerate(held):
        shared = pl.Series(with_several(own["key"].to_numpy(), own["label"].to_numpy()))
        people = own.filter(pl.col("key").is_in(shared.implode())).group_by("key")
        found = people.agg(pl.min("label"), other=pl.max("label"), people=pl.n_unique("label"))
        if sign >= named:
            found = found.filter(people=2)
        cases.append(found.with_columns(sign=sign).select(_CASES.names()).cast(_CASES))
    return pl.concat(cases)


def find_under_merged(records: Records, labels: Array) -> pl.DataFrame:
    return under_merging(records.layout, contacts(records, labels))


def tally(cases: pl.DataFrame) -> list[tuple[int, int, int, int]]:
    """For each sign that has cases of `under_merging`: the sign, the first case's two labels, and how many it has."""
    signs = cases.sort("label", "other").group_by("sign").agg(pl.first("label", "other"), pl.len())
    return signs.rows()


def under_merging_section(
    layout: RecordLayout, tallies: Sequence[Sequence[int]], id_of: Callable[[int], str]
) -> list[dict[str, Any]]:
    """The report's rows, from every shard's `tally`. `id_of` gives a row's person id."""
    rows = []
    for position, sign in enumerate(under_merging_signs(layout)):
        found = sorted(tuple(each[1:]) for each in tallies if each[0] == position)
        one, other = map(id_of, found[0][:2]) if found else ("", "")
        rows.append({"sign": sign, "cases": sum(each[2] for each in found), "example": one, "other_example": other})
    return rows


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
        """The scores, with n/a for one that has no pairs to go by."""
        scores = (
            ("precision", self.precision, self.predicted),
            ("recall", self.recall, self.true),
            ("F1", self.f1, self.predicted + self.true),
        )
        return ", ".join(f"{name} {score:.4f}" if pairs else f"{name} n/a" for name, score, pairs in scores)


def pairwise_accuracy(predicted: pl.Series, truth: pl.Series) -> Accuracy:
    """Compare each record's cluster with its true one. Records with no true label are left out."""
    labelled = pl.DataFrame({"predicted": predicted, "truth": truth}).drop_nulls("truth")

    def pairs(*columns: str) -> int:
        sizes = labelled.drop_nulls(columns).group_by(columns).len()["len"].cast(pl.Int64)
        return int((sizes * (sizes - 1) // 2).sum())

    return Accuracy(pairs("predicted"), pairs("truth"), pairs("predicted", "truth"))
