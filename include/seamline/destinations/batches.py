"""Delivers rows to a service that takes a batch at a time. A retry skips the batches that have arrived."""

import json
import tempfile
import traceback
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import NamedTuple

import polars as pl
import xxhash

from seamline.destinations.base import CHANGE_TYPE, Batch, Destination, DestinationSettings
from seamline.destinations.cells import without_binary
from seamline.destinations.sending import ExportRun, Outgoing, Sender, Settings, fingerprint
from seamline.errors import ConfigError, DataError, SeamlineError, TransientError

# Rows become Python objects, which are many times their size, this many at a time.
_SLICE_ROWS = 2048


class EncodedBatch(NamedTuple):
    outgoing: Outgoing
    items: list[bytes]
    """The encoded rows."""
    id: str
    """The same on every attempt at this batch, and different for every other."""


class BatchSender(Sender[Settings]):
    """Encodes every row into a temporary file, and then posts the batches. A subclass says how to post one."""

    most_items: int
    most_bytes: int
    """The greatest size of a batch's rows, each with a separator."""
    threads = 1
    large_row_remedy = "Shorten it in a query, or send fewer `columns`."

    def __init__(self, run: ExportRun, settings: Settings) -> None:
        super().__init__(run, settings)
        self.delivery = (run.context.project.name, run.name, run.context.day, run.number)
        """What tells this delivery from every other."""
        self._file = run.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
        self._sizes: list[tuple[Outgoing, int, int]] = []
        self._rows = 0

    @abstractmethod
    def post(self, batch: EncodedBatch) -> None:
        """Send one batch, and return once the service has taken all of it."""

    def encode(self, outgoing: Outgoing, frame: pl.DataFrame) -> list[bytes]:
        """A line for each row, by default a JSON object. It raises for a row that the service would refuse."""
        return self.json_lines(frame, outgoing.table, self.most_bytes - 1)

    def json_lines(self, frame: pl.DataFrame, table: str, limit: int) -> list[bytes]:
        rows = without_binary(frame).write_ndjson().encode().split(b"\n")[:-1]
        if max(map(len, rows), default=0) > limit:
            raise DataError(f"a row of `{table}` is over the {limit:,} bytes that can be sent", self.large_row_remedy)
        return rows

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            slices = (rows for frame in outgoing.frames for rows in frame.iter_slices(_SLICE_ROWS))
            items = (item for rows in slices for item in self.encode(outgoing, rows))
            for number, group in enumerate(grouped(items, self.most_items, self.most_bytes)):
                self._sizes.append((outgoing, number, self._file.write(b"\n".join(group))))
                self._rows += len(group)
        self._file.seek(0)

    def send(self) -> dict[str, int]:
        arrived = set(self.run.notes.names("receipts"))
        running: deque[Future[None]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for outgoing, number, size in self._sizes:
                place, lines = f"{self.run.context.day} {outgoing.target} {number}\n".encode(), self._file.read(size)
                digest = xxhash.xxh3_128_hexdigest(place + lines)
                if len(running) >= self.threads:
                    running.popleft().result()
                if digest not in arrived:
                    running.append(pool.submit(self._deliver, outgoing, lines, digest))
            for future in running:
                future.result()
        return {"rows": self._rows}

    def _deliver(self, outgoing: Outgoing, lines: bytes, digest: str) -> None:
        self.post(EncodedBatch(outgoing, lines.split(b"\n"), fingerprint(self.delivery, digest)))
        self.run.notes.write(f"receipts/{digest}", {})


class FunctionSender(BatchSender[DestinationSettings]):
    """Gives each batch in turn to a destination's function, with a table's removals before its other rows."""

    def __init__(
        self, run: ExportRun, settings: DestinationSettings, destination: Destination, function: Callable[..., None]
    ) -> None:
        super().__init__(run, settings)
        self.most_items, self.most_bytes = destination.batch_rows, destination.batch_bytes
        self._label, self._function = destination.label, function
        if isgeneratorfunction(function) or iscoroutinefunction(function) or isasyncgenfunction(function):
            cause = f"`{destination.sender}` has `yield` or `async`, so calling it would send nothing"
            raise ConfigError(cause, "Make it a plain function that returns once the batch has arrived.")

    def prepare(self, tables: list[Outgoing]) -> None:
        separated = []
        for each in tables:
            if each.is_changes:
                separated.append(replace(each, rows=each.rows.filter(~each.is_present)))
                separated.append(replace(each, rows=each.rows.filter(each.is_present)))
            else:
                separated.append(each)
        super().prepare(separated)

    def post(self, batch: EncodedBatch) -> None:
        outgoing, rows = batch.outgoing, [json.loads(item) for item in batch.items]
        kinds = {row.pop(CHANGE_TYPE) for row in rows} if outgoing.is_changes else set()
        given = Batch(outgoing.target, rows, outgoing.key, "removed" in kinds, batch.id)
        try:
            self._function(given, self.settings, self.run.context.connections)
        except SeamlineError:
            raise
        except Exception as error:
            # The error's own message may quote a row or a secret.
            where = traceback.extract_tb(error.__traceback__)[:2][-1]
            cause = f"sending to {self._label} failed ({type(error).__name__} at {where.filename}:{where.lineno})"
            if isinstance(error, OSError):
                raise TransientError(cause, "Run again: the batches that have arrived are not sent twice.") from None
            raise SeamlineError(cause, "Tell the author of that destination's package.") from None


def grouped(items: Iterable[bytes], most_items: int, most_bytes: int) -> Iterator[list[bytes]]:
    """The items in order, in the fewest groups that keep within both limits."""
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
