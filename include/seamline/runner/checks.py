"""The checks step: fails the run while a derived table is kept at its last good version."""

from seamline.context import Context, Outcome
from seamline.errors import DataError
from seamline.lake.holds import Hold


def failed_checks(context: Context) -> list[Hold]:
    # A hold on a feed or on Stitch fails its own step.
    return [hold for hold in context.lake.holds.waiting() if hold.table not in (*context.project.feeds, "identities")]


def report_failed_checks(context: Context) -> Outcome:
    if not (held := failed_checks(context)):
        return Outcome("all passed")
    remedy = "The last good version is kept, and exports that depend on it are held back. Fix the cause and run again."
    if acceptable := [hold.table for hold in held if hold.change]:
        remedy += f" To publish the table as it is, first run `seamline accept {acceptable[0]}`."
    raise DataError("; ".join(hold.reason for hold in held), remedy)
