"""Applies the rule of `identifiers.key` to records: finds the case-sensitive keys, and tells their spellings apart.

A key is known here by a number, which stands for its tag and its folded form.
"""

from zlib import crc32

import numpy as np
import polars as pl

from seamline.identifiers.key import case_sensitive
from seamline.kernels.compiled import Array
from seamline.kernels.hashing import HashIndex, hash_texts, with_several
from seamline.stitch.records import Records

NO_KEYS = np.empty(0, np.uint64)
_HELD = pl.Schema({"row": pl.UInt32, "key": pl.UInt64, "spelling": pl.String})


def spellings_held(records: Records, sources: pl.Series | None = None) -> pl.DataFrame:
    """The `row`, `key`, `spelling` and `source` of each key that the records hold. `sources` has each row's table."""
    found = [_HELD.to_frame()]
    for position in records.layout.spellings.values():
        rows, keys = _keys_in(records, position)
        found.append(pl.DataFrame([rows, keys, records.texts(rows, position)], _HELD))
    held = pl.concat(found)
    return held.with_columns(source=None if sources is None else sources[held["row"]])


def find_case_sensitive(held: pl.DataFrame) -> Array:
    """The case-sensitive keys, in order, among those of which `spellings_held` gave every holder."""
    # Nearly every key has one spelling, and it is quicker to pass over those than to group them.
    keys = held["key"].to_numpy()
    varied = HashIndex(with_several(keys, hash_texts(held["spelling"])))
    return case_sensitive(held.filter(varied.contains(keys))).sort().to_numpy()


def tell_apart(records: Records, keys: Array) -> Records:
    """Give each spelling of these case-sensitive keys a value of its own. It comes before any junk is blanked."""
    if len(keys):
        index = HashIndex(keys)
        for slot, position in records.layout.spellings.items():
            rows, held = _keys_in(records, position)
            records.match_exactly(rows[index.contains(held)], slot)
    return records


def _keys_in(records: Records, position: int) -> tuple[Array, Array]:
    """The rows that have a key beside this slot of spellings, and their keys."""
    folded = records.values([position])
    rows = np.flatnonzero(folded)
    return rows, folded[rows] + np.uint64(crc32(records.layout.slots[position].name.encode()))
