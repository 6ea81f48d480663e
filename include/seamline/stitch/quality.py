"""The report that each run stores, for judging a result that has no labels."""

from typing import Any

import numpy as np
import polars as pl

from seamline.stitch.compiled import Array, slices
from seamline.stitch.hashing import NO_VALUE
from seamline.stitch.incremental import Snapshot
from seamline.stitch.layout import BIRTHDATE, GIVEN, SURNAME, Slot
from seamline.stitch.levels import STEPS_PER_BIT
from seamline.stitch.pairs import pack, run_bounds, unpack
from seamline.stitch.records import BATCH_ROWS, Records
from seamline.stitch.score import to_probability

Rows = list[dict[str, Any]]

_EXAMPLES = 10
_MOST_BLOCKLISTED = 200
_SIZE_BANDS = (1, 2, 3, 4, 6, 11, 21, 101, 501)
_MOST_DISTINCT = {GIVEN: 3, SURNAME: 3, BIRTHDATE: 2}


def quality_report(records: Records, snapshot: Snapshot, identities: pl.DataFrame) -> dict[str, Rows]:
    """Named sections, each a small table."""
    labels, oversize = snapshot.resolution.labels, snapshot.resolution.oversize_blocks
    sizes = np.bincount(labels, minlength=len(labels))
    largest = pl.DataFrame({"records": sizes}).with_row_index().top_k(_EXAMPLES, by=["records", "index"])
    return {
        "cluster_sizes": _size_bands(sizes),
        "largest_people": [
            {"person_id": identities["person_id"][row], "records": size} for row, size in largest.rows() if size > 1
        ],
        "overlap_between_sources": _overlap(labels, identities["source_table"]),
        "blocklisted_values": blocklisted(records, snapshot.junk).head(_MOST_BLOCKLISTED).to_dicts(),
        "oversize_blocks": [{"rule": rule, "blocks": count} for rule, count in oversize.items() if count],
        "weakest_links": _weakest_links(snapshot, identities),
        "signs_of_over_merging": _over_merging(records, labels, sizes, identities["person_id"]),
        "signs_of_under_merging": _under_merging(records, labels),
    }


def blocklisted(records: Records, junk: pl.DataFrame) -> pl.DataFrame:
    """Each junk value, commonest first."""
    tags = pl.Series([str(slot) for slot in records.layout.slots])
    values = junk.with_columns(tag=tags[junk["slot"]]).group_by("tag", "value", "reason").len("records")
    return values.sort("records", "tag", "value", descending=[True, False, False])


def _size_bands(sizes: Array) -> Rows:
    counts = np.bincount(sizes.clip(max=_SIZE_BANDS[-1]), minlength=_SIZE_BANDS[-1] + 1)
    ends = [f"-{following - 1}" for following in _SIZE_BANDS[1:]] + ["+"]
    return [
        {"records": f"{start}{'' if end == f'-{start}' else end}", "people": int(people)}
        for start, end, people in zip(_SIZE_BANDS, ends, np.add.reduceat(counts, _SIZE_BANDS), strict=True)
        if people
    ]


def _overlap(labels: Array, tables: pl.Series) -> Rows:
    present = {}
    for name in sorted(tables.unique()):
        present[name] = np.zeros(len(labels), np.bool_)
        present[name][labels[(tables == name).to_numpy()]] = True
    return [
        {
            "people_in": name,
            **{f"also_in_{other}": int(np.count_nonzero(own & both)) for other, both in present.items()},
        }
        for name, own in present.items()
    ]


def _weakest_links(snapshot: Snapshot, identities: pl.DataFrame) -> Rows:
    """The records whose best link to the rest of their person is weakest."""
    labels, links = snapshot.resolution.labels, snapshot.resolution.links
    left, right = unpack(links.pairs)
    inside = labels[left] == labels[right]
    left, right, strength = left[inside], right[inside], links.strength[inside]
    best = np.full(len(labels), np.iinfo(strength.dtype).min, strength.dtype)
    np.maximum.at(best, left, strength)
    np.maximum.at(best, right, strength)
    holding = np.flatnonzero(strength == np.minimum(best[left], best[right]))

    def name(row: int) -> str:
        return "{}:{}".format(*identities.row(row)[:2])

    return [
        {
            "record": name(left[link]),
            "other_record": name(right[link]),
            "probability": round(to_probability(strength[link] / STEPS_PER_BIT), 2),
        }
        for link in holding[np.argsort(strength[holding], kind="stable")[:_EXAMPLES]]
    ]


def _over_merging(records: Records, labels: Array, sizes: Array, person_ids: pl.Series) -> Rows:
    signs, row_sizes = [], sizes[labels]
    for slot, most in _MOST_DISTINCT.items():
        rows = np.flatnonzero(row_sizes > most)
        values = records.cells.values[rows, slot]
        people = _with_more_than(most, pack(labels[rows], values.astype(np.uint32)).compress(values != NO_VALUE))
        sign = f"over {most} values of {records.layout.slots[slot]}"
        signs.append(
            {"sign": sign, "people": len(people), "example": person_ids[int(people[0])] if len(people) else ""}
        )
    return signs


def _under_merging(records: Records, labels: Array) -> Rows:
    groups = records.layout.groups("email", "phone", "home")
    held: dict[Slot, list[Array]] = {slot: [] for slot in groups}
    for rows in slices(len(labels), BATCH_ROWS):
        values = records.cells.values[rows]
        names = (values[:, GIVEN] + 3 * values[:, SURNAME]) * (
            np.minimum(values[:, GIVEN], values[:, SURNAME]) != NO_VALUE
        )
        for slot, positions in groups.items():
            for own in (values[:, position] for position in positions):
                pairs = pack((own + names).astype(np.int32), labels[rows])
                held[slot].append(pairs.compress(np.minimum(own, names) != NO_VALUE))
    return [
        {"sign": f"one name and {slot} in several people", "cases": len(_with_more_than(1, np.concatenate(pairs)))}
        for slot, pairs in held.items()
    ]


def _with_more_than(most: int, pairs: Array) -> Array:
    """The groups that have more than `most` distinct members, given each group packed with a member."""
    pairs.sort()
    groups, _ = unpack(pairs.take(run_bounds(pairs)[:-1]))
    return np.unique(groups[most:].compress(groups[most:] == groups[:-most]))
