"""Decrypts files as streams. Nothing read from one may be published until its block has ended cleanly."""

from __future__ import annotations

import io
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from threading import Lock, RLock
from typing import Any, BinaryIO, NamedTuple

import gnupg

from seamline.config.pgp import Decryption
from seamline.connections import Connections
from seamline.errors import ConfigError, DataError, SeamlineError, TransientError
from seamline.limits import Expansion, LimitError
from seamline.pgp.gpg import CHUNK, GpgProcess, Status, open_home
from seamline.pgp.keys import Key, KeySource, expiry_warnings

_BAD_PASSPHRASE, _NO_AGENT, _NO_PASSPHRASE, _AGENT_HUNG_UP, _FIRST_SYSTEM_ERROR = 11, 77, 177, 16383, 32768
_DAMAGED = "this file is damaged: it was cut short or altered"
_RESEND = "Ask the sender to send it again; if it travels by FTP, in binary mode."


class Expectations(NamedTuple):
    """What a courier's settings ask of its files."""

    origin: str
    keys: Collection[Key]
    signers: Collection[Key]
    allow_no_mdc: bool


def find_failure(status: Status, exit_code: int, expected: Expectations) -> SeamlineError | None:
    if exit_code < 0:
        return TransientError(f"gpg was stopped by signal {-exit_code}", "Run again.")
    if any(code in (_NO_AGENT, _AGENT_HUNG_UP) or code >= _FIRST_SYSTEM_ERROR for code in _error_codes(status)):
        return TransientError("gpg-agent failed", "Check that the worker has memory and room in TMPDIR, and run again.")
    if "DECRYPTION_KEY" not in status or "DECRYPTION_INFO" not in status:
        return passphrase_failure(status, expected.origin) or _why_unopened(status, expected)
    return _integrity_failure(status, exit_code, expected) or _signature_failure(status, expected.signers)


def _error_codes(status: Status) -> set[int]:
    """libgpg-error's numbers, without their source."""
    return {int(line[1]) & 0xFFFF for line in status.get("ERROR", ()) if len(line) > 1 and line[1].isdigit()}


def passphrase_failure(status: Status, origin: str) -> ConfigError | None:
    codes = _error_codes(status)
    remedy = "Put it in the variable that `passphrase_env` names, or in the connection's password."
    if _BAD_PASSPHRASE in codes:
        return ConfigError(f"the passphrase of the PGP key in {origin} is wrong", remedy)
    if _NO_PASSPHRASE in codes:
        return ConfigError(f"the PGP key in {origin} needs a passphrase", remedy)
    return None


def _why_unopened(status: Status, expected: Expectations) -> DataError:
    ours = [part.fingerprint for key in expected.keys for part in (key, *key.subkeys)]
    recipients = [line[0] for line in status.get("ENC_TO", ())]
    use_our_key = f"Ask the sender to encrypt it to {' or '.join(key.fingerprint for key in expected.keys)}"
    if recipients and not any(fingerprint.endswith(tuple(recipients)) for fingerprint in ours):
        return DataError(
            f"this file is encrypted to another key ({', '.join(recipients)}), which is not in {expected.origin}",
            f"{use_our_key}, or add that key.",
        )
    if not recipients and "NEED_PASSPHRASE_SYM" in status:
        return DataError("this file is encrypted with a passphrase instead of a key", f"{use_our_key}.")
    if recipients:
        return DataError(_DAMAGED, _RESEND)
    if "PLAINTEXT" in status:
        return DataError("this file is not encrypted: it is only signed or wrapped by PGP", f"{use_our_key}.")
    return DataError(
        "this file is not encrypted, or its start is damaged", f"{use_our_key}, or remove `pgp` from the courier."
    )


def _integrity_failure(status: Status, exit_code: int, expected: Expectations) -> DataError | None:
    mdc, _cipher, *aead = status["DECRYPTION_INFO"][0]
    is_protected = any(method != "0" for method in (mdc, *aead))
    if not is_protected and not expected.allow_no_mdc:
        return DataError(
            "this file has no integrity check (MDC), so damage to it would go unnoticed",
            "Ask the sender to turn MDC on. If they cannot, set `allow_no_mdc: true` under the courier's `pgp`.",
        )
    if len(status.get("PLAINTEXT", ())) > 1 or len(status["BEGIN_DECRYPTION"]) > 1:
        return DataError("this file holds several PGP messages", "Ask the sender to send each as a file of its own.")
    is_complete = {"DECRYPTION_OKAY", "PLAINTEXT", *(["GOODMDC"] if is_protected else [])} <= status.keys()
    complaints = status.keys() & {"DECRYPTION_FAILED", "BADMDC", "BADARMOR", "NODATA", "UNEXPECTED", "ERROR"}
    about_signatures = status.keys() & {"ERRSIG", "BADSIG", "EXPSIG", "EXPKEYSIG", "REVKEYSIG"}
    if not is_complete or complaints or (exit_code and not about_signatures):
        return DataError(_DAMAGED, _RESEND)
    return None


def _signature_failure(status: Status, signers: Collection[Key]) -> DataError | None:
    if not signers:
        return None
    wanted = [key.fingerprint for key in signers]
    good = tuple(line[0] for line in status.get("GOODSIG", ()))
    if any(line[0].endswith(good) and line[-1] in wanted for line in status.get("VALIDSIG", ())):
        return None
    remedy = f"Ask the sender to sign with {' or '.join(wanted)}, or put their current public key in `signer_file`."
    for keyword, cause in {
        "BADSIG": "this file does not match its signature by {}",
        "REVKEYSIG": "this file is signed by a revoked key ({})",
        "EXPKEYSIG": "this file is signed by an expired key ({})",
        "EXPSIG": "this file's signature by {} has expired",
        "ERRSIG": "this file is signed by another key ({})",
        "GOODSIG": "this file is signed by another key ({})",
    }.items():
        if keyword in status:
            return DataError(cause.format(status[keyword][0][0]), remedy)
    return DataError("this file is not signed", remedy)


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
                output = _Output(gpg, file, self._expected)
                if self._unused:
                    self._unused.discard(output.fingerprints()[0])
            try:
                yield Plaintext(output)
            except LimitError:
                raise
            except Exception:
                # Damaged ciphertext decrypts to garbage, and a parser's complaint about that would mislead.
                output.finish()
                raise
            output.finish()

    def check_passphrase(self) -> None:
        for key in self.keys:
            arguments = ["--dry-run", "--passwd", key.fingerprint]
            with closing(GpgProcess(self._gpg, arguments, self._source.passphrase)) as gpg:
                gpg.wait()
                if error := passphrase_failure(gpg.status(), self._source.origin):
                    raise error


class _Output(io.RawIOBase):
    """gpg's output, which raises at its end if gpg found fault with the file."""

    def __init__(self, gpg: GpgProcess, file: BinaryIO, expected: Expectations) -> None:
        self._gpg = gpg
        self._expected = expected
        # A parser's read-ahead thread may still be reading when its caller leaves the block.
        self._lock = RLock()
        self._fed = self._position = 0
        self._status: Status | None = None
        """What gpg reported, once it has ended."""
        self._error: Exception | None = None
        self.expansion = Expansion(lambda: self._fed)
        gpg.pump(lambda: self._feed(file))

    def _feed(self, file: BinaryIO) -> None:
        with suppress(BrokenPipeError):
            while chunk := file.read(CHUNK):
                is_first, self._fed = not self._fed, self._fed + len(chunk)
                self._gpg.input.write(chunk.removeprefix(BOM_UTF8) if is_first else chunk)
        self._gpg.end_input()

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            count = self._gpg.output.readinto(buffer) if self._status is None else 0
            self._position += count
            self.expansion.check(self._position)
            if len(buffer) and not count:
                self._end()
            return count

    def finish(self) -> None:
        """Read to the end, and raise unless the file was sound. This works even if the caller has closed it."""
        buffer = bytearray(CHUNK)
        while self.readinto(buffer):
            pass

    def _end(self) -> None:
        if self._status is None:
            try:
                exit_code = self._gpg.wait()
            except Exception as unreadable:
                self._error = unreadable
            else:
                if error := find_failure(self._gpg.status(), exit_code, self._expected):
                    error.locate(stage="decrypt")
                self._error = error
            self._status = self._gpg.status()
        if self._error:
            raise self._error from None

    def fingerprints(self) -> list[str]:
        """Those of the subkey that decrypted it and of its primary key, or empty texts if none did."""
        with self._lock:
            if (status := self._status) is None:
                self._gpg.output.peek(1)  # gpg names the key before it writes anything.
                status = self._gpg.status()
            return status.get("DECRYPTION_KEY", [["", ""]])[0][:2]


class Plaintext(io.BufferedReader):
    """A decrypted file. It cannot seek."""

    def __init__(self, output: _Output) -> None:
        super().__init__(output, CHUNK)
        self._output = output
        self.expansion = output.expansion
        """The guard against decompression bombs. It counts from the encrypted file, since gpg compresses too."""

    @property
    def key(self) -> str:
        """The fingerprint of the primary key that decrypted it."""
        return self._output.fingerprints()[1]
