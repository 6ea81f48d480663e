"""Events that are posted to `seamline serve`: accepted, kept in the lake, and fetched by the next run."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import PlainValidator, PositiveInt, model_validator

from seamline.config.base import WEEKDAYS, one_or_more
from seamline.config.couriers import Courier, Source
from seamline.config.events import EventInput
from seamline.config.feeds import Feed, Input


def _network(value: Any) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(value))
    except ValueError:
        raise ValueError(f"`{value}` is not an address or a network. Write it like 10.0.0.5 or 10.0.0.0/24.") from None


Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_network, json_schema_input_type=str)]


class StreamCourier(Courier):
    transport: ClassVar[str] = "stream"
    can_resend: ClassVar[bool] = False
    is_continuous: ClassVar[bool] = True

    stream: Literal["data", "segment"]
    """What `seamline serve` takes. data: any records, as JSON, NDJSON or XML. segment: Segment's tracking calls."""
    row_path: str | None = None
    """Where a body's records are, if not at its top: keys or elements, joined by dots."""
    allow: Annotated[tuple[Network, ...], one_or_more()] = ()
    """The only addresses and networks that may post, like 203.0.113.0/24. By default, any that has a token."""
    requests_per_second: PositiveInt | None = None
    """Each server answers 429 above this rate. By default it does so only when the lake cannot keep up."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.row_path and self.stream == "segment":
            raise ValueError("Segment's calls have a shape of their own. Remove `row_path`.")
        return self

    @classmethod
    def check_input(cls, feed: Feed, source: Input) -> None:
        super().check_input(feed, source)
        stream = f"the stream `{source.courier}`"
        if source.load == "truncate":
            raise ValueError(f"{stream} has no snapshots. Use `load: append` or `upsert`.")
        if source.start or source.day_offset or source.days != WEEKDAYS:
            raise ValueError("a run takes all that a stream has received. Remove `days`, `start` and `day_offset`.")
        if source.read.model_fields_set:
            raise ValueError(f"`read` is for files. Remove it; {stream} can have a `row_path`.")
        if isinstance(source, EventInput) and source.type:
            raise ValueError(f"the events of {stream} state their own type. Remove `type`.")


SOURCE = Source(
    StreamCourier,
    title="Stream",
    fetch="seamline.sources.stream.fetch:fetch",
    after_load="seamline.sources.stream.fetch:clear_loaded",
    has_buffered="seamline.sources.stream.fetch:has_buffered",
)
