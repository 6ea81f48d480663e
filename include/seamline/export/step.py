"""Runs one export for one day."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from typing import Protocol

from seamline.config.exports import PEOPLE
from seamline.context import Context, Outcome, counted
from seamline.engine import Rows, open_engine
from seamline.errors import SeamlineError, TransientError
from seamline.export.approval import require_approval
from seamline.export.changes import changes
from seamline.export.check import change_key, sends_changes
from seamline.export.guard import public_columns, require_ready
from seamline.export.hashing import Hashing
from seamline.export.history.baselines import Baselines, delete_unused_copies, forget_baselines
from seamline.export.history.recipients import Draft
from seamline.export.history.records import Delivery, Records, fingerprint, sole_records
from seamline.export.select import Outgoing, Selection
from seamline.lake import Table


class Sender(Protocol):
    place: str
    warnings: list[str]

    def prepare(self, tables: list[Outgoing]) -> None:
        """Read every row, and do all that can be done without touching the destination."""

    def send(self) -> dict[str, int]:
        """Deliver what was prepared, and count it."""


def export(context: Context, name: str) -> Outcome:
    settings = context.project.exports[name]
    if not settings.is_due(context.day):
        return _nothing_sent(f"not due on a {context.day:%A}")
    try:
        with sole_records(context, name) as records, ExitStack() as stack:
            tables = {table: context.lake.table(table) for table in settings.reads}
            require_ready(context, name, tables)
            return _Run(context, name, tables, records, stack).run()
    except SeamlineError as error:
        error.locate(stage="export")
        raise
    except OSError as error:
        remedy = "Check that the lake can be reached and that TMPDIR has room for the whole export, then run again."
        cause = error.strerror or type(error).__name__
        raise TransientError(f"cannot read the table or stage its files: {cause}", remedy, stage="export") from None


def resend(context: Context, name: str) -> Outcome:
    """Deliver the day again though nothing has changed, as for a recipient who lost the files."""
    with sole_records(context, name) as records:
        if earlier := records.delivery(context.day):
            records.save(context.day, replace(earlier, inputs="", content=""))
    return export(context, name)


def _nothing_sent(summary: str) -> Outcome:
    return Outcome(summary, {"rows": 0, "files": 0})


class _Run:
    def __init__(
        self, context: Context, name: str, tables: dict[str, Table], records: Records, stack: ExitStack
    ) -> None:
        self._context = context
        self._name = name
        self._tables = tables
        self._stack = stack
        self._engine = stack.enter_context(open_engine(context))
        self._export = context.project.exports[name]
        self._destination = context.project.destinations[self._export.destination]
        self._hashings = {
            table: Hashing.of(context.project, self._export, table, tables[table].schema.names)
            for table in self._export.tables
        }
        self._records = records
        self._earlier = self._records.delivery(context.day)
        self._baselines = (
            Baselines(self._records, context.day) if sends_changes(context.project, self._export) else None
        )

    def run(self) -> Outcome:
        earlier, baselines, day = self._earlier, self._baselines, self._context.day
        if baselines and baselines.last_day > day:
            return _nothing_sent(f"sent nothing: changes were sent for {baselines.last_day}; new ones go with the next")
        settings = self._settings()
        inputs = fingerprint(settings, [(table.stamp or table.version) for table in self._tables.values()])
        if earlier and earlier.complete and earlier.inputs == inputs:
            return _unchanged(earlier)
        number = self._number(inputs)
        sender = self._sender(number)
        self._stack.callback(delete_unused_copies, self._records)
        selections = [self._selection(self._tables[table]) for table in self._export.tables]
        recipients = self._stack.enter_context(closing(self._recipients(selections, inputs)))
        sender.prepare([self._outgoing(selection) for selection in selections])
        content = fingerprint(settings, [selection.content for selection in selections])
        if earlier and earlier.complete and earlier.content == content:
            earlier.inputs = inputs
            self._records.save(day, earlier)
            return _unchanged(earlier)
        # A delivery that was cut short had its approval.
        if not (earlier and earlier.content == content):
            require_approval(self._context, self._name, content, sender.place, selections)
        recipients.keep(self._export.destination, self._destination.address)
        sent = self._deliver(sender, Delivery(number, inputs, content, sender.place))
        return self._outcome(sender, number, sent, selections)

    def _recipients(self, selections: list[Selection], inputs: str) -> Draft:
        context = self._context
        traces = [
            each.traces(context.day, context.lake.secret, is_feed=each.table.name in context.project.feeds)
            for each in selections
        ]
        return Draft(self._records, f"{context.day}-{inputs}", Rows.chain(traces))

    def _settings(self) -> str:
        """Those that shape the bytes delivered."""
        key = None
        if pgp := self._destination.pgp:
            from seamline.pgp.keys import KeySource

            key = KeySource.from_settings(pgp, self._context.connections).content
        export = self._export.model_dump(exclude={"destination", "days", "fresh", "approval"}, exclude_defaults=True)
        dialling = (setting for each in self._hashings.values() for setting in each.dialling)
        return fingerprint(export, bool(self._baselines), self._destination.exact, key, pgp and pgp.armor, *dialling)

    def _number(self, inputs: str) -> int:
        earlier = self._earlier
        if earlier is None:
            return 1
        is_seen = earlier.complete or (earlier.inputs != inputs and self._records.paths("receipts"))
        return earlier.number + bool(is_seen)

    def _sender(self, number: int) -> Sender:
        """Each has libraries of its own, which take time to import."""
        context, name, destination = self._context, self._name, self._destination
        if destination.database:
            from seamline.export.database import DatabaseSender

            return DatabaseSender(context, name, self._stack)
        if destination.dynamodb:
            from seamline.export.dynamodb import DynamoDbSender

            return DynamoDbSender(context, name, destination.dynamodb, self._records, self._stack)
        if destination.url:
            from seamline.export.upload import FileSender

            return FileSender(context, name, number, self._records, self._engine, self._stack)
        from seamline.export.posting import HttpSender, SegmentSender

        if destination.http:
            return HttpSender(context, name, number, destination.http, self._records, self._stack)
        assert destination.segment
        return SegmentSender(context, name, number, destination.segment, self._records, self._stack)

    def _selection(self, table: Table) -> Selection:
        project, export = self._context.project, self._export
        key = change_key(project, export, table.name, export.columns or public_columns(table))
        people = self._tables[PEOPLE] if export.channel else None
        hashing = self._hashings[table.name]
        return Selection(self._engine, export, table, people, hashing, key if self._destination.is_keyed else ())

    def _outgoing(self, selection: Selection) -> Outgoing:
        if not self._baselines:
            return selection.in_full()
        key = change_key(self._context.project, self._export, selection.table.name, selection.columns)
        # A recipient of one table's files sees no name, so pointing the export at another table keeps its baseline.
        is_named = self._destination.database or self._destination.dynamodb or len(self._export.tables) > 1
        return changes(self._baselines, selection.target if is_named else "", selection, key)

    def _deliver(self, sender: Sender, delivery: Delivery) -> dict[str, int]:
        earlier, records = self._earlier, self._records
        if not earlier or earlier.complete or earlier.content != delivery.content:
            records.forget_receipts()
        records.save(self._context.day, delivery)
        if self._baselines:
            self._baselines.begin()
        else:
            forget_baselines(records)
        records.store.sync()  # A power cut must not lose the notes of what is about to leave.
        counts = sender.send()
        if self._baselines:
            self._baselines.settle()
        delivery.complete, delivery.rows, delivery.sent = True, counts["rows"], datetime.now(UTC).isoformat()
        records.save(self._context.day, delivery)
        records.forget_receipts()
        return counts

    def _outcome(self, sender: Sender, number: int, sent: dict[str, int], selections: list[Selection]) -> Outcome:
        found = sum((selection.counts for selection in selections), Counter[str]())
        summary = f"sent {counted(sent['rows'], 'row')}"
        summary += f" in {counted(sent['files'], 'file')}" if self._destination.url else ""
        summary += f" to {sender.place}"
        summary += f", as delivery {number} of the day" if number > 1 else ""
        summary += f"; left out {found['opted_out']:,} opted out" if found["opted_out"] else ""
        warnings = list(sender.warnings)
        if unknown := found["unknown_person"]:
            warnings.append(f"left out {counted(unknown, 'row')} with no person in {PEOPLE}, whose consent is unknown")
        if keyless := found["no_key"]:
            warnings.append(f"left out {counted(keyless, 'row')} with an empty key")
        return Outcome(summary, {**sent, **found, "delivery": number}, warnings)


def _unchanged(earlier: Delivery) -> Outcome:
    return _nothing_sent(f"unchanged since it was sent to {earlier.place}")
