"""Keeps a second core busy while one thread does work that cannot be split."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def hand_over(items: Iterable[Item], use: Callable[[Item], None]) -> None:
    """Use each item in turn, in a thread, while this one makes the next."""
    with ThreadPoolExecutor(1, "use") as thread:
        using: Future[None] | None = None
        for item in items:
            if using:
                using.result()
            using = thread.submit(use, item)
        if using:
            using.result()
