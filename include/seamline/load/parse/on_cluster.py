"""Shares a load's files out among a cluster's tasks, and puts their reports together."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

from seamline.context import Context
from seamline.engine.parts import packed
from seamline.engine.spark.places import Place
from seamline.errors import ConfigError, DataError
from seamline.formats import row_groups_in
from seamline.lake.ledger import Arrival
from seamline.load.parse.chunks import Shown, earliest
from seamline.load.parse.pieces import Job, Piece, Report, parse_pieces
from seamline.stores import Store

Task = list[Piece]

TASK_BYTES = 64 << 20
"""As received."""
_MOST_FILES_A_TASK = 256
_FOOTERS_AT_ONCE = 8


def parse_on_cluster(context: Context, job: Job, arrivals: Sequence[Arrival]) -> Report:
    from seamline.engine.spark.frames import (
        open_cluster,  # Executors import this module, and have no use for the client.
    )

    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        pieces = [piece for each in pool.map(partial(_pieces, context.lake.store, job), arrivals) for piece in each]
    tasks = list(packed(pieces, _weight, TASK_BYTES))
    with open_cluster(context) as cluster:
        parse = partial(_parse_task, cluster.lake, job)

        def run(some: list[Task]) -> list[Report]:
            return list(map(_unless_refused, cluster.gather(some, parse)))

        reports = _settled(tasks, run(tasks), run)
    for task, later in zip(tasks[1:], reports[1:], strict=True):
        groups = task[0].row_groups
        reports[0].add(later, goes_on=bool(groups and groups.start))
    return reports[0]


def _pieces(store: Store, job: Job, arrival: Arrival) -> list[Piece]:
    """gpg vouches only for a whole file, so an encrypted one is never shared."""
    count, groups = arrival.size // TASK_BYTES, 1
    if count > 1 and arrival.courier not in job.access.keys and arrival.courier not in job.streams:
        with suppress(FileNotFoundError), store.open(arrival.landed) as file:
            groups = row_groups_in(file, job.feed.sources[arrival.source].read)
    if (count := min(count, groups)) < 2:
        return [Piece(arrival)]
    return [Piece(arrival, range(*ends)) for ends in pairwise(groups * place // count for place in range(count + 1))]


def _weight(piece: Piece) -> int:
    return TASK_BYTES + 1 if piece.row_groups else piece.arrival.size + TASK_BYTES // _MOST_FILES_A_TASK


def _parse_task(lake: Place, job: Job, task: Task) -> Report | ConfigError | DataError:
    """A refusal is an answer. If it were raised, Spark would try again, and then report whichever came first."""
    with lake.opened() as store:
        try:
            report = parse_pieces(store, job, task)
        except (ConfigError, DataError) as refusal:
            return refusal
        if not report.is_settled:
            history = report.history
            store.delete(part.path for part in (*history.rows, *history.deletes, *history.rejects))
        return report


def _unless_refused(answer: Report | ConfigError | DataError) -> Report:
    if not isinstance(answer, Report):
        raise answer
    return answer


def _settled(tasks: list[Task], reports: list[Report], run: Callable[[list[Task]], list[Report]]) -> list[Report]:
    """Row groups that could not tell 01/02 from 02/01 alone are parsed again, with what their whole file has shown."""
    by_file: defaultdict[Arrival, list[Shown]] = defaultdict(list)
    for (piece, *_), report in zip(tasks, reports, strict=True):
        if piece.row_groups:
            by_file[piece.arrival].append(report.origins[0].shown)
    shown = {arrival: earliest(each) for arrival, each in by_file.items()}
    unsettled = [task[0] for task, report in zip(tasks, reports, strict=True) if not report.is_settled]
    again = iter(run([[replace(piece, shown=shown[piece.arrival])] for piece in unsettled]))
    return [report if report.is_settled else next(again) for report in reports]
