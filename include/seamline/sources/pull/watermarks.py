"""Watermarks: times or numbers that rise as rows change. They are kept as text, spelled as the source spells them."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from seamline.config.courier_base import LONGEST_TIMEOUT

Mark = int | date | datetime
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST_UNIX_TIME = 1_000_000_000


def parse_mark(text: str) -> Mark:
    """Raises ValueError for what is neither a number nor an ISO 8601 date or time."""
    if number := re.fullmatch(r"(-?\d{1,30})(\.\d*)?", text.strip()):
        return int(number[1])
    return date.fromisoformat(text) if len(text) == len("2001-02-03") else datetime.fromisoformat(text.strip())


def position(mark: Mark) -> int:
    """A number itself, and a time in microseconds. Times with no zone are ordered as if in UTC."""
    if isinstance(mark, int):
        return mark
    moment = mark if isinstance(mark, datetime) else datetime.combine(mark, time())
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


class Watermark:
    def __init__(self, column: str, overlap: timedelta, overlap_ids: int, zone: ZoneInfo) -> None:
        self.column = column
        self._overlap, self._overlap_ids = overlap, overlap_ids
        self._began = datetime.now(zone)

    def ceiling(self, like: Mark) -> int | None:
        """The position of the pull's start. One row dated 2099 must not hide every change until then."""
        if isinstance(like, int):
            return int(self._began.timestamp() * self._ticks(like)) or None
        return position(self._began if getattr(like, "tzinfo", None) else self._began.replace(tzinfo=None))

    def since(self, cursor: str) -> str:
        """Where the next pull starts."""
        mark = parse_mark(cursor)
        if isinstance(mark, int):
            back = max(self._overlap_ids, math.ceil(self._overlap.total_seconds() * self._ticks(mark)))
            return str(mark - back if mark < 0 else max(mark - back, 0))
        overlap = min(self._overlap, timedelta(days=mark.toordinal() - 1))
        if not isinstance(mark, datetime):
            return str(mark - timedelta(days=math.ceil(overlap / timedelta(days=1))))
        precision = "milliseconds" if re.search(r"\.\d{3}(?!\d)", cursor) else "seconds"
        zone = re.split(r"(?=[Z+-])", cursor.strip())[-1] if mark.tzinfo else ""
        return (mark - overlap).replace(tzinfo=None).isoformat("T" if "T" in cursor else " ", precision) + zone

    def _ticks(self, number: int) -> int:
        """How many make a second if the number could be a Unix time, or else 0.

        Taking an id for a time only asks for some rows twice.
        """
        latest = (self._began + timedelta(minutes=LONGEST_TIMEOUT)).timestamp()
        return next((ticks for ticks in (1, 10**3, 10**6) if _EARLIEST_UNIX_TIME <= number / ticks <= latest), 0)
