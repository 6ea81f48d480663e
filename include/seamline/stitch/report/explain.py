"""Says why two records are one person, or why they are not. It reads the snapshot one shard at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array
from seamline.kernels.pairs import pack, unpack
from seamline.lake import Table
from seamline.stitch.cluster.constraints import Constraints, Overrides, find_overrides
from seamline.stitch.fields import FIELDS, Field
from seamline.stitch.layout import SUFFIX
from seamline.stitch.levels import RARITIES, Level, Relation
from seamline.stitch.match.compare import Comparer, comparer
from seamline.stitch.match.model import Model
from seamline.stitch.match.score import Links, to_probability
from seamline.stitch.normalise.inputs import CleanedRecords, identities_of
from seamline.stitch.normalise.junk import blank_again
from seamline.stitch.records import Records
from seamline.stitch.report.lookup import Stitched
from seamline.stitch.snapshot import SnapshotFiles, read_case_sensitive


@dataclass(frozen=True)
class Excerpt:
    """A few people's part of the last run's snapshot."""

    rows: Array
    """Their records' rows, in order. Everything else refers to a record by its position among these."""
    labels: Array
    identities: pl.DataFrame
    compare: Comparer
    links: Links
    overrides: Overrides
    model: Model
    settings: Stitch

    @cached_property
    def edges(self) -> Array:
        """Overrides, foreign keys and then links, strongest first."""
        keyed = Constraints(self.compare.records, Overrides(), True).foreign_key_pairs
        return np.concatenate([self.overrides.same, keyed, self.links.strongest_first()])

    def name_of(self, position: int) -> str:
        return "{}:{}".format(*self.identities.row(position)[:2])


def _read_excerpt(stitched: Stitched, of: Sequence[int]) -> Excerpt:
    """The part of the snapshot that holds the people whom the rows in `of` belong to."""
    identities, files, settings = stitched.identities, stitched.snapshot, stitched.project.stitch
    store, members = identities.store, _members(identities, files, of)
    rows, cleaned = members["row"].to_numpy(), CleanedRecords.of(members, read_case_sensitive(identities))
    records = cleaned.records(stitched.layout)
    for junk in files.each(store, "junk"):
        blank_again(records, pl.DataFrame(junk), rows)
    is_held = pl.col("value").is_in(pl.Series(records.cells.values.ravel()).implode())
    counts = pl.concat(pl.DataFrame(some).filter(is_held) for some in files.each(store, "counts"))
    model = Model.from_bytes(store.read_bytes(files.model), counts)
    model.frequencies.apply(records)
    return Excerpt(
        rows,
        members["label"].to_numpy(),
        _named(identities, cleaned.identities),
        comparer(records, model.frequencies, settings),
        Links.concatenate([Links.of(links).between(rows) for links in files.each(store, "links")]).in_order(),
        find_overrides(settings, cleaned)[0],
        model,
        settings,
    )


def _named(identities: Table, wanted: Array) -> pl.DataFrame:
    """The table's rows for these identities, in their order."""
    found = [pl.DataFrame(identities.schema.empty_table()).with_columns(identity=wanted[:0])]
    for batch in map(pl.DataFrame, identities.batches() if len(wanted) else ()):
        hashes = pl.Series(identities_of(batch["source_table"], batch["record_key"]))
        found.append(batch.with_columns(identity=hashes).filter(hashes.is_in(pl.Series(wanted).implode())))
    return pl.concat(found).sort("identity").drop("identity")


def _members(identities: Table, files: SnapshotFiles, of: Sequence[int]) -> pa.Table:
    """The snapshot's rows, each with its number as `row`."""
    store, shards = identities.store, list(enumerate(files.starts))

    def labels(shard: int) -> Array:
        return np.asarray(files.read(store, "labels", shard, ["label"])["label"])

    own = {shard: [row - start for row in of if 0 <= row - start < files.sizes[shard]] for shard, start in shards}
    people = np.concatenate([labels(shard)[rows] for shard, rows in own.items() if rows])
    found = []
    for shard, start in shards:
        if len(rows := np.flatnonzero(np.isin(held := labels(shard), people))):
            members = files.read(store, "rows", shard).take(rows)
            found.append(members.append_column("row", [start + rows]).append_column("label", [held[rows]]))
    return pa.concat_tables(found)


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
    excerpt = _read_excerpt(stitched, [first, second])
    model, pair = excerpt.model, np.searchsorted(excerpt.rows, [first, second])
    evidence, probability, fields = _weigh(excerpt, pair)
    case = _Pair(excerpt, pair, probability)

    alternatives = np.append(model.weights.tables.relation_odds(evidence)[1:, 0], 0)
    alternative = [*(relation.name for relation in list(Relation)[1:]), "STRANGERS"][alternatives.argmax()]
    odds = (
        f"Any two records start at {model.weights.tables.start[0]:+.1f} bits. These two alone are one person with "
        f"probability {probability:.1%}; the likeliest alternative is {_words(alternative)}."
    )
    return Explanation(case.verdict(), fields, odds)


def links_among(stitched: Stitched, references: Sequence[str], most: int) -> list[Link]:
    """The links among one person's records, given as TABLE:KEY: those that span them, then the strongest others."""
    if not stitched.can_explain or not (rows := stitched.rows_of(references)):
        return []
    excerpt = _read_excerpt(stitched, rows)
    ends = np.column_stack(unpack(excerpt.edges))
    ends = ends[np.isin(excerpt.rows[ends], rows).all(axis=1)]
    groups = np.arange(len(excerpt.rows))
    spans: dict[tuple[int, int], bool] = {}
    for low, high in np.sort(ends).tolist():
        spans.setdefault((low, high), bool(groups[low] != groups[high]))
        groups[groups == groups[high]] = groups[low]

    def link(ends: tuple[int, int]) -> Link:
        pair = np.array(ends)
        _, probability, fields = _weigh(excerpt, pair)
        forced_by = _Pair(excerpt, pair, probability).why_forced()
        return Link(excerpt.name_of(ends[0]), excerpt.name_of(ends[1]), forced_by, probability, fields, spans[ends])

    return [link(ends) for ends in sorted(spans, key=lambda ends: not spans[ends])[:most]]


def _weigh(excerpt: Excerpt, pair: Array) -> tuple[Array, float, pl.DataFrame]:
    """A pair's evidence, the probability that it is one person, and what each field adds."""
    model, compare = excerpt.model, excerpt.compare
    evidence = compare(pair.min(keepdims=True), pair.max(keepdims=True))
    bits = model.weights.tables.bits[np.arange(evidence.shape[1]), evidence[0], Relation.SAME_PERSON]
    fields = _fields(compare.records, pair, evidence[0] // RARITIES, bits)
    return evidence, to_probability(model.weights.odds(evidence)[0]), fields


def _words(name: str) -> str:
    return name.lower().replace("_", " ")


def _fields(records: Records, pair: Array, levels: Array, bits: Array) -> pl.DataFrame:
    layout = records.layout

    def values(slots: list[int]) -> list[str]:
        cells: list[list[str]] = [[], []]
        for slot in slots:
            texts = records.spellings(pair, slot) if slot in layout.spellings else records.texts(pair, slot)
            for own, text, value in zip(cells, texts, records.cells.values[pair, slot], strict=True):
                if text:
                    own.append(text if value else f"{text} (junk)")
        return [", ".join(own) for own in cells]

    fields = [
        (_words(field.name), layout.of_kind(*(value.kind for value in spec.values)))
        for field, spec in FIELDS.items()
        if field != Field.ATTRIBUTE
    ]
    fields += [(slot.name, positions) for slot, positions in layout.groups("attribute").items()]
    lines = [
        (name, *values(slots), _words(Level(level).name), f"{weight:+.1f}" if level else "")
        for (name, slots), level, weight in zip(fields, levels, bits, strict=True)
    ]
    lines += [(str(slot), *values(positions), "", "") for slot, positions in layout.groups("fk", "sk", "bk").items()]
    table = pl.DataFrame(lines, ["field", "first", "second", "agreement", "bits"], orient="row")
    return table.filter(pl.col("first") + pl.col("second") != "")


@dataclass(frozen=True)
class _Pair:
    """Two records of an excerpt, and the reasons for what Stitch made of them."""

    excerpt: Excerpt
    pair: Array
    """Positions in the excerpt."""
    probability: float

    def verdict(self) -> str:
        one, other = self.excerpt.identities["person_id"][self.pair]
        if one == other:
            return f"One person, {one}: {self._why_joined()}."
        return f"Two people, {one} and {other}: {self._why_apart()}."

    def why_forced(self) -> str:
        records = self.excerpt.compare.records
        if self._is_listed(self.excerpt.overrides.same):
            return "`stitch.same_person` says so"
        for key, slots in records.layout.groups("fk").items():
            if np.intersect1d(*records.cells.values[self.pair][:, slots]).any():
                return f"they share the foreign key {key}"
        return ""

    def _why_joined(self) -> str:
        first, second = self.pair.tolist()
        if first == second:
            return "they are the same record"
        if forced := self.why_forced():
            return forced
        if self.probability > self.excerpt.settings.threshold:
            return "their own values agree well enough"
        between = ", ".join(map(self.excerpt.name_of, _path(self.excerpt.edges, first, second)))
        return f"they are joined through {between}" if between else "the person's other records add to their evidence"

    def _why_apart(self) -> str:
        records, labels = self.excerpt.compare.records, self.excerpt.labels
        if len(self.excerpt.overrides.apart):
            return "`stitch.different_people` keeps them apart"
        for slot in (*records.layout.of_kind("sk"), SUFFIX):
            one, other = (set(records.cells.values[labels == label, slot]) - {0} for label in labels[self.pair])
            if one and other and len(one | other) > 1:
                return f"their records differ in {records.layout.slots[slot]}, which keeps people apart"
        if self.probability <= self.excerpt.settings.threshold:
            return "their values do not agree well enough"
        if records.hold_only_a_name(self.pair).all():
            return "they hold nothing but a name"
        if not self._is_listed(self.excerpt.links.pairs):
            return "they share no blocking key, so they were never compared (a `bk-` tag adds one)"
        return "they agree, but their people's other records do not, or one fits a third person as well"

    def _is_listed(self, pairs: Array) -> bool:
        low, high = np.sort(self.pair)[:, None]
        return bool(pack(low, high)[0] in pairs)


def _path(edges: Array, start: int, end: int) -> list[int]:
    """The rows between two on a shortest path."""
    neighbours: dict[int, list[int]] = defaultdict(list)
    for one, other in np.column_stack(unpack(edges)).tolist():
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
