"""Where a stream's events wait for the next run.

Each server writes logs of its own, as NDJSON. A log is stored as pieces that never change and are named for the range
of its bytes that they hold. Pieces may overlap, so small ones can be merged while a run reads them. An empty
`.cleared` file names the range that has been loaded and deleted.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import NamedTuple

from seamline.errors import TransientError
from seamline.stores import Store

_NAME = re.compile(r"(\d{4}-\d\d-\d\d_\w+)\.(\d+)-(\d+)\.(ndjson|cleared)")


def new_log(day: date) -> str:
    """A name that no other server has, and that sorts after the logs begun before it."""
    return f"{day}_{datetime.now(UTC):%Y%m%dT%H%M%S%f}_{secrets.token_hex(6)}"


def day_of(log: str) -> date:
    return date.fromisoformat(log.partition("_")[0])


class Piece(NamedTuple):
    log: str
    start: int
    end: int
    ending: str = "ndjson"


@dataclass
class Log:
    name: str
    pieces: list[Piece] = field(default_factory=list)
    """In order, the longest first where they start together."""
    marks: list[Piece] = field(default_factory=list)

    @property
    def end(self) -> int:
        return max((piece.end for piece in self.pieces), default=0)

    @property
    def cleared(self) -> int:
        return max((mark.end for mark in self.marks), default=0)


class Spool:
    def __init__(self, store: Store, stream: str) -> None:
        self._store = store
        self._folder = f"streams/{stream}"

    def write(self, log: str, start: int, lines: bytes) -> Piece:
        """Returns once the lines would survive a power cut."""
        piece = Piece(log, start, start + len(lines))
        # An exclusive file is flushed before it gets its name, so no reader meets half of one.
        self._store.write_bytes(self._path(piece), lines, exclusive=True)
        self._store.sync()
        return piece

    def merge(self, pieces: list[Piece], lines: bytes) -> None:
        """Replace consecutive pieces, which hold `lines`, with one, unless they have loaded and gone."""
        if not self._store.stat(self._path(pieces[0])):
            return
        self.write(pieces[0].log, pieces[0].start, lines)
        self._delete(pieces)

    def clear(self, log: Log, end: int) -> None:
        """Delete the pieces that hold nothing past `end`."""
        if not (done := [piece for piece in log.pieces if piece.end <= end]):
            return
        self._store.write_bytes(self._path(Piece(log.name, 0, end, "cleared")), b"")
        self._store.sync()
        self._delete([*done, *(mark for mark in log.marks if mark.end < end)])

    def logs(self) -> list[Log]:
        # One listing can miss both a merged piece and the parts deleted after it. The next then has the merged one.
        names = {entry.path.rpartition("/")[2] for _ in range(2) for entry in self._store.list(self._folder)}
        matches = filter(None, map(_NAME.fullmatch, names))
        pieces = [Piece(found[1], int(found[2]), int(found[3]), found[4]) for found in matches]
        logs: dict[str, Log] = {}
        for piece in sorted(pieces, key=lambda piece: (piece.log, piece.start, -piece.end)):
            log = logs.setdefault(piece.log, Log(piece.log))
            (log.pieces if piece.ending == "ndjson" else log.marks).append(piece)
        return list(logs.values())

    def read(self, log: Log, start: int) -> Iterator[bytes]:
        """Whole lines, from `start` to at least the end that the log had when it was listed."""
        pieces, end = log.pieces, log.end
        while True:
            for piece in pieces:
                if piece.start <= start < min(piece.end, end) and (lines := self._read(piece)):
                    yield lines[start - piece.start :]
                    start = piece.end
            if start >= end:
                return
            pieces = [piece for each in self.logs() if each.name == log.name for piece in each.pieces]
            if not any(piece.start <= start < piece.end and piece not in log.pieces for piece in pieces):
                raise TransientError(
                    f"the stream's log has no byte {start:,}",
                    "Run again. If this stays, restore the files that were deleted from the lake.",
                    file=f"{self._folder}/{log.name}",
                )
            log = Log(log.name, pieces)

    def _delete(self, pieces: Iterable[Piece]) -> None:
        self._store.delete(map(self._path, pieces))

    def _read(self, piece: Piece) -> bytes | None:
        try:
            return self._store.read_bytes(self._path(piece))
        except FileNotFoundError:  # It has been merged since it was listed.
            return None

    def _path(self, piece: Piece) -> str:
        return f"{self._folder}/{piece.log}.{piece.start}-{piece.end}.{piece.ending}"
