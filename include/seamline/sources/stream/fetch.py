"""The fetch step of a stream: lands what each log has gained since the feed last loaded it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from seamline.context import Context, Outcome, counted, megabytes
from seamline.lake.ledger import Arrival, Cursor, Ledger
from seamline.sources.landing import Landing, copy_hashing
from seamline.sources.stream.spool import Log, Spool, day_of


def fetch(context: Context, feed: str, courier: str) -> Outcome:
    spool = Spool(context.lake.store, courier)
    # Listed before the ledger is read, so that whatever a rival run has cleared is known to have loaded.
    logs = spool.logs()
    landing = Landing(context, feed, courier)
    arrivals, warnings = list(landing.waiting), []
    taken = _ends([*landing.published, *arrivals])
    for log in logs:
        start = taken.get(log.name, 0)
        # The warning stops once the feed has gone on to a later log.
        if start < log.cleared and log.name >= max(taken, default=""):
            warnings = ["some events came before this feed existed, and only other feeds have them"]
        arrivals += _land(context, landing, feed, spool, log, max(start, log.cleared))
    landing.queue(arrivals)
    clear_loaded(context, courier)
    size = sum(arrival.size for arrival in arrivals)
    summary = f"{counted(len(arrivals), 'new file')}, {megabytes(size)}" if arrivals else "nothing new"
    return Outcome(summary, {"files": len(arrivals), "bytes": size}, warnings)


def _ends(arrivals: Iterable[Arrival]) -> dict[str, int]:
    """How far each log has been taken."""
    cursors = sorted((int(each.cursor.value), each.cursor.scope) for each in arrivals if each.cursor)
    return {log: end for end, log in cursors}


def _land(context: Context, landing: Landing, feed: str, spool: Spool, log: Log, start: int) -> Iterator[Arrival]:
    """Land a log from `start`. The first run to do so decides where the file ends, so rival runs agree on it."""
    store, courier = context.lake.store, landing.source.courier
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
        yield Arrival(courier, path, day_of(log.name), landing.index, digest, digest, size, landed, cursor=cursor)


def has_buffered(context: Context, courier: str) -> bool:
    return any(context.lake.store.list(f"streams/{courier}"))


def clear_loaded(context: Context, courier: str) -> None:
    """Delete what every feed of the stream has published."""
    spool = Spool(context.lake.store, courier)
    logs = spool.logs()
    feeds = [name for name, feed in context.project.feeds.items() if courier in feed.couriers]
    ends = [
        _ends(each.arrival for each in Ledger.of(context.lake.table(name)).live if each.arrival.courier == courier)
        for name in feeds
    ]
    for log in logs:
        spool.clear(log, min(end.get(log.name, 0) for end in ends))
