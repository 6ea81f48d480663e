"""Follows ids that are out of use to their successors. Importing it does not load the kernels."""

from collections.abc import Iterable

import polars as pl

from seamline.lake import Lake
from seamline.stitch.state import CHANGES

ENDS_AN_ID = pl.col("change").is_in(["merged", "retired"])


def successors(lake: Lake) -> pl.LazyFrame:
    """Each `old_id` that is out of use, and the `new_id` that it was merged into, if any."""
    changes = lake.table(CHANGES)
    if not changes.exists:
        return pl.LazyFrame(schema={"old_id": pl.String, "new_id": pl.String})
    return changes.scan().filter(ENDS_AN_ID).select("old_id", "new_id")


def current_ids(lake: Lake, person_ids: Iterable[str]) -> dict[str, str | None]:
    """For each id, the one that it has been merged into, however many times over, or None if it was retired.

    An id that has not ended, or that the lake never had, is its own.
    """
    wanted, ended = list(person_ids), successors(lake)
    following: dict[str, str | None] = {}
    pending = set(wanted)
    while pending:
        found = dict(ended.filter(pl.col("old_id").is_in(list(pending))).collect(engine="streaming").rows())
        following |= found
        pending = {new_id for new_id in found.values() if new_id and new_id not in following}

    def follow(person_id: str | None) -> str | None:
        seen = set()
        while person_id in following and person_id not in seen:
            seen.add(person_id)
            person_id = following[person_id]
        return person_id

    return {person_id: follow(person_id) for person_id in wanted}
