"""What a source is asked, and what it answers."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import BinaryIO
from zoneinfo import ZoneInfo

from seamline.config.feeds import Feed, Input
from seamline.context import Context
from seamline.deadline import Deadline


@dataclass
class Usage:
    requests: int = 0
    size: int = 0
    """The bytes received."""
    rows: int = 0


@dataclass(frozen=True)
class Job:
    context: Context
    file: BinaryIO
    """A temporary one, for what is to be landed."""
    deadline: Deadline
    usage: Usage
    feed: Feed | None = None
    """None for a raw courier, as is `source`."""
    source: Input | None = None
    cursor: str | None = None
    """The last one that was published."""

    @property
    def day(self) -> datetime:
        """The date to ask for."""
        return self.context.now + timedelta(days=self.source.day_offset if self.source else 0)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo((self.feed and self.feed.timezone) or self.context.project.timezone)

    @property
    def headers(self) -> dict[str, tuple[str, ...]]:
        """What the source may call each of the feed's columns."""
        return {name: column.header or (name,) for name, column in self.feed.columns.items()} if self.feed else {}


@dataclass(frozen=True)
class Pulled:
    suffix: str
    """The ending that tells the file's format."""
    version: str = ""
    """The same for the same rows in any order. Empty if the rows were not read."""
    is_empty: bool = False
    is_incremental: bool = False
    cursor: str | None = None
    echoes: tuple[str, ...] = ()
