"""Delivers rows to a service that takes a batch at a time. A retry passes over the batches that were taken."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

import xxhash

from seamline.context import Context
from seamline.engine import Frames
from seamline.export.check import change_key
from seamline.export.history.records import Records
from seamline.export.select import Outgoing

# Rows become Python objects, which are many times their size, this many at a time.
_SLICE_ROWS = 2048


class Batch(NamedTuple):
    target: str
    lines: bytes
    """The items, with a line end between each and the next."""
    digest: str
    """Identifies the items and their place in the delivery."""

    @property
    def items(self) -> list[bytes]:
        return self.lines.split(b"\n")


class _SetAside(NamedTuple):
    target: str
    number: int
    rows: int
    size: int


class BatchSender(ABC):
    most_items: int
    most_bytes: int
    """Of a batch's items, each with a separator."""
    threads = 1
    place: str

    def __init__(self, context: Context, name: str, records: Records, stack: ExitStack) -> None:
        self.context = context
        self.export = context.project.exports[name]
        self.warnings: list[str] = []
        self._records = records
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
        self._set_aside: list[_SetAside] = []

    @abstractmethod
    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        """A line for each row. It raises for a row that the service would refuse, so that nothing is sent."""

    @abstractmethod
    def post(self, batch: Batch) -> None:
        """Returns once the service has taken every item."""

    def key_of(self, outgoing: Outgoing) -> tuple[str, ...]:
        return change_key(self.context.project, self.export, outgoing.table, outgoing.empty.columns)

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            slices = (rows for frame in outgoing.frames for rows in frame.iter_slices(_SLICE_ROWS))
            items = chain.from_iterable(self.encode(outgoing, slices))
            for number, group in enumerate(grouped(items, self.most_items, self.most_bytes)):
                size = self._file.write(b"\n".join(group))
                self._set_aside.append(_SetAside(outgoing.target, number, len(group), size))
        self._file.seek(0)

    def send(self) -> dict[str, int]:
        taken = {path.rpartition("/")[2].removesuffix(".json") for path in self._records.paths("receipts")}
        running: set[Future[None]] = set()
        with ThreadPoolExecutor(self.threads) as pool:
            for batch in self._batches():
                if len(running) >= self.threads:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    _raise_failures(done)
                if batch.digest not in taken:
                    running.add(pool.submit(self._deliver, batch))
            _raise_failures(running)
        return {"rows": sum(batch.rows for batch in self._set_aside), "files": 0}

    def _deliver(self, batch: Batch) -> None:
        self.post(batch)
        self._records.write(f"receipts/{batch.digest}", {})

    def _batches(self) -> Iterator[Batch]:
        for target, number, _, size in self._set_aside:
            place, lines = f"{self.context.day} {target} {number}\n".encode(), self._file.read(size)
            yield Batch(target, lines, xxhash.xxh3_128_hexdigest(place + lines))


def _raise_failures(futures: Iterable[Future[None]]) -> None:
    for future in futures:
        future.result()


def grouped(items: Iterable[bytes], most_items: int, most_bytes: int) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    size = 0
    for item in items:
        if group and (len(group) == most_items or size + len(item) + 1 > most_bytes):
            yield group
            group, size = [], 0
        group.append(item)
        size += len(item) + 1
    if group:
        yield group
