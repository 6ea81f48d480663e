"""The last run and today's, as the stages of an update see them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from seamline.kernels.compiled import Array
from seamline.stitch.junk import blank_again
from seamline.stitch.keys import Keys
from seamline.stitch.layout import Layout
from seamline.stitch.memo import Memo
from seamline.stitch.records import Records
from seamline.stitch.roster import Cleaned
from seamline.stitch.snapshot import Snapshot


class LastRun(NamedTuple):
    snapshot: Snapshot
    memo: Memo
    keys: Keys


@dataclass(frozen=True)
class Shelf:
    """One run's records, of which only those that are asked for are unpacked."""

    cleaned: Cleaned
    junk: pl.DataFrame
    layout: Layout
    apply_frequencies: Callable[[Records], None]

    def take(self, rows: Array) -> Records:
        """Ready for comparing. The rows are in order."""
        records = self.cleaned.records(self.layout, rows)
        blank_again(records, self.junk, rows)
        self.apply_frequencies(records)
        return records
