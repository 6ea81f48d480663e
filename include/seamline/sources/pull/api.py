"""Pulls from an HTTP API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from seamline.config.apis import ApiCourier, Paging, fill, map_texts
from seamline.errors import ConfigError, DataError
from seamline.http import Client
from seamline.sources.pull.asking import request_for
from seamline.sources.pull.job import Job, Pulled
from seamline.sources.pull.pages import Book, Page
from seamline.sources.pull.paging import Pager, lookalike
from seamline.sources.pull.tally import Tally
from seamline.sources.pull.watermarks import Watermark

_LARGEST_PAGE_SEARCHED = 4 << 20


def pull(courier: ApiCourier, job: Job) -> Pulled:
    with closing(Client(courier.url, courier.auth, job.context.connections, job.deadline, courier.retries)) as client:
        try:
            return _Download(courier, job, client).run()
        finally:
            job.usage.requests, job.usage.size = client.requests, client.received


class _Download:
    def __init__(self, courier: ApiCourier, job: Job, client: Client) -> None:
        self._courier, self._job, self._client = courier, job, client
        self._reading = job.source.read if job.source else courier.read
        limit = 1 if self._reading.header is False else None
        self._wanted = [header for headers in job.headers.values() for header in headers[:limit]]
        self._since: dict[str, Any] = {}
        watermark = None
        if incremental := courier.incremental:
            cursor = job.cursor
            if incremental.column:
                # Rows that tie with the last one may still come, so a number is asked from one less.
                watermark = Watermark(incremental.column, incremental.overlap, 1, job.zone)
                cursor = cursor and watermark.since(cursor)
            if (since := cursor or map_texts(incremental.start, lambda text: fill(text, job.day))) is not None:
                self._since = {incremental.parameter: since}
        self._tally = Tally(watermark, job.cursor)

    def run(self) -> Pulled:
        # Even unasked, a Link header is followed: stopping at it would pass off a part as the whole.
        pager = Pager(self._courier.paging or Paging(type="link"))
        page = self._ask(pager, self._job.file)
        if self._courier.paging or page.reply.next_link:
            return self._read_pages(pager, page)
        if self._courier.raw or self._courier.pgp:
            return Pulled(page.suffix, is_empty=not page.size)
        self._refuse_first_page(page)
        self._count(page)
        return self._finish(page.suffix, page)

    def _refuse_first_page(self, page: Page) -> None:
        is_enveloped = self._reading.row_path and page.size < _LARGEST_PAGE_SEARCHED
        field = is_enveloped and lookalike(page.document)
        if field and field != (self._courier.incremental and self._courier.incremental.field):
            raise ConfigError(
                f"the reply seems to be only a first page: it has `{field}`", "Set the courier's `paging`."
            )

    def _read_pages(self, pager: Pager, first: Page) -> Pulled:
        with self._moved_aside(first) as page:
            page.require_rows_not_envelope(self._wanted)
            book: Book | None = None
            while True:
                rows, fingerprint = self._count(page)
                has_more = pager.turn(page, rows, fingerprint)
                if rows or not (book or has_more):
                    book = book or Book(self._job.file, page)
                    book.add(page)
                if book and not has_more:
                    book.close()
                    return self._finish(book.suffix, page)
                page = self._ask(pager, page.body)

    @contextmanager
    def _moved_aside(self, page: Page) -> Iterator[Page]:
        """The first reply came straight into the pull's file, in case it was the only one."""
        with TemporaryFile() as spool:
            spool.write(page.content())
            page.body.seek(0)
            page.body.truncate()
            yield Page(page.reply, spool, self._reading)

    def _ask(self, pager: Pager, into: BinaryIO) -> Page:
        request = request_for(self._courier, self._job.day, self._since | pager.parameters, pager.link)
        reply = self._client.send(request, into)
        if reply.status == 202:
            raise DataError("the API answered 202 Accepted, with no rows yet", "Give the `url` of the finished export.")
        if reply.status == 206 and not self._courier.paging and not reply.next_link:
            raise DataError("the API answered 206 Partial Content", "Set the courier's `paging`.")
        return Page(reply, into, self._reading)

    def _count(self, page: Page) -> tuple[int, int]:
        """The page's rows and fingerprint."""
        tally = self._tally
        rows, fingerprint = tally.rows, tally.fingerprint
        for each in page.rows(self._wanted):
            tally.add(each.batch, each.bad)
        self._job.usage.rows = tally.rows
        return tally.rows - rows, tally.fingerprint - fingerprint

    def _finish(self, suffix: str, last: Page) -> Pulled:
        self._tally.require_marks()
        pulled = self._tally.result(suffix)
        if not (field := self._courier.incremental and self._courier.incremental.field):
            return pulled
        if isinstance(token := last.field(field), str) and token:
            return replace(pulled, is_incremental=True, cursor=str(token))
        if pulled.is_empty:
            return replace(pulled, is_incremental=True, cursor=self._job.cursor)
        raise DataError(f"the last reply has no cursor in `{field}`", "Check `incremental.field` against the reply.")
