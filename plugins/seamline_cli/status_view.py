"""Draws a day's status in a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from seamline.status.day import TREND_DAYS, DayStatus
from seamline.status.problems import Problem, State
from seamline.status.words import clock, duration, freshness
from seamline_cli.common import printable, unguarded_stdout

_MARKS: dict[State, tuple[str, str]] = {
    "failed": ("✗", "red"),
    "held": ("!", "yellow"),
    "running": ("▸", "blue"),
    "blocked": ("-", "dim"),
    "waiting": ("·", "dim"),
    "missing": ("!", "yellow"),
    "done": ("✓", "green"),
    "off": (" ", "dim"),
}
_Rows = Iterable[Sequence[str | Text]]
_BARS = "▁▂▃▄▅▆▇█"
_FIGURES = {"Read", "Loaded", "Rejected", "In table", "Rows", "Took"}
_WIDE, _PIPED_WIDTH = 120, 1000


def print_day(day: DayStatus) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    for block in _blocks(day, is_wide=console.width >= _WIDE):
        with console.capture() as drawn:
            console.print(block)
        print("\n".join(line.rstrip() for line in drawn.get().splitlines()), file=unguarded_stdout())


def _blocks(day: DayStatus, *, is_wide: bool) -> Iterator[RenderableType]:
    at = partial(clock, timezone=day.timezone, day=day.day)
    yield Text(f"{day.project}, {day.day:%A} {day.day} ({day.timezone})", "bold")
    yield _marked(day.state, f"{day.headline}: {day.steps_done} of {day.steps_due} steps done")
    if deadline := day.deadline:
        yield Text(f"  Deadline {at(deadline.at)}: {deadline.verdict}", "red" if deadline.seconds_left < 0 else "")
    for problem in day.problems:
        yield Text("\n") + _marked(problem.state, problem.title)
        yield Text("\n".join(f"  {printable(line)}" for line in _advice(problem)))
    feeds: _Rows = (
        (
            feed.name,
            _marked(feed.state, feed.note),
            at(feed.arrived) if feed.arrived else "",
            *("" if count is None else f"{count:,}" for count in (feed.read, feed.rejected)),
            freshness(feed.newest_day, day.day),
            f"{feed.loaded:,}",
            f"{feed.table_rows:,}",
            _spark([each.read for each in feed.trend]),
        )
        for feed in day.feeds
    )
    headings = ("Feed", "State", "Arrived", "Read", "Rejected", "Freshness", "Loaded", "In table", f"{TREND_DAYS} days")
    yield from _table(headings if is_wide else headings[:-3], feeds)
    steps = (
        (each.step.id, _marked(each.state, each.state), duration(each.seconds) if each.finished else "", each.summary)
        for each in day.other_steps
    )
    yield from _table(("Step", "State", "Took", "Result"), steps)
    exports: _Rows = (
        (
            export.name,
            _marked(export.state, export.note),
            *((at(sent.at), f"{sent.rows:,}", sent.place) if (sent := export.sent) and sent.at else ()),
        )
        for export in day.exports
    )
    yield from _table(("Export", "State", "Sent", "Rows", "To"), exports)
    if day.warnings:
        yield Text("".join(f"\nwarning: {step.id}: {printable(warning)}" for step, warning in day.warnings), "yellow")


def _advice(problem: Problem) -> Iterator[str]:
    yield problem.cause
    if problem.holds_up:
        yield f"Holds up: {', '.join(problem.holds_up)}"
    if problem.remedy:
        yield f"To do: {problem.remedy}"
    if (hold := problem.hold) and hold.change and not hold.accepted:
        yield f"To accept: seamline accept {hold.table}"


def _marked(state: State, words: str) -> Text:
    mark, style = _MARKS[state]
    return Text(f"{mark} {printable(words)}", style)


def _spark(values: Sequence[int]) -> str:
    return "".join(_BARS[value * (len(_BARS) - 1) // max(values)] if value else "·" for value in values)


def _table(headings: Sequence[str], rows: _Rows) -> Iterator[RenderableType]:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right" if heading in _FIGURES else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in row[: len(headings)]))
    if table.rows:
        yield ""
        yield table
