"""The results as Markdown, worst ratio first."""

from groups.bench import SIZES, SMALL, TENFOLD, USUAL, Result

_HEADINGS = ("Feature", "Beside", "Usual size", *SIZES, "Time grows", "Memory")
_LEGEND = """
Each cell is Seamline's time, and in brackets that time as a multiple of the baseline's. Rows are ordered by the worse
of the usual and the tenfold ratio. Growth and memory are from the usual size to tenfold. A feature marked * and its
baseline are calls in a warm process; other commands are whole processes."""


def table(results: list[Result], clock: str) -> str:
    rows = [_cells(result, clock) for result in sorted(results, key=lambda result: -_worst_ratio(result, clock))]
    rule = ["---"] * 3 + ["--:"] * (len(_HEADINGS) - 3)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (_HEADINGS, rule, *rows)) + _LEGEND


def _ratio(result: Result, size: str, clock: str) -> float:
    ours, theirs = result.pairs[size]
    return getattr(ours, clock) / max(getattr(theirs, clock), 1e-6) if theirs else 0


def _worst_ratio(result: Result, clock: str) -> float:
    return max((_ratio(result, size, clock) for size in result.pairs if size != SMALL), default=0)


def _cells(result: Result, clock: str) -> list[str]:
    times = dict.fromkeys(SIZES, "")
    for size, (ours, theirs) in result.pairs.items():
        times[size] = _duration(getattr(ours, clock)) + (f" ({_ratio(result, size, clock):.1f}x)" if theirs else "")
    usual, tenfold = (result.pairs.get(size, [None])[0] for size in (USUAL, TENFOLD))
    growth = f"{getattr(tenfold, clock) / max(getattr(usual, clock), 1e-6):.1f}x" if usual and tenfold else ""
    memory = " to ".join(f"{timing.megabytes:,.0f}" for timing in (usual, tenfold) if timing and timing.megabytes)
    return [result.feature, result.beside, result.usual, *times.values(), growth, memory and f"{memory} MB"]


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.2f} s"
