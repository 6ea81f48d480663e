"""Makes one pull within its time, and records it whether or not it succeeds."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module
from tempfile import TemporaryFile

from seamline.config.courier_base import PullCourier
from seamline.config.templates import render
from seamline.context import Context
from seamline.deadline import Deadline
from seamline.errors import SeamlineError
from seamline.sources.pull.history import PullRecord, definition_of, write_record
from seamline.sources.pull.job import Job, Pulled, Usage


class Pull:
    def __init__(self, context: Context, name: str, feed: str = "") -> None:
        courier = context.project.couriers[name]
        assert isinstance(courier, PullCourier)
        self.courier = courier
        self.usage = Usage()
        self._context, self._name, self._feed = context, name, feed
        self._started = datetime.now(UTC)

    @contextmanager
    def download(self, cursor: str | None = None) -> Iterator[tuple[Pulled, Job]]:
        """The job's file is whole and rewound."""
        context, feed = self._context, self._context.project.feeds.get(self._feed)
        source = next(each for each in feed.sources if each.courier == self._name) if feed else None
        with TemporaryFile() as file:
            job = Job(
                context, file, Deadline(context.timeout or self.courier.timeout), self.usage, feed, source, cursor
            )
            try:
                pulled: Pulled = import_module(f"{__package__}.{self.courier.kind}").pull(self.courier, job)
            except SeamlineError as error:
                self._record(error.cause)
                error.locate(file=f"courier `{self._name}`")
                raise
            self._record()
            file.seek(0)
            yield pulled, job

    def folder(self, suffix: str) -> str:
        """Where under landed/ the pull goes."""
        epoch, file_type = str(int(self._started.timestamp())), f"{suffix or '.data'}.".split(".")[1]
        values = {"epoch": epoch, "file_type": file_type}
        return render(self.courier.landing or self._feed or self._name, {"day": self._context.now, **values})

    def _record(self, error: str = "") -> None:
        context, usage = self._context, self.usage
        seconds, rates = (datetime.now(UTC) - self._started).total_seconds(), context.project.rates
        record = PullRecord(
            started=self._started,
            day=context.day,
            feed=self._feed,
            definition=definition_of(self.courier, context.lake),
            requests=usage.requests,
            bytes=usage.size,
            rows=usage.rows,
            seconds=round(seconds, 3),
            cost=rates.cost(usage.requests, usage.size, seconds),
            currency=rates.currency,
            error=error,
        )
        write_record(context.lake, self._name, record)
