"""Delivers rows to an HTTP endpoint, as they are or as Segment's identify calls."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from io import BytesIO
from urllib.parse import quote

import polars as pl
import xxhash

from seamline.config.apis import Auth
from seamline.config.services import Http, Segment
from seamline.connections import Connections
from seamline.context import Context
from seamline.deadline import Deadline
from seamline.engine import Frames
from seamline.errors import ConfigError, DataError
from seamline.export.batches import Batch, BatchSender
from seamline.export.cells import as_text
from seamline.export.history.records import Records, fingerprint
from seamline.export.select import Outgoing
from seamline.export.text import Ndjson
from seamline.http import Client, RefusedError, Request
from seamline.http.failures import host_of

_RETRIES = 8
_SEGMENT_CALL_BYTES, _SEGMENT_BATCH_BYTES, _SEGMENT_BATCH_CALLS = 32_000, 500_000, 2500
_SEGMENT_TIMEOUT = timedelta(minutes=15)
_CALL = b'{"type":"identify","messageId":"%b",%b'
_CALL_OVERHEAD = len(_CALL % (b"0" * 32, b""))
# The person did nothing just now, so tools must not count this as a visit.
_BATCH = b'{"context":{"active":false,"library":{"name":"seamline"}},"batch":[%b]}'


class _Endpoint:
    def __init__(self, url: str, auth: Auth | None, connections: Connections, timeout: timedelta) -> None:
        self._url, self._timeout = url, timeout
        self._client = Client(url, auth, connections, Deadline(timeout), _RETRIES)

    def close(self) -> None:
        self._client.close()

    def post(self, headers: dict[str, str], body: bytes) -> None:
        self._client.deadline = Deadline(self._timeout)
        try:
            self._client.send(Request("POST", self._url, headers, body, follows_redirects=False), BytesIO())
        except RefusedError as refusal:
            if refusal.status < 400:
                refusal.remedy = "Rows never follow a redirect. Set `url` to the endpoint's final address."
            elif refusal.status in (401, 403):
                refusal.remedy = "Check the credentials in the destination's connection."
            elif refusal.status == 413:
                refusal.remedy = "Lower the destination's `rows` or `megabytes`."
            raise


def _json_rows(frame: pl.DataFrame, table: str, most_bytes: int, remedy: str) -> list[bytes]:
    rows = b"".join(Ndjson().lines(frame).pieces).split(b"\n")[:-1]
    if max(map(len, rows), default=0) > most_bytes:
        raise DataError(f"a row of `{table}` is over the {most_bytes:,} bytes that can be sent", remedy)
    return rows


class HttpSender(BatchSender):
    """One batch at a time, in order, since a change may be a removal and then an addition."""

    def __init__(
        self, context: Context, name: str, number: int, settings: Http, records: Records, stack: ExitStack
    ) -> None:
        super().__init__(context, name, records, stack)
        self.most_items, self.most_bytes = settings.rows, round(settings.megabytes * 1_000_000) - 1
        self.place = host_of(settings.url)
        self._settings = settings
        self._delivery = (context.project.name, name, context.day, number)
        endpoint = _Endpoint(settings.url, settings.auth, context.connections, settings.timeout)
        self._endpoint = stack.enter_context(closing(endpoint))

    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        remedy = "Raise the destination's `megabytes`, or send fewer `columns`."
        return (_json_rows(frame, outgoing.table, self.most_bytes - 1, remedy) for frame in frames)

    def post(self, batch: Batch) -> None:
        is_array = self._settings.format == "json"
        headers = {
            "Content-Type": "application/json" if is_array else "application/x-ndjson",
            "Idempotency-Key": fingerprint(self._delivery, batch.digest),
            "X-Seamline-Table": quote(batch.target),
        }
        body = b"[%b]" % batch.lines.replace(b"\n", b",") if is_array else batch.lines + b"\n"
        self._endpoint.post(headers | self._settings.headers, body)


class SegmentSender(BatchSender):
    """A row's key says who it is about, and its other columns are traits. A null clears a trait."""

    most_items = _SEGMENT_BATCH_CALLS
    most_bytes = _SEGMENT_BATCH_BYTES - len(_BATCH) - _SEGMENT_BATCH_CALLS * _CALL_OVERHEAD

    def __init__(
        self, context: Context, name: str, number: int, settings: Segment, records: Records, stack: ExitStack
    ) -> None:
        super().__init__(context, name, records, stack)
        self.place = host_of(settings.url)
        self._delivery = fingerprint(context.project.name, name, context.day, number).encode()
        login, password = context.connections.login(settings.connection)
        if not (write_key := (password or login).strip()):
            raise ConfigError(f"the connection `{settings.connection}` holds no write key", "Put it in its password.")
        authorization = f"Basic {b64encode(f'{write_key}:'.encode()).decode()}"
        self._headers = {"Content-Type": "application/json", "Authorization": authorization}
        endpoint = _Endpoint(settings.url, None, context.connections, _SEGMENT_TIMEOUT)
        self._endpoint = stack.enter_context(closing(endpoint))

    def encode(self, outgoing: Outgoing, frames: Frames) -> Iterator[list[bytes]]:
        (key,) = self.key_of(outgoing)
        who = "anonymousId" if key.lower().replace("_", "") == "anonymousid" else "userId"
        names = [name for name in outgoing.columns if name != key]
        traits = pl.struct(
            pl.when(outgoing.is_present).then(_as_trait(name, outgoing.empty)).alias(name) for name in names
        )
        # Segment answers 200 for a call that is too large, and drops it.
        most_bytes = _SEGMENT_CALL_BYTES - _CALL_OVERHEAD - len(_BATCH)
        for frame in frames:
            calls = frame.select(as_text(frame[key]).alias(who), traits=traits)
            yield _json_rows(calls, outgoing.table, most_bytes, "Shorten it in a query, or send fewer `columns`.")

    def post(self, batch: Batch) -> None:
        calls = (_CALL % (xxhash.xxh3_128_hexdigest(self._delivery + item).encode(), item[1:]) for item in batch.items)
        self._endpoint.post(self._headers, _BATCH % b",".join(calls))


def _as_trait(name: str, empty: pl.DataFrame) -> pl.Expr:
    """Segment's tools compare and add only numbers."""
    return pl.col(name).cast(pl.Float64) if empty.schema[name].is_decimal() else pl.col(name)
