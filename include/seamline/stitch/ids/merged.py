"""Follows ids that are out of use to their successors. Importing it does not load the kernels."""

from collections.abc import Iterable

import polars as pl

from seamline.lake import Lake
from seamline.stitch.state import CHANGES, IDENTITIES, SCHEMAS

ENDS_AN_ID = pl.col("change").is_in(["merged", "retired"])


def changes_of(lake: Lake) -> pl.LazyFrame:
    changes = lake.table(CHANGES)
    return changes.scan() if changes.exists else pl.DataFrame(SCHEMAS[CHANGES].empty_table()).lazy()


def successors(lake: Lake) -> pl.LazyFrame:
    """Each `old_id` that is out of use, and the `new_id` that it was merged into, if any."""
    changes, identities = changes_of(lake), lake.table(IDENTITIES)
    ended = changes.filter(ENDS_AN_ID).group_by("old_id").agg(pl.max("new_id"))
    returned = changes.filter(change="returned").select("old_id").collect(engine="streaming")["old_id"]
    if returned.is_empty():
        return ended
    # An id can be retired and return many times, even on one day, so only `identities` can say which came last.
    in_use = identities.scan().select(old_id="person_id").filter(pl.col("old_id").is_in(returned.implode()))
    return ended.join(in_use, on="old_id", how="anti")


def merges(lake: Lake) -> pl.DataFrame:
    """Each `old_id` that was merged, and the `new_id` that it was merged into."""
    return changes_of(lake).filter(change="merged").select("old_id", "new_id").collect(engine="streaming")


def follow_merges(merged: pl.DataFrame, ids: pl.Series) -> pl.Series:
    """For each id, the last that it has been merged into, or itself."""
    last = _follow(merged.lazy(), ids.unique())
    return pl.Series(ids.name, [last[each] for each in ids], pl.String)


def current_ids(lake: Lake, person_ids: Iterable[str]) -> dict[str, str | None]:
    """For each id, the one that it has been merged into, however many times over, or None if that is retired.

    An id that is in use, or that the lake never had, is its own.
    """
    return _follow(successors(lake), person_ids)


def _follow(ended: pl.LazyFrame, person_ids: Iterable[str]) -> dict[str, str | None]:
    wanted = list(person_ids)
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
