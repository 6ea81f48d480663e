"""`seamline serve` beside a plain uvicorn application that also flushes before it answers, and loading its events."""

import sys
import time
from functools import partial
from itertools import repeat
from pathlib import Path

import serve
import uvloop
from harness import ROOT, SEAMLINE, Command, Timing, measure

from groups.bench import Bench, Pair, check
from groups.projects import check_table

_PLAIN = [sys.executable, ROOT / "benchmarks/peers/plain_serve.py", "plain.ndjson"]
_USUAL_REQUESTS = (1_000, 20)


def _answer(command: Command, root: Path, request: bytes, count: int, connections: int) -> Timing:
    with serve.started(command, root) as (server, port):
        uvloop.run(serve.post(port, iter([request]), 1))
        cpu_before, started = sum(server.cpu_times()[:2]), time.perf_counter()
        uvloop.run(serve.post(port, repeat(request, count), connections))
        cpu = sum(server.cpu_times()[:2]) - cpu_before
        return Timing(time.perf_counter() - started, cpu, server.memory_info().rss / 1e6)


def endpoint(bench: Bench) -> None:
    loads: dict[int, Timing] = {}

    def trial(title: str, count: int) -> Pair:
        path, content, events, connections, _ = serve.LOADS[title]
        root, total = bench.folder("endpoint"), (count + 1) * events
        (root / "seamline.yaml").write_text(serve.PROJECT)
        request = serve.request_for(path, content, serve.new_token(root))
        servers = [*SEAMLINE, "serve", "--port", "0"], _PLAIN
        ours, theirs = (_answer(command, root, request, count, connections) for command in servers)
        loads[count * events] = measure([*SEAMLINE, "run", "--through", "load"], root)
        check_table(root / "lake/tables/hits", total)
        check("The baseline", (root / "plain.ndjson").read_bytes().count(b"\n"), total)
        return ours, theirs

    for title, usual in zip(serve.LOADS, _USUAL_REQUESTS, strict=True):
        bench.processes(f"Endpoint, {title}", "uvicorn, fsync", usual, partial(trial, title), "requests")
    if loads:
        usual = _USUAL_REQUESTS[-1]
        bench.processes("Endpoint, batches loaded", "", usual, lambda n: (loads[n * serve.BATCH], None), "requests")
