"""Delivers rows to a service that takes a batch at a time. A retry passes over the batches that were taken."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import NamedTuple

import polars as pl
import xxhash

from seamline.context import Context
from seamline.export.check import change_key
from seamline.export.records import Records
from seamline.export.rows import Outgoing
from seamline.lake.spill import Spill


class Batch(NamedTuple):
    target: str
    items: list[bytes]
    digest: str
    """Identifies the items and their place in the delivery."""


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
        self._spill = stack.enter_context(closing(Spill[str]()))

    @abstractmethod
    def encode(self, outgoing: Outgoing) -> Iterator[list[bytes]]:
        """An item for each row. It raises for a row that the service would refuse, so that nothing is sent."""

    @abstractmethod
    def post(self, batch: Batch) -> None:
        """Returns once the service has taken every item."""

    def key_of(self, outgoing: Outgoing) -> tuple[str, ...]:
        return change_key(self.context.project, self.export, outgoing.table, outgoing.empty.columns)

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            for items in self.encode(outgoing):
                self._spill.add(outgoing.target, pl.DataFrame({"item": items}, {"item": pl.Binary}))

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
        return {"rows": sum(map(self._spill.rows, self._spill.groups)), "files": 0}

    def _deliver(self, batch: Batch) -> None:
        self.post(batch)
        self._records.write(f"receipts/{batch.digest}", {})

    def _batches(self) -> Iterator[Batch]:
        for target in self._spill.groups:
            items = (item for frame in self._spill.frames(target) for item in frame["item"].to_list())
            for number, group in enumerate(grouped(items, self.most_items, self.most_bytes)):
                place = f"{self.context.day} {target} {number}".encode()
                yield Batch(target, group, xxhash.xxh3_128_hexdigest(b"\n".join([place, *group])))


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
