"""Runs gpg, in a private home that is deleted when its block or this process ends."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from threading import Thread
from typing import IO, cast

import gnupg

from seamline.errors import ConfigError, DataError, explaining_outages
from seamline.scratch import scratch_folder

CHUNK = 1 << 20

Status = dict[str, list[list[str]]]
"""The arguments of each status line, by its keyword. GnuPG's doc/DETAILS describes them."""

# gpg-agent's sockets live in the home, and a socket's path holds about 100 bytes.
_LONGEST_PARENT = 55
_ROOM_FOR_KEYS = 1 << 16
_MEMORY = "/dev/shm"

# The agent protects its working copy of a key again, and by default spends 0.1 s or more on every use of it.
LIGHT_STRETCHING = 65536

_GPG_CONF = "trust-model always\nno-auto-check-trustdb\nno-random-seed-file\npinentry-mode loopback\n"
_AGENT_CONF = "disable-scdaemon\nauto-expand-secmem\ns2k-count {stretching}\n"

_STOP_AGENT = 'gpgconf --homedir "$1" --kill gpg-agent; gpgconf --homedir "$1" --remove-socketdir'


@contextmanager
def open_home(stretching: int = LIGHT_STRETCHING, *, in_memory: bool = False) -> Iterator[gnupg.GPG]:
    """An empty home. `stretching` is how many bytes are hashed to make a private key's protection from a passphrase."""
    if not shutil.which("gpg"):
        remedy = "Install it, also on a cluster's executors: `apt-get install gnupg` or `brew install gnupg`."
        raise ConfigError("GnuPG is not installed", remedy)
    parent = _MEMORY if in_memory and os.access(_MEMORY, os.W_OK) else tempfile.gettempdir()
    with scratch_folder("pgp", parent if len(os.fsencode(parent)) <= _LONGEST_PARENT else "/tmp", _STOP_AGENT) as home:
        (home / "gpg.conf").write_text(_GPG_CONF)
        (home / "gpg-agent.conf").write_text(_AGENT_CONF.format(stretching=stretching))
        gpg = gnupg.GPG(gnupghome=str(home))
        gpg.encoding = "utf-8"
        try:
            yield gpg
        except (ConfigError, DataError):
            _require_room(home)
            raise


def _require_room(home: Path) -> None:
    """Raise if the disk is full: gpg then cannot store a key, and blames the key or the file."""
    with explaining_outages():
        (home / "room").write_bytes(bytes(_ROOM_FOR_KEYS))


class GpgProcess:
    """One gpg process as a filter. The caller reads or writes one of its pipes, and gives the other to `pump`."""

    def __init__(self, gpg: gnupg.GPG, arguments: Sequence[str], passphrase: str = "") -> None:
        self._log = tempfile.TemporaryFile(dir=gpg.gnupghome)  # noqa: SIM115 - `close` closes it
        self._pump: Thread | None = None
        self._pump_error: Exception | None = None
        secret, writer = os.pipe()
        with os.fdopen(secret, "rb"), os.fdopen(writer, "wb", buffering=0) as pipe:
            pipe.write(os.fsencode(passphrase) + b"\n")
            log = self._log.fileno()
            options = ["--homedir", gpg.gnupghome, "--batch", "--no-tty", "--status-fd", str(log)]
            self._process = subprocess.Popen(
                [gpg.gpgbinary, *options, "--passphrase-fd", str(secret), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Its messages can quote the input.
                stderr=subprocess.DEVNULL,
                pass_fds=(secret, log),
                pipesize=CHUNK // 4,
            )
        self.input = cast(IO[bytes], self._process.stdin)
        self.output = cast(BufferedReader, self._process.stdout)

    def pump(self, work: Callable[[], None]) -> None:
        """Do `work` in a thread. If it fails, gpg is stopped and `wait` raises the failure."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self._pump_error = error
                self._process.kill()

        self._pump = Thread(target=run, name="gpg", daemon=True)
        self._pump.start()

    def end_input(self) -> None:
        with suppress(BrokenPipeError):  # gpg has given up, and its status says why.
            self.input.close()

    def wait(self) -> int:
        code = self._process.wait()
        if self._pump:
            self._pump.join()
        if self._pump_error:
            raise self._pump_error
        return code

    def status(self) -> Status:
        log = self._log.fileno()
        status: Status = {}
        for line in os.pread(log, os.fstat(log).st_size, 0).splitlines():
            match line.decode("latin-1").split(" "):
                case ["[GNUPG:]", keyword, *arguments]:
                    status.setdefault(keyword, []).append(arguments)
        return status

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._pump:
            self._pump.join()
        self.end_input()
        self.output.close()
        self._log.close()
