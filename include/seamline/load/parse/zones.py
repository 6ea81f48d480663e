"""Clock times as instants. Where daylight saving leaves a choice, it is the one that Java, Spark and Python make."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa

from seamline.load.parse.cells import Cells
from seamline.load.parse.schema import INSTANT

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
FIRST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND

_REPEATED = "has times that happen twice in {zone}, as the clocks go back; the first was taken"
_SKIPPED = "has times that {zone} skips, as the clocks go forward; they were read as if the clocks had not changed"
_OUTSIDE = "has times that fall outside the years 1 to 9999 in UTC; they became the nearest time inside"
REMARKS = (_REPEATED, _SKIPPED, _OUTSIDE)
# polars knows no daylight saving from 2100 on.
_RULES_END = (datetime(2100, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND


def to_utc(cells: Cells, times: pa.Array) -> pa.Array:
    """The instants at which clocks in the cells' zone show these times."""
    if cells.zone == "UTC":
        return times.cast(INSTANT)
    clock = pl.Series(times)
    micros = clock.dt.replace_time_zone(cells.zone, ambiguous="null", non_existent="null").to_physical()
    shown = clock.to_physical()
    special = (micros.is_null() & shown.is_not_null()) | (shown >= _RULES_END)
    if special.any():
        zone = ZoneInfo(cells.zone)
        odd = shown.filter(special).unique()
        before, after = (
            shown.replace_strict(odd, [_instant(time, zone, fold) for time in odd], default=None) for fold in (0, 1)
        )
        cells.note(_REPEATED, before < after)
        cells.note(_SKIPPED, before > after)
        micros = before.fill_null(micros)
    # 9999-12-31 23:59:59 stands for "never" in many systems, and must load west of Greenwich too.
    cells.note(_OUTSIDE, ~micros.is_between(FIRST, LAST))
    return micros.clip(FIRST, LAST).to_arrow().cast(INSTANT)


def _instant(shown: int, zone: ZoneInfo, fold: int) -> int:
    clock = _EPOCH + min(shown, LAST) * _MICROSECOND
    return (clock.replace(tzinfo=zone, fold=fold) - _EPOCH) // _MICROSECOND
