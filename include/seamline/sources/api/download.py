"""Pulls from an HTTP API: builds each request, and follows its pages to the last."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from io import BytesIO
from typing import Any, BinaryIO

from seamline.config.http import map_texts
from seamline.context import counted
from seamline.errors import ConfigError, DataError
from seamline.http import Client, RefusedError, Request
from seamline.http.urls import with_parameters
from seamline.sources.api import ApiCourier, Paging, fill
from seamline.sources.api.pages import Page, Pager, join_pages, lookalike, stated_totals
from seamline.sources.pull import Pull, PullResult
from seamline.sources.pull.watermarks import Watermark, describe_file, wanted_headers

_LARGEST_PAGE_SEARCHED = 4 << 20


def pull_api(courier: ApiCourier, pull: Pull) -> PullResult:
    with closing(Client(courier.url, courier.auth, pull.context.connections, pull.deadline, courier.retries)) as client:
        try:
            return _Download(courier, pull, client).run()
        finally:
            pull.usage.requests, pull.usage.size = client.requests, client.received


class _Download:
    """One pull from an API."""

    def __init__(self, courier: ApiCourier, pull: Pull, client: Client) -> None:
        self._courier, self._pull, self._client = courier, pull, client
        self._reading = pull.input.read if pull.input else courier.read
        self._token_field = courier.incremental.field if courier.incremental else None
        # Even unasked, a Link header is followed: stopping at it would pass off a part as the whole.
        self._pager = Pager(courier.paging or Paging(type="link"))
        self._since: dict[str, Any] = {}
        self._watermark = None
        if incremental := courier.incremental:
            cursor = pull.cursor
            if incremental.column:
                # Rows that tie with the last one may still come, so a number is asked from one less.
                self._watermark = Watermark(incremental.column, incremental.overlap, 1, pull.zone)
                cursor = cursor and self._watermark.since(cursor)
            if (since := cursor or map_texts(incremental.start, lambda text: fill(text, pull.day))) is not None:
                self._since = {incremental.parameter: since}
        self._wanted = wanted_headers(pull, self._reading, self._watermark)

    def run(self) -> PullResult:
        first = self._ask(self._pull.file)
        if self._courier.paging or first.reply.next_link:
            first.require_rows_not_envelope(self._wanted)
            # The first reply came straight into the pull's file, in case it was the only one.
            self._last = Page(first.reply, BytesIO(first.content()), self._reading)
            self._pull.file.seek(0)
            self._pull.file.truncate()
            suffix = join_pages(self._pages(), self._pull.file)
        else:
            self._last, suffix = first, first.suffix
            self._refuse_first_page(first)
        if self._courier.raw or self._courier.pgp:
            return PullResult(suffix, is_empty=not self._last.size)
        found = self._last.field(self._token_field) if self._token_field else None
        token = str(found) if isinstance(found, str) else None
        result = describe_file(self._pull, suffix, self._reading, self._watermark, "`incremental.column`")
        if not self._token_field:
            return result
        if not (token or result.is_empty):
            cause = f"the last reply has no cursor in `{self._token_field}`"
            raise DataError(cause, "Check `incremental.field` against the reply.")
        return replace(result, is_incremental=True, cursor=token or self._pull.cursor)

    def _refuse_first_page(self, page: Page) -> None:
        is_enveloped = self._reading.row_path and page.size < _LARGEST_PAGE_SEARCHED
        field = is_enveloped and lookalike(page.document)
        if field and field != self._token_field:
            cause = f"the reply seems to be only a first page: it has `{field}`"
            raise ConfigError(cause, "Set the courier's `paging`.")
        totals = [*stated_totals(page.reply.headers), *stated_totals(is_enveloped and page.document)]
        if totals and page.size < _LARGEST_PAGE_SEARCHED and not self._courier.pgp and self._pull.input:
            (field, total), rows = max(totals, key=lambda each: each[1]), page.count_rows(self._wanted)
            if 0 < rows < total:
                raise ConfigError(
                    f"the reply seems to be only a first page: it has {counted(rows, 'row')}, and `{field}` says more",
                    f"Set the courier's `paging`, like {{type: page, total: {field}}}. "
                    "If that field counts something else, set `paging: {type: link}`, which asks for no more.",
                )

    def _pages(self) -> Iterator[Page]:
        """The pages that have rows, from the one in hand to the end. If none has any, the last stands for them."""
        while True:
            rows = self._last.count_rows(self._wanted)
            self._pull.usage.rows += rows
            has_more = self._pager.turn(self._last, rows)
            if rows or not (has_more or self._pull.usage.rows):
                yield self._last
            if not has_more:
                return
            self._last = self._ask_further()

    def _ask_further(self) -> Page:
        try:
            return self._ask(BytesIO())
        except RefusedError as refusal:
            if refusal.status in (401, 403):
                raise
            # Some APIs end this way, but so does an expired cursor, so the pull cannot be taken for whole.
            raise DataError(
                f"{refusal.cause} for a page after the first, so nothing was landed",
                "If that is how this API ends, set `paging.total` or `paging.has_more`, or follow its links.",
            ) from None

    def _ask(self, into: BinaryIO) -> Page:
        request = request_for(self._courier, self._pull.day, self._since | self._pager.parameters, self._pager.link)
        reply = self._client.send(request, into)
        if reply.status == 202:
            raise DataError("the API answered 202 Accepted, with no rows yet", "Give the `url` of the finished export.")
        if reply.status == 206 and not self._courier.paging and not reply.next_link:
            raise DataError("the API answered 206 Partial Content", "Set the courier's `paging`.")
        return Page(reply, into, self._reading)


def request_for(courier: ApiCourier, day: datetime, values: Mapping[str, Any], link: str | None = None) -> Request:
    """A page's request. Each of `values` goes in the body if that has its name, or else in the query."""
    url, parameters, headers, body = map_texts(
        [courier.url, courier.parameters, courier.headers, courier.body], lambda text: fill(text, day)
    )
    parameters |= {name: value for name, value in values.items() if not _put(body, name.split("."), value)}
    if isinstance(body, dict | list):
        body = json.dumps(body)
        if "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
    content = None if body is None else body.encode()
    return Request(courier.method, link or with_parameters(url, parameters), headers, content)


def _put(node: Any, keys: list[str], value: Any) -> bool:
    if not isinstance(node, dict) or keys[0] not in node:
        return False
    if len(keys) > 1:
        return _put(node[keys[0]], keys[1:], value)
    node[keys[0]] = value
    return True
