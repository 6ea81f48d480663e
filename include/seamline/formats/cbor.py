"""CBOR: maps one after another, an array of them, or either under a row path."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cbor2

from seamline.formats import limits
from seamline.formats.records import Numbered, no_rows_at, record_rows, row_keys, typed_array
from seamline.formats.rows import BadRow, Member, Rows
from seamline.formats.source import damage_to
from seamline.formats.spelling import as_json

_SELF_DESCRIBED = b"\xd9\xd9\xf7"
_BREAK = b"\xff"
_ARRAY, _MAP = 4, 5
_INDEFINITE = 31


def read(member: Member) -> Iterator[Rows]:
    return record_rows(member, _records(member), typed_array)


def _records(member: Member) -> Iterator[Numbered | BadRow]:
    for number, value in enumerate(_Items(member), 1):
        if isinstance(value, Mapping):
            yield number, value
        elif member.wanted and "value" not in member.wanted:
            yield BadRow(number, "not a CBOR map", as_json(value))
        else:
            yield number, {"value": value}


class _Items:
    """Opens the arrays and maps that lead to the rows itself, so that only one row is decoded at a time."""

    def __init__(self, member: Member) -> None:
        self._keys = row_keys(member.reading.row_path)
        self._source = member.source
        self._stream = io.BufferedReader(member.source, 1 << 16)
        self._decode = cbor2.CBORDecoder(self._stream, read_size=1, max_depth=limits.NESTING).decode

    def __iter__(self) -> Iterator[Any]:
        with damage_to("CBOR"):
            if self._source.head.startswith(_SELF_DESCRIBED):
                self._stream.read(len(_SELF_DESCRIBED))
            while self._stream.peek(1):
                yield from self._values_at(self._keys)

    def _values_at(self, keys: Sequence[str]) -> Iterator[Any]:
        kind = self._stream.peek(1)[0] >> 5
        if kind == _ARRAY:
            for _ in self._each():
                yield from self._values_at(keys) if keys else [self._decode()]
        elif not keys:
            yield self._decode()
        else:
            found = False
            for _ in self._each() if kind == _MAP else ():
                if self._decode() == keys[0]:
                    found = True
                    yield from self._values_at(keys[1:])
                else:
                    self._decode()
            if not found:
                raise no_rows_at(keys[0])

    def _each(self) -> Iterator[None]:
        """Stop before each item of an array or a map."""
        length = self._stream.read(1)[0] & 0x1F
        if length == _INDEFINITE:
            while self._stream.peek(1)[:1] != _BREAK:
                yield
            self._stream.read(1)
            return
        if length >= 24:
            size = (1, 2, 4, 8)[length - 24]
            length = int.from_bytes(self._stream.read(size).ljust(size, _BREAK))
        for _ in range(length):
            yield
