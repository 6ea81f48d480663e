"""A private GnuPG home that outlives neither its block nor this process."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gnupg

from seamline.errors import ConfigError, DataError
from seamline.outages import explaining_outages
from seamline.scratch import scratch_folder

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
    """`stretching` is how many bytes are hashed to turn a passphrase into the key that protects a private key."""
    if not shutil.which("gpg"):
        remedy = "Install it, also on a cluster's executors: `apt-get install gnupg` or `brew install gnupg`."
        raise ConfigError("GnuPG is not installed", remedy)
    parent = _MEMORY if in_memory and os.access(_MEMORY, os.W_OK) else tempfile.gettempdir()
    with scratch_folder("pgp", parent if _fits_a_socket(parent) else "/tmp", _STOP_AGENT) as home:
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
    """On a full disk gpg cannot store a key, and then reports a bad key or a file that is not for us."""
    with explaining_outages():
        (home / "room").write_bytes(bytes(_ROOM_FOR_KEYS))


def _fits_a_socket(parent: str) -> bool:
    return len(os.fsencode(parent)) <= _LONGEST_PARENT
