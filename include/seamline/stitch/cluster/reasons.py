"""How sure the clustering is of each record and of each close call, and why."""

from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, helper, kernel
from seamline.stitch.cluster.merging import AGREES, DIFFERS, NEARLY_AGREES, REASON_FIELDS
from seamline.stitch.fields import Field
from seamline.stitch.records import RecordLayout

ALONE, BY_KEY, BY_OVERRIDE = 0, -1, -2
"""The reasons that are not evidence."""
DECISIONS = pl.Schema({"row": pl.Int32, "other_row": pl.Int32, "odds": pl.Float32, "reason": pl.Int64, "joined": bool})
_SURE = 0.95
"""A merge that is less likely than this is a close call."""
_FIXED = {ALONE: None, BY_KEY: "a foreign key", BY_OVERRIDE: "an override"}
_WORDS = {AGREES: "same", NEARLY_AGREES: "similar", DIFFERS: "different"}


class Clustering(NamedTuple):
    components: Array
    """Labels each row with the first row of its component of links and keys."""
    labels: Array
    """Labels each row with the first row of its person."""
    confidence: Array
    """By row, the probability of its first merge, or of a weaker one by which it came to the larger part of its
    person. It is 1 if no evidence was needed.
    """
    reasons: Array
    """By row, that of its strongest link. `in_words` reads them."""
    close: pl.DataFrame
    """The close calls, in the order of their rows: `row`, `other_row`, `probability`, `reason`, whether they were
    `joined`, and how many `records` and `other_records` were on each side. All are within one component."""


def account_for(
    components: Array, labels: Array, forced: Array, overridden: Array, decided: pl.DataFrame
) -> Clustering:
    """The clustering. `forced` labels the rows by keys and overrides, and `decided` has the DECISIONS in order."""
    decided = decided.with_columns(probability=1 / (1 + 2 ** -pl.col("odds").clip(-60, 60))).drop("odds")
    merges, apart = decided.filter("joined"), decided.filter(~pl.col("joined"))
    apart = apart.sort("probability", "row", "other_row", "reason", descending=True)
    sizes = np.bincount(forced, minlength=len(forced)).astype(np.int32)
    reasons = np.where(sizes.take(forced) > 1, BY_KEY, ALONE)
    reasons[overridden] = BY_OVERRIDE
    confidence, sides = np.ones(len(labels), np.float32), np.empty((2, len(merges)), np.int32)
    left, right, probability, why = (
        merges[name].to_numpy(writable=True) for name in ("row", "other_row", "probability", "reason")
    )
    _replay(forced.copy(), sizes, left, right, probability, why, confidence.copy(), confidence, reasons, sides)

    ends = labels[apart["row"].to_numpy()], labels[apart["other_row"].to_numpy()]
    sizes = np.bincount(labels).astype(np.int32)
    apart = apart.with_columns(records=sizes[ends[0]], other_records=sizes[ends[1]])
    people = np.minimum(*ends).astype(np.int64) << 32 | np.maximum(*ends)
    apart = apart.filter(pl.Series(people).is_first_distinct() & pl.Series(ends[0] != ends[1]))
    weak = merges.with_columns(records=sides[0], other_records=sides[1]).filter(pl.col("probability") < _SURE)
    return Clustering(components, labels, confidence, reasons, pl.concat([apart, weak]).sort("row", "other_row"))


@kernel
def _replay(
    parents: Array,
    sizes: Array,
    left: Array,
    right: Array,
    probability: Array,
    why: Array,
    hanging: Array,
    confidence: Array,
    reasons: Array,
    sides: Array,
) -> None:
    """Make the merges again as a tree, in which the smaller cluster hangs under the larger with the merge's odds."""
    for merge in range(len(left)):
        a, b = _top(parents, left[merge]), _top(parents, right[merge])
        sides[0, merge], sides[1, merge] = sizes[a], sizes[b]
        for row in (a, b):
            if sizes[row] == 1:
                reasons[row], confidence[row] = why[merge], probability[merge]
        larger, smaller = (a, b) if sizes[a] >= sizes[b] else (b, a)
        parents[smaller], hanging[smaller] = larger, probability[merge]
        sizes[larger] += sizes[smaller]
    for row in range(len(parents)):
        above = row
        while parents[above] != above:
            confidence[row], above = min(confidence[row], hanging[above]), parents[above]


@helper
def _top(parents: Array, row: int) -> int:
    while parents[row] != row:
        row = parents[row]
    return row


def in_words(reasons: Array | pl.Series, layout: RecordLayout) -> pl.Series:
    """Each reason as text, such as "same email, surname; similar given name", or null for a person of one record."""
    names = [field.name.lower().replace("_", " ") for field in Field if field < Field.ATTRIBUTE]
    names = [*names, *(slot.name for slot in layout.groups("attribute"))][:REASON_FIELDS]

    def words(reason: int) -> str | None:
        if reason in _FIXED:
            return _FIXED[reason]
        found = (
            (word, [name for at, name in enumerate(names) if reason >> 2 * at & 3 == kind])
            for kind, word in _WORDS.items()
        )
        return "; ".join(f"{word} {', '.join(fields)}" for word, fields in found if fields)

    codes = pl.Series("reason", reasons, pl.Int64)
    distinct = codes.unique()
    texts = pl.Series("reason", list(map(words, distinct)), pl.Categorical)
    return codes.replace_strict(distinct, texts) if len(codes) else texts
