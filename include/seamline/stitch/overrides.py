"""Finds the rows of the records that the project file, or a command, names as TABLE:KEY."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from seamline.config.stitch import Stitch, split_reference
from seamline.kernels.compiled import Array
from seamline.stitch.constraints import Overrides
from seamline.stitch.pairs import pack
from seamline.stitch.roster import NOT_KNOWN, Cleaned, identities_of


def identities_named(references: Sequence[str]) -> Array:
    tables, keys = pl.DataFrame(list(map(split_reference, references)), {"table": str, "key": str}, orient="row")
    return identities_of(tables, keys)


def rows_named(references: Sequence[str], cleaned: Cleaned) -> Array:
    """Each record's row, or NOT_KNOWN."""
    return cleaned.rows_of(identities_named(references))


def named_records(settings: Stitch) -> list[str]:
    return sorted({reference for group in settings.same_person + settings.different_people for reference in group})


def find_overrides(settings: Stitch, cleaned: Cleaned) -> tuple[Overrides, int]:
    """The overrides among the records that exist, and how many of those named do not."""
    named = named_records(settings)
    rows = dict(zip(named, rows_named(named, cleaned).tolist(), strict=True))

    def pairs(groups: Sequence[Sequence[str]]) -> Array:
        present = (sorted({rows[reference] for reference in group} - {NOT_KNOWN}) for group in groups)
        ends = np.array([pair for group in present for pair in combinations(group, 2)], np.int32).reshape(-1, 2)
        return pack(ends[:, 0], ends[:, 1])

    return Overrides(pairs(settings.same_person), pairs(settings.different_people)), list(rows.values()).count(
        NOT_KNOWN
    )
