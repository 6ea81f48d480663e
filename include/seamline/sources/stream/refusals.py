"""The answers to requests that are not accepted."""

from seamline.errors import SeamlineError


class Refusal(Exception):  # noqa: N818 - it is an answer, not a fault of the server's
    """The message goes to the sender, and quotes nothing of the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def busy() -> Refusal:
    return Refusal(429, "the server has more than it can store just now. Send this again after `Retry-After`.")


def explained(error: Exception) -> str:
    """For the log. A library's own message may quote an event."""
    return str(error) if isinstance(error, SeamlineError) else type(error).__name__
