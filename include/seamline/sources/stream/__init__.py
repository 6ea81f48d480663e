"""Events that are posted to `seamline serve`: accepted, kept in the lake, and fetched by the next run."""

from seamline.sources import Source
from seamline.sources.stream.settings import StreamCourier

SOURCE = Source(
    StreamCourier,
    title="Stream",
    fetch="seamline.sources.stream.fetch:fetch",
    after_load="seamline.sources.stream.fetch:clear_loaded",
    has_buffered="seamline.sources.stream.fetch:has_buffered",
)
