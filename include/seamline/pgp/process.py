"""One gpg process used as a filter, and the status lines that say how it went."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Thread
from typing import IO, cast

import gnupg

CHUNK = 1 << 20

Status = dict[str, list[list[str]]]
"""The arguments of each status line, by its keyword. GnuPG's doc/DETAILS describes them."""


class Filter:
    """The caller works one of the two pipes, and gives the other to `pump`."""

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
        self.output = cast(IO[bytes], self._process.stdout)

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
