"""The quick way through a large JSON file: Arrow parses it for as long as its objects are flat, sound and alike."""

import json
import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.json

from seamline import limits
from seamline.formats.headers import header_key
from seamline.formats.rows import BATCH_CELLS, empty_as_null

_SMALLEST_BYTES = 1 << 16
_SPACE = "[ \t\r\n]"
# Arrow would round a number, so each is put in quotes. A match inside a text ends that text early, and fails to parse.
_LITERAL = rf'(":{_SPACE}*)(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false)([,}}]|{_SPACE})'
_OPENING = re.compile(rf"{_SPACE}*\[{_SPACE}*(?=\{{)".encode())
_NULL_ITEM = re.compile(rb"\}[\s,]*null")
_COMMA = f"{_SPACE}*,{_SPACE}*"
_BETWEEN_ITEMS = re.compile(rf"\}}{_COMMA}\{{".encode())
_UP_TO_LAST_ITEM = re.compile(rf"(.*\}}){_COMMA}(?=\{{)".encode(), re.DOTALL)


class FlatStart:
    """Of NDJSON or an array. Whatever is in doubt is left to the reader of `rest`, which can say what is wrong."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._held = b""
        self.rows = 0
        self.lines = 0
        self.is_array = False

    def batches(self) -> Iterator[pa.RecordBatch]:
        for chunk in self._chunks:
            self._held += chunk
            if not _SMALLEST_BYTES <= len(self._held) <= limits.ROW_BYTES or (batch := self._take()) is None:
                return
            self.rows += batch.num_rows
            yield batch

    def rest(self) -> Iterator[bytes]:
        """Text that can be read by itself: the rest of an array is an array."""
        return chain([self._held], self._chunks)

    def _take(self) -> pa.RecordBatch | None:
        held = self._held
        if b"\0" in held or (b"\r" in held and held.count(b"\r") > held.count(b"\r\n") + held.endswith(b"\r")):
            return None
        opening = _OPENING.match(held) if self.is_array or not self.rows else None
        if not opening:
            end = held.rfind(b"\n") + 1
            lines = held.count(b"\n")
            batch = _lines(held[:end], lines)
        elif items := _UP_TO_LAST_ITEM.match(held, opening.end()):
            end = items.end()
            lines = held.count(b"\n", 0, end)
            batch = _items(items[1])
        else:
            return None
        if batch is not None:
            self.is_array, self.lines = bool(opening), self.lines + lines
            self._held = b"[" * self.is_array + held[end:]
        return batch


def _lines(text: bytes, count: int) -> pa.RecordBatch | None:
    """No text holds a line end, so objects that meet at each one, and are as many as the lines, are one a line."""
    end = b"}\r\n" if text.endswith(b"\r\n") else b"}\n"
    return _objects(text, count) if text.endswith(end) and text.count(end + b"{") == count - 1 else None


def _items(text: bytes) -> pa.RecordBatch | None:
    lines, commas = _BETWEEN_ITEMS.subn(b"}\n{", text)
    return _objects(lines, commas + 1)


def _schema(text: bytes) -> pa.Schema | None:
    """The first object's keys. Objects that mostly lack them would make a batch that is nearly all nulls."""
    try:
        first, _ = json.JSONDecoder().raw_decode(text[:_SMALLEST_BYTES].decode(errors="ignore"))
        if type(first) is not dict or {dict, list} & set(map(type, first.values())):
            return None
        is_dense = len(first) * text.count(b"{") <= max(len(text), BATCH_CELLS) and not _NULL_ITEM.search(text)
        is_distinct = len(set(map(header_key, first))) == len(first)
        return pa.schema((name, pa.string()) for name in first) if is_dense and is_distinct else None
    except (ValueError, RecursionError):
        return None


def _objects(text: bytes, count: int) -> pa.RecordBatch | None:
    import polars as pl

    if not (schema := _schema(text)):
        return None
    try:
        quoted = pl.Series([text]).cast(pl.String).str.replace_all(_LITERAL, '${1}"${2}"${3}').cast(pl.Binary)[0]
        table = pa.json.read_json(
            pa.BufferReader(quoted),
            pa.json.ReadOptions(use_threads=False, block_size=len(quoted) + 1),
            pa.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pl.exceptions.PolarsError, pa.ArrowException):
        return None
    if table.num_rows != count:
        return None
    return pa.RecordBatch.from_arrays([empty_as_null(each.combine_chunks()) for each in table.columns], schema=schema)
