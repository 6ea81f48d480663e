"""Re-stitches only what a day's changes touch, with the result of a full run under the same model.

Under a frozen model a pair's odds depend on its two records, and a cluster on its component of links. So it is enough
to find the pairs that the changed records' blocks gain and lose, and to cluster the components that those alter. Each
stage finds the rows that it needs by their `BlockingKeys`, and carries the last run's results over for the others.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from seamline.kernels.compiled import Array
from seamline.kernels.pairs import unpack
from seamline.stitch.cluster.constraints import find_overrides
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.embedded.cache import RunCache
from seamline.stitch.embedded.full import Findings, RunRequest
from seamline.stitch.incremental.junk import update_case, update_junk, with_junk_changed
from seamline.stitch.incremental.links import propose, relink
from seamline.stitch.incremental.rows import LastRun, PackedRecords, RowChanges, Subset, groups_of
from seamline.stitch.match.block import BlockingKeys, keyed_rules, rules_on
from seamline.stitch.match.compare import Comparer, comparer
from seamline.stitch.match.score import Links, Weights
from seamline.stitch.normalise.inputs import NOT_KNOWN
from seamline.stitch.people import PersonTraits, homes
from seamline.stitch.report.quality import CONTACT_KINDS, named_contacts, under_merging
from seamline.stitch.snapshot import Resolution

_REDATED_ROWS = 500_000


def update(request: RunRequest, last: LastRun) -> Findings:
    """Stitch today's records from the last run, which had the same method, tags and settings."""
    inputs, before = request.inputs, last.snapshot.resolution
    case_sensitive, changes = update_case(request, last, RowChanges(inputs.earlier_rows, len(before.labels)))
    cleaned = replace(inputs.cleaned, case_sensitive=case_sensitive)
    junk = update_junk(request, cleaned, last, changes)
    changes = with_junk_changed(changes, last.snapshot.junk, junk.cells)
    packed = PackedRecords(cleaned, junk.cells, request.layout, before.model.frequencies.applier())
    came = packed.take(changes.came)
    keys = BlockingKeys.of(came, keyed_rules(request.layout, before.model.records))
    columns = zip(last.keys.columns, keys.columns, strict=True)
    request.keep_keys(keys.rules, (changes.carry(earlier, changes.came, own) for earlier, own in columns))

    compare, weights = comparer(came, before.model.frequencies, request.settings), before.model.weights
    proposals = propose(keys, request.layout, last, changes)
    links, relinked = relink(before.links, changes, proposals, partial(_score, packed, compare, weights))
    redone = _reopened(request, last, changes, relinked, keys)
    rows, compare = redone.rows, replace(compare, records=packed.take(redone.rows))
    overrides, _ = find_overrides(request.settings, inputs.cleaned.take(rows))
    own_components, own_labels = find_people(_within(links, redone), compare, weights, request.settings, overrides)
    components = changes.carry(changes.later_rows.take(before.components), rows, rows[own_components])
    labels = changes.carry(changes.later_rows.take(before.labels), rows, rows[own_labels])

    earlier_packed = replace(packed, cleaned=last.snapshot.cleaned, junk=last.snapshot.junk)
    return Findings(
        junk,
        case_sensitive,
        Resolution(before.model, components, links, labels, proposals.oversize_blocks),
        rows,
        partial(update_traits, packed, labels, inputs.updated, redone, last.cache, changes),
        partial(update_under_merging, packed, earlier_packed, labels, redone, keys, last, changes),
    )


def _score(packed: PackedRecords, compare: Comparer, weights: Weights, pairs: Array, support: Array) -> Links:
    ends = Subset(len(packed.cleaned.identities), unpack(pairs))
    links = Links.among(ends.inward(pairs), support, replace(compare, records=packed.take(ends.rows)), weights)
    return links._replace(pairs=ends.outward(links.pairs))


def _within(links: Links, components: Subset) -> Links:
    own = links.take(np.flatnonzero(components.has.take(unpack(links.pairs)[0])))
    return own._replace(pairs=components.inward(own.pairs))


def _reopened(request: RunRequest, last: LastRun, changes: RowChanges, relinked: Array, came: BlockingKeys) -> Subset:
    """The rows to cluster again: those that came, and each component that gained or lost a record, link or key."""
    forced = find_overrides(request.settings, request.inputs.cleaned)[0].same
    forced = forced[changes.backward(forced) < 0]
    tied = [changes.earlier_rows[rows] for rows in (*unpack(relinked), *unpack(forced))]
    tied += last.keys.holders(rules_on(request.layout, "fk"), [came])
    return changes.subset(earlier_rows=[groups_of(last.snapshot.resolution.components, [changes.gone, *tied])])


def update_traits(
    packed: PackedRecords, labels: Array, updated: Array, redone: Subset, cache: RunCache, changes: RowChanges
) -> PersonTraits:
    rows = redone.rows
    found = PersonTraits.of(packed.take(rows), redone.positions[labels[rows]], updated[rows])
    seeds = changes.carry(cache.traits.homes, rows, found.homes)
    # A record's date alone can move its person to another household, and a feed may date every record anew.
    redated = np.flatnonzero((cache.updated.take(changes.earlier_rows) != updated) & ~redone.has)
    for some in _people_of(redated, labels):
        seeds[some] = homes(packed.take(some), np.searchsorted(some, labels[some]).astype(np.int32), updated[some])
    return PersonTraits(
        seeds,
        changes.carry(cache.traits.mixed, rows, found.mixed),
        changes.carry_cells(cache.traits.key_owners, redone, found.key_owners).sort("slot", "row"),
    )


def _people_of(rows: Array, labels: Array) -> Iterator[Array]:
    """All the rows of these rows' people, in batches that divide nobody."""
    if len(rows):
        rows = groups_of(labels, [rows])
        count = len(rows) // _REDATED_ROWS + 1
        batches = labels[rows] % count
        yield from (rows[batches == batch] for batch in range(count))


def update_under_merging(
    packed: PackedRecords,
    earlier_packed: PackedRecords,
    labels: Array,
    redone: Subset,
    came: BlockingKeys,
    last: LastRun,
    changes: RowChanges,
) -> dict[str, int]:
    """The last run's counts of under-merging, corrected for the contacts of records that came, went or moved."""
    earlier_labels = last.snapshot.resolution.labels
    stayed = changes.earlier_rows[redone.rows]
    stayed = stayed[stayed != NOT_KNOWN]
    moved = stayed[labels[changes.later_rows[stayed]] != changes.later_rows[earlier_labels[stayed]]]
    changed = [came, last.keys.take(moved), last.keys.take(changes.gone)]
    rules = rules_on(packed.layout, *CONTACT_KINDS)
    earlier_holders = Subset(len(earlier_labels), last.keys.holders(rules, changed)).rows
    holders = changes.subset(earlier_rows=[earlier_holders]).rows
    now, then = _cases(packed, labels, holders), _cases(earlier_packed, earlier_labels, earlier_holders)
    return {slot: cases + now[slot] - then[slot] for slot, cases in last.cache.under_merging.items()}


def _cases(packed: PackedRecords, labels: Array, rows: Array) -> dict[str, int]:
    return under_merging(packed.layout, named_contacts(packed.take(rows), labels[rows]))
