"""Carries an erasure out. Its hashes are stored first, and any later run can finish it from those alone."""

import json
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from seamline.config.project import STITCH_TABLES
from seamline.context import Context, Outcome, counted
from seamline.lake import Lake
from seamline.lake.encrypted_rows import sealed, unsealed
from seamline.lake.erasures import (
    Suppression,
    begin_erasure,
    check_erasures,
    end_erasures,
    has_copied_erasures,
    unfinished_erasures,
)
from seamline.lake.maintenance import SCRATCH_AREAS, delete_unfinished, vacuum
from seamline.lake.parts import fresh_name
from seamline.lake.table import RivalError
from seamline.privacy.check import unreachable_feeds
from seamline.privacy.decisions import answered, preview_of_answers
from seamline.privacy.erase.baselines import scrub_baselines
from seamline.privacy.erase.landed import delete_landed
from seamline.privacy.erase.proof import clean_notes, search_lake
from seamline.privacy.erase.rebuilding import load_waiting, rebuild
from seamline.privacy.erase.scrubbing import scrub
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.lineage import meanings
from seamline.privacy.linked_rows import with_rows_behind_sql, without_others_links
from seamline.privacy.preview import Preview, count_in, preview, preview_of
from seamline.privacy.receipts import Receipt, Remainder, answers_to, open_receipts
from seamline.privacy.requests import WaitingRequest, match_requests, waiting_requests
from seamline.privacy.subject import Subject
from seamline.privacy.tables import LakeTable, lake_table, lake_tables
from seamline.privacy.values import SHARED, Value, Values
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


class _Removal(NamedTuple):
    files_deleted: int
    remains: list[Remainder]
    obstacles: list[str]


def erase(context: Context, preview: Preview) -> ErasureResult:
    with _erasure_lock(context.lake):
        context.lake.upgrade()
        draft = replace(preview.receipt, values=sealed(context.lake, json.dumps(preview.values.frame.rows())))
        begin_erasure(context.lake.store, fresh_name(), preview.suppression, draft.to_json())
        check_erasures(context.lake)
        return _finish(context)


def finish(context: Context) -> ErasureResult:
    """Go on with any erasure that was interrupted or held up."""
    if not unfinished_erasures(context.lake.store):
        return ErasureResult()
    with _erasure_lock(context.lake):
        return _finish(context)


def carry_out_answers(context: Context) -> ErasureResult:
    """Erase what has been found to be theirs, and close each request that has no question left."""
    store, result = context.lake.store, finish(context)
    for receipt in open_receipts(store):
        if result.obstacles or not (answers := answers_to(store, receipt)):
            continue
        if "theirs" in answers.values():
            done = erase(context, preview_of_answers(IdentifierIndex(context), receipt, answers))
        else:
            done = ErasureResult([answered(receipt, answers)])
            done.receipts[0].save(store)
        result = ErasureResult(result.receipts + done.receipts, done.obstacles)
    return result


def _erasure_lock(lake: Lake) -> AbstractContextManager[object]:
    return locked(lake.store, "erasure", "erasing someone")


def _finish(context: Context) -> ErasureResult:
    store = context.lake.store
    if not (drafts := unfinished_erasures(store)):
        return ErasureResult()
    receipts = [Receipt.from_json(draft) for _, draft in sorted(drafts.items())]
    values = Values.of(Value(*value) for each in receipts for value in _values_of(context.lake, each))
    suppression = Suppression.of(context.lake)
    files, remains, obstacles = _remove_with_retries(context, suppression, values)
    remains += clean_notes(context, values)
    if obstacles:
        return ErasureResult(obstacles=obstacles)
    found, searched, more_files = search_lake(context, values)
    remains += found + _uncount_what_is_back(context, suppression, receipts)
    for receipt in receipts:
        receipt.values, receipt.files_searched = "", searched
        receipt.finished = None if receipt.unanswered else datetime.now(UTC)
        receipt.files_deleted += files + more_files
        receipt.remains = list(dict.fromkeys([*remains, *(each for each in receipt.remains if each.why != SHARED)]))
        receipt.warnings = list(dict.fromkeys([*receipt.warnings, *_beyond_reach(context)]))
        receipt.save(store)
    end_erasures(store, list(drafts))
    return ErasureResult(receipts)


def _values_of(lake: Lake, draft: Receipt) -> Iterator[list[str]]:
    for person, *rest in json.loads(unsealed(lake, draft.values or "[]")):
        yield [person and f"{draft.id} {person}", *rest]


def _uncount_what_is_back(context: Context, suppression: Suppression, receipts: list[Receipt]) -> list[Remainder]:
    """Take off the receipts any rows that a query has made again."""
    remains, queries = [], Lineage(context.project).files
    for table in (each for each in lake_tables(context) if each.name in queries):
        counts = [receipt.tables[table.name] for receipt in receipts if table.name in receipt.tables]
        if counts and (back := count_in(table, suppression, []).rows):
            why = "its query makes them again, from rows that nothing ties to them"
            remains.append(Remainder(f"tables/{table.name}", "rows of theirs", back, why))
            for each in counts:
                each.rows = max(each.rows - back, 0)
    return remains


def _remove_with_retries(context: Context, suppression: Suppression, values: Values) -> _Removal:
    """Remove them, and try again if a run beside this one commits to a table first."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(RivalError):
            return _remove(context, suppression, values)
    return _remove(context, suppression, values)


def _remove(context: Context, suppression: Suppression, values: Values) -> _Removal:
    """Take them out of everything."""
    lake, has_people = context.lake, bool(Lineage(context.project).stitched)
    began = datetime.now(UTC)
    obstacles = list(load_waiting(context))
    for table in lake_tables(context, values):
        # Stitch needs its own tables as they were, to keep everyone else's ids.
        # Refresh takes them out of the statements, where a row with their address may be a housemate's no.
        if not (has_people and table.name in (*STITCH_TABLES, *context.project.consent_tables[:1])):
            scrub(table, suppression)
    obstacles += rebuild(context, suppression)
    remains = scrub_baselines(context, suppression, values)
    files = delete_landed(context, suppression, values, obstacles)
    for name in {entry.path.rpartition("/")[2] for area in _AREAS for entry in lake.store.list(area)}:
        vacuum(lake, name, timedelta())
        lake.table(name).forget_statistics()
    delete_unfinished(lake, datetime.now(UTC) - began)  # What is being written now knows of the erasure.
    for folder in SCRATCH_AREAS:
        lake.store.delete_folder(folder)
    return _Removal(files, remains, obstacles)


def _beyond_reach(context: Context) -> Iterator[str]:
    yield from unreachable_feeds(context.project).values()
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
    plain = {each.key: replace(match, place=each.place) for each, match in pairs if not match.doubt}
    doubts = [_unsettled(each, match.doubt) for each, match in pairs if match.doubt]
    warnings = doubts[:_DOUBTS_SHOWN]
    summary, people = f"{counted(len(plain), 'request')} carried out", 0
    if plain:
        found = preview(index, list(plain.values()), pl.Series(list(plain)))
        result, people = erase(context, found), found.receipt.people
        warnings += _warnings(result)
        summary += f", {counted(people, 'person', 'people')} erased"
        warnings += _open_requests([found.receipt])
        summary += " in part" if result.obstacles else f"; the receipt is {found.receipt.path}"
    if doubts:
        summary += f"; {len(doubts):,} unsettled"
    return Outcome(summary, {"requests": len(plain), "people": people, "unsettled": len(doubts)}, warnings)


def _unsettled(waiting: WaitingRequest, doubt: str) -> str:
    command = f"seamline forget --request {shlex.quote(waiting.name)}"
    return (
        f"the request in {waiting.place} waits: {doubt}. Settle it with `{command} --id ID`, "
        "or leave out `--id` to close it and erase nobody"
    )


def resume(context: Context) -> list[str]:
    """Finish an erasure that was interrupted, before anything is made or sent from its tables. Returns warnings."""
    results = _erase_again(context), _erase_new_keys(context), _erase_behind_sql(context), carry_out_answers(context)
    warnings = [warning for result in results if result for warning in _warnings(result)]
    return [*dict.fromkeys(warnings), *_open_requests(open_receipts(context.lake.store))]


def _open_requests(receipts: list[Receipt]) -> list[str]:
    if not (count := sum(len(receipt.unanswered) for receipt in receipts)):
        return []
    return [
        f"an erasure stays open for {counted(count, 'decision')} on rows that may be another's. See `seamline decide`"
    ]


def _erase_again(context: Context) -> ErasureResult | None:
    """Erase those whom a restored lake still holds, once their hashes have been copied into it."""
    if not has_copied_erasures(context.lake):
        return None
    found = preview_of(IdentifierIndex(context), Suppression.of(context.lake), Subject(context.lake.secret), 0)
    found.receipt.warnings.append("the erasures that were copied into the lake have been carried out again")
    return erase(context, found)


def _erase_behind_sql(context: Context) -> ErasureResult | None:
    """Erase the rows that have loaded under a value from which a query would compute an erased person's key."""
    if not any(each.derived for each in meanings(context.project).values()):
        return None
    known = Suppression.of(context.lake)
    new = np.setdiff1d(with_rows_behind_sql(context, known, only_current=True).hashes, known.hashes)
    if not len(new):
        return None
    subject = Subject(context.lake.secret)
    return erase(context, preview_of(IdentifierIndex(context), Suppression(context.lake.secret, new), subject, 0))


def _erase_new_keys(context: Context) -> ErasureResult | None:
    """Erase the rows under keys with which erased people have come back, such as an order's lines."""
    feeds = {name: _new_keys_of(lake_table(context, name)) for name in context.project.feeds}
    if not (hashes := set().union(*feeds.values())):
        return None
    index, result = IdentifierIndex(context), None
    leads = Suppression(context.lake.secret, np.array(sorted(hashes), np.uint64))
    if leads := without_others_links(context, index.unclaimed(leads)):
        found = preview_of(index, leads, Subject(context.lake.secret), 0)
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
