"""Keeps back an export that needs approval, once it is ready to send."""

from collections.abc import Sequence

from seamline.context import Context, counted
from seamline.errors import UnapprovedError
from seamline.export.select import Selection


def require_approval(context: Context, name: str, content: str, place: str, selections: Sequence[Selection]) -> None:
    """The selections have been read, and `content` identifies their rows."""
    if not context.project.exports[name].approval or {name, content}.intersection(context.approved):
        return
    left_out = ("opted_out", "unknown_person", "no_key")
    rows = {each.table.name: each.table.rows - sum(each.counts[why] for why in left_out) for each in selections}
    tables = ", ".join(f"`{table}` ({counted(number, 'row')})" for table, number in rows.items())
    error = UnapprovedError(
        f"held back: sending {tables} to {place} for {context.day} needs approval",
        f"Approve it in Airflow's UI, or run again with `--approve {name}`.",
    )
    error.content = content
    raise error
