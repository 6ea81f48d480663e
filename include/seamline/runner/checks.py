"""The checks step: fails the run while a SQL table is kept at its last good version."""

from seamline.config.project import SQL_FOLDERS
from seamline.context import Context, Outcome
from seamline.errors import DataError


def report_failed_checks(context: Context) -> Outcome:
    tables = {name for folder in SQL_FOLDERS for name in context.project.queries(folder)}
    if held := [hold for hold in context.lake.holds.waiting() if hold.table in tables]:
        raise DataError(
            "; ".join(hold.reason for hold in held),
            "The last good version is kept, and exports that depend on it are held back. Fix the data or the query "
            f"and run again; to publish it as it is, first run `seamline accept {held[0].table}`.",
        )
    return Outcome("all passed")
