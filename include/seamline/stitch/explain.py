"""Says why two records are one person, or why they are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from seamline.stitch.compare import Comparer
from seamline.stitch.compiled import Array
from seamline.stitch.constraints import Constraints, Overrides
from seamline.stitch.layout import PERSONAL_KINDS, SUFFIX
from seamline.stitch.levels import RARITIES, Field, Level
from seamline.stitch.lookup import Stitched
from seamline.stitch.model import Model
from seamline.stitch.overrides import find_overrides, rows_named
from seamline.stitch.pairs import is_among, pack, unpack
from seamline.stitch.priors import Relation
from seamline.stitch.records import Records
from seamline.stitch.resolve import prepare
from seamline.stitch.score import to_probability

_FIELD_KINDS = (
    *((kind,) for kind in (*PERSONAL_KINDS, "email", "phone")),
    *(("postal", "city", "state"), ("address",), ("address2",)),
)


@dataclass(frozen=True)
class Explanation:
    verdict: str
    fields: pl.DataFrame
    """Each field's cleaned values, how they agree, and the bits that this adds to the odds of one person."""
    odds: str


@dataclass(frozen=True)
class Link:
    """A pair of one person's records that Stitch compared and kept, or was told to join."""

    first: str
    second: str
    forced_by: str
    """The override or foreign key that joins them whatever their values say, if there is one."""
    probability: float
    """That these two alone are one person."""
    fields: pl.DataFrame
    """As in `Explanation`."""
    is_spanning: bool
    """Whether it is among the strongest links that are enough to connect the person."""


def explain(stitched: Stitched, first: int, second: int) -> Explanation:
    model, labels = stitched.snapshot.resolution.model, stitched.snapshot.resolution.labels
    rows = np.flatnonzero(np.isin(labels, labels[[first, second]]))
    records = stitched.records(rows)
    pair = np.searchsorted(rows, [first, second])
    evidence, probability, fields = _weigh(model, prepare(records, model.frequencies, stitched.project.stitch), pair)
    case = _Case(stitched, rows, records, pair, probability)

    alternatives = np.append(model.weights.relation_odds(evidence)[1:, 0], 0)
    alternative = [*(relation.name for relation in list(Relation)[1:]), "STRANGERS"][alternatives.argmax()]
    odds = (
        f"Any two records start at {model.weights.scales.start[0]:+.1f} bits. These two alone are one person with "
        f"probability {probability:.1%}; the likeliest alternative is {_words(alternative)}."
    )
    return Explanation(case.verdict(), fields, odds)


def links_among(stitched: Stitched, references: Sequence[str], most: int) -> list[Link]:
    """The links among one person's records, given as TABLE:KEY: those that span them, then the strongest others."""
    snapshot = stitched.snapshot
    names = dict(zip(rows_named(references, snapshot.cleaned).tolist(), references, strict=True))
    rows, model = np.array(sorted(names)), snapshot.resolution.model
    records = stitched.records(rows)
    compare = prepare(records, model.frequencies, stitched.project.stitch)

    def among(pairs: Array) -> Array:
        left, right = unpack(pairs)
        inside = np.flatnonzero(np.isin(left, rows))
        return inside[np.isin(right[inside], rows)]

    told = find_overrides(stitched.project.stitch, snapshot.cleaned)[0].same
    keyed = pack(*(rows[side] for side in unpack(Constraints(records, Overrides(), True).foreign_key_pairs)))
    scored = snapshot.resolution.links.take(among(snapshot.resolution.links.pairs)).strongest_first()
    ends = np.searchsorted(rows, np.column_stack(unpack(np.concatenate([told[among(told)], keyed, scored]))))
    groups = np.arange(len(rows))
    spans: dict[tuple[int, int], bool] = {}
    for low, high in np.sort(ends).tolist():
        spans.setdefault((low, high), bool(groups[low] != groups[high]))
        groups[groups == groups[high]] = groups[low]

    def link(ends: tuple[int, int]) -> Link:
        pair = np.array(ends)
        _, probability, fields = _weigh(model, compare, pair)
        forced_by = _Case(stitched, rows, records, pair, probability).why_forced()
        return Link(names[rows[ends[0]]], names[rows[ends[1]]], forced_by, probability, fields, spans[ends])

    return [link(ends) for ends in sorted(spans, key=lambda ends: not spans[ends])[:most]]


def _weigh(model: Model, compare: Comparer, pair: Array) -> tuple[Array, float, pl.DataFrame]:
    """A pair's evidence, the probability that it is one person, and what each field adds."""
    evidence = compare(pair.min(keepdims=True), pair.max(keepdims=True))
    bits = model.weights.scales.bits[np.arange(evidence.shape[1]), evidence[0], Relation.SAME_PERSON]
    fields = _fields(compare.records, pair, evidence[0] // RARITIES, bits)
    return evidence, to_probability(model.weights.odds(evidence)[0]), fields


def _words(name: str) -> str:
    return name.lower().replace("_", " ")


def _fields(records: Records, pair: Array, levels: Array, bits: Array) -> pl.DataFrame:
    layout = records.layout

    def values(slots: list[int]) -> list[str]:
        cells: list[list[str]] = [[], []]
        for slot in slots:
            for own, text, value in zip(
                cells, records.texts(pair, slot), records.cells.values[pair, slot], strict=True
            ):
                own += [text if value else f"{text} (junk)"] if text else []
        return [", ".join(own) for own in cells]

    fields = [(_words(field.name), layout.of_kind(*kinds)) for field, kinds in zip(Field, _FIELD_KINDS, strict=False)]
    fields += [(slot.name, positions) for slot, positions in layout.groups("attribute").items()]
    lines = [
        (name, *values(slots), _words(Level(level).name), f"{weight:+.1f}" if level else "")
        for (name, slots), level, weight in zip(fields, levels, bits, strict=True)
    ]
    lines += [(str(slot), *values(positions), "", "") for slot, positions in layout.groups("fk", "sk", "bk").items()]
    table = pl.DataFrame(lines, ["field", "first", "second", "agreement", "bits"], orient="row")
    return table.filter(pl.col("first") + pl.col("second") != "")


@dataclass(frozen=True)
class _Case:
    stitched: Stitched
    rows: Array
    """Of all the records of both people."""
    records: Records
    pair: Array
    """Positions among those."""
    probability: float

    def verdict(self) -> str:
        one, other = self.stitched.identities["person_id"][self.rows[self.pair]]
        if one == other:
            return f"One person, {one}: {self._why_joined()}."
        return f"Two people, {one} and {other}: {self._why_apart()}."

    def why_forced(self) -> str:
        if self._is_listed(self._overrides().same):
            return "`stitch.same_person` says so"
        for key, slots in self.records.layout.groups("fk").items():
            if np.intersect1d(*self.records.cells.values[self.pair][:, slots]).any():
                return f"they share the foreign key {key}"
        return ""

    def _why_joined(self) -> str:
        first, second = self.rows[self.pair].tolist()
        if first == second:
            return "they are the same record"
        if forced := self.why_forced():
            return forced
        if self.probability > self.stitched.project.stitch.threshold:
            return "their own values agree well enough"
        keyed = pack(
            *(self.rows[side] for side in unpack(Constraints(self.records, Overrides(), True).foreign_key_pairs))
        )
        scored = self.stitched.snapshot.resolution.links.strongest_first()
        edges = np.concatenate([keyed, self._overrides().same, scored])
        between = ", ".join(map(self.stitched.name_of, _path(edges, self.rows, first, second)))
        return f"they are joined through {between}" if between else "the person's other records add to their evidence"

    def _why_apart(self) -> str:
        apart = self._overrides().apart
        if (np.isin(unpack(apart)[0], self.rows) & np.isin(unpack(apart)[1], self.rows)).any():
            return "`stitch.different_people` keeps them apart"
        labels = self.stitched.snapshot.resolution.labels[self.rows]
        for slot in (*self.records.layout.of_kind("sk"), SUFFIX):
            one, other = (set(self.records.cells.values[labels == label, slot]) - {0} for label in labels[self.pair])
            if one and other and len(one | other) > 1:
                return f"their records differ in {self.records.layout.slots[slot]}, which keeps people apart"
        if self.probability <= self.stitched.project.stitch.threshold:
            return "their values do not agree well enough"
        if self.records.hold_only_a_name(self.pair).all():
            return "they hold nothing but a name"
        if not self._is_listed(self.stitched.snapshot.resolution.links.pairs):
            return "they share no blocking key, so they were never compared (a `bk-` tag adds one)"
        return "they agree, but their people's other records do not, or one fits a third person as well"

    def _overrides(self) -> Overrides:
        return find_overrides(self.stitched.project.stitch, self.stitched.snapshot.cleaned)[0]

    def _is_listed(self, pairs: Array) -> bool:
        low, high = np.sort(self.rows[self.pair])[:, None]
        return bool(is_among(pack(low, high), np.sort(pairs))[0])


def _path(edges: Array, rows: Array, start: int, end: int) -> list[int]:
    """The rows between two on a shortest path that stays among `rows`."""
    neighbours: dict[int, list[int]] = {row: [] for row in rows.tolist()}
    left, right = unpack(edges)
    inside = np.isin(left, rows) & np.isin(right, rows)
    for one, other in zip(left[inside].tolist(), right[inside].tolist(), strict=True):
        neighbours[one].append(other)
        neighbours[other].append(one)
    paths: dict[int, list[int]] = {start: []}
    queue = [start]
    for row in queue:
        for neighbour in neighbours[row]:
            if neighbour not in paths:
                paths[neighbour] = [*paths[row], neighbour]
                queue.append(neighbour)
    return paths.get(end, [])[:-1]
