"""Ports on 127.0.0.1, servers in a thread or a process, and waiting for them."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

PATIENCE = 480
"""In seconds. Only a test that is failing waits so long."""
SERVERS = Path(__file__).parents[2] / ".tools" / "servers"
"""Where `tests/install-servers` puts programs."""
DEBIAN = SERVERS / "debian"


def wait_for(condition, explain=lambda: "", longest_pause=3):
    """The first true value that `condition` gives. The pauses grow, since each look can cost a server some CPU."""
    limit, pause = time.monotonic() + PATIENCE, longest_pause / 12
    while not (value := condition()):
        assert time.monotonic() < limit, f"still waiting\n{explain()}"
        time.sleep(pause := min(2 * pause, longest_pause))
    return value


def free_port():
    with reserved_port() as port:
        return port


@contextmanager
def reserved_port():
    """For a server that is slow to start: it can bind the port, but the system hands it to nobody else."""
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind(("127.0.0.1", 0))
        yield placeholder.getsockname()[1]


@contextmanager
def in_thread(server):
    """Run one of the standard library's servers until the block ends, and then close it."""
    with server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serving(command, port, folder, **variables):
    """Run a program until the block ends. It must listen on `port` of 127.0.0.1."""
    assert Path(command[0]).exists(), f"{command[0]} is missing: run tests/install-servers"
    log = folder / f"{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env={**os.environ, **debian_libraries(), **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_listening, log.read_text, longest_pause=0.1)
        yield process
    finally:
        process.kill()
        process.wait()


def debian_libraries():
    """The environment that the programs under DEBIAN need."""
    return {"LD_LIBRARY_PATH": os.pathsep.join(map(str, DEBIAN.glob("**/lib/*-linux-gnu")))}
