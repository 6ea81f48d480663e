"""Erasure's part in a day's run."""

import numpy as np
import polars as pl

from seamline.context import Context, Outcome, counted
from seamline.lake.erasures import Suppression
from seamline.privacy.erase.erasure import ErasureResult, erase, finish
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.preview import preview, preview_of
from seamline.privacy.requests import match_requests, waiting_requests
from seamline.privacy.subject import Subject
from seamline.privacy.tables import LakeTable, lake_table

_DOUBTS_SHOWN = 10


def handle_requests(context: Context) -> Outcome:
    """Carry out every request that is plain, in one pass. The others stay in their feed, and are reported each day."""
    if not (waiting := waiting_requests(context)):
        return Outcome("no requests", {"requests": 0, "people": 0, "unsettled": 0})
    index = IdentifierIndex(context)
    matches = match_requests(index, Suppression.of(context.lake), [each.request for each in waiting])
    pairs = list(zip(waiting, matches, strict=True))
    plain = {each.key: match for each, match in pairs if not match.doubt}
    doubts = [f"the request in {each.place} waits: {match.doubt}" for each, match in pairs if match.doubt]
    warnings = [f"{doubt}. Settle it with `seamline forget --request KEY --id ID`" for doubt in doubts[:_DOUBTS_SHOWN]]
    summary, people = f"{counted(len(plain), 'request')} carried out", 0
    if plain:
        found = preview(index, list(plain.values()), pl.Series(list(plain)))
        result, people = erase(context, found), found.receipt.people
        warnings += _warnings(result)
        summary += f", {counted(people, 'person', 'people')} erased"
        summary += " in part" if result.obstacles else f"; the receipt is {found.receipt.path}"
    if doubts:
        summary += f"; {len(doubts):,} unsettled"
    return Outcome(summary, {"requests": len(plain), "people": people, "unsettled": len(doubts)}, warnings)


def resume(context: Context) -> list[str]:
    """Finish an erasure that was interrupted, before anything is made or sent from its tables. Returns warnings."""
    return _warnings(_erase_new_keys(context) or finish(context))


def _erase_new_keys(context: Context) -> ErasureResult | None:
    """Erase the rows under keys with which erased people have come back, such as orders that loaded meanwhile."""
    feeds = {name: _new_keys_of(lake_table(context, name)) for name in context.project.feeds}
    if not (hashes := set().union(*feeds.values())):
        return None
    index, result = IdentifierIndex(context), None
    if leads := index.unclaimed(Suppression(context.lake.secret, np.array(sorted(hashes), np.uint64))):
        found = preview_of(index, leads, Subject(), 0)
        rows = counted(sum(each.rows for each in found.receipt.tables.values()), "row")
        found.receipt.warnings.append(f"someone who was erased has come under a new key, so {rows} with that key went")
        result = erase(context, found)
    for feed in (lake_table(context, name) for name, own in feeds.items() if own):
        for delivery in feed.ledger.deliveries:
            delivery.parsed.leads = [lead for lead in delivery.parsed.leads if lead not in hashes]
        change = feed.table.change(feed.table.schema)
        feed.ledger.save(feed.table, change)
        change.commit(keep=feed.table.parts)
    return result


def _new_keys_of(feed: LakeTable) -> set[int]:
    return {lead for delivery in feed.ledger.deliveries if delivery.stands for lead in delivery.parsed.leads}


def _warnings(result: ErasureResult) -> list[str]:
    obstacles = [f"an erasure is unfinished: {obstacle}" for obstacle in result.obstacles]
    return obstacles + list(dict.fromkeys(warning for receipt in result.receipts for warning in receipt.warnings))
