"""Keeps senders' text, such as a file's name or a cell, from driving the terminal."""

import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import Any, TextIO, cast

# Control characters can drive a terminal, and direction marks can reorder the line that they are on.
_UNSAFE = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
# Spelt as in JSON, so that JSON stays valid and means the same.
_ESCAPES = {code: f"\\u{code:04x}" for code in _UNSAFE if chr(code) not in "\t\n"}
_CELL_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}


def defused(text: str) -> str:
    """The text with its control characters escaped, apart from tabs and line ends."""
    return text.translate(_ESCAPES)


def printable(text: str) -> str:
    """The text for a cell of a table, with tabs and line ends escaped too."""
    return text.translate(_CELL_ESCAPES)


class _Guarded:
    def __init__(self, terminal: TextIO) -> None:
        self.terminal = terminal

    def write(self, text: str) -> int:
        self.terminal.write(defused(text))
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.terminal, name)


def guarding_stdout() -> AbstractContextManager[object]:
    """Escape all that is printed to a terminal. A pipe or a file gets results exactly as they are."""
    return redirect_stdout(cast(TextIO, _Guarded(sys.stdout))) if sys.stdout.isatty() else nullcontext()


def unguarded_stdout() -> TextIO:
    """The real stdout, for output that has colours of its own and so escapes each text itself."""
    return sys.stdout.terminal if isinstance(sys.stdout, _Guarded) else sys.stdout
