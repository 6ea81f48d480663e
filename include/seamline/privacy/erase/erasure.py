"""Carries an erasure out. Its hashes are stored first, and any later run can finish it from those alone."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from seamline.config.project import STITCH_TABLES
from seamline.context import Context
from seamline.lake import Lake
from seamline.lake.erasures import Suppression, begin_erasure, end_erasures, unfinished_erasures
from seamline.lake.maintenance import SCRATCH_AREAS, delete_unfinished, vacuum
from seamline.lake.table import RivalError
from seamline.privacy.erase.baselines import scrub_baselines
from seamline.privacy.erase.landed import delete_landed
from seamline.privacy.erase.rebuilding import load_waiting, rebuild
from seamline.privacy.erase.scrubbing import scrub
from seamline.privacy.preview import Preview
from seamline.privacy.receipts import Receipt
from seamline.privacy.tables import lake_tables
from seamline.sql.lineage import Lineage
from seamline.stores.locks import locked

_ATTEMPTS = 5
_AREAS = ("tables", "state", "history", "rejects", "staged")


@dataclass
class ErasureResult:
    receipts: list[Receipt] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    """Why it is unfinished. All that they did not hold up has been done."""


def erase(context: Context, preview: Preview) -> ErasureResult:
    with _erasure_lock(context.lake):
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
        if not (has_people and table.name in STITCH_TABLES):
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
