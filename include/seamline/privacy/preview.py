"""Works out what erasing some people would remove and who was sent them, and drafts the receipt. It changes nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

import polars as pl
from pydantic import TypeAdapter

from seamline.context import Context
from seamline.export.check import sends_removals
from seamline.export.history.log import Sent, deliveries_of
from seamline.lake import Lake
from seamline.lake.erasures import FOLDER, Suppression
from seamline.lake.parts import fresh_name
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.linked_rows import with_linked_rows
from seamline.privacy.requests import Match
from seamline.privacy.subject import Subject, gather, suppression_of
from seamline.privacy.tables import KINDS, LakeTable, lake_tables
from seamline.stitch.state import CHANGES

_RECEIPTS = f"{FOLDER}/receipts"
_PLACES = pl.Schema({"_delivery": pl.Int64, "_row": pl.Int64})


@dataclass
class Found:
    """What an erasure found in one table."""

    rows: int = 0
    history: int = 0
    """Rows and delete markers as they were delivered, those that are now in the table included."""
    rejects: int = 0
    mentions: int = 0
    """Other people's rows in the table, which lose only the mention."""


@dataclass(frozen=True)
class Recipient:
    export: str
    destination: str
    address: str
    table: str
    days: str
    is_certain: bool
    """False if the table's rows cannot be traced to people."""
    is_told: bool
    """Whether the export's next delivery sends their removal."""


@dataclass
class Receipt:
    """The record of an erasure: counts, and the names of tables and destinations. It does not say who was erased."""

    id: str
    requested: datetime
    requests: int
    people: int
    records: int
    tables: dict[str, Found]
    recipients: list[Recipient]
    finished: datetime | None = None
    files_deleted: int = 0
    """How many landed files were deleted by the attempt that finished."""
    warnings: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return f"{_RECEIPTS}/{self.id}.json"

    def to_json(self) -> str:
        return _JSON.dump_json(self, indent=2).decode()

    @staticmethod
    def from_json(text: str) -> "Receipt":
        return _JSON.validate_json(text)


_JSON = TypeAdapter(Receipt)


@dataclass(frozen=True)
class Preview:
    subject: Subject
    suppression: Suppression
    """The hashes of these people alone."""
    receipt: Receipt
    sent: list[Sent]


def preview(index: IdentifierIndex, matches: Sequence[Match], handled: pl.Series | None = None) -> Preview:
    """Preview some requests. `handled` has the keys of their rows in the feed of requests, which go too."""
    context, subject = index.context, gather(index, matches)
    suppression = suppression_of(subject, index)
    if handled is not None and (requests := context.project.privacy.requests):
        suppression = suppression.adding(f"record {requests.feed}", handled)
    return preview_of(index, suppression, subject, len(matches))


def preview_of(index: IdentifierIndex, suppression: Suppression, subject: Subject, requests: int) -> Preview:
    context, suppression = index.context, with_linked_rows(index, suppression)
    tables, places = {}, [_PLACES.to_frame()]
    for table in lake_tables(context):
        if (found := _count(table, suppression, places)) != Found():
            tables[table.name] = found
    ids = ids_ever_held(context.lake, subject.ids)
    sent = deliveries_of(context.lake, ids, pl.concat(places)) if tables else []
    people, recipients = len(set(subject.records.values())), [_recipient(context, each) for each in sent]
    receipt = Receipt(fresh_name(), datetime.now(UTC), requests, people, len(subject.records), tables, recipients)
    return Preview(subject, suppression, receipt, sent)


def ids_ever_held(lake: Lake, people: Iterable[str]) -> dict[str, date]:
    """The ids that these people's records have gone by, each with the last day that they did."""
    ids, changes = dict.fromkeys(people, date.max), lake.table(CHANGES)
    reached = list(ids) if changes.exists else []
    while reached:
        sources = changes.scan().filter(pl.col("new_id").is_in(reached)).select("old_id", "new_id", "day").drop_nulls()
        reached = []
        for old, new, day in sources.collect().iter_rows():
            if min(day, ids[new]) > ids.get(old, date.min):
                ids[old] = min(day, ids[new])
                reached.append(old)
    return ids


def _count(table: LakeTable, suppression: Suppression, places: list[pl.DataFrame]) -> Found:
    """Count their rows in a table, and add the places of those in the feed's files to `places`."""
    found = Found()
    for filtered in table.filtered(suppression, table.table.parts):
        found.rows += int(filtered.is_theirs.sum())
        found.mentions += int((filtered.is_mentioning & ~filtered.is_theirs).sum())
    for kind in KINDS:
        for filtered in table.filtered(suppression, table.history(kind), kind):
            if kind == "rejects":
                found.rejects += int(filtered.is_theirs.sum())
            else:
                found.history += int(filtered.is_theirs.sum())
                places.append(pl.DataFrame(filtered.batch.select(_PLACES.names()).filter(filtered.is_theirs)))
    return found


def _recipient(context: Context, sent: Sent) -> Recipient:
    project = context.project
    export = project.exports.get(sent.export)
    is_told = export is not None and export.destination == sent.destination and sends_removals(project, export)
    return Recipient(sent.export, sent.destination, sent.address, sent.table, sent.when, sent.is_certain, is_told)
