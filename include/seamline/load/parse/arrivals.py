"""Parses a feed's arrivals as one load: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from seamline.context import Context
from seamline.errors import RejectsError
from seamline.formats import header_key
from seamline.lake.erasures import Suppression, overtaken
from seamline.lake.history import History
from seamline.lake.ledger import Arrival, Ledger, Parsed, read_ledger
from seamline.lake.refusals import Refusal, first_rejects, refusal_path, save_refusal
from seamline.load.parse.chunks import Origin
from seamline.load.parse.files import Access, located
from seamline.load.parse.pieces import Job, Piece, Report, parse_pieces
from seamline.load.parse.segment import binding_for
from seamline.load.parse.verdict import check_bad_rows, check_settled, listed_reasons, remarks
from seamline.privacy.filter import Sieve, roles_of


def parse_arrivals(
    context: Context, feed_name: str, arrivals: Sequence[Arrival], load_id: int, suppression: Suppression
) -> History:
    """Write the arrivals' typed rows, delete markers and rejects. If any file fails, none of them are kept."""
    project, store = context.project, context.lake.store
    feed = project.feeds[feed_name]
    job = Job(
        feed,
        zone=feed.timezone or project.timezone,
        folder=f"{feed_name}/{load_id}",
        access=Access.of(context, arrivals),
        streams={name for name, courier in project.couriers.items() if courier.kind == "stream"},
        sieve=Sieve(suppression, roles_of(project, feed_name)) if suppression else None,
        ledger=Ledger.of(context.lake.table(feed_name)) if suppression else Ledger(),
    )
    try:
        report = _parse(context, job, arrivals)
        _Judge(context, feed_name, job, load_id).close(arrivals, report)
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


def _parse(context: Context, job: Job, arrivals: Sequence[Arrival]) -> Report:
    if context.project.on_cluster:
        from seamline.load.parse.on_cluster import parse_on_cluster

        return parse_on_cluster(context, job, arrivals)
    return parse_pieces(context.lake.store, job, [Piece(arrival) for arrival in arrivals])


def _left_out_before(context: Context, feed_name: str) -> set[str]:
    deliveries = read_ledger(context.lake.table(feed_name))
    return {header_key(name) for delivery in deliveries for name in delivery.parsed.new_columns}


class _Judge:
    """Completes each file's `Parsed` from what its origins showed, or refuses the file."""

    def __init__(self, context: Context, feed_name: str, job: Job, load_id: int) -> None:
        self._context, self._feed_name, self._job, self._load_id = context, feed_name, job, load_id
        self._sources = job.feed.sources
        self._bindings = [binding_for(job.feed, source) for source in self._sources]
        self._left_out_before = cache(lambda: _left_out_before(context, feed_name))

    def close(self, arrivals: Sequence[Arrival], report: Report) -> None:
        files = report.history.files
        _warn_once(files)
        by_file: defaultdict[int, Counter[tuple[str | None, str]]] = defaultdict(Counter)
        for origin in report.origins:
            with located("parse", origin.name):
                self._close_origin(origin, files[origin.index])
            by_file[origin.index] += origin.reasons
        for index, (arrival, parsed) in enumerate(zip(arrivals, files, strict=True)):
            if arrival.courier not in self._job.streams:
                with located("parse", arrival.path):
                    self._check_bad_rows(arrival, parsed.read, by_file[index], report.history)
            elif parsed.rejected:
                reasons = listed_reasons(by_file[index])
                parsed.warnings.append(f"{parsed.rejected:,} of {parsed.read:,} events were rejected. {reasons}")
            report.suppressed.enter(arrival.id, parsed)

    def _check_bad_rows(
        self, arrival: Arrival, read: int, reasons: Counter[tuple[str | None, str]], history: History
    ) -> None:
        try:
            check_bad_rows(reasons, read, self._job.feed.max_bad_rows)
        except RejectsError:
            store, counts = self._context.lake.store, [(*reason, count) for reason, count in reasons.most_common()]
            refusal = Refusal(
                self._load_id, arrival.id, read, counts, first_rejects(store, history.rejects, arrival.id)
            )
            save_refusal(store, self._feed_name, self._context.day, refusal)
            raise

    def _close_origin(self, origin: Origin, parsed: Parsed) -> None:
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
        for name, column in self._job.feed.columns.items() if origin.shown else ():
            check_settled(name, column, origin.shown)
            parsed.warnings += (f"{origin.name}: {each}" for each in remarks(name, origin.shown, self._job.zone))


def _warn_once(files: Sequence[Parsed]) -> None:
    """Every task that opens a key has warned that it expires."""
    said: set[str] = set()
    for parsed in files:
        parsed.warnings = [warning for warning in parsed.warnings if warning not in said]
        said.update(parsed.warnings)
