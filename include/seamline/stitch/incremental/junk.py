"""Today's junk. A value can become over-shared, or cease to be, only if a record that holds it came or went."""

import numpy as np
import polars as pl

from seamline.identifiers.text import SEPARATOR
from seamline.kernels.compiled import Array
from seamline.kernels.texts import Texts
from seamline.stitch.block import rules_on
from seamline.stitch.incremental.days import LastRun
from seamline.stitch.incremental.moves import Moves, Subset
from seamline.stitch.junk import (
    OVER_SHARED,
    Junk,
    birthdates,
    remove_evident_junk,
    remove_over_shared,
    shareable,
    shared_values,
    spikes,
)
from seamline.stitch.keys import Keys
from seamline.stitch.layout import BIRTHDATE, Layout
from seamline.stitch.pairs import pack, unpack
from seamline.stitch.records import Records
from seamline.stitch.roster import NOT_KNOWN, Cleaned
from seamline.stitch.run import Task


def update_junk(task: Task, last: LastRun, moves: Moves) -> Junk:
    def unpacked(cleaned: Cleaned, rows: Array) -> tuple[Records, pl.DataFrame]:
        records = cleaned.records(task.layout, rows)
        return records, remove_evident_junk(records, task.settings.blocklist, task.country)

    (came, _), (gone, _) = unpacked(task.roster.cleaned, moves.came), unpacked(last.snapshot.cleaned, moves.gone)
    dates = _recounted(last.memo.birthdates, came, gone)
    spiking = spikes(dates)
    # Junk has no keys, so its holders are all taken, and it is all judged again.
    was_shared = last.snapshot.junk.filter(reason=OVER_SHARED)
    on_values, on_dates = rules_on(task.layout, "email", "phone", "home", "fk"), rules_on(task.layout, "birthdate")
    holders = last.keys.holders(on_values, [Keys.of(records, on_values) for records in (came, gone)])
    holders += last.keys.holders(on_dates, [Keys.of(_born_on(dates, spiking, task.layout), on_dates)])
    judged = moves.subset(earlier_rows=[*holders, was_shared["row"].to_numpy()])

    records, evident = unpacked(task.roster.cleaned, judged.rows)
    suspects = {
        slot: np.concatenate(
            [shared_values(came, slots), shared_values(gone, slots), _values(was_shared, moves, judged, records, slots)]
        )
        for slot, slots in shareable(task.layout).items()
    }
    cells = pl.concat([evident, remove_over_shared(records, spiking, suspects)])
    return Junk(moves.carry_cells(last.snapshot.junk, judged, cells), dates)


def with_junk_changed(moves: Moves, earlier: pl.DataFrame, junk: pl.DataFrame) -> Moves:
    """A record also counts as changed if one of its values has become junk, or has ceased to be."""
    earlier, junk = (cells.filter(reason=OVER_SHARED) for cells in (earlier, junk))
    was_junk = pack(moves.later_rows[earlier["row"].to_numpy()], earlier["slot"].to_numpy())
    is_junk = pack(junk["row"].to_numpy(), junk["slot"].to_numpy())
    changed, _ = unpack(np.setxor1d(was_junk[was_junk >= 0], is_junk, assume_unique=True))
    if (moves.earlier_rows[changed] == NOT_KNOWN).all():
        return moves
    earlier_rows = moves.earlier_rows.copy()
    earlier_rows[changed] = NOT_KNOWN
    return Moves(earlier_rows, len(moves.later_rows))


def _recounted(earlier: pl.DataFrame, came: Records, gone: Records) -> pl.DataFrame:
    lost = birthdates(gone).with_columns(-pl.col("len").cast(pl.Int64))
    dates = pl.concat([earlier, birthdates(came), lost], how="vertical_relaxed")
    return dates.group_by("value").agg(pl.sum("len"), pl.first("date")).filter(pl.col("len") > 0).cast(earlier.schema)


def _born_on(dates: pl.DataFrame, values: Array, layout: Layout) -> Records:
    """A record for each of these birthdates, with nothing else."""
    texts = dates.filter(np.isin(dates["value"], values))["date"]
    return Records.index(Texts.of(SEPARATOR * BIRTHDATE + texts + SEPARATOR * len(layout.slots)), layout)


def _values(earlier: pl.DataFrame, moves: Moves, subset: Subset, records: Records, slots: list[int]) -> Array:
    """The values of those of the earlier cells that are in these slots, and still among the subset's records."""
    values = []
    for slot in slots:
        rows = moves.later_rows[earlier.filter(slot=slot)["row"].to_numpy()]
        values.append(shared_values(records, [slot])[subset.positions[rows[rows != NOT_KNOWN]]])
    return np.concatenate(values)
