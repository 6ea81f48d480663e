"""Today's case-sensitive keys and junk. The verdict on a value can change only if one of its holders came or went."""

import numpy as np
import polars as pl

from seamline.identifiers.text import SEPARATOR
from seamline.kernels.compiled import Array
from seamline.kernels.pairs import pack, unpack
from seamline.kernels.texts import Texts
from seamline.stitch.embedded.full import RunRequest
from seamline.stitch.incremental.rows import LastRun, RowChanges, Subset
from seamline.stitch.layout import BIRTHDATE, RecordLayout
from seamline.stitch.match.block import BlockingKeys, rules_on
from seamline.stitch.normalise.cleaners import SPELLING
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords
from seamline.stitch.normalise.junk import (
    NO_KEYS,
    OVER_SHARED,
    Junk,
    birthdates,
    find_case_sensitive,
    remove_evident_junk,
    remove_over_shared,
    shareable,
    shared_values,
    spellings_held,
    spikes,
)
from seamline.stitch.records import Records


def update_case(request: RunRequest, last: LastRun, changes: RowChanges) -> tuple[Array, RowChanges]:
    """The case-sensitive keys, and the changes with every holder of a key that has become so, or has ceased to be."""
    layout, cleaned, earlier = request.layout, request.inputs.cleaned, last.snapshot.cleaned
    if not layout.spellings:
        return NO_KEYS, changes
    rules, changed = (
        rules_on(layout, SPELLING),
        [cleaned.records(layout, changes.came), earlier.records(layout, changes.gone)],
    )
    touched = np.concatenate([spellings_held(records)["key"].to_numpy() for records in changed])
    holders = last.keys.holders(rules, [BlockingKeys.of(records, rules) for records in changed])
    rows = changes.subset(earlier_rows=holders).rows
    held = spellings_held(cleaned.records(layout, rows), request.inputs.keys["source_table"][rows])
    held = held.filter(np.isin(held["key"], touched))
    keys = np.union1d(np.setdiff1d(earlier.case_sensitive, touched), find_case_sensitive(held))
    affected = held.filter(np.isin(held["key"], np.setxor1d(keys, earlier.case_sensitive)))
    return keys, changes.including(rows[affected["row"].to_numpy()])


def update_junk(request: RunRequest, today: CleanedRecords, last: LastRun, changes: RowChanges) -> Junk:
    def unpacked(cleaned: CleanedRecords, rows: Array) -> tuple[Records, pl.DataFrame]:
        records = cleaned.records(request.layout, rows)
        return records, remove_evident_junk(records, request.settings.blocklist, request.country)

    (came, _), (gone, _) = unpacked(today, changes.came), unpacked(last.snapshot.cleaned, changes.gone)
    dates = _recounted(last.cache.birthdates, came, gone)
    spiking = spikes(dates)
    # Junk has no blocking keys by which to find its holders, so all that was over-shared is judged again.
    was_shared = last.snapshot.junk.filter(reason=OVER_SHARED)
    on_values, on_dates = (
        rules_on(request.layout, "email", "phone", "home", "fk"),
        rules_on(request.layout, "birthdate"),
    )
    holders = last.keys.holders(on_values, [BlockingKeys.of(records, on_values) for records in (came, gone)])
    holders += last.keys.holders(on_dates, [BlockingKeys.of(_born_on(dates, spiking, request.layout), on_dates)])
    judged = changes.subset(earlier_rows=[*holders, was_shared["row"].to_numpy()])

    records, evident = unpacked(today, judged.rows)
    suspects = {
        slot: np.concatenate(
            [
                shared_values(came, slots),
                shared_values(gone, slots),
                _values(was_shared, changes, judged, records, slots),
            ]
        )
        for slot, slots in shareable(request.layout).items()
    }
    cells = pl.concat([evident, remove_over_shared(records, spiking, suspects)])
    return Junk(changes.carry_cells(last.snapshot.junk, judged, cells), dates)


def with_junk_changed(changes: RowChanges, earlier: pl.DataFrame, junk: pl.DataFrame) -> RowChanges:
    """The changes, with each record that has a value which has become junk, or has ceased to be."""
    earlier, junk = (cells.filter(reason=OVER_SHARED) for cells in (earlier, junk))
    was_junk = pack(changes.later_rows[earlier["row"].to_numpy()], earlier["slot"].to_numpy())
    is_junk = pack(junk["row"].to_numpy(), junk["slot"].to_numpy())
    changed, _ = unpack(np.setxor1d(was_junk[was_junk >= 0], is_junk, assume_unique=True))
    return changes.including(changed)


def _recounted(earlier: pl.DataFrame, came: Records, gone: Records) -> pl.DataFrame:
    lost = birthdates(gone).with_columns(-pl.col("len").cast(pl.Int64))
    dates = pl.concat([earlier, birthdates(came), lost], how="vertical_relaxed")
    return dates.group_by("value").agg(pl.sum("len"), pl.first("date")).filter(pl.col("len") > 0).cast(earlier.schema)


def _born_on(dates: pl.DataFrame, values: Array, layout: RecordLayout) -> Records:
    """A record for each of these birthdates, with nothing else."""
    texts = dates.filter(np.isin(dates["value"], values))["date"]
    return Records.index(Texts.of(SEPARATOR * BIRTHDATE + texts + SEPARATOR * len(layout.slots)), layout)


def _values(earlier: pl.DataFrame, changes: RowChanges, subset: Subset, records: Records, slots: list[int]) -> Array:
    """The values of those of the earlier cells that are in these slots, and still among the subset's records."""
    values = []
    for slot in slots:
        rows = changes.later_rows[earlier.filter(slot=slot)["row"].to_numpy()]
        values.append(shared_values(records, [slot])[subset.positions[rows[rows != NOT_KNOWN]]])
    return np.concatenate(values)
