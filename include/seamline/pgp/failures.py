"""Decides from gpg's status lines whether a decrypted file can be trusted, and if not, why.

Neither the exit code nor the output is enough: gpg exits 0 for a file that was never encrypted, and writes out
half of a truncated one before it fails.
"""

from collections.abc import Collection
from dataclasses import dataclass

from seamline.errors import ConfigError, DataError, SeamlineError, TransientError
from seamline.pgp.gpg import Status
from seamline.pgp.keys import Key

_BAD_PASSPHRASE, _NO_AGENT, _NO_PASSPHRASE, _AGENT_HUNG_UP, _FIRST_SYSTEM_ERROR = 11, 77, 177, 16383, 32768
_RESEND = "Ask the sender to send it again; if it travels by FTP, in binary mode."


@dataclass(frozen=True)
class Expectations:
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
        return DataError("this file is damaged: it was cut short or altered", _RESEND)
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
        return DataError("this file is damaged: it was cut short or altered", _RESEND)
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
