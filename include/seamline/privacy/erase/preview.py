"""Works out what erasing some people would remove, and who was sent them. It changes nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import polars as pl

from seamline.context import Context
from seamline.export.check import sends_changes
from seamline.export.history.recipients import Sent, deliveries_of
from seamline.lake import Lake
from seamline.lake.erasures import Suppression
from seamline.lake.parts import fresh_name
from seamline.privacy.dossier import Dossier, gather, hashed
from seamline.privacy.erase.receipts import Found, Receipt, Recipient
from seamline.privacy.holdings import KINDS, Holding, holdings
from seamline.privacy.matching import Match
from seamline.privacy.register import Register
from seamline.privacy.ties import with_ties
from seamline.stitch.state import CHANGES

_PLACES = pl.Schema({"_delivery": pl.Int64, "_row": pl.Int64})


@dataclass(frozen=True)
class Preview:
    dossier: Dossier
    suppression: Suppression
    """Of these people alone."""
    receipt: Receipt
    sent: list[Sent]


def preview(register: Register, matches: Sequence[Match], handled: pl.Series | None = None) -> Preview:
    """`handled` has the keys of the rows that this answers in the feed of requests, which go too."""
    context, dossier = register.context, gather(register, matches)
    suppression = hashed(dossier, register)
    if handled is not None and (requests := context.project.privacy.requests):
        suppression = suppression.adding(f"record {requests.feed}", handled)
    return preview_of(register, suppression, dossier, len(matches))


def preview_of(register: Register, suppression: Suppression, dossier: Dossier, requests: int) -> Preview:
    context, suppression = register.context, with_ties(register, suppression)
    tables, places = {}, [_PLACES.to_frame()]
    for table in holdings(context):
        if (found := _count(table, suppression, places)) != Found():
            tables[table.name] = found
    ids = ids_ever_held(context.lake, dossier.ids)
    sent = deliveries_of(context.lake, ids, pl.concat(places)) if tables else []
    people, recipients = len(set(dossier.records.values())), [_recipient(context, each) for each in sent]
    receipt = Receipt(fresh_name(), datetime.now(UTC), requests, people, len(dossier.records), tables, recipients)
    return Preview(dossier, suppression, receipt, sent)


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


def _count(table: Holding, suppression: Suppression, places: list[pl.DataFrame]) -> Found:
    """The places of their rows in the feed's files are added to `places`."""
    found = Found()
    for sifted in table.sift(suppression, table.table.parts):
        found.rows += int(sifted.is_theirs.sum())
        found.mentions += int((sifted.is_mentioning & ~sifted.is_theirs).sum())
    for kind in KINDS:
        for sifted in table.sift(suppression, table.history(kind), kind):
            if kind == "rejects":
                found.rejects += int(sifted.is_theirs.sum())
            else:
                found.history += int(sifted.is_theirs.sum())
                places.append(pl.DataFrame(sifted.batch.select(_PLACES.names()).filter(sifted.is_theirs)))
    return found


def _recipient(context: Context, sent: Sent) -> Recipient:
    project = context.project
    export = project.exports.get(sent.export)
    is_told = export is not None and export.destination == sent.destination and sends_changes(project, export)
    return Recipient(sent.export, sent.destination, sent.address, sent.table, sent.when, sent.is_certain, is_told)
