"""Opens landed files, through gpg if their courier encrypts, and reads them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import BinaryIO

from seamline.config.reading import Reading
from seamline.context import Context
from seamline.errors import ConfigError, DataError, SeamlineError
from seamline.formats import RowStream, read_stream
from seamline.lake.ledger import Arrival, Parsed
from seamline.pgp import Keyring, looks_encrypted, open_keyring


@contextmanager
def located(stage: str, file: str = "") -> Iterator[None]:
    try:
        yield
    except SeamlineError as error:
        error.locate(stage=stage, file=file)
        raise


class LandedFiles(ExitStack):
    """Keeps each courier's keyring open until the block ends."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._keyrings: dict[str, Keyring] = {}

    @contextmanager
    def read(self, arrival: Arrival, reading: Reading, wanted: list[str], parsed: Parsed) -> Iterator[RowStream]:
        """The file's rows. Once the block has ended, gpg has vouched for them and `parsed` has their hash."""
        with (
            located("parse", arrival.path),
            self._open(arrival, parsed) as file,
            closing(read_stream(file, arrival.path, reading, wanted)) as rows,
        ):
            yield rows
            parsed.content = rows.content

    @contextmanager
    def _open(self, arrival: Arrival, parsed: Parsed) -> Iterator[BinaryIO]:
        try:
            file = self._context.lake.store.open(arrival.landed)
        except FileNotFoundError:
            raise DataError("the lake no longer has its copy of this file", "Have it sent again.") from None
        with file:
            if keyring := self._keyring(arrival.courier, parsed):
                with keyring.decrypt(file) as plain:
                    yield plain
                    parsed.pgp_key = plain.key
                return
            if looks_encrypted(file.read(64)):
                raise ConfigError(
                    f"this file is encrypted, and the courier `{arrival.courier}` has no `pgp`",
                    "Give the courier its private key, like `pgp: {key_file: keys/private.asc}`.",
                    stage="decrypt",
                )
            file.seek(0)
            yield file

    def _keyring(self, courier: str, parsed: Parsed) -> Keyring | None:
        settings = self._context.project.couriers[courier].pgp
        if settings and courier not in self._keyrings:
            with located("decrypt"):
                self._keyrings[courier] = self.enter_context(open_keyring(settings, self._context.connections))
            parsed.warnings += self._keyrings[courier].warnings
        return self._keyrings.get(courier)
