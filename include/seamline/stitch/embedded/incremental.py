"""Re-stitches only what a day's changes touch, with the result of a full run under the same model.

Under a frozen model a pair's odds depend on its two records, a cluster on its component of links, and the verdict on a
value on its holders. So it is enough to judge the changed records' values, to find the pairs that their blocks gain and
lose, and to cluster the components that those alter. Each stage finds the rows that it needs by their `BlockingKeys`,
and carries the last run's results over for the others.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.identifiers.text import SEPARATOR
from seamline.kernels.compiled import Array, in_parallel
from seamline.kernels.pairs import mapped, pack, places_among, unpack
from seamline.kernels.texts import Texts
from seamline.stitch.cluster.constraints import find_overrides
from seamline.stitch.cluster.reasons import Clustering
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.embedded.cache import RunCache
from seamline.stitch.embedded.full import Findings, RunRequest
from seamline.stitch.fields import BIRTHDATE
from seamline.stitch.match import block
from seamline.stitch.match.block import BlockingKeys, BlockingRule, Blocks, rules_on
from seamline.stitch.match.compare import Comparer, comparer
from seamline.stitch.match.model import Links, Weights
from seamline.stitch.normalise import junk
from seamline.stitch.normalise.cleaners import SPELLING
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, later_rows
from seamline.stitch.normalise.junk import BY_HOLDERS, SHARED, Junk
from seamline.stitch.people import PersonTraits, homes
from seamline.stitch.possible_matches import with_rows_mapped
from seamline.stitch.records import RecordLayout, Records
from seamline.stitch.report.quality import CONTACT_KINDS, contacts, under_merging
from seamline.stitch.snapshot import Resolution, Snapshot

_REDATED_ROWS = 500_000


class RowChanges:
    """Which records came and went since the last run. One that changed did both, and its other row is NOT_KNOWN."""

    def __init__(self, earlier_rows: Array, earlier_records: int) -> None:
        self.earlier_rows = earlier_rows.astype(np.intp)  # As numpy would make it for each look-up.
        self.later_rows = later_rows(self.earlier_rows, earlier_records)
        self.came = np.flatnonzero(earlier_rows == NOT_KNOWN)
        self.gone = np.flatnonzero(self.later_rows == NOT_KNOWN)

    def including(self, rows: Array) -> "RowChanges":
        """These changes, with these of today's rows counted as changed too."""
        if (self.earlier_rows[rows] == NOT_KNOWN).all():
            return self
        earlier_rows = self.earlier_rows.copy()
        earlier_rows[rows] = NOT_KNOWN
        return RowChanges(earlier_rows, len(self.later_rows))

    def subset(self, earlier_rows: Iterable[Array]) -> "Subset":
        """The records that came, and these of the last run if they are still there."""
        return Subset(len(self.earlier_rows), [self.came, *map(self.later_rows.take, earlier_rows)])

    def carry(self, earlier: Array, rows: Array, values: Array) -> Array:
        """The last run's value for each record, except for these rows, which include all that came."""
        carried = earlier.take(self.earlier_rows)
        carried[rows] = values
        return np.asarray(carried)

    def carry_cells(self, earlier: pl.DataFrame, redone: "Subset", cells: pl.DataFrame) -> pl.DataFrame:
        """As `carry`, for frames with a `row`. In `cells` that is a position among the redone."""
        rows = self.later_rows[earlier["row"].to_numpy()]
        kept = earlier.with_columns(row=rows).filter((rows != NOT_KNOWN) & ~redone.has[rows])
        found = cells.with_columns(row=redone.rows[cells["row"]])
        return pl.concat([kept.cast(cells.schema), found.cast(cells.schema)])


class Subset:
    """Some of the rows, in order. A stage can work on them as if they were all the records."""

    def __init__(self, records: int, rows: Iterable[Array]) -> None:
        has = np.zeros(records + 1, np.bool_)  # NOT_KNOWN indexes the extra, last place.
        for some in rows:
            has[some] = True
        self.has = has[:-1]
        self.rows = np.flatnonzero(self.has).astype(np.int32)

    @cached_property
    def positions(self) -> Array:
        """Each row's position among these, or NOT_KNOWN."""
        return later_rows(self.rows, len(self.has))


def _groups_of(labels: Array, rows: Iterable[Array]) -> Array:
    """The rows that share a label with any of these. NOT_KNOWN is passed over."""
    chosen = Subset(len(labels), (labels[some[some != NOT_KNOWN]] for some in rows))
    return np.flatnonzero(chosen.has.take(labels))


class LastRun(NamedTuple):
    snapshot: Snapshot
    cache: RunCache
    keys: BlockingKeys


@dataclass(frozen=True)
class PackedRecords:
    """One run's records, of which only those that are asked for are unpacked."""

    cleaned: CleanedRecords
    junk: pl.DataFrame
    layout: RecordLayout
    apply_frequencies: Callable[[Records], None]

    def take(self, rows: Array) -> Records:
        """The records of these rows, which are in order, ready for comparing."""
        records = self.cleaned.records(self.layout, rows)
        junk.blank_again(records, self.junk, rows)
        self.apply_frequencies(records)
        return records


def update(request: RunRequest, last: LastRun) -> Findings:
    """Stitch today's records from the last run, which had the same method, tags and settings."""
    inputs, before = request.inputs, last.snapshot.resolution
    case_sensitive, changes = _update_case(request, last, RowChanges(inputs.earlier_rows, len(before.labels)))
    cleaned = replace(inputs.cleaned, case_sensitive=case_sensitive)
    found = _update_junk(request, cleaned, last, changes)
    changes = _with_junk_changed(changes, last.snapshot.junk, found.cells)
    packed = PackedRecords(cleaned, found.cells, request.layout, before.model.frequencies.applier())
    came = packed.take(changes.came)
    keys = BlockingKeys.of(came, block.keyed_rules(request.layout, before.model.records))
    columns = zip(last.keys.columns, keys.columns, strict=True)
    request.keep_keys(keys.rules, (changes.carry(earlier, changes.came, own) for earlier, own in columns))

    compare, weights = comparer(came, before.model.frequencies, request.settings), before.model.weights
    now, then, oversize = _propose(keys, request.layout, last, changes)
    links, relinked = _relink(before.links, changes, now, then, partial(_score, packed, compare, weights))
    redone = _reopened(request, last, changes, relinked, keys)
    rows, compare = redone.rows, replace(compare, records=packed.take(redone.rows))
    inside = links.take(np.flatnonzero(redone.has.take(unpack(links.pairs)[0])))
    inside = inside._replace(pairs=mapped(inside.pairs, redone.positions))
    own = find_people(inside, compare, weights, request.settings, cleaned.take(rows))
    clustering = _carry_clustering(last.cache.clustering, changes, redone, own)
    labels = clustering.labels

    resolution = Resolution(before.model, clustering.components, links, labels, oversize)
    traits = partial(_update_traits, packed, labels, inputs.updated, redone, last.cache, changes)
    cases = partial(_update_under_merging, packed, labels, redone, keys, last, changes)
    return Findings(found, case_sensitive, resolution, clustering, rows, traits, cases)


def _carry_clustering(before: Clustering, changes: RowChanges, redone: Subset, own: Clustering) -> Clustering:
    """The last run's clustering, except for the redone rows, which have their own."""
    rows, kept = redone.rows, with_rows_mapped(before.close, changes.later_rows)
    kept = kept.filter((kept["row"] != NOT_KNOWN) & ~pl.Series(redone.has[kept["row"].to_numpy()]))
    return Clustering(
        changes.carry(changes.later_rows.take(before.components), rows, rows[own.components]),
        changes.carry(changes.later_rows.take(before.labels), rows, rows[own.labels]),
        changes.carry(before.confidence, rows, own.confidence),
        changes.carry(before.reasons, rows, own.reasons),
        pl.concat([kept, with_rows_mapped(own.close, rows)]).sort("row", "other_row"),
    )


def _update_case(request: RunRequest, last: LastRun, changes: RowChanges) -> tuple[Array, RowChanges]:
    """The case-sensitive keys, and the changes with every holder of a key that has become so, or has ceased to be."""
    layout, cleaned, earlier = request.layout, request.inputs.cleaned, last.snapshot.cleaned
    if not layout.spellings:
        return junk.NO_KEYS, changes
    rules = rules_on(layout, SPELLING)
    changed = [cleaned.records(layout, changes.came), earlier.records(layout, changes.gone)]
    touched = np.concatenate([junk.spellings_held(records)["key"].to_numpy() for records in changed])
    holders = last.keys.holders(rules, [BlockingKeys.of(records, rules) for records in changed])
    rows = changes.subset(holders).rows
    held = junk.spellings_held(cleaned.records(layout, rows), request.inputs.keys["source_table"][rows])
    held = held.filter(np.isin(held["key"], touched))
    keys = np.union1d(np.setdiff1d(earlier.case_sensitive, touched), junk.find_case_sensitive(held))
    affected = held.filter(np.isin(held["key"], np.setxor1d(keys, earlier.case_sensitive)))
    return keys, changes.including(rows[affected["row"].to_numpy()])


def _update_junk(request: RunRequest, today: CleanedRecords, last: LastRun, changes: RowChanges) -> Junk:
    def unpacked(cleaned: CleanedRecords, rows: Array) -> tuple[Records, pl.DataFrame]:
        records = cleaned.records(request.layout, rows)
        return records, junk.remove_evident_junk(records, request.settings.blocklist, request.country)

    (came, _), (gone, _) = unpacked(today, changes.came), unpacked(last.snapshot.cleaned, changes.gone)
    dates = _recounted(last.cache.birthdates, came, gone)
    spiking = junk.spikes(dates)
    # Junk has no blocking keys by which to find its holders, so all that was over-shared is judged again.
    was_shared = last.snapshot.junk.filter(BY_HOLDERS)
    on_values = rules_on(request.layout, "email", "phone", "home", "fk")
    on_dates = rules_on(request.layout, "birthdate")
    holders = last.keys.holders(on_values, [BlockingKeys.of(records, on_values) for records in (came, gone)])
    holders += last.keys.holders(on_dates, [BlockingKeys.of(_born_on(dates, spiking, request.layout), on_dates)])
    judged = changes.subset([*holders, was_shared["row"].to_numpy()])

    records, evident = unpacked(today, judged.rows)
    suspects = {}
    for group, slots in junk.shareable(request.layout).items():
        values = [junk.shared_values(came, slots), junk.shared_values(gone, slots)]
        for slot in slots:
            rows = changes.later_rows[was_shared.filter(slot=slot)["row"].to_numpy()]
            values.append(junk.shared_values(records, [slot])[judged.positions[rows[rows != NOT_KNOWN]]])
        suspects[group] = np.concatenate(values)
    cells = pl.concat([evident, junk.remove_over_shared(records, spiking, suspects)])
    return Junk(changes.carry_cells(last.snapshot.junk, judged, cells), dates)


def _with_junk_changed(changes: RowChanges, earlier: pl.DataFrame, today: pl.DataFrame) -> RowChanges:
    """The changes, with each record that has a value which has become junk or shared, or has ceased to be."""
    earlier, today = (cells.filter(BY_HOLDERS) for cells in (earlier, today))
    verdict = 2 * pl.col("slot") + (pl.col("reason") == SHARED)
    was_junk = pack(changes.later_rows[earlier["row"].to_numpy()], earlier.select(verdict).to_series().to_numpy())
    is_junk = pack(today["row"].to_numpy(), today.select(verdict).to_series().to_numpy())
    changed, _ = unpack(np.setxor1d(was_junk[was_junk >= 0], is_junk, assume_unique=True))
    return changes.including(changed)


def _recounted(earlier: pl.DataFrame, came: Records, gone: Records) -> pl.DataFrame:
    lost = junk.birthdates(gone).with_columns(-pl.col("len").cast(pl.Int64))
    dates = pl.concat([earlier, junk.birthdates(came), lost], how="vertical_relaxed")
    return dates.group_by("value").agg(pl.sum("len"), pl.first("date")).filter(pl.col("len") > 0).cast(earlier.schema)


def _born_on(dates: pl.DataFrame, values: Array, layout: RecordLayout) -> Records:
    """A record for each of these birthdates, with nothing else."""
    texts = dates.filter(np.isin(dates["value"], values))["date"]
    return Records.index(Texts.of(SEPARATOR * BIRTHDATE + texts + SEPARATOR * len(layout.slots)), layout)


def _propose(
    came: BlockingKeys, layout: RecordLayout, last: LastRun, changes: RowChanges
) -> tuple[Array, Array, dict[str, int]]:
    """The pairs that the changed records' blocks propose now and proposed before, and the counts of oversize blocks.

    The pairs are in today's rows. A block that is included by chance does no harm.
    """
    before = last.snapshot.resolution
    changed, oversize = [came, last.keys.take(changes.gone)], dict(before.oversize_blocks)

    def compare_blocks(rule: BlockingRule) -> tuple[Array, Array]:
        earlier = last.keys.entries(rule, changed)
        entries = np.concatenate([_moved(earlier, changes.later_rows), _moved(came.entries(rule), changes.came)])
        now, then = Blocks(rule, entries), Blocks(rule, earlier)
        cap = before.model.caps[str(rule)]
        oversize[str(rule)] += block.over_cap(now.census, cap) - block.over_cap(then.census, cap)
        earlier_pairs = mapped(then.pairs(cap), changes.later_rows)
        return now.pairs(cap), earlier_pairs[earlier_pairs >= 0]

    pairs = in_parallel(compare_blocks, block.rules_for(layout, before.model.records))
    now, then = map(np.concatenate, zip(*pairs, strict=True))
    return now, then, oversize


def _moved(entries: Array, rows: Array) -> Array:
    keys, earlier_rows = unpack(entries)
    rows = rows.take(earlier_rows)
    return np.asarray(pack(keys, rows)[rows != NOT_KNOWN])


def _relink(
    earlier: Links, changes: RowChanges, now: Array, then: Array, score: Callable[[Array, Array], Links]
) -> tuple[Links, Array]:
    """Today's links, and the pairs that have become or ceased to be one. `score` takes pairs and their support."""
    (pairs, gains), (earlier_pairs, losses) = in_parallel(block.candidates, (now, then))
    places = places_among(earlier_pairs, pairs)
    is_again, is_new = places >= 0, np.ones(len(pairs), np.bool_)
    losses[is_again] -= gains[places[is_again]]
    is_new[places[is_again]] = False
    # Most pairs are proposed as often as they were. Those that were proposed at all have been scored already.
    altered = np.concatenate([pairs[is_new], earlier_pairs[losses != 0]])
    deltas = np.concatenate([gains[is_new], -losses[losses != 0]])

    places, support = places_among(mapped(altered, changes.earlier_rows), earlier.pairs), earlier.support.copy()
    support[places[places >= 0]] += deltas[places >= 0]
    unscored = np.flatnonzero(places[: np.count_nonzero(is_new)] < 0)
    added = score(altered[unscored], deltas[unscored])
    carried = Links(mapped(earlier.pairs, changes.later_rows), earlier.strength, support)
    relinked = np.concatenate([added.pairs, carried.pairs[support == 0]])
    return carried.take((carried.pairs >= 0) & (support > 0)).merged_with(added), relinked


def _score(packed: PackedRecords, compare: Comparer, weights: Weights, pairs: Array, support: Array) -> Links:
    ends = Subset(len(packed.cleaned.identities), unpack(pairs))
    compare = replace(compare, records=packed.take(ends.rows))
    links = Links.among(mapped(pairs, ends.positions), support, compare, weights)
    return links._replace(pairs=mapped(links.pairs, ends.rows))


def _reopened(request: RunRequest, last: LastRun, changes: RowChanges, relinked: Array, came: BlockingKeys) -> Subset:
    """The rows to cluster again: those that came, and each component that gained or lost a record, link or key."""
    forced = find_overrides(request.settings, request.inputs.cleaned).same
    forced = forced[mapped(forced, changes.earlier_rows) < 0]
    tied = [changes.earlier_rows[rows] for rows in (*unpack(relinked), *unpack(forced))]
    tied += last.keys.holders(rules_on(request.layout, "fk"), [came])
    return changes.subset([_groups_of(last.snapshot.resolution.components, [changes.gone, *tied])])


def _update_traits(
    packed: PackedRecords, labels: Array, updated: Array, redone: Subset, cache: RunCache, changes: RowChanges
) -> PersonTraits:
    rows = redone.rows
    found = PersonTraits.of(packed.take(rows), redone.positions[labels[rows]], updated[rows])
    seeds = changes.carry(cache.traits.homes, rows, found.homes)
    # A record's date alone can move its person to another household, and a feed may date every record anew.
    redated = np.flatnonzero((cache.updated.take(changes.earlier_rows) != updated) & ~redone.has)
    if len(redated):
        members = _groups_of(labels, [redated])
        batches = labels[members] % (len(members) // _REDATED_ROWS + 1)  # No person is divided between two.
        for batch in range(batches.max() + 1):
            some = members[batches == batch]
            seeds[some] = homes(packed.take(some), np.searchsorted(some, labels[some]).astype(np.int32), updated[some])
    owners = changes.carry_cells(cache.traits.key_owners, redone, found.key_owners).sort("slot", "row")
    return PersonTraits(seeds, changes.carry(cache.traits.mixed, rows, found.mixed), owners)


def _update_under_merging(
    packed: PackedRecords, labels: Array, redone: Subset, came: BlockingKeys, last: LastRun, changes: RowChanges
) -> pl.DataFrame:
    """The last run's cases of under-merging, found again for the contacts of records that came, went or moved."""
    earlier_labels = last.snapshot.resolution.labels
    stayed = changes.earlier_rows[redone.rows]
    stayed = stayed[stayed != NOT_KNOWN]
    moved = stayed[labels[changes.later_rows[stayed]] != changes.later_rows[earlier_labels[stayed]]]
    changed = [came, last.keys.take(moved), last.keys.take(changes.gone)]
    rules = rules_on(packed.layout, *CONTACT_KINDS)
    holders = changes.subset(last.keys.holders(rules, changed)).rows
    earlier_packed = replace(packed, cleaned=last.snapshot.cleaned, junk=last.snapshot.junk)
    left = np.union1d(moved, changes.gone)
    sides = zip(
        contacts(packed.take(changes.came), changes.came), contacts(earlier_packed.take(left), left), strict=True
    )
    touched = pl.concat([pl.Series(dtype=pl.UInt64), *(held["key"] for both in sides for held in both)])
    is_touched = pl.col("key").is_in(touched.implode())
    found = under_merging(packed.layout, contacts(packed.take(holders), labels[holders])).filter(is_touched)
    kept = last.cache.under_merging.filter(~is_touched)
    return pl.concat([found, kept.with_columns(**{end: changes.later_rows[kept[end]] for end in ("label", "other")})])
