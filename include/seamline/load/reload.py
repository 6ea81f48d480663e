"""Reads files that have loaded again, from their landed copies, with today's settings."""

from collections.abc import Sequence
from dataclasses import replace

from seamline.context import Context, Outcome
from seamline.errors import ConfigError
from seamline.lake.inbox import Inbox
from seamline.lake.ledger import Delivery, Ledger, first_day_in_effect, in_effect
from seamline.load.inputs import Inputs
from seamline.load.parse import warnings_of
from seamline.load.staging import shape_of, stage, unstage
from seamline.load.step import publish, review_waiting


def reload(context: Context, feed: str, *, only_rejected: bool = False) -> Outcome:
    """Of the files that make up the feed's table: all, or only those that have rejected rows."""
    table = context.lake.table(feed)
    ledger = Ledger.of(table)
    before = in_effect(ledger.deliveries)
    files = _unfolded_in_effect(ledger, Inputs(context.project.feeds[feed]))
    new = read_again(context, feed, ledger, [each for each in files if each.parsed.rejected or not only_rejected])
    outcome = publish(context, table, ledger, before, new)
    unstage(context, feed)
    review_waiting(context, feed, ledger, Inbox(context.lake.store, feed).read())
    return replace(outcome, warnings=warnings_of(feed, [delivery.parsed for delivery in new]))


def read_again(context: Context, feed: str, ledger: Ledger, deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Enter the new readings in the ledger in place of the old, and return them."""
    settings, arrivals = context.project.feeds[feed], []
    inputs = Inputs(settings)
    for delivery in deliveries:
        if not (arrival := inputs.adopt(delivery.arrival)):
            remedy = "Put it back, with `required: false` if it brings no more files."
            raise ConfigError("the input that brought this file has left the feed", remedy, file=delivery.arrival.path)
        arrivals.append(arrival)
    if not (staged := stage(context, feed, arrivals)):
        return []
    for delivery in deliveries:
        delivery.replaced, delivery.replaced_by = True, 0
    new = staged.deliveries
    ledger.deliveries += new
    ledger.loads[staged.id] = staged.as_load(shape_of(settings))
    return new


def _unfolded_in_effect(ledger: Ledger, inputs: Inputs) -> list[Delivery]:
    """Today's settings say which files are snapshots, and so which a snapshot has overtaken."""
    standing = [each for each in ledger.deliveries if each.stands]
    folded = [each for each in standing if ledger.loads[each.load].is_base]
    kept = [each for each in standing if not ledger.loads[each.load].is_base]
    today = (replace(each, arrival=inputs.adopt(each.arrival) or each.arrival) for each in kept)
    since = first_day_in_effect([*folded, *today])
    return [each for each in kept if each.arrival.day >= since]
