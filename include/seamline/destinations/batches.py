"""Delivers rows to a service that takes a batch at a time. A retry skips the batches that have arrived."""

import json
import tempfile
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import polars as pl
import xxhash

from seamline.connections import Connections
from seamline.destinations.base import CHANGE_TYPE, Batch, Destination, DestinationSettings
from seamline.destinations.cells import without_binary
from seamline.destinations.sending import ExportRun, Outgoing, Sender, Settings, fingerprint
from seamline.engine import Frames
from seamline.errors import DataError, SeamlineError, TransientError

# Rows become Python objects, which are many times their size, this many at a time.
_SLICE_ROWS = 2048


class EncodedBatch(NamedTuple):
    outgoing: Outgoing
    lines: bytes
    """The encoded rows, with a line end between each and the next."""
    digest: str
    """Identifies the rows and their place in the delivery."""

    @property
    def items(self) -> list[bytes]:
        return self.lines.split(b"\n")


class BatchSender(Sender[Settings]):
    """Encodes every row into a temporary file, and then posts the batches. A subclass says how to do each."""

    most_items: int
    most_bytes: int
    """The greatest size of a batch's rows, each with a separator."""
    threads = 1

    def __init__(self, run: ExportRun, settings: Settings) -> None:
        super().__init__(run, settings)
        self.delivery = (run.context.project.name, run.name, run.context.day, run.number)
        """What tells this delivery from every other."""
        self._file = run.stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
        self._sizes: list[tuple[Outgoing, int, int]] = []
        self._rows = 0

    @abstractmethod
    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        """A line for each row of each frame. It raises for a row that the service would refuse."""

    @abstractmethod
    def post(self, batch: EncodedBatch) -> None:
        """Send one batch, and return once the service has taken all of it."""

    def prepare(self, tables: list[Outgoing]) -> None:
        for outgoing in tables:
            slices = (rows for frame in outgoing.frames for rows in frame.iter_slices(_SLICE_ROWS))
            items = chain.from_iterable(self.encode(outgoing, slices))
            for number, group in enumerate(grouped(items, self.most_items, self.most_bytes)):
                self._sizes.append((outgoing, number, self._file.write(b"\n".join(group))))
                self._rows += len(group)
        self._file.seek(0)

    def send(self) -> dict[str, int]:
        arrived = set(self.run.notes.names("receipts"))
        running: set[Future[None]] = set()
        with ThreadPoolExecutor(self.threads) as pool:
            for batch in self._batches():
                if len(running) >= self.threads:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    _raise_failures(done)
                if batch.digest not in arrived:
                    running.add(pool.submit(self._deliver, batch))
            _raise_failures(running)
        return {"rows": self._rows}

    def _deliver(self, batch: EncodedBatch) -> None:
        self.post(batch)
        self.run.notes.write(f"receipts/{batch.digest}", {})

    def _batches(self) -> Iterator[EncodedBatch]:
        for outgoing, number, size in self._sizes:
            place, lines = f"{self.run.context.day} {outgoing.target} {number}\n".encode(), self._file.read(size)
            yield EncodedBatch(outgoing, lines, xxhash.xxh3_128_hexdigest(place + lines))


class FunctionSender(BatchSender[DestinationSettings]):
    """Gives each batch in turn to a destination's function, with a table's removals before its other rows."""

    def __init__(
        self,
        run: ExportRun,
        settings: DestinationSettings,
        destination: Destination,
        function: Callable[[Batch, Any, Connections], None],
    ) -> None:
        super().__init__(run, settings)
        self.most_items, self.most_bytes = destination.batch_rows, destination.batch_bytes
        self._label, self._function = destination.label, function

    def prepare(self, tables: list[Outgoing]) -> None:
        separated = []
        for each in tables:
            if each.is_changes:
                separated.append(replace(each, rows=each.rows.filter(~each.is_present)))
                separated.append(replace(each, rows=each.rows.filter(each.is_present)))
            else:
                separated.append(each)
        super().prepare(separated)

    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        return (json_lines(frame, outgoing.table, self.most_bytes - 1) for frame in frames)

    def post(self, batch: EncodedBatch) -> None:
        outgoing, rows = batch.outgoing, [json.loads(item) for item in batch.items]
        kinds = {row.pop(CHANGE_TYPE) for row in rows} if outgoing.is_changes else set()
        given = Batch(outgoing.target, rows, outgoing.key, "removed" in kinds, fingerprint(self.delivery, batch.digest))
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


def json_lines(
    frame: pl.DataFrame, table: str, most_bytes: int, remedy: str = "Shorten it in a query, or send fewer `columns`."
) -> list[bytes]:
    """Each row as a JSON object of at most this size."""
    rows = without_binary(frame).write_ndjson().encode().split(b"\n")[:-1]
    if max(map(len, rows), default=0) > most_bytes:
        raise DataError(f"a row of `{table}` is over the {most_bytes:,} bytes that can be sent", remedy)
    return rows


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


def _raise_failures(futures: Iterable[Future[None]]) -> None:
    for future in futures:
        future.result()
