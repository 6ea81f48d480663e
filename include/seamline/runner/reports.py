"""The two steps that only report: on days whose files did not come, and on tables that failed their checks."""

from collections.abc import Sequence
from datetime import date

from seamline.config.plan import Plan, Step
from seamline.context import Context, Outcome
from seamline.errors import DataError, MissingFileError
from seamline.lake.holds import Hold


def report_gaps(context: Context, days: Sequence[date], plan: Plan) -> Outcome:
    """List the days that lack files. A missing required file is an error, unless the context skips those."""
    required, lines = False, []
    for fetch in (step for step in plan if step.kind == "fetch"):
        due = [day for day in days if context.project.couriers[fetch.courier].is_due(day)]
        refused = [day for day in due if _lacks_files(context, day, Step("wait", fetch.name, fetch.courier))]
        if gaps := [day for day in due if day in refused or _lacks_files(context, day, fetch)]:
            lines.append(f"`{fetch.name}` lacks files from `{fetch.courier}` for {', '.join(map(str, gaps))}")
        required |= bool(refused)
    if required and not context.skip_missing:
        remedy = "The other days have loaded. Run these again once their files have come, or skip missing files."
        raise MissingFileError("; ".join(lines), remedy, stage="report")
    return Outcome("; ".join(lines) or "no file is missing", {"incomplete": len(lines)})


def _lacks_files(context: Context, day: date, step: Step) -> bool:
    record = context.lake.runs.read(day, step.id)
    return bool(record and record.counts.get("missing"))


def failed_checks(context: Context) -> list[Hold]:
    """The holds on derived tables. A hold on a feed, on Stitch or on an export fails its own step instead."""
    others = (*context.project.feeds, "identities")
    return [hold for hold in context.lake.holds.waiting() if hold.table not in others and not hold.is_export]


def report_failed_checks(context: Context) -> Outcome:
    """Fail the run while a derived table is kept at its last good version."""
    if not (held := failed_checks(context)):
        return Outcome("all passed")
    remedy = "The last good version is kept, and exports that depend on it are held back. Fix the cause and run again."
    if acceptable := [hold.table for hold in held if hold.change]:
        remedy += f" To publish the table as it is, first run `seamline accept {acceptable[0]}`."
    raise DataError("; ".join(hold.reason for hold in held), remedy)
