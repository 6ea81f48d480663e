"""Decrypts files as streams. Nothing read from one may be published until its block has ended cleanly."""

from __future__ import annotations

import io
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from threading import Lock, RLock
from typing import Any, BinaryIO, NamedTuple, cast

import gnupg

from seamline.config.pgp import Decryption
from seamline.connections import Connections
from seamline.limits import Expansion, LimitError
from seamline.pgp.failures import Expectations, find_failure, passphrase_failure
from seamline.pgp.gpg import CHUNK, GpgProcess, open_home
from seamline.pgp.keys import KeySource, expiry_warnings


@contextmanager
def open_keyring(settings: Decryption, connections: Connections) -> Iterator[Keyring]:
    with PrivateKeys.read(settings, connections).opened() as keyring:
        yield keyring


class PrivateKeys(NamedTuple):
    """A courier's keys as text, so that a machine without the key files or the connections can decrypt."""

    settings: Decryption
    source: KeySource
    signers: KeySource | None

    @classmethod
    def read(cls, settings: Decryption, connections: Connections) -> PrivateKeys:
        source = KeySource.from_settings(settings, connections)
        return cls(settings, source, KeySource.from_file(settings.signer_file) if settings.signer_file else None)

    @contextmanager
    def opened(self, *, in_memory: bool = False) -> Iterator[Keyring]:
        with open_home(in_memory=in_memory) as gpg:
            yield Keyring(gpg, self)


class Keyring:
    """A courier's private keys. It decrypts any number of files, from any number of threads."""

    def __init__(self, gpg: gnupg.GPG, keys: PrivateKeys) -> None:
        settings, source = keys.settings, keys.source
        self._gpg = gpg
        self._source = source
        self.keys = source.import_into(gpg, private=True)
        signers = keys.signers.import_into(gpg) if keys.signers else []
        self._expected = Expectations(source.origin, self.keys, signers, settings.allow_no_mdc)
        self._unused = {part.fingerprint for key in self.keys for part in (key, *key.subkeys) if part.encrypts}
        self._first_use = Lock()
        self._options = [] if signers else ["--skip-verify"]
        self.warnings = [
            *expiry_warnings(self.keys, source.origin, "Replace it: see `seamline keys status`."),
            *expiry_warnings(signers, str(settings.signer_file), "Ask the sender for their current public key."),
        ]
        if settings.allow_no_mdc:
            self._options.append("--ignore-mdc-error")
            self.warnings.append("`allow_no_mdc` is set, so damage to a file without MDC can go unnoticed.")

    @contextmanager
    def decrypt(self, file: BinaryIO) -> Iterator[Plaintext]:
        """The file's plaintext. Reading past its end, or leaving the block, raises unless the whole file was sound."""
        with ExitStack() as stack:
            # gpg-agent rewrites a key's file the first time it is used, and a second gpg would read half of it.
            with self._first_use if self._unused else nullcontext():
                arguments = [*self._options, "--decrypt"]
                gpg = stack.enter_context(closing(GpgProcess(self._gpg, arguments, self._source.passphrase)))
                stream = _Stream(gpg, self._expected)
                gpg.pump(lambda: stream.feed(file))
                if self._unused:
                    self._unused.discard(stream.keys().subkey)
            try:
                yield Plaintext(stream, CHUNK)
            except LimitError:
                raise
            except Exception:
                # Damaged ciphertext decrypts to garbage, and a parser's complaint about that would mislead.
                stream.finish()
                raise
            stream.finish()

    def check_passphrase(self) -> None:
        for key in self.keys:
            arguments = ["--dry-run", "--passwd", key.fingerprint]
            with closing(GpgProcess(self._gpg, arguments, self._source.passphrase)) as gpg:
                gpg.wait()
                if error := passphrase_failure(gpg.status(), self._source.origin):
                    raise error


class _Keys(NamedTuple):
    """The fingerprints of the key that decrypted a file."""

    subkey: str = ""
    primary: str = ""


class _Stream(io.RawIOBase):
    """gpg's output, which raises at its end if gpg found fault with the file."""

    def __init__(self, gpg: GpgProcess, expected: Expectations) -> None:
        self._gpg = gpg
        self._expected = expected
        # A parser's read-ahead thread may still be reading when its caller leaves the block.
        self._lock = RLock()
        self._position = 0
        self._has_ended = False
        self._error: Exception | None = None
        self._keys = _Keys()
        self._fed = 0
        self.expansion = Expansion(lambda: self._fed)

    def feed(self, file: BinaryIO) -> None:
        with suppress(BrokenPipeError):
            while chunk := file.read(CHUNK):
                is_first, self._fed = not self._fed, self._fed + len(chunk)
                self._gpg.input.write(chunk.removeprefix(BOM_UTF8) if is_first else chunk)
        self._gpg.end_input()

    def _count(self, size: int) -> None:
        self._position += size
        self.expansion.check(self._position)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            count = 0 if self._has_ended else cast(io.BufferedReader, self._gpg.output).readinto(buffer)
            self._count(count)
            if not count and len(buffer):
                self.finish()
            return count

    def finish(self) -> None:
        with self._lock:
            if not self._has_ended:
                while unread := self._gpg.output.read(CHUNK):
                    self._count(len(unread))
                self._error = self._failure()
                self._keys = self.keys()
                self._has_ended = True
        if self._error:
            raise self._error from None

    def keys(self) -> _Keys:
        with self._lock:
            if self._has_ended:
                return self._keys
            cast(io.BufferedReader, self._gpg.output).peek(1)  # gpg names the key before it writes anything.
            return _Keys(*self._gpg.status().get("DECRYPTION_KEY", [[]])[0][:2])

    def _failure(self) -> Exception | None:
        try:
            exit_code = self._gpg.wait()
        except Exception as unreadable:
            return unreadable
        error = find_failure(self._gpg.status(), exit_code, self._expected)
        if error:
            error.locate(stage="decrypt")
        return error


class Plaintext(io.BufferedReader):
    """A decrypted file. It cannot seek."""

    @property
    def expansion(self) -> Expansion:
        """The guard against decompression bombs. It counts from the encrypted file, since gpg compresses too."""
        return cast(_Stream, self.raw).expansion

    @property
    def key(self) -> str:
        """The fingerprint of the primary key that decrypted it."""
        return cast(_Stream, self.raw).keys().primary
