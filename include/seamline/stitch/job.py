"""What one run is asked to do, and the decisions about it that are the same on every engine."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from seamline.config.project import TaggedTable
from seamline.context import Context
from seamline.errors import DataError
from seamline.lake import Table
from seamline.stitch.snapshot import has_snapshot
from seamline.stitch.state import IDENTITIES, POSSIBLE_MATCHES

StoredCounts = Literal["keep", "prune", "replace"]
"""Pruning drops the counts of values that no record holds. They are replaced if values are now cleaned differently."""

KINDS_OF_CHANGE = ("new", "merged", "split", "retired")
_COUNTS = ("records", "people", "changed", "refitted", "blocklisted", POSSIBLE_MATCHES, *KINDS_OF_CHANGE)
_DRIFT = 0.1
"""The model is fitted again once this share of the records it was fitted to have come, gone or changed."""
_CHURN_SHARE = 0.02
_CHURN_RECORDS = 1000


@dataclass(frozen=True)
class StitchJob:
    context: Context
    identities: Table
    """The table as the last run left it."""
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
    def may_reuse_snapshot(self) -> bool:
        return not self.refit and self.has_same("tags") and has_snapshot(self.identities)

    def cause_of_refit(self) -> str:
        """Why the model is fitted again, if this run turns out to do so. The first fitting has no cause."""
        if not self.identities.exists:
            return ""
        if self.refit:
            return "that was asked for"
        if not self.has_same("tags"):
            return "the tags or the country have changed" if self.has_same("method") else "Seamline has been upgraded"
        if not has_snapshot(self.identities):
            return "the stored one is missing"
        return f"over {_DRIFT:.0%} of the records have changed since it was last fitted"

    @property
    def stored_counts(self) -> StoredCounts:
        """What becomes of a stored model's counts of values."""
        if not self.has_same("method"):
            return "replace"
        return "prune" if self.erasing else "keep"

    @property
    def tolerance(self) -> float:
        """How many records can come, go or change in this run without the stored model being fitted again."""
        return math.inf if self.erasing else float(self.identities.state["tolerance"])

    def check(self, churn: Counter[str]) -> None:
        """Raise unless the new ids may be published. `churn` is against the ids that have the first claim."""
        moved, existing = churn["moved"], churn["existing"]
        if self.seed is not None and not existing:
            cause = "the file names no record of a stitched table"
            raise DataError(cause, "Load the tables first, and check the columns.")
        if self.seed is None and moved > max(_CHURN_RECORDS, _CHURN_SHARE * existing):
            reason = f"{moved:,} of {existing:,} records ({moved / existing:.1%}) would change their person id"
            self.context.lake.holds.require_acceptance(IDENTITIES, digest(churn["moves"]), reason)

    def state(self, figures: Counter[str]) -> dict[str, Any]:
        tolerance = _DRIFT * figures["records"]
        if not figures["refitted"]:
            tolerance = self.identities.state["tolerance"] - figures["changed"]
        cause = self.cause_of_refit() if figures["refitted"] else ""
        return {"inputs": self.inputs, "counts": counts_of(figures), "tolerance": tolerance, "refit_cause": cause}


def counts_of(figures: Counter[str]) -> dict[str, int]:
    return {name: figures[name] for name in _COUNTS}


def digest(thing: Any) -> str:
    return hashlib.sha256(json.dumps(thing).encode()).hexdigest()[:16]
