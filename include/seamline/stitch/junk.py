"""Finds the values that say nothing about who a record is: placeholders, and those that many people share."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.config.stitch import BlockableTag
from seamline.stitch.compiled import Array, in_parallel
from seamline.stitch.hashing import NO_VALUE, HashIndex, repeated
from seamline.stitch.layout import BIRTHDATE, GIVEN, HOME, SURNAME, UNIT, Layout
from seamline.stitch.normalise import normalise
from seamline.stitch.records import Records
from seamline.stitch.texts import Texts

JUNK_SCHEMA = pl.Schema({"row": pl.UInt32, "slot": pl.UInt16, "value": pl.String, "reason": pl.String})

_MOST_SURNAMES = {"email": 8, "phone": 8, "fk": 12, "address": 30}
"""A value is over-shared if more surnames than this hold it, and none of them holds half of its records."""
_SPIKE_RATIO = 10
_SMALLEST_SPIKE = 20


class _Finding(NamedTuple):
    slot: int
    rows: Array
    reason: str


def remove_junk(records: Records, blocklist: Mapping[BlockableTag, Sequence[str]], country: str) -> pl.DataFrame:
    """Blank every junk cell, and list them."""
    found = [JUNK_SCHEMA.to_frame()]
    # Each search is finished before its cells are blanked, and the next one sees them blank.
    for search in (_placeholders(records), _listed(records, blocklist, country), _over_shared(records)):
        for slot, rows, reason in list(search):
            cells = pl.DataFrame({"row": rows, "value": records.texts(rows, slot)})
            found.append(cells.select("row", slot=slot, value="value", reason=pl.lit(reason)).cast(JUNK_SCHEMA))
            records.blank(rows, slot)
    return pl.concat(found)


def hashes_as_cleaned(values: Sequence[str], kind: str, country: str) -> Array:
    """The hashes that these values would have in a record."""
    tags = {"value": ["fk-any" if kind == "fk" else kind]}
    layout = Layout.fitting([tags])
    packed = normalise(pl.DataFrame({"value": values}, {"value": pl.String}), tags, layout, country)
    return Records.index(Texts.of(packed), layout).values(layout.of_kind(kind))


def _placeholders(records: Records) -> Iterator[_Finding]:
    rows, slots = np.divmod(records.placeholders, len(records.layout.slots))
    return (_Finding(slot, rows[slots == slot], "placeholder") for slot in np.unique(slots).tolist())


def _listed(records: Records, blocklist: Mapping[BlockableTag, Sequence[str]], country: str) -> Iterator[_Finding]:
    for kind, values in blocklist.items():
        listed = HashIndex(hashes_as_cleaned(values, kind, country))
        for slot in records.layout.of_kind(kind):
            yield _Finding(slot, np.flatnonzero(listed.contains(records.values([slot]))), "listed")


def _over_shared(records: Records) -> Iterator[_Finding]:
    searches = [partial(_over_shared_in, records, slots) for slots in records.layout.groups(*_MOST_SURNAMES).values()]
    for findings in in_parallel(lambda search: search(), [*searches, partial(_spikes, records)]):
        yield from findings


def _over_shared_in(records: Records, slots: list[int]) -> list[_Finding]:
    kind = records.layout.slots[slots[0]].kind
    limit = _MOST_SURNAMES[kind]
    values = records.values(slots)
    if kind == "address":
        homes, units = (records.values([slot + part for slot in slots]) for part in (HOME, UNIT))
        values = (homes + units) * (homes != NO_VALUE)
    cells = np.flatnonzero(HashIndex(repeated(values.copy(), limit)[0]).contains(values))
    positions, rows = np.divmod(cells, max(len(records), 1))
    holders = pl.DataFrame({"value": values[cells], "owner": _owners(records, rows, slots)})
    shares = holders.filter(pl.col("owner") != 0).group_by("value", "owner").len()
    verdicts = shares.group_by("value").agg(junk=(pl.len() > limit) & (2 * pl.col("len").max() < pl.col("len").sum()))
    is_junk = HashIndex(verdicts.filter("junk")["value"].to_numpy()).contains(values[cells])
    return [_Finding(slot, rows[is_junk & (positions == place)], "over-shared") for place, slot in enumerate(slots)]


def _owners(records: Records, rows: Array, shared: list[int]) -> Array:
    """What tells the holders of a value apart: a surname, or failing that any other personal value."""
    slots = (SURNAME, GIVEN, *records.layout.of_kind("email", "phone"))
    return records.take(rows).first_filled([slot for slot in slots if slot not in shared])


def _spikes(records: Records) -> list[_Finding]:
    """A form's default birthdate is far commoner than other dates, and than the same day of the years around it."""
    values = records.values([BIRTHDATE])
    holders = pl.DataFrame({"value": values}).with_row_index("row").filter(pl.col("value") != 0)
    dates = holders.group_by("value").agg(pl.len(), pl.col("row").min())
    text = records.texts(dates["row"].to_numpy(), BIRTHDATE)
    dates = dates.with_columns(date=text, day=text.str.slice(4)).sort("date")
    count = pl.col("len")
    usual = pl.max_horizontal(count.median(), count.shift(1).over("day"), count.shift(-1).over("day"))
    spikes = dates.filter(count >= _SMALLEST_SPIKE, count > _SPIKE_RATIO * usual)
    suspects = holders.filter(pl.col("value").is_in(spikes["value"].implode()))
    suspects = suspects.with_columns(owner=records.cells.values[suspects["row"].to_numpy(), SURNAME])
    rows = suspects.filter(pl.col("owner").n_unique().over("value") * 3 > pl.len().over("value").clip(0, 150))["row"]
    return [_Finding(BIRTHDATE, rows.to_numpy(), "over-shared")]


def blank_again(records: Records, junk: pl.DataFrame, rows: Array) -> None:
    """Blank the junk that was found among all records in `records`, which holds only the given rows, in order."""
    own = junk.filter(pl.col("row").is_in(pl.Series(rows, dtype=pl.UInt32).implode()))
    for (slot,), cells in own.group_by("slot"):
        records.blank(np.searchsorted(rows, cells["row"].to_numpy()), slot)
