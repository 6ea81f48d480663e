"""Keeps a lake from growing without need. No table's rows change."""

from collections import Counter
from datetime import timedelta

from seamline.context import Context, Outcome, counted
from seamline.errors import SeamlineError
from seamline.export.history.recipients import fold_recipients
from seamline.lake.compaction import compact
from seamline.lake.notices import sweep_notices
from seamline.lake.sweeping import sweep, sweep_scratch, sweep_unfinished
from seamline.load.retention import delete_unloaded_copies, fold_history
from seamline.sql.lineage import Lineage

_LONGEST_STEP = timedelta(days=2)


def maintain(context: Context) -> Outcome:
    """A table that fails does not keep the others from their turn. Tables that the project has dropped are left."""
    counts, failures = Counter(folded=0, joined=0, deleted=0), []
    for name in Lineage(context.project).names.values():
        try:
            counts.update(_maintain_table(context, name))
        except SeamlineError as error:
            error.locate(stage="maintain", file=name)
            failures.append(error)
    fold_recipients(context.lake.store, context.day - context.project.retention)
    counts["deleted"] += sweep_scratch(context.lake, _LONGEST_STEP) + sweep_notices(context.lake.store)
    if context.project.lake.scheme == "file":
        counts["deleted"] += sweep_unfinished(context.lake, _LONGEST_STEP)
    if failures:
        raise failures[0]
    summary = (
        f"folded the history of {counted(counts['folded'], 'file')}, joined {counted(counts['joined'], 'small file')}, "
        f"deleted {counted(counts['deleted'], 'unused file')}"
    )
    return Outcome(summary, dict(counts))


def _maintain_table(context: Context, name: str) -> Counter[str]:
    counts = Counter[str]()
    if name in context.project.feeds:
        counts["folded"] = fold_history(context, name)
        counts["joined"] = compact(context.lake.table(name))
        counts["deleted"] = delete_unloaded_copies(context, name)
    counts["deleted"] += sweep(context.lake, name, context.project.old_versions)
    return counts
