"""Works out what erasing some people would remove and who was sent them, and drafts the receipt. It changes nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import polars as pl

from seamline.config.project import sends_removals
from seamline.context import Context
from seamline.export.history.log import Sent, deliveries_of
from seamline.lake import Lake
from seamline.lake.erasures import Suppression
from seamline.lake.parts import fresh_name
from seamline.privacy.filter.erased import with_entries
from seamline.privacy.filter.paths import path_entries
from seamline.privacy.guests import add_guests, guests_with
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.linked_rows import with_linked_rows
from seamline.privacy.receipts import Answer, Found, Receipt, Recipient
from seamline.privacy.requests import Match
from seamline.privacy.subject import Subject, gather, suppression_of
from seamline.privacy.tables import KINDS, LakeTable, lake_tables
from seamline.privacy.values import STREET, Values
from seamline.privacy.written_values import written_values
from seamline.stitch.state import CHANGES

_PLACES = pl.Schema({"_delivery": pl.Int64, "_row": pl.Int64})


@dataclass(frozen=True)
class Preview:
    subject: Subject
    suppression: Suppression
    """The hashes of these people alone."""
    receipt: Receipt
    sent: list[Sent]
    values: Values


def preview(
    index: IdentifierIndex,
    matches: Sequence[Match],
    handled: pl.Series | None = None,
    answers: Mapping[str, Answer] | None = None,
) -> Preview:
    """Preview some requests. `handled` has the keys of their rows in the feed of requests, which go too."""
    context, subject = index.context, gather(index, matches, answers or {})
    guests = guests_with(index, suppression_of(subject, index, with_opt_outs=False))
    add_guests(subject, guests, Suppression.of(context.lake))
    suppression = suppression_of(subject, index)
    if handled is not None and (requests := context.project.privacy.requests):
        suppression = suppression.adding(f"record {requests.feed}", handled)
    return preview_of(index, suppression, subject, len(matches))


def preview_of(index: IdentifierIndex, suppression: Suppression, subject: Subject, requests: int) -> Preview:
    context, values = index.context, written_values(index, subject)
    own = values.frame.filter(pl.col("shared") == "", pl.col("kind") != STREET)
    suppression = with_entries(suppression, path_entries(own["written"]))
    suppression, tables, places = with_linked_rows(index, suppression, values), {}, [_PLACES.to_frame()]
    for table in lake_tables(context):
        if (found := count_in(table, suppression, places)) != Found():
            tables[table.name] = found
    ids = ids_ever_held(context.lake, subject.ids | subject.shared_ids)
    sent = deliveries_of(context.lake, ids, pl.concat(places)) if tables else []
    # A row that goes on under their id is changed, and not removed.
    recipients = [_recipient(context, each, may_be_told=not subject.shared_ids) for each in sent]
    people = len(set(subject.records.values()))
    receipt = Receipt(fresh_name(), datetime.now(UTC), requests, people, len(subject.records), tables, recipients)
    receipt.questions = subject.questions
    return Preview(subject, suppression, receipt, sent, values)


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


def count_in(table: LakeTable, suppression: Suppression, places: list[pl.DataFrame]) -> Found:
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


def _recipient(context: Context, sent: Sent, *, may_be_told: bool) -> Recipient:
    project = context.project
    export = project.exports.get(sent.export)
    is_told = export is not None and export.destination == sent.destination and sends_removals(project, export)
    return Recipient(
        sent.export, sent.destination, sent.address, sent.table, sent.when, sent.is_certain, is_told and may_be_told
    )
