"""What one run is asked to do, and the decisions about it that are the same on every engine."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

from seamline.config.project import TaggedTable
from seamline.context import Context
from seamline.errors import DataError, OnHoldError
from seamline.lake import Lake, Table
from seamline.stitch.ids.departed import Departed, LastValues, Slots, compared_slots
from seamline.stitch.records import RecordLayout
from seamline.stitch.snapshot import FORMER_NAMES, Condition, SnapshotFiles
from seamline.stitch.state import DEPARTED_FOLDER, IDENTITIES, POSSIBLE_MATCHES

StoredCounts = Literal["keep", "prune", "replace"]
"""Pruning drops the counts of values that no record holds. They are replaced if values are now cleaned differently."""
PendingHold = tuple[str, str] | None
"""The change and the reason of a hold that a run for an erasure went past, and that the next run raises."""

KINDS_OF_CHANGE = ("new", "returned", "merged", "split", "retired")
_COUNTS = ("records", "people", "changed", "refitted", "blocklisted", POSSIBLE_MATCHES, *KINDS_OF_CHANGE)
_DRIFT = 0.1
"""The model is fitted again once this share of its records have been added, replaced or changed."""
_CHURN_SHARE = 0.02
_CHURN_RECORDS = 1000
_FEWEST_GUARDED = 100


@dataclass(frozen=True)
class StitchJob:
    context: Context
    identities: Table
    """The table as the last run left it."""
    condition: Condition
    tables: list[tuple[TaggedTable, Table]]
    inputs: dict[str, str]
    """The method's version, and digests of the tags, the settings and the tables."""
    refit: bool
    erasing: bool
    seed: pl.DataFrame | None
    """Shaped like `identities`, with ids that have a first claim."""

    def has_same(self, part: str) -> bool:
        return bool(self.identities.state.get("inputs", {}).get(part) == self.inputs[part])

    @property
    def may_reuse_model(self) -> bool:
        return not self.refit and self.has_same("tags") and self.condition.has_model

    @property
    def may_reuse_snapshot(self) -> bool:
        return self.may_reuse_model and self.condition.has_snapshot

    @cached_property
    def departed(self) -> Departed:
        lake, state, last = self.context.lake, self.identities.state, None
        slots = state.get("slots", self._slots if self.has_same("tags") else None)
        if slots and self.condition.has("rows"):
            last = LastValues(SnapshotFiles.of(self.identities), slots, state.get(FORMER_NAMES, {}))
        departed = Departed.of(lake, self.identities, self.condition.damaged, self._slots, last)
        return departed.without_the_erased(lake) if self.erasing else departed

    @cached_property
    def _slots(self) -> Slots:
        return compared_slots(RecordLayout.fitting(tagged.tags for tagged, _ in self.tables))

    def cause_of_refit(self) -> str:
        """Why the model is fitted again, if this run turns out to do so. The first fitting has no cause."""
        if not self.identities.exists:
            return ""
        if self.refit:
            return "that was asked for"
        if not self.has_same("tags"):
            return "the tags or the country have changed" if self.has_same("method") else "Seamline has been upgraded"
        if not self.condition.has_model:
            return "the stored one is missing or damaged"
        return f"over {_DRIFT:.0%} of the records have changed since it was last fitted"

    @property
    def stored_counts(self) -> StoredCounts:
        """What becomes of a stored model's counts of values."""
        if not self.has_same("method"):
            return "replace"
        return "prune" if self.erasing else "keep"

    def model_still_fits(self, records: int, changed: int) -> bool:
        """Whether the stored model can be kept for this many records, of which so many have come, gone or changed."""
        return self.erasing or self._drift(records, changed) <= self.identities.state["tolerance"]

    def _drift(self, records: int, changed: int) -> int:
        # Records that leave make room for as many to come, so a short snapshot and its undoing keep the model.
        return changed - 2 * max(self.identities.rows - records, 0)

    def check(self, churn: Counter[str]) -> PendingHold:
        """Raise unless the new ids may be published. `churn` is against the ids that have the first claim."""
        if self.seed is not None and not churn["existing"]:
            cause = "the file names no record of a stitched table"
            raise DataError(cause, "Load the tables first, and check the columns.")
        lost = [path for path in self.condition.damaged if path.startswith(DEPARTED_FOLDER)]
        reasons = [self._mass_change(churn)] if self.seed is None else []
        if lost:
            file = f"{self.identities.state_folder}/{lost[0]}"
            reasons.append(f"records that come back would get new ids, unless the damaged `{file}` is restored")
        hold: PendingHold = None if churn["returned"] else self.identities.state.get("pending_hold")
        if any(reasons):
            hold = digest([churn["mark"] if reasons[0] else 0, lost]), ", and ".join(filter(None, reasons))
        if not hold:
            return None
        try:
            self.context.lake.holds.require_acceptance(IDENTITIES, *hold)
        except OnHoldError:
            if self.erasing:
                return hold
            raise
        return None

    def _mass_change(self, churn: Counter[str]) -> str:
        """Why the change of ids is too large to go unasked, if it is."""
        moved, existing, retired = churn["moved"], churn["existing"], churn["retired"]
        people, expected = self.identities.state.get("counts", {}).get("people", 0), self._shrinkage + churn["erased"]
        if moved - expected > max(_CHURN_RECORDS, _CHURN_SHARE * existing):
            what = f"{moved:,} of {existing:,} records ({moved / existing:.1%}) would change their person id"
        elif _loses_a_third(people, people - retired + churn["returned"] + expected):
            what = f"{retired:,} of {people:,} person ids ({retired / people:.1%}) would be retired"
        else:
            return ""
        return f"{what} (ids: {churn['new']:,} added, {churn['changed ids']:,} changed, {retired:,} removed)"

    @property
    def _shrinkage(self) -> int:
        """How many records have left with feeds that lost a third of their rows, which takes `accept` or `undo`."""
        before, now = self.identities.state.get("rows", {}), self._rows
        feeds = self.context.project.feeds.keys() & before.keys() & now.keys()
        shrunken = {name for name in feeds if _loses_a_third(before[name], now[name])}
        tables = (name for name, sources in self._sources.items() if shrunken & sources.keys())
        return sum(max(before.get(name, 0) - now[name], 0) for name in tables)

    @cached_property
    def _sources(self) -> dict[str, dict[str, Table]]:
        return {table.name: with_sources(self.context.lake, table) for _, table in self.tables}

    @property
    def _rows(self) -> dict[str, int]:
        return {name: table.rows for own in self._sources.values() for name, table in own.items() if table.exists}

    def state(self, figures: Counter[str], hold: PendingHold) -> dict[str, Any]:
        """What to publish with `identities`."""
        before, tolerance = self.identities.state, _DRIFT * figures["records"]
        if not figures["refitted"]:
            tolerance = before["tolerance"] - self._drift(figures["records"], figures["changed"])
        return {
            "inputs": self.inputs,
            "counts": counts_of(figures),
            "tolerance": tolerance,
            "refit_cause": self.cause_of_refit() if figures["refitted"] else "",
            "rows": self._rows,
            "slots": self._slots,
            "departures": self.departed.departures + figures["departures"],
            "most_records": max(before.get("most_records", self.identities.rows), figures["records"]),
            "pending_hold": hold,
        }


def with_sources(lake: Lake, table: Table) -> dict[str, Table]:
    """By name, the table and all that it was made from."""
    found, pending = {table.name: table}, [table]
    while pending:
        for name in pending.pop().state.get("made_from", {}).keys() - found.keys():
            found[name] = lake.table(name)
            pending.append(found[name])
    return found


def _loses_a_third(before: int, after: int) -> bool:
    return before >= _FEWEST_GUARDED and 3 * after < 2 * before


def counts_of(figures: Counter[str]) -> dict[str, int]:
    return {name: figures[name] for name in _COUNTS}


def digest(thing: Any) -> str:
    return hashlib.sha256(json.dumps(thing).encode()).hexdigest()[:16]
