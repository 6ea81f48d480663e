"""CBOR: maps one after another, an array of them, or either under a row path."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cbor2

from seamline import limits
from seamline.errors import DataError
from seamline.formats.records import Numbered, no_rows_at, record_rows, row_keys, typed_array
from seamline.formats.rows import BadRow, Member, Rows
from seamline.formats.source import Source, damage_to
from seamline.formats.spelling import as_json

_SELF_DESCRIBED = b"\xd9\xd9\xf7"
_BREAK = b"\xff"
_ARRAY, _MAP = 4, 5
_INDEFINITE = 31
_STEP = 1 << 18
_SET_ROW_PATH = "If the rows lie within one map, set `read.row_path`."
NUMBER_BYTES = 1024
"""Arithmetic on longer numbers, as fractions and decimals need, takes quadratic time."""


def _big_number(digits: bytes, _immutable: bool = False) -> int:
    if len(digits) > NUMBER_BYTES:
        raise limits.LimitError(f"a number is longer than {NUMBER_BYTES:,} bytes", "Ask the sender to send it as text.")
    return int.from_bytes(digits)


def _refuse_reference(*_: object) -> None:
    raise DataError(
        "the CBOR refers back to earlier values, which are never expanded",
        "Ask the sender to switch off value sharing and string referencing.",
    )


_TAGS: dict[int, Any] = {
    2: _big_number,
    3: lambda digits, _: -1 - _big_number(digits),
    **dict.fromkeys((25, 29), _refuse_reference),
    # A regular expression and a MIME message stay text.
    **dict.fromkeys((35, 36), lambda text, _: text),
}


def read(member: Member) -> Iterator[Rows]:
    return record_rows(member, _records(member), typed_array)


def _records(member: Member) -> Iterator[Numbered | BadRow]:
    for number, value in enumerate(_Items(member), 1):
        if type(value) is dict or isinstance(value, Mapping):
            yield number, value
        elif member.wanted and "value" not in member.wanted:
            yield BadRow(number, "not a CBOR map", as_json(value))
        else:
            yield number, {"value": value}


class _Window:
    """The bytes around the next value. cbor2 is several times as fast on a stream that can seek."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._hold(b"")

    def _hold(self, held: bytes) -> None:
        self._held, self._stream = held, io.BytesIO(held)
        self._decoder = cbor2.CBORDecoder(self._stream, max_depth=limits.NESTING, semantic_decoders=_TAGS)

    def _fill(self, start: int) -> bool:
        """Hold about twice as much from `start` on, so that a long value is decoded only a few times over."""
        rest = self._held[start:]
        if len(rest) >= limits.ROW_BYTES:
            raise limits.row_too_long(_SET_ROW_PATH)
        more = self._source.read(min(max(len(rest), _STEP), limits.ROW_BYTES - len(rest)))
        self._hold(rest + more)
        return bool(more)

    def peek(self) -> bytes:
        """The next byte, or none at the end."""
        at = self._stream.tell()
        return self._held[at : at + 1] or (self._held[:1] if self._fill(at) else b"")

    def take(self) -> int:
        self.peek()
        return self._stream.read(1)[0]

    def value(self) -> Any:
        while True:
            start = self._stream.tell()
            try:
                return self._decoder.decode()
            except cbor2.CBORDecodeError as error:
                cause: BaseException = error
                while cause.__cause__ and not isinstance(cause, DataError | cbor2.CBORDecodeEOF):
                    cause = cause.__cause__
            if not (isinstance(cause, cbor2.CBORDecodeEOF) and self._fill(start)):
                raise limits.too_deep() if "nesting depth" in str(cause) else cause


class _Items:
    """Opens the arrays and maps that lead to the rows itself, so that only one row is decoded at a time."""

    def __init__(self, member: Member) -> None:
        self._keys = row_keys(member.reading.row_path)
        self._source = member.source
        self._window = _Window(member.source)
        self._decode = self._window.value

    def __iter__(self) -> Iterator[Any]:
        with damage_to("CBOR"):
            if self._source.head.startswith(_SELF_DESCRIBED):
                self._source.read(len(_SELF_DESCRIBED))
            while self._window.peek():
                yield from self._values_at(self._keys)

    def _values_at(self, keys: Sequence[str], depth: int = 0) -> Iterator[Any]:
        if depth > limits.NESTING:
            raise limits.too_deep()
        kind = self._window.peek()[0] >> 5
        if kind == _ARRAY:
            for _ in self._each():
                if keys:
                    yield from self._values_at(keys, depth + 1)
                else:
                    yield self._decode()
        elif not keys:
            yield self._decode()
        else:
            found = False
            for _ in self._each() if kind == _MAP else ():
                if self._decode() == keys[0]:
                    found = True
                    yield from self._values_at(keys[1:], depth + 1)
                else:
                    self._skip()
            if not found:
                raise no_rows_at(keys[0])

    def _skip(self) -> None:
        """Another array beside the rows may be as long as they are."""
        for _ in self._each() if self._window.peek()[0] >> 5 == _ARRAY else [None]:
            self._decode()

    def _each(self) -> Iterator[None]:
        """Stop before each item of an array or a map."""
        length = self._window.take() & 0x1F
        if length == _INDEFINITE:
            while self._window.peek() != _BREAK:
                yield
            self._window.take()
            return
        if length >= 24:
            size = (1, 2, 4, 8)[length - 24]
            length = int.from_bytes(self._window.take() for _ in range(size))
        for _ in range(length):
            yield
