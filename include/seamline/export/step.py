"""Runs one export for one day."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any

from seamline.config.exports import PEOPLE
from seamline.context import Context, Outcome, counted
from seamline.destinations.sending import ExportRun, Outgoing, Sender, fingerprint
from seamline.engine import Rows, open_engine
from seamline.errors import ConfigError, SeamlineError, TransientError
from seamline.export.changes import changes
from seamline.export.check import destination_for, sends_changes
from seamline.export.guard import require_approval, require_ready
from seamline.export.hashing import Hashing
from seamline.export.history.baselines import Baselines, delete_unused_snapshots, forget_baselines
from seamline.export.history.log import Attempt, ExportLog, RecipientsDraft, locked_log
from seamline.export.select import Selection
from seamline.lake import Table


def export(context: Context, name: str) -> Outcome:
    settings = context.project.exports[name]
    if not settings.is_due(context.day):
        return _nothing_sent(f"not due on a {context.day:%A}")
    try:
        with locked_log(context, name) as log, ExitStack() as stack:
            tables = {table: context.lake.table(table) for table in settings.reads}
            require_ready(context, name, tables)
            return _Export(context, name, tables, log, stack).run()
    except SeamlineError as error:
        error.locate(stage="export")
        raise
    except OSError as error:
        remedy = "Check that the lake can be reached and that TMPDIR has room for the whole export, then run again."
        cause = error.strerror or type(error).__name__
        raise TransientError(f"cannot read the table or stage its files: {cause}", remedy, stage="export") from None


def resend(context: Context, name: str) -> Outcome:
    """Deliver the day again though nothing has changed, as for a recipient who lost the files."""
    destination = destination_for(context.project, context.project.exports[name])
    if not destination.can_resend:
        raise ConfigError(f"{destination.label} must not be sent a day twice", "Changes go with the next day's run.")
    with locked_log(context, name) as log:
        if earlier := log.attempt(context.day):
            log.save(context.day, replace(earlier, inputs="", content=""))
    return export(context, name)


def _nothing_sent(summary: str, *warnings: str) -> Outcome:
    return Outcome(summary, {"rows": 0, "files": 0}, list(warnings))


class _Export:
    """One run of an export that is ready to go."""

    def __init__(self, context: Context, name: str, tables: dict[str, Table], log: ExportLog, stack: ExitStack) -> None:
        project = context.project
        self._context, self._name, self._tables, self._log, self._stack = context, name, tables, log, stack
        self._engine = stack.enter_context(open_engine(context))
        self._export = project.exports[name]
        self._settings = project.destinations[self._export.destination]
        self._destination = destination_for(project, self._export)
        self._hashings = {
            table: Hashing.of(project, self._export, table, tables[table].schema.names) for table in self._export.tables
        }
        self._earlier = log.attempt(context.day)
        self._baselines = Baselines(log, context.day) if sends_changes(project, self._export) else None

    def run(self) -> Outcome:
        earlier, baselines, day = self._earlier, self._baselines, self._context.day
        if baselines and baselines.last_day > day:
            return _nothing_sent(f"sent nothing: changes were sent for {baselines.last_day}; new ones go with the next")
        delivered = earlier if earlier and earlier.complete else None
        settings = self._settings_fingerprint()
        inputs = fingerprint(settings, [(table.stamp or table.version) for table in self._tables.values()])
        if delivered and delivered.inputs == inputs:
            return _nothing_sent(f"unchanged since it was sent to {delivered.place}")
        sender = self._sender(self._number(inputs))
        self._stack.callback(delete_unused_snapshots, self._log)
        people = self._tables[PEOPLE] if self._export.channel else None
        selections = [
            Selection(self._engine, self._context.project, self._export, self._tables[table], people, hashing)
            for table, hashing in self._hashings.items()
        ]
        recipients = self._stack.enter_context(closing(self._recipients(selections, inputs)))
        sender.prepare([self._outgoing(selection) for selection in selections])
        content = fingerprint(settings, [selection.content for selection in selections])
        if delivered and delivered.content == content:
            self._log.save(day, replace(delivered, inputs=inputs))
            return _nothing_sent(f"unchanged since it was sent to {delivered.place}")
        if delivered and not self._destination.can_resend:
            warning = f"the rows have changed, but {self._destination.label} must not be sent a day twice"
            return _nothing_sent(f"already sent to {delivered.place}", warning)
        # A delivery that was cut short has had its approval.
        if not (earlier and earlier.content == content):
            require_approval(self._context, self._name, content, sender.place, selections)
        recipients.keep(self._export.destination, self._settings.address)
        sent = self._deliver(sender, Attempt(sender.run.number, inputs, content, sender.place))
        return _outcome(sender, sent, sum((selection.counts for selection in selections), Counter[str]()))

    def _recipients(self, selections: list[Selection], inputs: str) -> RecipientsDraft:
        context = self._context
        traces = [
            each.traces(context.day, context.lake.secret, is_feed=each.table.name in context.project.feeds)
            for each in selections
        ]
        return RecipientsDraft(self._log, f"{context.day}-{inputs}", Rows.chain(traces))

    def _settings_fingerprint(self) -> str:
        """Identifies the settings that shape the bytes delivered."""
        export = self._export.model_dump(exclude={"destination", "days", "fresh", "approval"}, exclude_defaults=True)
        output = self._settings.output_settings(self._context.connections)
        dialling = (setting for each in self._hashings.values() for setting in each.dialling)
        return fingerprint(export, bool(self._baselines), *output, *dialling)

    def _number(self, inputs: str) -> int:
        """A delivery gets a new number if the recipient may have seen other rows under the last one."""
        earlier = self._earlier
        if earlier is None:
            return 1
        is_seen = earlier.complete or (earlier.inputs != inputs and self._log.names("receipts"))
        return earlier.number + 1 if is_seen else earlier.number

    def _sender(self, number: int) -> Sender[Any]:
        destination = self._destination
        run = ExportRun(self._context, self._name, number, self._log, self._engine, self._stack)
        try:
            found = resolve_name(destination.sender)
        except (ImportError, AttributeError) as error:
            cause = f"the code that sends to {destination.label} cannot be imported ({error})"
            raise ConfigError(cause, "Install its package, with all that it needs, on every worker.") from None
        if isinstance(found, type) and issubclass(found, Sender):
            return found(run, self._settings)
        from seamline.destinations.batches import FunctionSender

        return FunctionSender(run, self._settings, destination, found)

    def _outgoing(self, selection: Selection) -> Outgoing:
        if not self._baselines:
            return selection.in_full()
        # A recipient of one table's files sees no name, so pointing the export at another table keeps its baseline.
        is_named = self._destination.separate_targets or len(self._export.tables) > 1
        name = selection.target if is_named else ""
        return changes(self._baselines, name, selection, with_removals=self._destination.takes_removals)

    def _deliver(self, sender: Sender[Any], attempt: Attempt) -> dict[str, int]:
        earlier, log, day = self._earlier, self._log, self._context.day
        if not earlier or earlier.complete or earlier.content != attempt.content:
            log.forget_receipts()
        log.save(day, attempt)
        if self._baselines:
            self._baselines.begin()
        else:
            forget_baselines(log)
        log.sync()  # A power cut must not lose the notes of what is about to leave.
        counts = sender.send()
        if self._baselines:
            self._baselines.settle()
        log.save(day, replace(attempt, complete=True, rows=counts["rows"], sent=datetime.now(UTC).isoformat()))
        log.forget_receipts()
        return counts


def _outcome(sender: Sender[Any], sent: dict[str, int], found: Counter[str]) -> Outcome:
    number = sender.run.number
    summary = f"sent {counted(sent['rows'], 'row')}"
    summary += f" in {counted(sent['files'], 'file')}" if "files" in sent else ""
    summary += f" to {sender.place}"
    summary += f", as delivery {number} of the day" if number > 1 else ""
    summary += f"; left out {found['opted_out']:,} opted out" if found["opted_out"] else ""
    warnings = list(sender.warnings)
    if unknown := found["unknown_person"]:
        warnings.append(f"left out {counted(unknown, 'row')} with no person in {PEOPLE}, whose consent is unknown")
    if keyless := found["no_key"]:
        warnings.append(f"left out {counted(keyless, 'row')} with an empty key")
    if stale := found["not_removed"]:
        warnings.append(f"{counted(stale, 'row')} left the export, and {sender.place} takes no removals")
    for column in sender.run.export.hash:
        if junk := found[f"junk.{column}"]:
            warnings.append(f"`{column}` has {counted(junk, 'junk or impossible value')}, not hashed and not sent")
        if hashes := found[f"already_hashed.{column}"]:
            warnings.append(f"`{column}` has {counted(hashes, 'SHA-256 hash', 'SHA-256 hashes')}, not hashed again")
    return Outcome(summary, {"files": 0, **sent, **found, "delivery": number}, warnings)
