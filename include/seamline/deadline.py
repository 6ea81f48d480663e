"""The time that a transfer has left."""

import time
from datetime import timedelta

from seamline.errors import TransientError


class Deadline:
    def __init__(self, timeout: timedelta) -> None:
        self._minutes = timeout / timedelta(minutes=1)
        self._end = time.monotonic() + timeout.total_seconds()

    def left(self) -> float:
        """The seconds that are left. Raises TransientError once there are none."""
        if (seconds := self._end - time.monotonic()) <= 0:
            raise TransientError(
                f"the `timeout` of {self._minutes:g} min has passed", "Run again, with a longer one if it goes on."
            )
        return seconds
