"""The three kinds of failure. Messages never hold secrets or customer values: they end up in logs and alerts."""

from typing import ClassVar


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
