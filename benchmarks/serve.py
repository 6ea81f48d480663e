"""`seamline serve` under load from this process, over loopback: single events, then batches, then the next run.

    python benchmarks/serve.py [SECONDS]

Beside it runs the same uvicorn with an application that stores nothing, which is the most that this machine allows.
"""

import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import uvicorn
import uvloop
from deltalake import DeltaTable
from harness import SEAMLINE, Command, measure

PROJECT = """
name: benchmark
couriers:
  web: {stream: segment}
feeds:
  hits:
    courier: web
    load: append
    columns: {messageId: string, anonymousId: string, timestamp: datetime, context_page_url: string}
"""
EVENT = {
    "type": "track",
    "event": "Product Viewed",
    "anonymousId": "4b1c9a52-7f0e-4d0a-9d55-1f3c2b7e8a61",
    "timestamp": "2025-03-09T14:30:00.000+00:00",
    "properties": {"sku": "TENT-2P", "price": 249.99, "currency": "USD", "position": 3},
    "context": {
        "ip": "203.0.113.7",
        "locale": "en-US",
        "library": {"name": "analytics-python", "version": "2.4.0"},
        "page": {"url": "https://shop.example/tents?utm_source=news", "referrer": "https://search.example/"},
    },
}
BATCH = 500
# What is sent, the events in it, the connections that send it, and the target in events a second.
LOADS = {
    "single events": ("/v1/track", EVENT, 1, 64, 2_000),
    f"batches of {BATCH}": ("/v1/batch", {"batch": [EVENT] * BATCH, "sentAt": EVENT["timestamp"]}, BATCH, 8, 50_000),
}


async def _discard(scope: Any, receive: Any, send: Any) -> None:
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
    await send({"type": "http.response.body", "body": b"{}"})


def _serve_nothing() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(_discard, lifespan="off", log_level="error")).run([listener])


@contextmanager
def started(command: Command, folder: Path) -> Iterator[tuple[psutil.Popen, int]]:
    with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.kill()


def request_for(path: str, content: object, token: str) -> bytes:
    body = json.dumps(content).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def new_token(folder: Path) -> str:
    create = [*SEAMLINE, "token", "create", "benchmark"]
    return subprocess.run(create, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


async def post(port: int, requests: Iterator[bytes], connections: int) -> list[float]:
    """The seconds that each request took. Each connection waits for its answer before it sends again."""
    waits = []

    async def send() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in requests:
            sent = time.perf_counter()
            writer.write(request)
            answer = await reader.readuntil(b"}")
            assert answer.startswith(b"HTTP/1.1 200"), answer
            waits.append(time.perf_counter() - sent)
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(send() for _ in range(connections))), 600)
    return waits


def _repeated(request: bytes, until: float) -> Iterator[bytes]:
    while time.perf_counter() < until:
        yield request


def _apply_loads(name: str, server: psutil.Popen, port: int, token: str, seconds: float) -> int:
    acknowledged = 0
    for title, (path, content, events, connections, target) in LOADS.items():
        cpu, began = sum(server.cpu_times()[:2]), time.perf_counter()
        waits = uvloop.run(post(port, _repeated(request_for(path, content, token), began + seconds), connections))
        sent, elapsed, cpu = len(waits) * events, time.perf_counter() - began, sum(server.cpu_times()[:2]) - cpu
        cuts = statistics.quantiles(waits, n=100)
        print(
            f"{name:<16}{title:<16}{sent / elapsed:>11,.0f} events/s (target {target:>6,}) {sent / cpu:>11,.0f} a CPU-s"
            f"  median {cuts[49] * 1e3:4.0f} ms  p99 {cuts[98] * 1e3:4.0f} ms {server.memory_info().rss / 1e6:5.0f} MB"
        )
        acknowledged += sent
    return acknowledged


def main(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "seamline.yaml").write_text(PROJECT)
        token = new_token(folder)
        with started([sys.executable, Path(__file__).resolve(), "nothing"], folder) as (server, port):
            _apply_loads("storing nothing", server, port, token, seconds / 2)
        with started([*SEAMLINE, "serve", "--port", "0"], folder) as (server, port):
            acknowledged = _apply_loads("seamline serve", server, port, token, seconds)
        timing = measure([*SEAMLINE, "run", "--through", "load"], folder)
        rows = DeltaTable(folder / "lake/tables/hits").count()
        assert rows == acknowledged, f"{acknowledged:,} events were acknowledged, and {rows:,} loaded"
        print(f"after kill -9, the next run loaded all {rows:,} events: {timing}")


if __name__ == "__main__":
    if sys.argv[1:] == ["nothing"]:
        _serve_nothing()
    else:
        main(float(sys.argv[1]) if sys.argv[1:] else 10)
