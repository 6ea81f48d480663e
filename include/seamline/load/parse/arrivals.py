"""Parses a feed's arrivals as one load, all of them or none, and checks each file once it has ended."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache

from seamline.config.columns import Column
from seamline.context import Context, counted
from seamline.errors import DataError, RejectsError
from seamline.formats import header_key
from seamline.lake.erasures import Suppression, overtaken
from seamline.lake.history import History, Refusal, first_rejects, refusal_path, save_refusal
from seamline.lake.ledger import Arrival, Ledger, Parsed, read_ledger
from seamline.load.parse.cells import UNSETTLED
from seamline.load.parse.chunks import FirstRows, Origin
from seamline.load.parse.files import Access, located
from seamline.load.parse.moments import DAY_FIRST, MONTH_FIRST, REMARKS
from seamline.load.parse.segment import binding_for
from seamline.load.parse.sorting import UNDATED_DELETE
from seamline.load.parse.tasks import ParseJob, ParseReport, parse_files
from seamline.privacy.filter import ErasureFilter, roles_of

_SET_ORDER = "Set the column's `format` to dd/MM/yyyy or MM/dd/yyyy."
_REASONS_SHOWN = 6
_REMARKS_SHOWN = 10


def parse_arrivals(
    context: Context, feed_name: str, arrivals: Sequence[Arrival], load_id: int, suppression: Suppression
) -> History:
    """Write the arrivals' typed rows, delete markers and rejects. If any file fails, none of them are kept."""
    project, store = context.project, context.lake.store
    feed = project.feeds[feed_name]
    job = ParseJob(
        feed,
        zone=feed.timezone or project.timezone,
        folder=f"{feed_name}/{load_id}",
        access=Access.of(context, arrivals),
        streams={name for name, courier in project.couriers.items() if not courier.can_resend},
        erasures=ErasureFilter(suppression, roles_of(project, feed_name)) if suppression else None,
        ledger=Ledger.of(context.lake.table(feed_name)) if suppression else Ledger(),
    )
    try:
        report = parse_files(context, job, arrivals)
        _FileChecks(context, feed_name, job, load_id).check(arrivals, report)
        if Suppression.of(context.lake).version != suppression.version:
            raise overtaken()
    except BaseException:
        for kind in ("history", "rejects"):
            store.delete_folder(f"{kind}/{job.folder}")
        # An erasure that began before a refused file's rows were noted may have missed them.
        if Suppression.of(context.lake).version != suppression.version:
            store.delete([refusal_path(feed_name, context.day)])
        raise
    return report.history


def _left_out_before(context: Context, feed_name: str) -> set[str]:
    """The undeclared headers that the feed's earlier files had."""
    deliveries = read_ledger(context.lake.table(feed_name))
    return {header_key(name) for delivery in deliveries for name in delivery.parsed.new_columns}


class _FileChecks:
    """Checks each file's headers, ambiguous values and bad rows, and completes its `Parsed`."""

    def __init__(self, context: Context, feed_name: str, job: ParseJob, load_id: int) -> None:
        self._context, self._feed_name, self._job, self._load_id = context, feed_name, job, load_id
        self._sources = job.feed.sources
        self._bindings = [binding_for(job.feed, source) for source in self._sources]
        self._left_out_before = cache(lambda: _left_out_before(context, feed_name))

    def check(self, arrivals: Sequence[Arrival], report: ParseReport) -> None:
        files = report.history.files
        _warn_once(files)
        by_file: defaultdict[int, Counter[tuple[str | None, str]]] = defaultdict(Counter)
        for origin in report.origins:
            with located("parse", origin.name):
                self._check_origin(origin, files[origin.index])
            by_file[origin.index] += origin.reasons
        for index, (arrival, parsed) in enumerate(zip(arrivals, files, strict=True)):
            if arrival.courier not in self._job.streams:
                with located("parse", arrival.path):
                    self._check_bad_rows(arrival, parsed.read, by_file[index], report.history)
            elif parsed.rejected:
                reasons = _listed_reasons(by_file[index])
                parsed.warnings.append(f"{parsed.rejected:,} of {parsed.read:,} events were rejected. {reasons}")
            report.suppressed.enter(arrival.id, parsed)

    def _check_bad_rows(
        self, arrival: Arrival, read: int, reasons: Counter[tuple[str | None, str]], history: History
    ) -> None:
        try:
            _check_max_bad_rows(reasons, read, self._job.feed.max_bad_rows)
        except RejectsError:
            store, counts = self._context.lake.store, [(*reason, count) for reason, count in reasons.most_common()]
            refusal = Refusal(
                self._load_id, arrival.id, read, counts, first_rejects(store, history.rejects, arrival.id)
            )
            save_refusal(store, self._feed_name, self._context.day, refusal)
            raise

    def _check_origin(self, origin: Origin, parsed: Parsed) -> None:
        binding, rejected, deleted = self._bindings[origin.arrival.source], origin.reasons.total(), origin.deleted
        parsed.read += origin.read
        parsed.rejected += rejected
        if origin.arrival.courier in self._job.streams and not origin.is_recalled:
            parsed.new_columns = binding.undeclared(origin.headers)
        # A file of records that has none, or only broken ones, shows no columns.
        elif (origin.headers or origin.read > rejected) and not origin.is_recalled:
            can_delete = bool(self._sources[origin.arrival.source].delete)
            only_deletes = can_delete and deleted + rejected == origin.read and (deleted > 0 or not rejected)
            absent = binding.check(origin.headers, self._left_out_before, only_deletes=only_deletes)
            parsed.absent_columns = list(dict.fromkeys((*parsed.absent_columns, *absent)))
            parsed.new_columns = list(dict.fromkeys((*parsed.new_columns, *binding.undeclared(origin.headers))))
        if not origin.findings:
            return
        for name, column in self._job.feed.columns.items():
            _check_settled(name, column, origin.findings)
            parsed.warnings += (f"{origin.name}: {each}" for each in _remarks(name, origin.findings, self._job.zone))


def _warn_once(files: Sequence[Parsed]) -> None:
    """Drop repeated warnings, such as each task's that a key is about to expire."""
    said: set[str] = set()
    for parsed in files:
        parsed.warnings = [warning for warning in parsed.warnings if warning not in said]
        said.update(parsed.warnings)


def _check_settled(name: str, column: Column, findings: FirstRows) -> None:
    """Refuse a file that never shows which way a column's dates or numbers are to be read."""
    day_first, month_first, open_row = (findings.get((name, each)) for each in (DAY_FIRST, MONTH_FIRST, UNSETTLED))
    if day_first and month_first:
        raise DataError(
            f"`{name}` has dates with the day first (row {day_first}) and with the month first (row {month_first})",
            f"{_SET_ORDER} Dates that cannot be read that way are then rejected.",
        )
    if open_row and column.kind in ("date", "datetime"):
        raise DataError(
            f"`{name}` has ambiguous dates (first in row {open_row}): none shows whether day or month comes first",
            _SET_ORDER,
        )
    if open_row:
        raise DataError(
            f"`{name}` has ambiguous numbers (first in row {open_row}): "
            "none shows whether the mark before three digits is a decimal mark or groups thousands",
            'Set the column\'s `decimal_mark` to "." or ",".',
        )


def _remarks(name: str, findings: FirstRows, zone: str) -> Iterator[str]:
    for remark in (*REMARKS, UNDATED_DELETE):
        if row := findings.get((name, remark)):
            yield f"`{name}` {remark.format(zone=zone)} (first in row {row})"


def _check_max_bad_rows(reasons: Mapping[tuple[str | None, str], int], read: int, limit: float) -> None:
    rejected = sum(reasons.values())
    # As a float, 29% of 100 rows is less than 29.
    if rejected <= Fraction(limit).limit_denominator(10**9) * read:
        return
    raise RejectsError(
        f"{rejected:,} of {read:,} rows are bad, which is over `max_bad_rows` ({limit * 100:g}%), so nothing loaded. "
        + _listed_reasons(reasons),
        "Correct the file or the feed's columns, or raise `max_bad_rows`.",
    )


def _listed_reasons(reasons: Mapping[tuple[str | None, str], int]) -> str:
    commonest = Counter(reasons).most_common(_REASONS_SHOWN)
    counts = [f"`{column}` {why}: {count:,}" if column else f"{why}: {count:,}" for (column, why), count in commonest]
    if others := sum(reasons.values()) - sum(count for _, count in commonest):
        counts.append(f"other reasons: {others:,}")
    return "; ".join(counts)


def warnings_of(feed: str, files: Sequence[Parsed]) -> list[str]:
    """The warnings to show for a load's files."""
    warnings = []
    if new := dict.fromkeys(name for file in files for name in file.new_columns):
        warnings.append(f"columns left out, because the feed `{feed}` does not declare them: {', '.join(new)}")
    if absent := Counter(name for file in files for name in file.absent_columns):
        listed = ", ".join(f"{name} ({counted(count, 'file')})" for name, count in absent.items())
        warnings.append(f"columns of the feed `{feed}` left null, because files lack them: {listed}")
    others = [warning for file in files for warning in file.warnings]
    if len(others) > _REMARKS_SHOWN:
        others[_REMARKS_SHOWN:] = [f"and {counted(len(others) - _REMARKS_SHOWN, 'more warning')}"]
    return warnings + others
