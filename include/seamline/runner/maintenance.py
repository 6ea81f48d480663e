"""Keeps a lake from growing without need: compacts and sweeps its tables, and finds what the project has dropped."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from seamline.config.consent import STATEMENTS
from seamline.consent.history import State, require_read
from seamline.context import Context, Outcome, counted
from seamline.errors import DataError, SeamlineError
from seamline.export.history.log import fold_recipients
from seamline.lake.catalog import TableEntry, catalogued_tables, entry_path, write_entry
from seamline.lake.inbox import Inbox
from seamline.lake.ledger import Ledger
from seamline.lake.maintenance import compact, delete_scratch, delete_unfinished, vacuum
from seamline.lake.parts import DamageError
from seamline.lake.runs import delete_old_alerts
from seamline.runner.retention import delete_unloaded_copies, fold_history
from seamline.runner.verify import require_whole
from seamline.sql.lineage import Lineage
from seamline.stores import Store

_LONGEST_STEP = timedelta(days=2)
_OF_A_TABLE = ("tables", "state")
_OF_A_FEED = ("inbox", "staged", "history", "rejects")


def maintain(context: Context) -> Outcome:
    """The maintenance step. No table's rows change, and a table that fails does not stop the others."""
    require_whole(context)
    counts, failures = Counter(folded=0, joined=0, deleted=0), []
    for name in Lineage(context.project).names.values():
        try:
            counts.update(_maintain_table(context, name))
        except SeamlineError as error:
            error.locate(stage="maintain", file=name)
            failures.append(error)
    fold_recipients(context.lake.store, context.day - context.project.retention)
    counts["deleted"] += delete_scratch(context.lake, _LONGEST_STEP) + delete_old_alerts(context.lake.store)
    if context.project.lake.scheme == "file":
        counts["deleted"] += delete_unfinished(context.lake, _LONGEST_STEP)
    if failures:
        raise failures[0]
    summary = (
        f"folded the history of {counted(counts['folded'], 'file')}, joined {counted(counts['joined'], 'small file')}, "
        f"deleted {counted(counts['deleted'], 'unused file')}"
    )
    return Outcome(summary, dict(counts))


def _maintain_table(context: Context, name: str) -> Counter[str]:
    counts = Counter[str]()
    if name in context.project.feeds:
        counts["folded"] = fold_history(context, name)
        counts["joined"] = compact(context.lake.table(name))
        counts["deleted"] = delete_unloaded_copies(context, name)
    counts["deleted"] += vacuum(context.lake, name, context.project.old_versions)
    return counts


@dataclass(frozen=True)
class Leftover:
    """What the lake holds for a table, a stream or an export that the project no longer has."""

    what: str
    folders: list[str]
    files: list[str] = field(default_factory=list)
    table: str = ""
    """The table that goes with them."""

    def size(self, store: Store) -> int:
        entries = [*filter(None, map(store.stat, self.files)), *(e for each in self.folders for e in store.walk(each))]
        return sum({entry.path: entry.size for entry in entries}.values())

    def delete(self, store: Store) -> None:
        store.delete(self.files)
        if self.table:  # With an empty entry, what an interrupted prune leaves is not taken for a damaged table.
            write_entry(store, self.table, TableEntry())
        for folder in self.folders:
            store.delete_folder(folder)
        if self.table:
            store.delete([entry_path(self.table)])


def leftovers(context: Context) -> list[Leftover]:
    require_whole(context)
    project, store = context.project, context.lake.store
    feeds = _others(store, _OF_A_FEED, project.feeds)
    kept = {*Lineage(project).names.values(), STATEMENTS}
    tables = _others(store, _OF_A_TABLE, kept) | (catalogued_tables(store) - kept)
    statements = State.of(context.lake.table(STATEMENTS))
    for name in feeds:
        with suppress(DamageError):  # An interrupted prune has begun to delete it.
            require_read(statements, context.lake.table(name))
    found = [_of_table(context, name, name in feeds, name in tables) for name in sorted(feeds | tables)]
    streams = sorted(_others(store, ["streams"], project.couriers))
    found += [Leftover(f"the stream `{name}`, with any events not loaded", [f"streams/{name}"]) for name in streams]
    return [*found, *_of_exports(context)]


def _others(store: Store, areas: Collection[str], wanted: Collection[str]) -> set[str]:
    folders = (entry.path for area in areas for entry in store.list(area) if entry.is_folder)
    return {folder.rpartition("/")[2] for folder in folders}.difference(wanted)


def _of_table(context: Context, name: str, was_feed: bool, is_gone: bool) -> Leftover:
    """What is left of a table. If a SQL table has replaced a feed, that is only the feed's history and files."""
    folders, files = [], []
    if was_feed:
        files = _landed_files(context, name)
        if name not in {courier.landing_root(own) for own, courier in context.project.couriers.items()}:
            folders.append(f"landed/{name}")
    if is_gone:
        files += map(context.lake.holds.path_of, context.lake.holds.on(name))
        # The log first: without it there is no table, so an interrupted prune leaves no half of one.
        folders += [f"tables/{name}/_delta_log", *(f"{area}/{name}" for area in _OF_A_TABLE)]
    folders += [f"{area}/{name}" for area in _OF_A_FEED if was_feed]
    what = f"the feed `{name}`, with its history and files" if was_feed else f"the table `{name}`"
    return Leftover(what, folders, files, name if is_gone else "")


def _landed_files(context: Context, feed: str) -> list[str]:
    arrivals = [arrival for each in Inbox(context.lake.store, feed).read() for arrival in each.arrivals]
    with suppress(DataError):  # An interrupted prune left half of the log, and deleted these first.
        if Ledger.is_kept_by(table := context.lake.table(feed)):
            arrivals += [delivery.arrival for delivery in Ledger.of(table).deliveries]
    return sorted({arrival.landed for arrival in arrivals})


def _of_exports(context: Context) -> Iterator[Leftover]:
    """The baselines and holds of dropped exports. Who was sent stays on record, since an erasure has to list it."""
    store, holds, exports = context.lake.store, context.lake.holds, context.project.exports
    held = [hold for hold in holds.all() if hold.is_export and hold.name not in exports]
    for name in sorted(_others(store, ["exports"], exports) | {hold.name for hold in held}):
        files = [holds.path_of(hold) for hold in held if hold.name == name]
        copies = [f"{address.path}/baselines" for address in store.list(f"exports/{name}")]
        if any(any(store.list(folder)) for folder in copies):
            files += [f"{each}.json" for each in copies]
            yield Leftover(f"the rows that the export `{name}` last sent", copies, files)
        elif files:
            yield Leftover(f"the hold on the export `{name}`", [], files)
