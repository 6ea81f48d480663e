"""Posts rows to Segment as identify calls."""

from base64 import b64encode
from datetime import timedelta

import polars as pl
import polars.selectors as cs
import xxhash

from seamline.destinations.batches import BatchSender, EncodedBatch
from seamline.destinations.cells import as_text
from seamline.destinations.http.sender import Endpoint
from seamline.destinations.segment import SegmentSettings
from seamline.destinations.sending import ExportRun, Outgoing, fingerprint
from seamline.errors import ConfigError
from seamline.http.failures import host_of

CALL_BYTES, BATCH_BYTES, BATCH_CALLS = 32_000, 500_000, 2500
_TIMEOUT = timedelta(minutes=15)
_CALL = b'{"type":"identify","messageId":"%b",%b'
_CALL_OVERHEAD = len(_CALL % (b"0" * 32, b""))
# The person did nothing just now, so tools must not count this as a visit.
_BATCH = b'{"context":{"active":false,"library":{"name":"seamline"}},"batch":[%b]}'


class SegmentSender(BatchSender[SegmentSettings]):
    """A row's key says who it is about, and its other columns are traits. A null clears a trait."""

    most_items = BATCH_CALLS
    most_bytes = BATCH_BYTES - len(_BATCH) - BATCH_CALLS * _CALL_OVERHEAD

    def __init__(self, run: ExportRun, settings: SegmentSettings) -> None:
        super().__init__(run, settings)
        segment = settings.segment
        self.place = host_of(segment.url)
        login, password = run.context.connections.login(segment.connection)
        if not (write_key := (password or login).strip()):
            raise ConfigError(f"the connection `{segment.connection}` holds no write key", "Put it in its password.")
        authorization = f"Basic {b64encode(f'{write_key}:'.encode()).decode()}"
        self._headers = {"Content-Type": "application/json", "Authorization": authorization}
        self._endpoint = Endpoint(run, segment.url, None, _TIMEOUT)

    def encode(self, outgoing: Outgoing, frame: pl.DataFrame) -> list[bytes]:
        (key,) = outgoing.key
        who = "anonymousId" if key.lower().replace("_", "") == "anonymousid" else "userId"
        names = [name for name in outgoing.columns if name != key]
        traits = pl.struct(pl.when(outgoing.is_present).then(name).alias(name) for name in names)
        # Decimals become numbers, since Segment's tools cannot compare or add text.
        calls = frame.cast({cs.decimal(): pl.Float64}).select(as_text(frame[key]).alias(who), traits=traits)
        # Segment answers 200 for a call that is too large, and drops it.
        return self.json_lines(calls, outgoing.table, CALL_BYTES - _CALL_OVERHEAD - len(_BATCH))

    def post(self, batch: EncodedBatch) -> None:
        delivery = fingerprint(*self.delivery).encode()
        calls = (_CALL % (xxhash.xxh3_128_hexdigest(delivery + item).encode(), item[1:]) for item in batch.items)
        self._endpoint.post(self._headers, _BATCH % b",".join(calls))
