"""The quick way through a large JSON file: Arrow parses it for as long as its objects are flat, sound and alike."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.json

from seamline import limits
from seamline.formats.headers import header_key
from seamline.formats.rows import BATCH_CELLS, empty_as_null
from seamline.formats.splitting import places_of
from seamline.formats.text import as_one_text

_SMALLEST_BYTES = 1 << 16
_SPACE = "[ \t\r\n]"
# Arrow would round a number, so each is put in quotes. A match inside a text ends that text early, and fails to parse.
_LITERAL = rf'(":{_SPACE}*)(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false)([,}}]|{_SPACE})'
_OPENING = re.compile(rf"{_SPACE}*\[{_SPACE}*(?=\{{)".encode())
_NULL_ITEM = r"\}[\s,]*null"
_COMMA = f"{_SPACE}*,{_SPACE}*"
_BETWEEN_ITEMS = rf"\}}{_COMMA}\{{"
_BETWEEN_LINES = r"\}\r?\n\{"
_UP_TO_LAST_ITEM = re.compile(rf"(.*\}}){_COMMA}(?=\{{)".encode(), re.DOTALL)
_LF, _BRACE = b"\n{"


class FlatStart:
    """Of NDJSON or an array. Whatever is in doubt is left to the reader of `rest`, which can say what is wrong."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._held = b""
        self.rows = 0
        self.lines = 0
        self.is_array = False

    def batches(self) -> Iterator[pa.RecordBatch]:
        with ThreadPoolExecutor(2, "json") as pool:
            for chunk in self._chunks:
                self._held += chunk
                if not _SMALLEST_BYTES <= len(self._held) <= limits.ROW_BYTES or (batch := self._take(pool)) is None:
                    return
                self.rows += batch.num_rows
                yield batch

    def rest(self) -> Iterator[bytes]:
        """Text that can be read by itself: the rest of an array is an array."""
        return chain([self._held], self._chunks)

    def _take(self, pool: ThreadPoolExecutor) -> pa.RecordBatch | None:
        held = self._held
        if b"\0" in held or (b"\r" in held and held.count(b"\r") > held.count(b"\r\n") + held.endswith(b"\r")):
            return None
        opening = _OPENING.match(held) if self.is_array or not self.rows else None
        if not opening:
            end = held.rfind(b"\n") + 1
            start, stop = 0, end - 1 - held.endswith(b"\r\n", 0, end)
        elif items := _UP_TO_LAST_ITEM.match(held, opening.end()):
            (start, stop), end = items.span(1), items.end()
        else:
            return None
        if not held.endswith(b"}", start, max(stop, 0)):
            return None
        lines = _count(memoryview(held)[:end], _LF)
        batch = _objects(memoryview(held)[start:stop], _BETWEEN_ITEMS if opening else _BETWEEN_LINES, pool)
        # No text holds a line end, so objects that meet at each one are one a line.
        if batch is None or not (opening or batch.num_rows == lines):
            return None
        self.is_array, self.lines = bool(opening), self.lines + lines
        self._held = b"[" * self.is_array + held[end:]
        return batch


def _count(text: memoryview, byte: int) -> int:
    return len(places_of(np.frombuffer(text, np.uint8), byte))


def _objects(text: memoryview, between: str, pool: ThreadPoolExecutor) -> pa.RecordBatch | None:
    """Each half is parsed in a thread."""
    if not (schema := _schema(text)):
        return None
    middle = re.compile(between.encode()).search(text, len(text) // 2)
    halves = [text[: middle.start() + 1], text[middle.end() - 1 :]] if middle else [text]
    tables = list(pool.map(partial(_parsed, between=between, schema=schema), halves))
    if any(table is None for table in tables):
        return None
    columns = pa.concat_tables(tables).columns
    return pa.RecordBatch.from_arrays([empty_as_null(each.combine_chunks()) for each in columns], schema=schema)


def _schema(text: memoryview) -> pa.Schema | None:
    """The first object's keys. Objects that mostly lack them would make a batch that is nearly all nulls."""
    try:
        first, _ = json.JSONDecoder().raw_decode(str(text[:_SMALLEST_BYTES], "utf-8", "ignore"))
        if type(first) is not dict or {dict, list} & set(map(type, first.values())):
            return None
        is_dense = len(first) * _count(text, _BRACE) <= max(len(text), BATCH_CELLS)
        is_distinct = len(set(map(header_key, first))) == len(first)
        return pa.schema((name, pa.string()) for name in first) if is_dense and is_distinct else None
    except (ValueError, RecursionError):
        return None


def _parsed(text: memoryview, between: str, schema: pa.Schema) -> pa.Table | None:
    """None unless the text is objects with nothing but `between` between them."""
    import polars as pl

    objects = pl.nth(0) if between == _BETWEEN_LINES else pl.nth(0).str.replace_all(between, "}\n{")
    try:
        gaps, has_null_item, quoted = (
            pl.Series(as_one_text(text))
            .to_frame()
            .select(
                gaps=pl.nth(0).str.count_matches(between),
                has_null_item=pl.nth(0).str.contains(_NULL_ITEM),
                quoted=objects.str.replace_all(_LITERAL, '${1}"${2}"${3}'),
            )
        )
        if has_null_item.item():
            return None
        lines = quoted.to_arrow(compat_level=pl.CompatLevel.newest())[0].as_buffer()
        table = pa.json.read_json(
            pa.BufferReader(lines),
            pa.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            pa.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pl.exceptions.PolarsError, pa.ArrowException):
        return None
    return table if table.num_rows == gaps.item() + 1 else None
