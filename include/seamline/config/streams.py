"""Couriers that receive events."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import PlainValidator, PositiveInt, model_validator

from seamline.config.base import one_or_more
from seamline.config.courier_base import BaseCourier


def _network(value: Any) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(value))
    except ValueError:
        raise ValueError(f"`{value}` is not an address or a network. Write it like 10.0.0.5 or 10.0.0.0/24.") from None


Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_network, json_schema_input_type=str)]


class StreamCourier(BaseCourier):
    kind: ClassVar[str] = "stream"
    pgp: ClassVar[None] = None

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
