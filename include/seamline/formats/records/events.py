"""NDJSON from many senders, such as a stream's: each event stands alone, and none can fail the file."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from seamline.formats.headers import header_key
from seamline.formats.records import Numbered, record_rows
from seamline.formats.records.json import objects
from seamline.formats.rows import BadRow, Member, Rows
from seamline.formats.text import utf8_chunks
from seamline.formats.values import as_json, as_text

_OTHERS_IN_AN_EVENT = 100
_OTHERS_IN_A_FILE = 1000


def read(member: Member) -> Iterator[Rows]:
    with closing(utf8_chunks(member)) as chunks:
        events = objects(chunks)
        yield from record_rows(member, map(_Picker(member.wanted).pick, events) if member.wanted else events)


class _Picker:
    """Finds the wanted fields, and keeps a bounded number of the others, which senders can invent without end."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._names = {header_key(name): name for name in wanted}
        self._beginnings = {key[:length] for key in self._names for length in range(len(key))}
        self._others: set[str] = set()

    def pick(self, event: Numbered | BadRow) -> Numbered | BadRow:
        if isinstance(event, BadRow):
            return event
        number, fields = event
        picked: dict[str, str | None] = {}
        if clash := self._gather(fields, "", picked):
            return BadRow(number, f"two different values for `{clash}`", as_json(fields))
        if not picked:
            return BadRow(number, "none of the feed's columns", as_json(fields))
        others = [field for field, value in fields.items() if not self._is_used(field, value)]
        if others and len(others) <= _OTHERS_IN_AN_EVENT:
            if len(self._others) < _OTHERS_IN_A_FILE:
                self._others.update(others)
            picked |= {field: _text(fields[field]) for field in others if field in self._others}
        return number, picked

    def _is_used(self, field: str, value: Any) -> bool:
        key = header_key(field)
        return key in self._names or (type(value) is dict and key in self._beginnings)

    def _gather(self, fields: Any, beginning: str, picked: dict[str, str | None]) -> str | None:
        """Put the wanted fields in `picked`. Return the name of any column that two would fill differently."""
        for field, value in fields.items():
            key = beginning + header_key(field)
            if name := self._names.get(key):
                text = _text(value)
                if (earlier := picked.get(name)) is None:
                    picked[name] = text
                elif text not in (None, earlier):
                    return name
            if type(value) is dict and key in self._beginnings and (clash := self._gather(value, key, picked)):
                return clash
        return None


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)
