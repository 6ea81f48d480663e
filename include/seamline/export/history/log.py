"""What each export has delivered, and whose rows it held. Nothing is inferred from the destination's contents."""

import json
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from functools import partial

import polars as pl
import pyarrow as pa

from seamline.context import Context
from seamline.destinations.sending import Notes, fingerprint
from seamline.engine import Engine, Rows
from seamline.export.check import PERSON_ID
from seamline.lake import Lake, Part, PartWriter
from seamline.lake.erasures import HashedValues
from seamline.lake.parts import check_part, fresh_name, read_part
from seamline.stores import Store
from seamline.stores.locks import Lock, locked

MARKS = pa.schema([("person", pa.int64()), ("_delivery", pa.int64()), ("_row", pa.int64())])
"""A row that has none of these stands for a table whose rows cannot be traced."""
SCHEMA = pa.schema([*MARKS, ("table", pa.string()), ("first", pa.date32()), ("last", pa.date32())])
RECIPIENTS = "recipients"
_TYPES = pl.DataFrame(SCHEMA.empty_table()).schema


@dataclass(frozen=True)
class Attempt:
    """The latest attempt to deliver one day."""

    number: int
    """1, then one more for each redelivery."""
    inputs: str
    """Identifies the settings and the tables' versions."""
    content: str
    """Identifies the settings and the rows."""
    place: str
    complete: bool = False
    rows: int = 0
    sent: str = ""
    """When it was complete: ISO 8601, in UTC."""
    sizes: dict[str, int] = field(default_factory=dict)
    """Each table's whole audience."""
    swings: dict[str, float] = field(default_factory=dict)
    """The tables whose audience changed much: the share that was kept, or the factor by which it grew."""
    only_removals: bool = False
    """Whether the export was held, so that only opt-outs and erasures went out."""


class ExportLog(Notes):
    """An export's notes in the lake. Each address has its own, so an export that is pointed elsewhere starts afresh."""

    def __init__(self, context: Context, name: str, lock: Lock | None = None) -> None:
        project, self.lake = context.project, context.lake
        address = project.destinations[project.exports[name].destination].address.removeprefix(f"{project.root}/")
        super().__init__(self.lake.store, f"exports/{name}/{fingerprint(address)[:16]}", lock)

    def forget_receipts(self) -> None:
        self.store.delete(self.paths("receipts"))

    def days(self) -> list[date]:
        """The days that have been attempted, in order."""
        return sorted(map(date.fromisoformat, self.names("days")))

    def attempt(self, day: date) -> Attempt | None:
        found = self.read(f"days/{day}")
        return Attempt(**found) if found else None

    def save(self, day: date, attempt: Attempt) -> None:
        self.write(f"days/{day}", asdict(attempt))


def log_folders(store: Store) -> list[str]:
    """The folder of each export's log for each address, past and present."""
    return sorted(address.path for export in store.list("exports") for address in store.list(export.path))


@contextmanager
def locked_log(context: Context, name: str) -> Iterator[ExportLog]:
    """An export's log, for one run at a time: two would mix their parts, or send every row twice."""
    with locked(context.lake.store, f"export.{name}", f"sending the export `{name}`") as lock:
        yield ExportLog(context, name, lock)


@dataclass(frozen=True)
class Sent:
    """The days on which one export sent someone's rows of one table."""

    export: str
    destination: str
    address: str
    table: str
    days: list[tuple[date, date]]
    """Spans, both ends included. One from before the retention period may have gaps."""
    is_certain: bool
    """False if the table has neither `person_id` nor a feed's `_delivery` and `_row`: it may have held anyone."""

    @property
    def when(self) -> str:
        return ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in self.days)


def marked(rows: pl.DataFrame, table: str, day: date, secret: bytes) -> pl.DataFrame:
    """Rows as they are recorded. They come with any of `person_id`, `_delivery` and `_row`."""
    rows = rows.with_columns(person=_person_marks(rows[PERSON_ID], secret)) if PERSON_ID in rows else rows
    absent = {name: pl.lit(None, pl.Int64) for name in MARKS.names if name not in rows}
    return rows.with_columns(**absent, table=pl.lit(table), first=day, last=day).select(SCHEMA.names).cast(_TYPES)


def _person_marks(ids: pl.Series, secret: bytes) -> pl.Series:
    """Keyed hashes of the ids. These outlast an erasure, and an id from another system could name someone."""
    hashes = HashedValues(secret).hashed("recipient", ids.cast(pl.String).fill_null(""))
    return pl.Series(hashes.view("<i8")).set(ids.is_null(), None)


class RecipientsDraft:
    """Whom one delivery holds. It is written while the rows are prepared, and counts only once it is kept."""

    def __init__(self, log: ExportLog, name: str, traces: Rows) -> None:
        self._log, self._day = log, name[:10]
        self._drafts = f"{log.folder}/drafts"
        self._thread = ThreadPoolExecutor(1, "recipients")
        self._parts = self._thread.submit(traces.engine.write, traces, self._drafts, SCHEMA, name)

    def last_and_next(self, engine: Engine, table: str) -> tuple[Rows, Rows]:
        """The `person` of each of the table's rows in the last day that was delivered, and in this delivery."""
        parts = [part for part in _parts(self._log.store, self._log.folder) if _day_of(part) <= self._day]
        last = max(map(_day_of, parts), default="")
        following, empty = self._parts.result(), pl.DataFrame(schema=_TYPES).select("person", "table")
        wanted = pl.col("person").is_not_null() & (pl.col("table") == table)
        size = sum(part.rows for part in following)
        earlier = engine.read_parts([part for part in parts if _day_of(part) == last], empty, wanted).of_size(size)
        return earlier.select("person"), engine.read_parts(following, empty, wanted).select("person")

    def keep(self, destination: str, address: str) -> None:
        """Call before sending, since a delivery that breaks off may have been read. A repeat does no harm."""
        self._log.write("recipient", {"destination": destination, "address": address})
        for part in self._parts.result():
            self._log.store.copy(part.path, f"{self._log.folder}/{RECIPIENTS}/{part.path.rpartition('/')[2]}")

    def close(self) -> None:
        self._thread.shutdown()
        self._log.store.delete_folder(self._drafts)


def deliveries_of(lake: Lake, people: Mapping[str, date], rows: pl.DataFrame) -> list[Sent]:
    """The deliveries that held any of these, of exports past and present.

    `people` has each id with the last day that it was theirs (`date.max` if it still is). `rows` has the `_delivery`
    and `_row` of feeds' rows.
    """
    ids = pl.DataFrame({PERSON_ID: people.keys(), "until": people.values()}, {PERSON_ID: pl.String, "until": pl.Date})
    ids = ids.select("until", person=_person_marks(ids[PERSON_ID], lake.secret))
    store, found = lake.store, []
    for folder in log_folders(store):
        frames = (pl.DataFrame(batch) for part in _parts(store, folder) for batch in read_part(store, part))
        if not (hits := [hit for frame in frames if len(hit := _hits(frame, ids, rows))]):
            continue
        recipient = json.loads(store.read_bytes(f"{folder}/recipient.json"))
        spans = pl.concat(hits).unique().sort("table", "first", "last")
        for (table, is_certain), days in spans.group_by("table", "is_certain", maintain_order=True):
            joined = _joined(days.select("first", "last").iter_rows())
            found.append(Sent(folder.split("/")[1], **recipient, table=table, days=joined, is_certain=is_certain))
    return found


def _hits(frame: pl.DataFrame, ids: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The tables and days of the recorded rows that are these people's or these rows, or that cannot be traced."""
    by_row = frame.join(rows.select("_delivery", "_row"), on=["_delivery", "_row"], how="semi")
    by_person = frame.join(ids, on="person").filter(pl.col("first") <= pl.col("until"))
    by_person = by_person.with_columns(last=pl.min_horizontal("last", "until")).drop("until")
    is_untraced = pl.all_horizontal(pl.col(MARKS.names).is_null())
    found = pl.concat([by_row, by_person, frame.filter(is_untraced)])
    return found.select("table", "first", "last", is_certain=~is_untraced).unique()


def _joined(spans: Iterable[tuple[date, date]]) -> list[tuple[date, date]]:
    joined: list[tuple[date, date]] = []
    for first, last in spans:
        if joined and first <= joined[-1][1] + timedelta(days=1):
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined


def fold_recipients(store: Store, horizon: date) -> None:
    """Of deliveries before the horizon, keep only the first and the last day that each person was sent.

    Rows can no longer be traced, since their history is folded too.
    """
    for folder in log_folders(store):
        old = [part for part in _parts(store, folder) if _day_of(part) < str(horizon)]
        if len(old) < 2:
            continue
        store.each(partial(check_part, store), old)
        files = [store.uri(part.path) for part in old]
        scan = pl.scan_parquet(files, glob=False, storage_options=store.engine_options() or None)
        scan = scan.with_columns(_delivery=pl.lit(None, pl.Int64), _row=pl.lit(None, pl.Int64))
        spans = scan.group_by(*MARKS.names, "table").agg(pl.min("first"), pl.max("last"))
        with PartWriter(store, f"{folder}/{RECIPIENTS}", SCHEMA, f"0-{fresh_name()}") as writer:
            for frame in spans.collect_batches():
                writer.write(frame.to_arrow())
        store.sync()
        store.delete(part.path for part in old)


def _day_of(part: Part) -> str:
    return part.path.rpartition("/")[2][:10]


def _parts(store: Store, folder: str) -> list[Part]:
    return [Part(entry.path, 0) for entry in store.walk(f"{folder}/{RECIPIENTS}") if entry.path.endswith(".parquet")]
