"""The key that a benchmark's drops are encrypted to, as Seamline and as a peer's gpg take it."""

import json
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from isal import igzip

from seamline.config.pgp import Encryption
from seamline.pgp import Recipient, generate_key, open_recipient
from seamline.pgp.gpg import open_home
from seamline_airflow.connections import AirflowConnections

_PASSPHRASE = "benchmark"


class Key:
    def __init__(self, work: Path) -> None:
        self._private, self._public = work / "private.asc", work / "public.asc"
        self.decryption = {"key_file": str(self._private), "passphrase_env": "PASSPHRASE"}
        self.encryption = {"key_file": str(self._public)}
        self.setting = json.dumps(self.decryption)
        self.variables = {"PASSPHRASE": _PASSPHRASE}
        if not self._public.exists():
            pair = generate_key("Benchmark", _PASSPHRASE)
            self._private.touch(0o600)
            self._private.write_text(pair.private)
            self._public.write_text(pair.public)

    def recipient(self) -> AbstractContextManager[Recipient]:
        return open_recipient(Encryption(key_file=self._public), AirflowConnections())

    @contextmanager
    def gpg_home(self) -> Iterator[str]:
        with open_home() as gpg:
            with Path(gpg.gnupghome, "gpg.conf").open("a") as settings:
                settings.write(f"passphrase {_PASSPHRASE}\n")
            subprocess.run(["gpg", "--homedir", gpg.gnupghome, "-q", "--batch", "--import", self._private], check=True)
            yield gpg.gnupghome


def write_packed(path: Path, pieces: Iterable[bytes], recipient: Recipient | None) -> None:
    """Gzipped, and then encrypted if there is a recipient."""
    with (
        path.open("wb") as file,
        recipient.encrypt(file) if recipient else nullcontext(file) as sealed,
        igzip.open(sealed, "wb", compresslevel=2) as packed,
    ):
        packed.writelines(pieces)
