"""The fetch step of a stream: lands what each log has gained since the feed last loaded it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from seamline.context import Context, Outcome, counted, megabytes
from seamline.lake.ledger import Arrival, Cursor, Ledger
from seamline.sources.files.landing import copy_hashing
from seamline.sources.handover import Handover
from seamline.sources.stream.spool import Log, Spool, day_of


def fetch(context: Context, feed: str, courier: str) -> Outcome:
    spool = Spool(context.lake.store, courier)
    # Listed before the ledger is read, so that whatever a rival run has cleared is known to have loaded.
    logs = spool.logs()
    handover = Handover(context, feed, courier)
    arrivals, warnings = list(handover.waiting), []
    taken = _ends([*handover.published, *arrivals])
    for log in logs:
        start = taken.get(log.name, 0)
        # Once the feed has gone on to a later log, this is old news.
        if start < log.cleared and log.name >= max(taken, default=""):
            warnings = ["some events came before this feed existed, and only other feeds have them"]
        arrivals += _land(context, handover, feed, spool, log, max(start, log.cleared))
    handover.hand_over(arrivals)
    _clear_loaded(context, courier, spool, logs)
    size = sum(arrival.size for arrival in arrivals)
    summary = f"{counted(len(arrivals), 'new file')}, {megabytes(size)}" if arrivals else "nothing new"
    return Outcome(summary, {"files": len(arrivals), "bytes": size}, warnings)


def _ends(arrivals: Iterable[Arrival]) -> dict[str, int]:
    """How far each log has been taken."""
    cursors = sorted((int(each.cursor.value), each.cursor.scope) for each in arrivals if each.cursor)
    return {log: end for end, log in cursors}


def _land(context: Context, handover: Handover, feed: str, spool: Spool, log: Log, start: int) -> Iterator[Arrival]:
    """Whoever first lands a log from some byte decides where that file ends, so rival runs make the same deliveries."""
    store, courier = context.lake.store, handover.source.courier
    while start < log.end:
        path = f"{log.name}.{start:015}.ndjson"
        landed = f"landed/{feed}/{courier}-{path}"
        with suppress(FileExistsError), store.create(landed, exclusive=True) as copy:
            copy.writelines(spool.read(log, start))
        with store.open(landed) as file:
            digest, size = copy_hashing(file, None)
        start += size
        # With the log's day and no time of fetching, a delivery is the same whichever run makes it.
        cursor = Cursor(str(start), log.name)
        yield Arrival(courier, path, day_of(log.name), handover.index, digest, digest, size, landed, cursor=cursor)


def clear_loaded(context: Context, courier: str) -> None:
    spool = Spool(context.lake.store, courier)
    _clear_loaded(context, courier, spool, spool.logs())


def _clear_loaded(context: Context, courier: str, spool: Spool, logs: list[Log]) -> None:
    """Delete what every feed of the stream has published."""
    feeds = [name for name, feed in context.project.feeds.items() if courier in feed.couriers]
    ends = [
        _ends(each.arrival for each in Ledger.of(context.lake.table(name)).live if each.arrival.courier == courier)
        for name in feeds
    ]
    for log in logs:
        spool.clear(log, min(end.get(log.name, 0) for end in ends))
