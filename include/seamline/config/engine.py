"""What runs the heavy steps: this process, or an Apache Spark cluster."""

import re
from typing import Annotated, Any, Literal

from pydantic import PlainValidator, ValidationInfo

from seamline.config.base import ConnectionName, Model

DEFAULT_PORT = 15002


class ClusterConnection(Model):
    connection: ConnectionName
    """The Airflow connection that holds the Spark Connect server's host, port and token."""


def host_and_port(address: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"sc://([\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?/?", address, re.ASCII)
    port = int(found[2] or DEFAULT_PORT) if found else 0
    return (found[1], port) if found and 0 < port < 65536 else None


def _validate(value: Any, info: ValidationInfo) -> str | ClusterConnection:
    if isinstance(value, dict):
        return ClusterConnection.model_validate(value, context=info.context)
    if isinstance(value, str) and (value == "embedded" or host_and_port(value)):
        return value
    # The value is not quoted: it may hold a token.
    raise ValueError(
        "this must be `embedded`, sc://HOST:PORT or {connection: CONN}. A token and TLS belong in the connection."
    )


Engine = Annotated[
    str | ClusterConnection,
    PlainValidator(_validate, json_schema_input_type=Literal["embedded"] | str | ClusterConnection),
]
