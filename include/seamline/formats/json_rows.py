"""JSON: an array of objects, objects one after another (NDJSON too), or either under a row path."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from seamline import limits
from seamline.errors import DataError
from seamline.formats.flat_json import FlatStart
from seamline.formats.records import Numbered, no_rows_at, record_rows, row_keys
from seamline.formats.rows import BadRow, Member, Rows
from seamline.formats.spelling import Numeral, as_json
from seamline.formats.text import not_text, utf8_chunks

_decode = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral, parse_constant=str).raw_decode
# 0x1E separates the records of a JSON text sequence.
_TOKEN = re.compile(r"[^ \t\r\n\x1e\ufeff]")
_NEXT_RECORD = re.compile(r"[\r\n](?=[^\s}\]])|\}[ \t]*(?=\{\s*\"[^\"\r\n]*\"\s*:)")
_LONGEST_TOKEN = len(r"\ud83d\ude0e")
_NOT_AN_OBJECT = "not a JSON object"
_SET_ROW_PATH = "If the rows lie within one object, set `read.row_path`."
_STEP = 1 << 17
"""Bytes decoded at a time. The parser's error for a bad line costs in proportion."""


def read(member: Member) -> Iterator[Rows]:
    with closing(utf8_chunks(member)) as chunks:
        keys, start = row_keys(member.reading.row_path), FlatStart(chunks)
        yield from record_rows(member, _records_after(start, member, keys), ready=() if keys else start.batches())


def _records_after(start: FlatStart, member: Member, keys: Sequence[str]) -> Iterator[Numbered | BadRow]:
    cursor = _Cursor(start.rest(), start.lines + 1)
    if not (start.rows or cursor.peek() or member.suffix in (".ndjson", ".jsonl")):
        raise DataError("the file is empty", "Ask the sender whether the export failed; `[]` means no rows.")
    in_arrays = start.is_array if start.rows else keys or cursor.peek() == "["
    yield from _in_documents(cursor, keys, start.rows) if in_arrays else _one_after_another(cursor, start.rows)


def objects(chunks: Iterator[bytes]) -> Iterator[Numbered | BadRow]:
    """Of NDJSON, even if its first line is an array."""
    return _one_after_another(_Cursor(chunks))


class _MalformedError(DataError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line} is not valid JSON ({problem})", "Ask the sender for a corrected file.")
        self.problem = problem


class _Cursor:
    """A place in the text, of which only the part around it is held."""

    def __init__(self, chunks: Iterator[bytes], line: int = 1) -> None:
        self._pieces = (chunk[at : at + _STEP] for chunk in chunks for at in range(0, len(chunk), _STEP))
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text = ""
        self._at = 0
        self._counted = 0
        self._line = line
        self._line_end = "\n"
        self._is_fresh = False

    @property
    def line(self) -> int:
        self._line += self._text.count(self._line_end, self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fill(self) -> bool:
        """Hold about twice as much, so that a long value is parsed only a few times over."""
        line, held = self.line, self._text[self._at :]
        if len(held) > limits.ROW_BYTES:
            raise limits.row_too_long(_SET_ROW_PATH)
        more = min(len(held), limits.ROW_BYTES - len(held))
        pieces = [piece for _ in range(1 + more // _STEP) if (piece := next(self._pieces, b""))]
        try:
            self._text = held + self._decoder.decode(b"".join(pieces), final=not pieces)
        except UnicodeDecodeError as error:
            raise not_text(error, line + held.count(self._line_end)) from None
        if line == 1:
            self._line_end = "\r" if "\r" in self._text and "\n" not in self._text else "\n"
        self._at = self._counted = 0
        self._is_fresh = self._line_end == "\n"
        return bool(pieces)

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while not (token := _TOKEN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._fill():
                return ""
        self._at = token.start()
        return token[0]

    def take(self, choices: str) -> str:
        found = self.peek()
        if not found or found not in choices:
            problem = f"expecting {' or '.join(map(repr, choices))}" if found else "it ends too soon"
            raise _MalformedError(self.line, problem)
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                line = self.line + self._text.count(self._line_end, self._at, error.pos)
                may_be_cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if not (may_be_cut and self._fill()):
                    raise _MalformedError(line, re.sub("( starting)? at$", "", error.msg.lower())) from None
            except RecursionError:
                raise limits.too_deep() from None
            else:
                # A number at the very end may go on.
                if type(value) is not Numeral or end + 2 < len(self._text):
                    _check_nesting(value, self._text, self._at, end)
                    self._at = end
                    return value
                length = end - self._at
                if not self._fill():
                    self._at += length
                    return value

    def whole_lines(self) -> list[dict[str, Any]]:
        """The quick way through NDJSON: the lines that are held, in one call, if each is one shallow object."""
        is_fresh, self._is_fresh = self._is_fresh, False
        if not is_fresh or (end := self._text.rfind("\n", self._at)) < 0:
            return []
        text = self._text[self._at : end].replace("\r\n", "\n").removesuffix("\r")
        lines = text.count("\n") + 1
        if text.count("}\n{") < lines - 1:
            return []
        try:
            records, length = _decode("[" + text.replace("\n", ",\n") + "]")
        except (json.JSONDecodeError, RecursionError):
            return []
        if len(records) != lines or length != len(text) + lines + 1 or set(map(type, records)) != {dict}:
            return []
        if text.count("{") + text.count("[") - lines >= limits.NESTING:
            for record, line in zip(records, text.split("\n"), strict=True):
                _check_nesting(record, line, 0, len(line))
        self._at = end
        return list(records)

    def skip_record(self) -> str:
        """Pass the text up to where the next record could begin."""
        while not (found := _NEXT_RECORD.search(self._text, self._at)) and self._fill():
            pass
        start, self._at = self._at, found.end() if found else len(self._text)
        return self._text[start : self._at].rstrip("\r\n")

    def each(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each item of an array or an object."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take("," + closing) == ",":
            yield


def _check_nesting(value: Any, text: str, start: int, end: int) -> None:
    if text.count("{", start, end) + text.count("[", start, end) > limits.NESTING:
        limits.check_nesting(value)


def _one_after_another(cursor: _Cursor, number: int = 0) -> Iterator[Numbered | BadRow]:
    found, first_fault = number > 0, None
    while cursor.peek():
        # Several records on one line still get a number each.
        number = max(cursor.line, number + 1)
        if records := cursor.whole_lines():
            yield from enumerate(records, number)
            number, found = number + len(records) - 1, True
            continue
        try:
            value = cursor.value()
        except _MalformedError as fault:
            first_fault = first_fault or fault
            yield BadRow(number, f"not valid JSON ({fault.problem})", cursor.skip_record())
        else:
            found = True
            yield _numbered(number, value)
    if first_fault and not found:
        raise first_fault


def _in_documents(cursor: _Cursor, keys: Sequence[str], number: int) -> Iterator[Numbered | BadRow]:
    while cursor.peek():
        for value in _values_at(cursor, keys):
            number += 1
            yield _numbered(number, value)


def _values_at(cursor: _Cursor, keys: Sequence[str], depth: int = 0) -> Iterator[Any]:
    if depth > limits.NESTING:
        raise limits.too_deep()
    if cursor.peek() == "[":
        for _ in cursor.each("[", "]"):
            yield from _values_at(cursor, keys, depth + 1) if keys else [cursor.value()]
    elif not keys:
        if (value := cursor.value()) is not None:
            yield value
    else:
        found = False
        for _ in cursor.each("{", "}"):
            key = cursor.value()
            cursor.take(":")
            if key == keys[0]:
                found = True
                yield from _values_at(cursor, keys[1:], depth + 1)
            else:
                _skip(cursor)
        if not found:
            raise no_rows_at(keys[0])


def _skip(cursor: _Cursor) -> None:
    """Another array beside the rows may be as long as they are."""
    for _ in cursor.each("[", "]") if cursor.peek() == "[" else [None]:
        cursor.value()


def _numbered(number: int, value: Any) -> Numbered | BadRow:
    if type(value) is dict:
        return number, value
    return BadRow(number, _NOT_AN_OBJECT, as_json(value).encode(errors="backslashreplace").decode())
