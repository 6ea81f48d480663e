"""Says why two records are one person, or why they are not. It reads the snapshot one shard at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.pairs import pack, unpack
from seamline.lake import Table
from seamline.stitch.cluster.constraints import Constraints, find_overrides
from seamline.stitch.fields import FIELDS, GIVEN, SUFFIX, SURNAME, Field, Level, Relation
from seamline.stitch.match.evidence import levels_of
from seamline.stitch.match.model import are_enough, to_probability
from seamline.stitch.normalise.inputs import identities_of
from seamline.stitch.records import MARKED
from seamline.stitch.report.excerpt import Excerpt, grouped_with
from seamline.stitch.report.lookup import Stitched
from seamline.stitch.snapshot import read_case_sensitive


class _Excerpt(Excerpt):
    """The part of the last run's snapshot that holds the people of some rows."""

    def __init__(self, stitched: Stitched, of: Sequence[int]) -> None:
        identities, files, store = stitched.identities, stitched.snapshot, stitched.identities.store
        rows = grouped_with(store, files, np.unique(of), "label")
        super().__init__(store, files, rows, stitched.layout, stitched.project.stitch, read_case_sensitive(identities))
        self.identities = _named(identities, self.cleaned.identities)
        self.overrides = find_overrides(self.settings, self.cleaned)
        keyed = Constraints(self.records, self.overrides, True).foreign_key_pairs
        edges = np.concatenate([self.overrides.same, keyed, self.links.strongest_first()])
        self.edges = np.column_stack(unpack(edges))
        """The two ends of each override, foreign key and link, in that order, and the strongest link first."""

    def name_of(self, position: int) -> str:
        return "{}:{}".format(*self.identities.row(position)[:2])


def _named(identities: Table, wanted: Array) -> pl.DataFrame:
    """The table's rows for these identities, in their order."""
    found = [pl.DataFrame(identities.schema.empty_table()).with_columns(identity=wanted[:0])]
    for batch in map(pl.DataFrame, identities.batches() if len(wanted) else ()):
        hashes = pl.Series(identities_of(batch["source_table"], batch["record_key"]))
        found.append(batch.with_columns(identity=hashes).filter(hashes.is_in(pl.Series(wanted).implode())))
    return pl.concat(found).sort("identity").drop("identity")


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
    excerpt = _Excerpt(stitched, [first, second])
    pair = _Pair(excerpt, np.searchsorted(excerpt.rows, [first, second]))
    alternatives = np.append(pair.bits.sum(axis=0)[1:], 0)
    alternative = [*(relation.name for relation in list(Relation)[1:]), "STRANGERS"][alternatives.argmax()]
    if alternative in ("HOUSEMATES", "PARTNERS") and levels_of(pair.evidence[0])[GIVEN] == Level.EXACT:
        alternative = "two housemates of one name"
    odds = (
        f"Records of these sources start at {pair.bits[Field.SOURCE, 0]:+.1f} bits. These two alone are one "
        f"person with probability {pair.probability:.1%}; the likeliest alternative is {_words(alternative)}."
    )
    return Explanation(pair.verdict(), pair.fields(), odds)


def links_among(stitched: Stitched, references: Sequence[str], most: int) -> list[Link]:
    """The links among one person's records, given as TABLE:KEY: those that span them, then the strongest others."""
    if not stitched.can_explain or not (rows := stitched.rows_of(references)):
        return []
    excerpt = _Excerpt(stitched, rows)
    groups = np.arange(len(excerpt.rows))
    spans: dict[tuple[int, int], bool] = {}
    for low, high in np.sort(excerpt.edges[np.isin(excerpt.rows[excerpt.edges], rows).all(axis=1)]).tolist():
        spans.setdefault((low, high), bool(groups[low] != groups[high]))
        groups[groups == groups[high]] = groups[low]
    links = []
    for ends in sorted(spans, key=lambda ends: not spans[ends])[:most]:
        pair, (first, second) = _Pair(excerpt, np.array(ends)), map(excerpt.name_of, ends)
        links.append(Link(first, second, pair.why_forced(), pair.probability, pair.fields(), spans[ends]))
    return links


def _words(name: str) -> str:
    return name.lower().replace("_", " ")


class _Pair:
    """Two records of an excerpt, and the reasons for what Stitch made of them."""

    def __init__(self, excerpt: _Excerpt, pair: Array) -> None:
        self.excerpt, self.records, self.pair = excerpt, excerpt.records, pair
        low, high = np.sort(pair)[:, None]
        self.packed, self.evidence = pack(low, high)[0], excerpt.compare(low, high)
        self.bits = excerpt.weights.tables.bits(self.evidence)[0]
        self.probability = to_probability(excerpt.weights.odds(self.evidence)[0])
        self.is_enough = are_enough(self.evidence)[0]

    def fields(self) -> pl.DataFrame:
        layout, levels = self.records.layout, map(Level, levels_of(self.evidence[0]))
        fields = [
            (_words(field.name), layout.of_kind(*(value.kind for value in spec.values)))
            for field, spec in FIELDS.items()
            if field != Field.ATTRIBUTE
        ]
        fields += [(slot.name, slots) for slot, slots in layout.groups("attribute").items()]
        lines = []
        for (name, slots), level, bits in zip(fields, levels, self.bits[:, Relation.SAME_PERSON], strict=True):
            if name != _words(Field.SOURCE.name):
                lines.append((name, *self._values(slots), _words(level.name), f"{bits:+.1f}" if level else ""))
        lines += [(str(slot), *self._values(slots), "", "") for slot, slots in layout.groups("fk", "sk", "bk").items()]
        table = pl.DataFrame(lines, ["field", "first", "second", "agreement", "bits"], orient="row")
        return table.filter(pl.col("first") + pl.col("second") != "")

    def _values(self, slots: list[int]) -> list[str]:
        records, pair = self.records, self.pair
        cells: list[list[str]] = [[], []]
        for slot in slots:
            texts = records.spellings(pair, slot) if slot in records.layout.spellings else records.texts(pair, slot)
            for own, text, row in zip(cells, texts, pair, strict=True):
                if not text:
                    continue
                if not records.cells.values[row, slot]:
                    text += " (junk)"
                elif slot in (GIVEN, SURNAME) and records.cells.rarity[row, slot] >= MARKED:
                    text += " (from the email)"
                own.append(text)
        return [", ".join(own) for own in cells]

    def verdict(self) -> str:
        one, other = self.excerpt.identities["person_id"][self.pair]
        if one == other:
            return f"One person, {one}: {self._why_joined()}."
        return f"Two people, {one} and {other}: {self._why_apart()}."

    def why_forced(self) -> str:
        if self.packed in self.excerpt.overrides.same:
            return "`stitch.same_person` says so"
        for key, slots in self.records.layout.groups("fk").items():
            if np.intersect1d(*self.records.cells.values[self.pair][:, slots]).any():
                return f"they share the foreign key {key}"
        return ""

    def _why_joined(self) -> str:
        first, second = self.pair.tolist()
        if first == second:
            return "they are the same record"
        if forced := self.why_forced():
            return forced
        if self.is_enough and self.probability > self.excerpt.settings.threshold:
            return "their own values agree well enough"
        between = ", ".join(map(self.excerpt.name_of, _path(self.excerpt.edges, first, second)))
        return f"they are joined through {between}" if between else "the person's other records add to their evidence"

    def _why_apart(self) -> str:
        records, labels = self.records, self.excerpt.labels
        if len(self.excerpt.overrides.alone):
            return "`stitch.alone` keeps one of them apart from everybody"
        if len(self.excerpt.overrides.apart):
            return "`stitch.different_people` keeps them apart"
        for slot in (*records.layout.of_kind("sk"), SUFFIX):
            one, other = (set(records.cells.values[labels == label, slot]) - {0} for label in labels[self.pair])
            if one and other and len(one | other) > 1:
                return f"their records differ in {records.layout.slots[slot]}, which keeps people apart"
        if self.probability <= self.excerpt.settings.threshold:
            return "their values do not agree well enough"
        if not self.is_enough:
            return "a name alone, or any other one weak agreement, joins nobody"
        if self.packed not in self.excerpt.links.pairs:
            return "they share no blocking key, so they were never compared (a `bk-` tag adds one)"
        return "they agree, but their people's other records do not, or one fits a third person as well"


def _path(edges: Array, start: int, end: int) -> list[int]:
    """The rows between two on a shortest path."""
    neighbours: dict[int, list[int]] = defaultdict(list)
    for one, other in edges.tolist():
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
