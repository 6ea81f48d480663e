"""Runs one export for one day."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any

from seamline.config.consent import REASONS_AGAINST, STATEMENTS
from seamline.config.exports import PEOPLE
from seamline.config.project import channels
from seamline.context import Context, Outcome, counted
from seamline.destinations.base import Destination
from seamline.destinations.batches import FunctionSender
from seamline.destinations.sending import ExportRun, Sender, fingerprint
from seamline.engine import Rows, open_engine
from seamline.errors import ConfigError, SeamlineError, TransientError
from seamline.export.check import PERSON_ID, destination_for, sends_changes, tables_read
from seamline.export.consent import OTHER_ADDRESS, ConsentTables
from seamline.export.contacts import unnamed_channels
from seamline.export.guard import require_approval, require_ready
from seamline.export.hashing import Hashing
from seamline.export.history.baselines import Baselines, changes, delete_unused_snapshots, forget_baselines
from seamline.export.history.log import Attempt, ExportLog, RecipientsDraft, locked_log
from seamline.export.select import Selection
from seamline.lake import Table

_LEFT_OUT = {
    "complained": "who complained",
    "do_not_sell": "who said do not sell",
    "opted_out": "opted out",
    "shared_address": "who share an opted-out address",
    "bounced": "bounced",
    "no_opt_in": "with no opt-in",
    OTHER_ADDRESS: "at an address that may not be used",
}


def export(context: Context, name: str) -> Outcome:
    settings = context.project.exports[name]
    if not settings.is_due(context.day):
        return _nothing_sent(f"not due on a {context.day:%A}")
    try:
        with locked_log(context, name) as log, ExitStack() as stack:
            context, warnings = _with_plain_channel(context, name)
            names = tables_read(context.project, context.project.exports[name])
            tables = {table: context.lake.table(table) for table in names}
            require_ready(context, name, tables)
            outcome = _run(context, name, tables, log, stack)
            return replace(outcome, warnings=warnings + outcome.warnings)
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


def _with_plain_channel(context: Context, name: str) -> tuple[Context, list[str]]:
    """Give an export that fails to name its channel the only one that its columns can be for, and warn of that."""
    project, export = context.project, context.project.exports[name]
    if export.channel or not project.consent_tables:
        return context, []
    stored = {table: context.lake.table(table).schema.names for table in export.tables}
    found = {each for table, columns in stored.items() for each in unnamed_channels(project, export, table, columns)}
    if len(found) != 1 or not found <= set(channels(project)) or not all(PERSON_ID in c for c in stored.values()):
        return context, []
    channel = found.pop()
    exports = project.exports | {name: export.model_copy(update={"channel": channel})}
    warning = f"it names no channel, so it got the consent of {channel}. Set its `channel` to that, or to `none`"
    return replace(context, project=project.model_copy(update={"exports": exports})), [warning]


def _nothing_sent(summary: str, *warnings: str) -> Outcome:
    return Outcome(summary, {"rows": 0, "files": 0}, list(warnings))


def _run(context: Context, name: str, tables: dict[str, Table], log: ExportLog, stack: ExitStack) -> Outcome:
    """Run an export that is ready to go."""
    project, day, export = context.project, context.day, context.project.exports[name]
    destination, settings = destination_for(project, export), project.destinations[export.destination]
    baselines = Baselines(log, day) if sends_changes(project, export) else None
    if baselines and baselines.last_day > day:
        return _nothing_sent(f"sent nothing: changes were sent for {baselines.last_day}; new ones go with the next")

    # `shape` identifies the settings that decide which bytes are delivered.
    hashings = {table: Hashing.of(project, export, table, tables[table].schema.names) for table in export.tables}
    own = export.model_dump(exclude={"destination", "days", "fresh", "approval"}, exclude_defaults=True)
    dialling = (setting for each in hashings.values() for setting in each.dialling)
    shape = fingerprint(own, bool(baselines), *settings.output_settings(context.connections), *dialling)
    inputs = fingerprint(shape, [(table.stamp or table.version) for table in tables.values()])
    earlier = log.attempt(day)
    delivered = earlier if earlier and earlier.complete else None
    if delivered and delivered.inputs == inputs:
        return _nothing_sent(f"unchanged since it was sent to {delivered.place}")

    engine = stack.enter_context(open_engine(context))
    consent = None
    if export.consent_channel:
        consent = ConsentTables(tables[project.answers_table], context.lake.table(STATEMENTS))
    sender = _sender(ExportRun(context, name, _number(log, earlier, inputs), log, engine, stack), destination)
    stack.callback(delete_unused_snapshots, log)
    selections = [Selection(engine, project, export, tables[t], consent, hashings[t]) for t in export.tables]
    traces = [each.traces(day, context.lake.secret, is_feed=each.table.name in project.feeds) for each in selections]
    recipients = stack.enter_context(closing(RecipientsDraft(log, f"{day}-{inputs}", Rows.chain(traces))))
    sender.prepare([changes(baselines, each, destination) if baselines else each.in_full() for each in selections])

    content = fingerprint(shape, [each.content for each in selections])
    if delivered and delivered.content == content:
        log.save(day, replace(delivered, inputs=inputs))
        return _nothing_sent(f"unchanged since it was sent to {delivered.place}")
    if delivered and not destination.can_resend:
        warning = f"the rows have changed, but {destination.label} must not be sent a day twice"
        return _nothing_sent(f"already sent to {delivered.place}", warning)
    is_resumed = earlier and earlier.content == content  # It was cut short, and keeps its approval and receipts.
    if not is_resumed:
        require_approval(context, name, content, sender.place, selections)
    recipients.keep(export.destination, settings.address)
    if not is_resumed:
        log.forget_receipts()
    sent = _deliver(sender, log, baselines, Attempt(sender.run.number, inputs, content, sender.place))
    return _outcome(sender, sent, sum((each.counts for each in selections), Counter[str]()))


def _number(log: ExportLog, earlier: Attempt | None, inputs: str) -> int:
    """A delivery gets a new number if the recipient may have seen other rows under the last one."""
    if earlier is None:
        return 1
    is_seen = earlier.complete or (earlier.inputs != inputs and log.names("receipts"))
    return earlier.number + 1 if is_seen else earlier.number


def _sender(run: ExportRun, destination: Destination) -> Sender[Any]:
    settings = run.context.project.destinations[run.export.destination]
    try:
        found = resolve_name(destination.sender)
    except (ImportError, AttributeError) as error:
        cause = f"the code that sends to {destination.label} cannot be imported ({error})"
        raise ConfigError(cause, "Install its package, with all that it needs, on every worker.") from None
    if isinstance(found, type) and issubclass(found, Sender):
        return found(run, settings)
    return FunctionSender(run, settings, destination, found)


def _deliver(sender: Sender[Any], log: ExportLog, baselines: Baselines | None, attempt: Attempt) -> dict[str, int]:
    day = sender.run.context.day
    log.save(day, attempt)
    if baselines:
        baselines.begin()
    else:
        forget_baselines(log)
    log.sync()  # A power cut must not lose the notes of what is about to leave.
    counts = sender.send()
    if baselines:
        baselines.save(settled=True)
    log.save(day, replace(attempt, complete=True, rows=counts["rows"], sent=datetime.now(UTC).isoformat()))
    log.forget_receipts()
    return counts


def _outcome(sender: Sender[Any], sent: dict[str, int], found: Counter[str]) -> Outcome:
    number = sender.run.number
    summary = f"sent {counted(sent['rows'], 'row')}"
    summary += f" in {counted(sent['files'], 'file')}" if "files" in sent else ""
    summary += f" to {sender.place}"
    summary += f", as delivery {number} of the day" if number > 1 else ""
    if left_out := [f"{found[why]:,} {_LEFT_OUT[why]}" for why in (*REASONS_AGAINST, OTHER_ADDRESS) if found[why]]:
        summary += f"; left out {', '.join(left_out)}"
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
