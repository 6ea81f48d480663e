"""Pulls from an HTTP API."""

from contextlib import closing
from dataclasses import replace
from io import BytesIO
from typing import Any, BinaryIO

from seamline.config.apis import ApiCourier, Paging, fill, map_texts
from seamline.context import counted
from seamline.errors import ConfigError, DataError
from seamline.http import Client, RefusedError
from seamline.sources.pull.asking import request_for
from seamline.sources.pull.job import Job, Pulled
from seamline.sources.pull.pages import Book, Page, read_rows
from seamline.sources.pull.paging import Pager, lookalike, stated_totals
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
        self._token_field = courier.incremental.field if courier.incremental else None
        self._since: dict[str, Any] = {}
        watermark = None
        if incremental := courier.incremental:
            cursor = job.cursor
            if incremental.column:
                # Rows that tie with the last one may still come, so a number is asked from one less.
                watermark = Watermark(incremental.column, incremental.overlap, 1, job.zone)
                cursor = cursor and watermark.since(cursor)
                if self._reading.header is not False:  # A nested field is read only if it is asked for.
                    self._wanted.append(incremental.column)
            if (since := cursor or map_texts(incremental.start, lambda text: fill(text, job.day))) is not None:
                self._since = {incremental.parameter: since}
        self._tally = Tally(watermark, job.cursor)

    def run(self) -> Pulled:
        # Even unasked, a Link header is followed: stopping at it would pass off a part as the whole.
        pager = Pager(self._courier.paging or Paging(type="link"))
        last = self._ask(pager, self._job.file)
        if self._courier.paging or last.reply.next_link:
            suffix, last = self._join_pages(pager, last)
        else:
            suffix = last.suffix
            self._refuse_first_page(last)
        if self._courier.raw or self._courier.pgp:
            return Pulled(suffix, is_empty=not last.size)
        token = self._token(last)
        for rows in read_rows(self._job.file, suffix, self._reading, self._wanted):
            self._tally.add(rows.batch, rows.bad)
        self._job.usage.rows = self._tally.rows
        self._tally.require_marks()
        pulled = self._tally.result(suffix)
        if not self._token_field:
            return pulled
        if not (token or pulled.is_empty):
            cause = f"the last reply has no cursor in `{self._token_field}`"
            raise DataError(cause, "Check `incremental.field` against the reply.")
        return replace(pulled, is_incremental=True, cursor=token or self._job.cursor)

    def _token(self, last: Page) -> str | None:
        token = last.field(self._token_field) if self._token_field else None
        return str(token) if isinstance(token, str) else None

    def _refuse_first_page(self, page: Page) -> None:
        is_enveloped = self._reading.row_path and page.size < _LARGEST_PAGE_SEARCHED
        field = is_enveloped and lookalike(page.document)
        if field and field != self._token_field:
            raise ConfigError(
                f"the reply seems to be only a first page: it has `{field}`", "Set the courier's `paging`."
            )
        totals = [*stated_totals(page.reply.headers), *stated_totals(is_enveloped and page.document)]
        if totals and page.size < _LARGEST_PAGE_SEARCHED and not self._courier.pgp and self._job.source:
            (field, total), rows = max(totals, key=lambda each: each[1]), page.count_rows(self._wanted)
            if 0 < rows < total:
                raise ConfigError(
                    f"the reply seems to be only a first page: it has {counted(rows, 'row')}, and `{field}` says more",
                    f"Set the courier's `paging`, like {{type: page, total: {field}}}. "
                    "If that field counts something else, set `paging: {type: link}`, which asks for no more.",
                )

    def _join_pages(self, pager: Pager, first: Page) -> tuple[str, Page]:
        """The file's ending, and the last page."""
        first.require_rows_not_envelope(self._wanted)
        # The first reply came straight into the pull's file, in case it was the only one.
        page = Page(first.reply, BytesIO(first.content()), self._reading)
        self._job.file.seek(0)
        self._job.file.truncate()
        book: Book | None = None
        while True:
            rows = page.count_rows(self._wanted)
            self._job.usage.rows += rows
            has_more = pager.turn(page, rows)
            if rows or not (book or has_more):
                book = book or Book(self._job.file, page)
                book.add(page)
            if book and not has_more:
                book.close()
                return book.suffix, page
            page = self._ask_further(pager)

    def _ask_further(self, pager: Pager) -> Page:
        try:
            return self._ask(pager, BytesIO())
        except RefusedError as refusal:
            if refusal.status in (401, 403):
                raise
            # Some APIs end this way, but so does a cursor that has expired. Nor is it a source with nothing to give.
            raise DataError(
                f"{refusal.cause} for a page after the first, so nothing was landed",
                "If that is how this API ends, set `paging.total` or `paging.has_more`, or follow its links.",
            ) from None

    def _ask(self, pager: Pager, into: BinaryIO) -> Page:
        request = request_for(self._courier, self._job.day, self._since | pager.parameters, pager.link)
        reply = self._client.send(request, into)
        if reply.status == 202:
            raise DataError("the API answered 202 Accepted, with no rows yet", "Give the `url` of the finished export.")
        if reply.status == 206 and not self._courier.paging and not reply.next_link:
            raise DataError("the API answered 206 Partial Content", "Set the courier's `paging`.")
        return Page(reply, into, self._reading)
