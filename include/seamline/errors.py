"""The three kinds of failure. Messages never hold secrets or customer values: they end up in logs and alerts."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
IF_A_FILE_IS_LOST = "If another run was at work, run again. Otherwise restore the whole lake from a backup."
# delta-rs, polars and Sail pass on the system's error, or the bucket's, as text.
_SYSTEM_ERROR = re.compile(r"\(os error (\d+)\)|\[Errno (\d+)\]")
_BUCKET_ERROR = re.compile(r"object.?store error|Generic (S3|MicrosoftAzure|GCS) error|Error performing [A-Z]+ ", re.I)
_STATUS = re.compile(r"non-2xx status code.*?\s(\d{3}) ", re.DOTALL)


class SeamlineError(Exception):
    """A failure that the user can act on: what happened, where, and what to do about it."""

    exit_code: ClassVar[int] = 1

    def __init__(self, cause: str, remedy: str = "", *, stage: str = "", file: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        self.stage = stage
        self.file = file

    def locate(self, *, stage: str = "", file: str = "") -> None:
        """Fill in what the code that raised this could not know."""
        self.stage = self.stage or stage
        self.file = self.file or file

    def __str__(self) -> str:
        message = ": ".join(part for part in (self.stage, self.file, self.cause) if part)
        return f"{message.rstrip('.')}. {self.remedy}" if self.remedy else message


class ConfigError(SeamlineError):
    """The project, a connection or a key is wrong. Retrying cannot help."""

    exit_code = 2


class DataError(SeamlineError):
    """A file or a table is not as it should be. Retrying cannot help until the data changes."""


class MissingFileError(DataError):
    """A file that the day needs has not arrived."""


class RejectsError(DataError):
    """A file has more bad rows than its feed allows."""


class OnHoldError(DataError):
    """Nothing is broken: the step has stopped for safety, until someone decides or data catches up."""


class HeldBackError(OnHoldError):
    """An export cannot go because of trouble with a table: it is held, or is a feed that is not fresh."""

    def __init__(self, cause: str, remedy: str = "", *, table: str = "") -> None:
        super().__init__(cause, remedy)
        self.table = table


class UnapprovedError(OnHoldError):
    """An export is ready, and nobody has approved it. `content` identifies its rows."""

    content = ""


class TransientError(SeamlineError):
    """A server or a rival run got in the way. The only kind that is retried."""


class UnreachableError(TransientError):
    """A courier's drop cannot be looked at, so its files are as good as late."""


@contextmanager
def explaining_outages() -> Iterator[None]:
    """Report a full disk, or a failure of the lake's server, in Seamline's words instead of a library's."""
    _keep_to_tmpdir()
    try:
        yield
    except SeamlineError:
        raise
    except Exception as error:
        if failure := outage(error):
            raise failure from None
        raise


def outage(error: BaseException) -> SeamlineError | None:
    """The error to report in place of a library's, or None if that was no outage."""
    message = str(error)
    found = _SYSTEM_ERROR.search(message)
    number = getattr(error, "errno", None) or (found and int(found[found.lastindex or 0]))
    if number in DISK_FULL:
        remedy = f"Free some space in the lake and in TMPDIR ({tempfile.gettempdir()}), and run again."
        return TransientError(f"a disk is full: {os.strerror(number)}", remedy)
    if isinstance(error, FileNotFoundError) and not error.errno:  # From a store or from polars.
        return TransientError("a file of the lake is missing", IF_A_FILE_IS_LOST)
    if not _BUCKET_ERROR.search(message) or "LocalFileSystem" in message:
        return None
    status = _STATUS.search(message)
    detail = f" (HTTP {status[1]})" if status else ""
    if status and status[1] in ("401", "403"):
        remedy = "Check the credentials in the lake's connection, and what they are allowed to do."
        return ConfigError(f"access to the lake was refused{detail}", remedy)
    remedy = "Run again. If it goes on, check the server and the lake's connection."
    return TransientError(f"the lake's server failed or could not be reached{detail}", remedy)


def _keep_to_tmpdir() -> None:
    """Pin temporary files to TMPDIR. Finding it full, Python would put plaintext in /var/tmp or the current folder."""
    chosen = os.environ.get("TMPDIR") or "/tmp"
    if tempfile.tempdir is None and os.access(chosen, os.W_OK | os.X_OK):
        tempfile.tempdir = os.path.abspath(chosen)  # noqa: PTH100 - links stay as they are
