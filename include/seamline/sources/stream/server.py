"""Runs the endpoint under uvicorn."""

import socket
import ssl
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from seamline.config.project import Project
from seamline.context import Context
from seamline.errors import ConfigError
from seamline.sources.stream import StreamCourier
from seamline.sources.stream.endpoint import Endpoint

_BACKLOG = 2048
# Longer than load balancers keep an idle connection, so that they close it first.
_IDLE_SECONDS = 75
_STOPPING_SECONDS = 20


def streams_of(project: Project) -> dict[str, StreamCourier]:
    return {name: courier for name, courier in project.couriers.items() if isinstance(courier, StreamCourier)}


def require_streams(project: Project) -> list[str]:
    if not (streams := streams_of(project)):
        raise ConfigError("the project has no stream", "Add one under `couriers`, like `web: {stream: segment}`.")
    return list(streams)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = f"cannot listen on port {port} of {host}: {error.strerror}"
        raise ConfigError(cause, "Choose another `--port` or `--host`.") from None


def make_server(context: Context, proxies: Sequence[str], certificate: Path | None, key: Path | None) -> uvicorn.Server:
    """Only `proxies` are believed when they say whom they forward for."""
    config = uvicorn.Config(
        Endpoint(context, streams_of(context.project)),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=bool(proxies),
        forwarded_allow_ips=list(proxies),
        ssl_certfile=certificate,
        ssl_keyfile=key,
        backlog=_BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError):
        remedy = "Give `--tls-certificate` and `--tls-key` a matching pair of PEM files."
        raise ConfigError("cannot use the certificate and its key", remedy) from None
    return uvicorn.Server(config)
