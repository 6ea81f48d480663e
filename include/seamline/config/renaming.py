"""Gives a feed or an export another name in the project file, and leaves its comments and layout as they are."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from seamline.config.base import UndeclaredError
from seamline.config.loader import PROJECT_FILE, plain, report
from seamline.config.problems import Problem
from seamline.config.project import Project
from seamline.config.variables import Variables

Place = tuple[str | int, ...]
_OVERRIDES = ("same_person", "different_people", "alone")


@dataclass(frozen=True)
class Edit:
    """A name to replace: the last of `keys`, or else the start of the value that is there."""

    keys: Place
    old: str
    new: str
    is_key: bool = False

    @property
    def wanted(self) -> str:
        return f"Write `{self.new}` in place of `{self.old}`"

    def apply(self, section: Any) -> None:
        if self.is_key:
            section[self.new] = section.pop(self.old)
        else:
            section[self.keys[-1]] = section[self.keys[-1]].replace(self.old, self.new, 1)

    def change(self, text: str, section: Node) -> tuple[int, int, str]:
        """Where in the text it starts and ends, and what goes there."""
        node = _entry(section, self.keys[-1])[0 if self.is_key else 1]
        name = re.compile(rf"(?<![&\w]){re.escape(self.old)}\b")
        if not (found := name.search(text, node.start_mark.index, node.end_mark.index)):
            raise LookupError
        return found.start(), found.end(), self.new


@dataclass(frozen=True)
class Addition:
    """An entry to add before the one at `keys`."""

    keys: Place
    entry: str

    @property
    def wanted(self) -> str:
        return f"Add `{self.entry}` beside it"

    def apply(self, section: Any) -> None:
        section.update(plain(YAML().load(self.entry)))

    def change(self, text: str, section: Node) -> tuple[int, int, str]:
        mark = _entry(section, self.keys[-1])[0].start_mark
        line_end = "\r\n" if "\r\n" in text else "\n"
        is_flow = isinstance(section, MappingNode) and section.flow_style
        return mark.index, mark.index, self.entry + (", " if is_flow else line_end + " " * mark.column)


def name_edits(root: Path, written: Any, kind: str, old: str, new: str) -> list[Edit]:
    """The edits of the name itself, if it is still there, and of all that refers to it."""
    own = [Edit((f"{kind}s", old), old, new, is_key=True)] if old in (written.get(f"{kind}s") or ()) else []
    if kind == "export":
        return own
    document = Variables(edited(written, own)).document
    return list(dict.fromkeys([*_references(root, document, old, new), *own]))


def _references(root: Path, document: Any, old: str, new: str) -> Iterator[Edit]:
    try:
        Project.model_validate(document, context={"root": root})
    except ValidationError as error:
        for each in error.errors():
            cause = each.get("ctx", {}).get("error")
            if isinstance(cause, UndeclaredError) and cause.name == old and cause.kind in ("feed", "table"):
                yield Edit(_as_written(document, each["loc"]), old, new, is_key="[key]" in each["loc"])
    for keys, value in _values(document, ()):
        match keys:
            case ("stitch", key, *_) if key in _OVERRIDES and str(value).startswith(f"{old}:"):
                yield Edit(keys, old, new)
            case ("exports", _, "target", table) if table == old:
                yield Edit(keys, old, new, is_key=True)


def _as_written(node: Any, location: Place) -> Place:
    """Pydantic's location of a value, without the index of a list that is written as its only item."""
    keys = []
    for key in location:
        if (isinstance(node, dict) and key in node) or (isinstance(node, list) and isinstance(key, int)):
            keys.append(key)
            node = node[key]  # type: ignore[index]
        if key == "[key]":
            break
    return tuple(keys)


def _values(node: Any, keys: Place) -> Iterator[tuple[Place, Any]]:
    if not isinstance(node, dict | list):
        yield keys, node
        return
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _values(value, (*keys, key))


def target_additions(written: Any, exports: Sequence[str], old: str, new: str) -> Iterator[Addition]:
    """The entries by which these exports go on sending the table `new` under the name `old`."""
    for name in exports:
        export, keys = written["exports"][name], ("exports", name)
        if target := export.get("target"):
            yield Addition((*keys, "target", next(iter(target))), f"{new}: {old}")
        else:
            is_one = not isinstance(export["table"], list) or len(export["table"]) == 1
            yield Addition((*keys, "table"), f"target: {old}" if is_one else f"target: {{{new}: {old}}}")


def edited(written: Any, edits: Sequence[Edit | Addition]) -> Any:
    """The document with these edits, made in their order."""
    document = deepcopy(written)
    for edit in edits:
        section = document
        for key in edit.keys[:-1]:
            section = section[key]
        edit.apply(section)
    return document


def edited_file(root: Path, written: Any, edits: Sequence[Edit | Addition]) -> bytes:
    """The project file with these edits. Raises, naming the lines, unless it then means just what it should."""
    content, changes, failed = (root / PROJECT_FILE).read_bytes(), set(), list(edits)
    if not edits:
        return content
    with suppress(UnicodeDecodeError, YAMLError):
        text, failed = content.decode(), []
        top = YAML().compose(text)
        for edit in edits:
            try:
                section = top
                for key in edit.keys[:-1]:
                    section = _entry(section, key)[1]
                changes.add(edit.change(text, section))
            except LookupError:
                failed.append(edit)
        for start, end, replacement in sorted(changes, reverse=True):
            text = text[:start] + replacement + text[end:]
        # What an anchor names may be used for something else too.
        if not failed and plain(YAML().load(text)) == edited(written, edits):
            return text.encode()
    message = "`seamline rename` cannot edit this safely. {}, and run it again."
    raise report(root, [Problem(message.format(edit.wanted), edit.keys) for edit in failed or edits])


def _entry(section: Node, key: str | int) -> tuple[Node, Node]:
    """The nodes of an entry's key and value. It may come from a mapping that is merged in with `<<`."""
    if isinstance(section, SequenceNode) and isinstance(key, int):
        return section.value[key], section.value[key]
    entries = section.value if isinstance(section, MappingNode) else []
    for name, value in entries:
        if name.value == key:
            return name, value
    for merged in (value for name, value in entries if name.value == "<<"):
        for other in merged.value if isinstance(merged, SequenceNode) else [merged]:
            with suppress(LookupError):
                return _entry(other, key)
    raise LookupError
