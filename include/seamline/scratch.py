"""A private temporary folder that outlives neither its block nor this process, however the process ends."""

import fcntl
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

# `read` returns when we say so, or when our end of the pipe closes because we were killed.
# A program that we started may then still be writing, which makes `rm` fail.
_JANITOR = """
trap '' HUP INT TERM
read -r _
{farewell}
for _ in 1 2 3 4 5; do rm -rf "$1" && break; sleep 1; done
"""


@contextmanager
def scratch_folder(purpose: str, parent: str | None = None, farewell: str = "") -> Iterator[Path]:
    """Make a folder, by default in TMPDIR, and start a shell that removes it when the block or this process ends.

    `farewell` is shell code to run before the folder, `$1`, is removed.
    """
    place, prefix = Path(parent or tempfile.gettempdir()), f"seamline-{purpose}-"
    for abandoned in place.glob(prefix + "[0-9a-f]" * 8):
        _remove_if_abandoned(abandoned)
    folder = place / f"{prefix}{secrets.token_hex(4)}"
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR.format(farewell=farewell), "seamline-janitor", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with ExitStack() as stack:
        stack.callback(janitor.communicate, b"\n")
        folder.mkdir(mode=0o700)
        with suppress(OSError):  # NFS cannot lock a folder, so there none is ever taken for abandoned.
            stack.enter_context(_locked(folder, fcntl.LOCK_EX))
        yield folder


def _remove_if_abandoned(folder: Path) -> None:
    """Remove a folder that no process has locked, as one is left when a power cut kills the shell too.

    An empty folder stays, since its process may be about to lock it.
    """
    with suppress(OSError):
        if folder.lstat().st_uid == os.geteuid() and any(folder.iterdir()):
            with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
