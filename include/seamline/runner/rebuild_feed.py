"""Makes a feed's table again from its history, and damaged history from the landed files."""

from deltalake import Schema

from seamline.context import Context
from seamline.lake import Table
from seamline.lake.catalog import DataFile, TableEntry
from seamline.lake.erasures import Suppression
from seamline.lake.ledger import Ledger, Load
from seamline.lake.parts import DamageError, fresh_id
from seamline.lake.table import stored_schema
from seamline.load.dedupe import open_deduper
from seamline.load.deliveries import Inputs
from seamline.load.history import Rebuild, shape_of
from seamline.load.parse.arrivals import parse_arrivals
from seamline.load.parse.cells import history_schema
from seamline.runner.verify import check_history, has_landed_copy


def rebuild_feed(context: Context, table: Table) -> None:
    """Publish the table anew. In a folder, a part and its history are often one file, and damage to it hits both."""
    ledger = Ledger.of(table)
    for number, load in list(ledger.loads.items()):
        try:
            for part in load.parts:
                check_history(table, part)
        except DamageError:
            if not _parse_again(context, table.name, ledger, number):
                raise
    with open_deduper(context) as deduper:
        Rebuild(deduper, table, ledger, [], context.project.feeds[table.name]).publish()


def _parse_again(context: Context, name: str, ledger: Ledger, number: int) -> bool:
    """Put new history in the ledger in place of a load's. Return False unless all its files are there to be read."""
    feed, deliveries = context.project.feeds[name], [each for each in ledger.deliveries if each.load == number]
    arrivals = [arrival for each in deliveries if (arrival := Inputs(feed).adopt(each.arrival))]
    if ledger.loads[number].is_base or len(arrivals) < len(deliveries):
        return False
    if not all(has_landed_copy(context.lake.store, arrival) for arrival in arrivals):
        return False
    del ledger.loads[number]
    if arrivals:
        load = fresh_id()
        history = parse_arrivals(context, name, arrivals, load, Suppression.of(context.lake))
        ledger.loads[load] = Load(shape_of(feed), history.rows, history.deletes, history.rejects)
        for delivery, parsed in zip(deliveries, history.files, strict=True):
            delivery.load, delivery.edition, delivery.parsed = load, 0, parsed
    return True


def entry_with_lost_rows(context: Context, name: str, stamp: str) -> TableEntry:
    """An entry that publishes a feed's ledger. It names a part that is not there, so it is damaged until rebuilt."""
    schema = Schema.from_arrow(stored_schema(history_schema(context.project.feeds[name])))
    return TableEntry(0, stamp, schema.to_json(), {"lost.parquet": DataFile(0, 0)})
