"""Clusters today's records, reusing as much of the last run as still holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seamline.config.stitch import Stitch
from seamline.stitch.compiled import Array, release_memory
from seamline.stitch.incremental import Snapshot, update
from seamline.stitch.junk import remove_junk
from seamline.stitch.layout import Layout
from seamline.stitch.overrides import find_overrides
from seamline.stitch.records import Records
from seamline.stitch.resolve import resolve
from seamline.stitch.roster import NOT_KNOWN, Roster, Source, gather


class LastRun(NamedTuple):
    """A run over tables with today's tags."""

    snapshot: Snapshot
    same_settings: bool
    tolerance: float
    """How many more records can come, go or change before its model must be fitted again."""


def count_changed(records: int, earlier_records: int, unchanged: int) -> int:
    return max(records, earlier_records) - unchanged


@dataclass(frozen=True)
class Run:
    roster: Roster
    records: Records
    snapshot: Snapshot
    changed: int
    refitted: bool
    absent_overrides: int
    earlier_identities: Array | None
    """Those of the last run's snapshot."""

    @property
    def labels(self) -> Array:
        return self.snapshot.resolution.labels

    @property
    def people(self) -> int:
        return int(np.count_nonzero(np.bincount(self.labels)))


def run_stitch(sources: Sequence[Source], settings: Stitch, country: str, last: LastRun | None = None) -> Run:
    layout = Layout.fitting(source.table.tags for source in sources)
    roster = gather(sources, layout, country, last.snapshot.cleaned if last else None)
    unchanged = int(np.count_nonzero(roster.earlier_rows != NOT_KNOWN))
    changed = count_changed(len(roster.keys), len(last.snapshot.resolution.labels) if last else 0, unchanged)
    identities = last.snapshot.cleaned.identities.copy() if last else None
    if last and changed > last.tolerance:
        last = None  # Its memory is better spent on the new model.
    release_memory()
    records = roster.cleaned.records(layout)
    junk = remove_junk(records, settings.blocklist, country)
    overrides, absent = find_overrides(settings, roster.cleaned)
    if last and last.same_settings:
        resolution = update(records, junk, roster.earlier_rows, last.snapshot, settings, overrides)
    else:
        resolution = resolve(records, settings, overrides, last.snapshot.resolution.model if last else None)
    release_memory()
    return Run(roster, records, Snapshot(roster.cleaned, junk, resolution), changed, last is None, absent, identities)
