"""Holds an export that would lose over a third of its audience or triple it, unless that is usual for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from seamline.config.plan import Step
from seamline.context import Context
from seamline.engine import Rows
from seamline.export.history.log import ExportLog, RecipientsDraft
from seamline.export.select import Selection
from seamline.lake.holds import SMALLEST_GUARDED, difference, loses_too_much

_GROWTH = 3
_DELIVERIES_REMEMBERED = 70
_TIMES_THAT_MAKE_IT_USUAL = 2
_LIKE_LOSS, _LIKE_GROWTH = 0.15, 1.5
_LIKE_SIZE = 0.1


@dataclass(frozen=True)
class Swing:
    """How one table's audience would change."""

    table: str
    before: int
    after: int
    lost: int
    counts: str

    @property
    def ratio(self) -> float:
        """The share that is kept if too much is lost, the factor if it grows too much, and otherwise 1."""
        if loses_too_much(self.before, self.lost):
            return 1 - min(self.lost / self.before, 1)
        has_tripled = self.after >= max(SMALLEST_GUARDED, _GROWTH * self.before)
        return self.after / max(self.before, 1) if has_tripled else 1

    def is_like(self, earlier: float) -> bool:
        if self.ratio < 1:
            return earlier < min(1, self.ratio + _LIKE_LOSS)
        return earlier > 1 and earlier * _LIKE_GROWTH >= self.ratio


def swing_of(
    context: Context, selection: Selection, before: int, recipients: RecipientsDraft, *, is_sure: bool
) -> Swing:
    """`is_sure` says that the selection's counts are changes since the one state that the recipient is in."""
    name, counts, after = selection.table.name, selection.counts, selection.size
    removed, people = counts["removed"] + counts["not_removed"], None
    lost = max(before - after, removed - counts["added"] if is_sure else 0)
    has_changes = "added" in counts
    if before >= SMALLEST_GUARDED and (not has_changes or loses_too_much(before, removed)):
        people = _people_come_and_gone(*recipients.last_and_next(selection.engine, name))
        replaced = people[1] if people else removed if is_sure and selection.key else 0
        # Today's birthdays are other people every day.
        lost = lost if _depends_on_the_day(context, name) else max(lost, replaced)
    if has_changes:
        return Swing(name, before, after, lost, difference(counts["added"], counts["changed"], removed))
    added, removed = people or (max(after - before, 0), max(before - after, 0))
    return Swing(name, before, after, lost, f"{added:,} added, {removed:,} removed, and the others sent again")


def _people_come_and_gone(last: Rows, following: Rows) -> tuple[int, int] | None:
    """None unless both deliveries name people."""

    def count(old: pl.DataFrame, new: pl.DataFrame) -> list[pl.DataFrame]:
        was, now = old["person"].unique(), new["person"].unique()
        return [pl.DataFrame({"was": len(was), "now": len(now), "both": was.is_in(now.implode()).sum()})]

    totals = last.engine.group([(rows, pl.col("person")) for rows in (last, following)], count).collect().sum()
    was, now, both = totals.row(0)
    return (now - both, was - both) if was and now else None


def _depends_on_the_day(context: Context, table: str) -> bool:
    from seamline.sql.lineage import Lineage

    lineage = Lineage(context.project)
    return any((query := lineage.query(name)) and query.uses_day for name in (table, *lineage.upstream(table)))


def guard_audience(context: Context, name: str, log: ExportLog, swings: Sequence[Swing], content: str) -> None:
    """Raise unless the swings are small, usual or accepted. `content` identifies the rows."""
    if not (large := [each for each in swings if each.ratio != 1]):
        return
    attempts = [log.attempt(day) for day in log.days()[-_DELIVERIES_REMEMBERED:]]
    past = [attempt.swings for attempt in attempts if attempt and attempt.complete]
    for swing in large:
        if sum(swing.is_like(each.get(swing.table, 1)) for each in past) >= _TIMES_THAT_MAKE_IT_USUAL:
            continue
        # Whoever accepts in the morning may leave the sending to that night's run, which has a few other rows.
        step, size = Step("export", name).id, sum(each.after for each in swings)
        accepted = (int(hold.change.partition(" ")[0]) for hold in context.lake.holds.on(step) if hold.accepted)
        if any(abs(size - each) <= _LIKE_SIZE * each for each in accepted):
            return
        what = (
            f"lose {swing.lost:,} of its {swing.before:,} rows"
            if swing.ratio < 1
            else f"grow from {swing.before:,} rows to {swing.after:,}"
        )
        reason = f"the export `{name}` of `{swing.table}` would {what} ({swing.counts})"
        context.lake.holds.require_acceptance(step, f"{size} {content}", reason)
