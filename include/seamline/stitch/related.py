"""The tables that follow from who is who: households, and the people that foreign keys point to."""

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, kernel, prefetch, read_only
from seamline.kernels.hashing import NO_VALUE, hash_texts
from seamline.stitch.ids.assign import keyed_ids
from seamline.stitch.layout import HOME, SURNAME, UNIT, Layout
from seamline.stitch.levels import RARITIES
from seamline.stitch.records import Cells, Records

_LOOK_AHEAD = 16
_OWNERS_SCHEMA = pl.Schema({"slot": pl.UInt16, "row": pl.UInt32, "value": pl.String})


def homes(records: Records, labels: Array, updated: Array) -> Array:
    """By label, a hash of the person's surname and address, or NO_VALUE."""
    seeds = np.zeros(len(labels), np.uint64)
    # The first address that a table lists is the likeliest to be home, so it is applied last.
    for address in reversed(records.layout.of_kind("address")):
        merits = np.zeros(len(labels), np.int32)
        _best_homes(records.cells, address, read_only(labels.view()), read_only(updated.view()), merits, seeds)
    return seeds


def households(homes: Array, labels: Array, person_ids: pl.Series, secret: bytes) -> pl.DataFrame:
    """People with one surname at one address share a household. Anyone with no address has their own."""
    people = np.flatnonzero(labels == np.arange(len(labels), dtype=labels.dtype))
    ids, seeds = person_ids[people], homes.take(people)
    homeless = np.flatnonzero(seeds == NO_VALUE)
    seeds[homeless] = hash_texts(ids[homeless])
    return pl.DataFrame({"person_id": ids, "household_id": keyed_ids(secret, "household", seeds)})


@kernel
def _best_homes(cells: Cells, address: int, labels: Array, updated: Array, merits: Array, homes: Array) -> None:
    """By label, a hash of the newest address and its surname; of those, one with a unit and the usual spelling."""
    for row in range(len(labels)):
        soon = labels[min(row + _LOOK_AHEAD, len(labels) - 1)]
        prefetch(merits, soon * merits.itemsize)
        prefetch(homes, soon * homes.itemsize)
        values, label = cells.values[row], labels[row]
        home, unit, surname = values[address + HOME], values[address + UNIT], values[SURNAME]
        oddness = np.int64(cells.rarity[row, address + HOME]) + np.int64(cells.rarity[row, SURNAME])
        merit = (2 * min(max(updated[row], 0), 1 << 19) + (unit != NO_VALUE) + 1) * 2 * RARITIES - oddness
        if home and surname and merit >= merits[label]:
            merits[label], homes[label] = merit, home + np.uint64(3) * unit + np.uint64(5) * surname


def key_owners(records: Records, labels: Array) -> pl.DataFrame:
    """The first cell of each foreign-key value that belongs to exactly one person, by `slot` and `row`."""
    tables = [_OWNERS_SCHEMA.to_frame()]
    for slots in records.layout.groups("fk").values():
        values = records.values(slots)
        cells = np.flatnonzero(values)
        holders = pl.DataFrame({"value": values[cells], "cell": cells, "label": labels[cells % max(len(labels), 1)]})
        sole = holders.group_by("value").agg(pl.col("cell").min(), alone=pl.col("label").min() == pl.col("label").max())
        positions, rows = np.divmod(sole.filter("alone")["cell"].sort().to_numpy(), max(len(labels), 1))
        for position, slot in enumerate(slots):
            own = rows[positions == position]
            owners = pl.DataFrame({"row": own, "value": records.texts(own, slot)})
            tables.append(owners.select(pl.lit(slot).alias("slot"), pl.all()).cast(_OWNERS_SCHEMA))
    return pl.concat(tables)


def person_keys(owners: pl.DataFrame, layout: Layout, person_ids: pl.Series) -> pl.DataFrame:
    names = pl.Series([slot.name for slot in layout.slots])
    columns = {"namespace": names[owners["slot"]], "value": owners["value"], "person_id": person_ids[owners["row"]]}
    return pl.DataFrame(columns)
