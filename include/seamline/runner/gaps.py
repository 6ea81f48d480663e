"""Reports the days whose files did not come."""

from collections.abc import Sequence
from datetime import date

from seamline.config.plan import Plan, Step
from seamline.context import Context, Outcome
from seamline.errors import MissingFileError


def report_gaps(context: Context, days: Sequence[date], plan: Plan) -> Outcome:
    """A missing required file is an error, unless the context skips missing files."""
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
