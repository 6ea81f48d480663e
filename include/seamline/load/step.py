"""The load step: enters parsed files in the ledger and publishes the table with one commit."""

from collections.abc import Sequence

import xxhash

from seamline.context import Context, Outcome, counted
from seamline.errors import ConfigError
from seamline.lake import Table
from seamline.lake.inbox import Consignment, Inbox
from seamline.lake.ledger import Delivery, Ledger, Load
from seamline.load.deliveries import check_controls, enter, in_effect, without_resends
from seamline.load.parse import history_schema
from seamline.load.rebuild import Rebuild
from seamline.load.staging import Staged, shape_of, stage, unloaded, unstage

_SMALLEST_GUARDED_TABLE = 1000


def load(context: Context, feed: str) -> Outcome:
    inbox = Inbox(context.lake.store, feed)
    waiting = inbox.read()
    todays = [consignment for consignment in waiting if consignment.run_day == context.day]
    table = context.lake.table(feed)
    ledger = Ledger.of(table)
    staged = stage(context, feed, unloaded(ledger, todays))
    new = without_resends(ledger, _deliveries(staged))
    outcome = _publish(context, table, ledger, staged, new, todays)

    unstage(context, feed)
    if staged and staged.id not in ledger.loads:
        history = staged.history
        context.lake.store.delete([part.path for part in (*history.rows, *history.deletes, *history.rejects)])
    left = [each for each in waiting if each.run_day != context.day and unloaded(ledger, [each])]
    inbox.remove([consignment for consignment in waiting if consignment not in left])
    if days := sorted({str(consignment.run_day) for consignment in left if consignment.run_day < context.day}):
        outcome.warnings.append(f"files fetched on {', '.join(days)} have not loaded; run those days again")
    return outcome


def reload(context: Context, feed: str) -> Outcome:
    """Read every landed file of a feed again, with today's settings."""
    table = context.lake.table(feed)
    ledger = Ledger.of(table)
    sources = [(source.courier, source.load == "truncate") for source in context.project.feeds[feed].sources]
    arrivals = [delivery.arrival for delivery in ledger.live if delivery.arrival.day >= ledger.folded_before]
    for arrival in arrivals:
        if sources[arrival.source : arrival.source + 1] != [(arrival.courier, arrival.snapshot)]:
            remedy = "Put the feed's inputs back in the order, and with the `load`, that they had then."
            raise ConfigError("the input that brought this file has moved or gone", remedy, file=arrival.path)
    staged = stage(context, feed, arrivals)
    outcome = _publish(context, table, ledger, staged, _deliveries(staged), [])
    unstage(context, feed)
    return outcome


def _deliveries(staged: Staged | None) -> list[Delivery]:
    if not staged:
        return []
    return [Delivery(*file, staged.id) for file in zip(staged.arrivals, staged.history.files, strict=True)]


def _publish(
    context: Context,
    table: Table,
    ledger: Ledger,
    staged: Staged | None,
    new: list[Delivery],
    consignments: Sequence[Consignment],
) -> Outcome:
    feed = context.project.feeds[table.name]
    shape, before = shape_of(feed), in_effect(ledger.deliveries)
    warnings = []
    if staged and new:
        enter(ledger, new, (delivery for each in consignments for delivery in each.withdrawn))
        ledger.loads[staged.id] = Load(shape, staged.history.rows, staged.history.deletes, staged.history.rejects)
        check_controls(ledger, (control for each in consignments for control in each.controls))
    if new or ledger.shape != shape:
        rebuild = Rebuild(table, ledger, before, history_schema(feed), shape)
        _guard_snapshot(context, table, rebuild)
        effective = {id(delivery) for delivery in rebuild.gained}
        for delivery in new:
            valid = delivery.parsed.read - delivery.parsed.rejected
            delivery.superseded = rebuild.losers[delivery.arrival.id] if id(delivery) in effective else valid
        if ledger.shape != shape and any(ledger.loads[each.load].shape != shape for each in rebuild.after):
            warnings.append(f"the feed has changed; `seamline reload {table.name}` fills new columns of older rows")
        table = rebuild.publish()
    context.lake.holds.clear(table.name)
    return _outcome(new, table, warnings)


def _guard_snapshot(context: Context, table: Table, rebuild: Rebuild) -> None:
    files = [delivery for delivery in rebuild.after if delivery.arrival.snapshot]
    if not any(delivery.arrival.snapshot for delivery in rebuild.gained):
        return
    snapshot = f"the snapshot of {files[0].arrival.day} ({files[0].arrival.path}{', ...' * (len(files) > 1)})"
    if not any(delivery.parsed.read > delivery.parsed.rejected for delivery in files):
        reason = f"{snapshot} is empty"
    elif table.rows >= _SMALLEST_GUARDED_TABLE and 3 * rebuild.rows < 2 * table.rows:
        reason = f"{snapshot} would shrink `{table.name}` from {table.rows:,} rows to {rebuild.rows:,}"
    else:
        return
    change = xxhash.xxh3_64_hexdigest(repr([(each.arrival.slot, each.parsed.content) for each in files]).encode())
    context.lake.holds.require_acceptance(table.name, change, reason)


def _outcome(new: Sequence[Delivery], table: Table, warnings: list[str]) -> Outcome:
    counts = {
        "files": len(new),
        "read": sum(delivery.parsed.read for delivery in new),
        "loaded": sum(delivery.loaded for delivery in new),
        "superseded": sum(delivery.superseded for delivery in new),
        "rejected": sum(delivery.parsed.rejected for delivery in new),
        "rows": table.rows,
    }
    accounts = "{read:,} read = {loaded:,} loaded + {superseded:,} superseded + {rejected:,} rejected".format(**counts)
    return Outcome(f"{accounts if new else 'nothing new'}; {counted(table.rows, 'row')} in the table", counts, warnings)
