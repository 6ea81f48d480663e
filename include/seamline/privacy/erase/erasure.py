"""Carries an erasure out. Its hashes are stored first, and any later run can finish it from those alone."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from seamline.config.project import STITCH_TABLES
from seamline.context import Context, Outcome, counted
from seamline.lake import Lake
from seamline.lake.erasures import Suppression, begin_erasure, end_erasures, unfinished_erasures
from seamline.lake.maintenance import SCRATCH_AREAS, delete_unfinished, vacuum
from seamline.lake.table import RivalError
from seamline.privacy.erase.landed import delete_landed
from seamline.privacy.erase.rebuilding import load_waiting, rebuild
from seamline.privacy.erase.scrubbing import scrub, scrub_baselines
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.preview import Preview, Receipt, preview, preview_of
from seamline.privacy.requests import match_requests, waiting_requests
from seamline.privacy.subject import Subject
from seamline.privacy.tables import LakeTable, lake_table, lake_tables
from seamline.sql.lineage import Lineage
from seamline.stores.locks import locked

_ATTEMPTS = 5
_AREAS = ("tables", "state", "history", "rejects", "staged")
_DOUBTS_SHOWN = 10


@dataclass
class ErasureResult:
    receipts: list[Receipt] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why it is unfinished. All that they did not hold up has been done."""


def erase(context: Context, preview: Preview) -> ErasureResult:
    with _erasure_lock(context.lake):
        context.lake.upgrade()
        begin_erasure(context.lake.store, preview.receipt.id, preview.suppression, preview.receipt.to_json())
        return _finish(context)


def finish(context: Context) -> ErasureResult:
    """Go on with any erasure that was interrupted or held up."""
    if not unfinished_erasures(context.lake.store):
        return ErasureResult()
    with _erasure_lock(context.lake):
        return _finish(context)


def _erasure_lock(lake: Lake) -> AbstractContextManager[object]:
    return locked(lake.store, "erasure", "erasing someone")


def _finish(context: Context) -> ErasureResult:
    store = context.lake.store
    if not (drafts := unfinished_erasures(store)):
        return ErasureResult()
    files, obstacles = _remove_with_retries(context, Suppression.of(context.lake))
    if obstacles:
        return ErasureResult(obstacles=obstacles)
    receipts = [Receipt.from_json(draft) for _, draft in sorted(drafts.items())]
    for receipt in receipts:
        receipt.finished, receipt.files_deleted = datetime.now(UTC), files
        receipt.warnings += _beyond_reach(context)
        store.write_bytes(receipt.path, receipt.to_json().encode())
    end_erasures(store, list(drafts))
    return ErasureResult(receipts)


def _remove_with_retries(context: Context, suppression: Suppression) -> tuple[int, list[str]]:
    """Remove them, and try again if a run beside this one commits to a table first."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(RivalError):
            return _remove(context, suppression)
    return _remove(context, suppression)


def _remove(context: Context, suppression: Suppression) -> tuple[int, list[str]]:
    """Take them out of everything. Return how many landed files went, and the obstacles."""
    lake, has_people = context.lake, bool(Lineage(context.project).stitched)
    began = datetime.now(UTC)
    obstacles = list(load_waiting(context))
    for table in lake_tables(context):
        # Stitch needs its own tables as they were, to keep everyone else's ids.
        # Refresh takes them out of the statements, where a row with their address may be a housemate's no.
        if not (has_people and table.name in (*STITCH_TABLES, *context.project.consent_tables[:1])):
            scrub(table, suppression)
    obstacles += rebuild(context, suppression)
    scrub_baselines(context, suppression)
    files = delete_landed(context, suppression, obstacles)
    for name in {entry.path.rpartition("/")[2] for area in _AREAS for entry in lake.store.list(area)}:
        vacuum(lake, name, timedelta())
        lake.table(name).forget_statistics()
    delete_unfinished(lake, datetime.now(UTC) - began)  # What is being written now knows of the erasure.
    for folder in SCRATCH_AREAS:
        lake.store.delete_folder(folder)
    return files, obstacles


def _beyond_reach(context: Context) -> Iterator[str]:
    for name in sorted(set(context.lake.table_names()) - set(Lineage(context.project).names.values())):
        yield (
            f"`{name}` has left the project, so it has no tags, and lost only the rows with their email, phone or "
            "person id. `seamline prune` deletes it."
        )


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
        if rows := sum(each.rows for each in found.receipt.tables.values()):
            went = f"{counted(rows, 'row')} with that key went"
            found.receipt.warnings.append(f"someone who was erased has come under a new key, so {went}")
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
