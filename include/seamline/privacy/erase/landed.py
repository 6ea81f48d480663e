"""Deletes the files, kept as they were received, that hold an erased person."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import pyarrow as pa

from seamline.config.courier_base import PullCourier
from seamline.config.reading import Reading
from seamline.context import Context
from seamline.errors import ConfigError, DataError
from seamline.formats import Rows
from seamline.lake.erasures import Suppression
from seamline.lake.inbox import Inbox
from seamline.lake.ledger import Arrival, Parsed
from seamline.load.inputs import Inputs
from seamline.load.parse.binding import Binding
from seamline.load.parse.files import Access, LandedFiles
from seamline.load.parse.segment import binding_for
from seamline.privacy.erase.raw import mentions_erased
from seamline.privacy.filter import Roles, Sieve, sift_rejects
from seamline.privacy.holdings import Holding, holding, holdings
from seamline.stores.base import is_partial

_AS_LINES = Reading(format="delimited", encoding="latin-1", delimiter="\x1f", quote="", header=False, names=("line",))


def delete_landed(context: Context, suppression: Suppression, obstacles: list[str]) -> int:
    """Call once history has been scrubbed, which marks the deliveries that held them. Returns how many files went."""
    store, project = context.lake.store, context.project
    # Listed first, so that a file that lands meanwhile is left to its load. The inbox is read before the ledger.
    files = {entry.path for entry in store.walk("landed") if not is_partial(entry.path)}
    streams = (entry.path for entry in store.list("streams"))
    left = [folder for folder in streams if folder.removeprefix("streams/") not in project.couriers]
    files |= {entry.path for folder in left for entry in store.walk(folder)}
    verdicts: defaultdict[str, bool] = defaultdict(bool)
    for feed in project.feeds:
        for path, holds_them in _of_waiting(holding(context, feed), suppression, obstacles):
            verdicts[path] |= holds_them
    for table in holdings(context):
        for path, holds_them in _of_loaded(table, suppression, files):
            verdicts[path] |= holds_them
    for path in files - verdicts.keys():
        verdicts[path] = _of_stray(context, suppression, path)
    doomed = [path for path in files if verdicts[path]]
    store.delete(doomed)
    return len(doomed)


def delete_waiting(feed: Holding, suppression: Suppression) -> int:
    """Of the files that could not be loaded, those that hold them. Returns how many went."""
    doomed = {path for path, holds_them in _of_waiting(feed, suppression, []) if holds_them}
    feed.table.store.delete(doomed)
    return len(doomed)


def delete_partly_read(feed: Holding) -> None:
    store = feed.table.store
    if copies := {each.arrival.landed for each in feed.ledger.deliveries if _is_partly_read(feed, each.arrival)}:
        copies -= {arrival.landed for each in Inbox(store, feed.name).read() for arrival in each.arrivals}
        folders = {path.rpartition("/")[0] for path in copies}
        store.delete([entry.path for folder in folders for entry in store.list(folder) if entry.path in copies])


def _is_partly_read(feed: Holding, landed: Arrival) -> bool:
    """An archive's other members, a workbook's other sheets, and what another feed reads of it may hold anyone."""
    if not feed.feed or not (arrival := Inputs(feed.feed).adopt(landed)):
        return False
    own = feed.feed.sources[arrival.source]
    sources = (
        source for name, each in feed.context.project.feeds.items() if name != feed.name for source in each.sources
    )
    is_shared = any((each.courier, each.files) == (own.courier, own.files) for each in sources)
    is_workbook = bool(own.read.sheet) or own.read.format == "xlsx" or ".xlsx" in arrival.path.lower()
    return bool(own.read.members) or is_workbook or (is_shared and bool(own.files or own.read.row_path))


def _of_waiting(feed: Holding, suppression: Suppression, obstacles: list[str]) -> Iterator[tuple[str, bool]]:
    """These could not be loaded. If they go, the next run fetches them again."""
    context = feed.context
    for arrival in (arrival for each in Inbox(context.lake.store, feed.name).read() for arrival in each.arrivals):
        courier = context.project.couriers.get(arrival.courier)
        if not context.lake.store.stat(arrival.landed):
            continue
        try:
            # Nobody can send a stream's events again, so they wait until they can load.
            yield arrival.landed, not (courier and courier.kind == "stream") and _holds(feed, suppression, arrival)
        except ConfigError as error:
            obstacles.append(f"a file of `{feed.name}` waits to load, and cannot be searched: {error}")
            yield arrival.landed, False


def _of_loaded(feed: Holding, suppression: Suppression, files: set[str]) -> Iterator[tuple[str, bool]]:
    """History speaks for a file, unless it lacks some of its rows or columns."""
    for delivery in (each for each in feed.ledger.deliveries if each.arrival.landed in files):
        holds_them = delivery.parsed.holds_erased or _is_partly_read(feed, delivery.arrival)
        if not holds_them and (delivery.parsed.new_columns or feed.ledger.loads[delivery.load].is_base):
            try:
                holds_them = _holds(feed, suppression, delivery.arrival)
            except ConfigError:  # Its key may have been retired.
                holds_them = True
        yield delivery.arrival.landed, holds_them


def _of_stray(context: Context, suppression: Suppression, path: str) -> bool:
    """A feed's file that neither waits nor has loaded is of no use. A raw courier's has to be searched."""
    project, name = context.project, path.rpartition("/")[2]
    if any(each.kind == "stream" and name.startswith(f"{key}-") for key, each in project.couriers.items()):
        return False  # A fetch has just landed it, and its load will look.
    raw = {key for key, each in project.couriers.items() if isinstance(each, PullCourier) and each.raw}
    pull = re.match(r"\d+-(\w+)", name)
    if re.fullmatch(r"[0-9a-f]{32}", name) or (pull and pull[1] in project.feeds.keys() - raw):
        return True
    with context.lake.store.open(path) as file:
        return mentions_erased(Sieve(suppression, Roles("", project.country)), file, name)


def _holds(feed: Holding, suppression: Suppression, landed: Arrival) -> bool:
    """This may be a file's only copy, so one that the feed's settings cannot read is searched as lines of text."""
    if not feed.feed or not (arrival := Inputs(feed.feed).adopt(landed)):
        return True
    source, sieve = feed.feed.sources[arrival.source], Sieve(suppression, feed.roles)
    binding = binding_for(feed.feed, source)
    whole = source.read.model_copy(update={"members": ()})
    with suppress(DataError):
        return _search(feed, arrival, whole, binding.wanted, partial(_in_rows, feed, sieve, binding))
    with suppress(DataError):
        return _search(feed, arrival, _AS_LINES, [], partial(_in_lines, feed, sieve))
    return True


def _search(feed: Holding, arrival: Arrival, reading: Reading, wanted: list[str], test: Callable[[Rows], bool]) -> bool:
    with (
        LandedFiles(feed.table.store, Access.of(feed.context, [arrival]), [arrival], [Parsed()]) as files,
        files.read(0, reading, wanted) as rows,
    ):
        return any([test(each) for each in rows])  # noqa: C419 - gpg must finish


def _in_rows(feed: Holding, sieve: Sieve, binding: Binding, rows: Rows) -> bool:
    others = rows.batch.select(binding.undeclared(rows.batch.schema.names))
    found = sieve.sift(binding.select(rows.batch)), sieve.sift(others)
    return any(each.is_changed for each in found) or _in_texts(feed, sieve, [bad.text for bad in rows.bad])


def _in_lines(feed: Holding, sieve: Sieve, rows: Rows) -> bool:
    """What is not text may hold anyone."""
    lines = [*rows.batch["line"].drop_null().to_pylist(), *(bad.text for bad in rows.bad)]
    return any("\0" in line for line in lines) or _in_texts(feed, sieve, lines)


def _in_texts(feed: Holding, sieve: Sieve, texts: list[str]) -> bool:
    rejects = pa.record_batch({"text": pa.array(texts, pa.string()), "column": pa.nulls(len(texts), pa.string())})
    return sift_rejects(sieve, feed.feed, rejects).is_changed
