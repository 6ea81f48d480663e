"""The tables that follow from who is who: households, and the people that foreign keys point to."""

import numpy as np
import polars as pl

from seamline.stitch.compiled import Array
from seamline.stitch.hashing import NO_VALUE, hash_texts
from seamline.stitch.ids import keyed_ids
from seamline.stitch.layout import HOME, SURNAME, UNIT
from seamline.stitch.levels import RARITIES
from seamline.stitch.pairs import pack, unpack
from seamline.stitch.records import Records

_PERSON_KEYS_SCHEMA = pl.Schema({"namespace": pl.String, "value": pl.String, "person_id": pl.String})


def households(records: Records, labels: Array, updated: Array, person_ids: pl.Series, secret: bytes) -> pl.DataFrame:
    """People with one surname at one address share a household. Anyone with no address has their own."""
    people = np.flatnonzero(labels == np.arange(len(labels)))
    ids = person_ids[people]
    seeds = hash_texts(ids)
    # The first address that a table lists is the likeliest to be home, so it is applied last.
    for address in reversed(records.layout.of_kind("address")):
        rows = _best_addressed(records, labels, updated, address)[people]
        home, unit, surname = (records.cells.values[rows, slot] for slot in (address + HOME, address + UNIT, SURNAME))
        seeds = np.where(rows >= 0, home + 3 * unit + 5 * surname, seeds)
    return pl.DataFrame({"person_id": ids, "household_id": keyed_ids(secret, "household", seeds)})


def _best_addressed(records: Records, labels: Array, updated: Array, address: int) -> Array:
    """By label, the row with the newest address; of those, one with a unit and the usual spelling. Or else -1."""
    rows = np.flatnonzero((records.values([address + HOME]) != NO_VALUE) & (records.values([SURNAME]) != NO_VALUE))
    oddness = records.cells.rarity[rows, address + HOME].astype(np.int32) + records.cells.rarity[rows, SURNAME]
    has_unit = records.cells.values[rows, address + UNIT] != NO_VALUE
    merit = (2 * updated[rows].clip(0, 1 << 19) + has_unit + 1) * 2 * RARITIES - oddness
    best = np.full(len(labels), -1)
    np.maximum.at(best, labels[rows], pack(merit, rows))
    return unpack(best)[1]


def person_keys(records: Records, labels: Array, person_ids: pl.Series) -> pl.DataFrame:
    """Each foreign-key value that belongs to exactly one person."""
    tables = [_PERSON_KEYS_SCHEMA.to_frame()]
    for key, slots in records.layout.groups("fk").items():
        values = records.values(slots)
        cells = np.flatnonzero(values)
        holders = pl.DataFrame({"value": values[cells], "cell": cells, "label": labels[cells % max(len(labels), 1)]})
        sole = holders.group_by("value").agg(pl.col("cell").min(), alone=pl.col("label").min() == pl.col("label").max())
        positions, rows = np.divmod(sole.filter("alone")["cell"].sort().to_numpy(), max(len(labels), 1))
        for position, slot in enumerate(slots):
            own = rows[positions == position]
            owners = pl.DataFrame({"value": records.texts(own, slot), "person_id": person_ids[own]})
            tables.append(owners.select(pl.lit(key.name).alias("namespace"), pl.all()))
    return pl.concat(tables)
