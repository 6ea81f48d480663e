"""XML in which one kind of element is the row, and its attributes and children are the columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any
from xml.parsers import expat

from seamline import limits
from seamline.errors import DataError
from seamline.formats.headers import count_wanted
from seamline.formats.records import Numbered, no_rows_at, record_rows
from seamline.formats.rows import Member, Rows
from seamline.formats.text import is_encoding_known, utf8_chunks

ElementPath = tuple[str, ...]
_STEP = 1 << 18
_NO_DOCTYPE = "Ask for it without a DOCTYPE."


def read(member: Member) -> Iterator[Rows]:
    with closing(utf8_chunks(member)) as chunks:
        first = next(chunks, b"").lstrip()
        # Text that has been transcoded no longer has the encoding that its first line declares.
        encoding = "utf-8" if is_encoding_known(member) else None
        declared = tuple(step for step in (member.reading.row_path or "").split("/") if step)
        path = tuple(map(_local, declared)) or (_Survey(encoding).row_tag(first, member.wanted),)
        yield from record_rows(member, _Collector(encoding, path).records(chain([first], chunks), bool(declared)))


def read_document(text: bytes) -> tuple[str, dict[str, Any]]:
    """The name and the fields of a small document's root element."""
    collector = _Collector(None, ())
    ((_, fields),) = collector.records(iter([text.lstrip()]), is_declared=False)
    return collector.root, dict(fields)


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _fields(attributes: dict[str, str]) -> dict[str, Any]:
    return {_local(name): text for name, text in attributes.items() if not name.startswith(("xmlns", "xsi:"))}


def _refuse_entities(*_: object) -> None:
    raise DataError("the XML uses entities of its own, which are never expanded", _NO_DOCTYPE)


def _refuse_defaults(_element: str, _name: str, _kind: str, default: str | None, _required: int) -> None:
    """Refuse an attribute's default: like an entity, it is written once and can fill every row."""
    if default:
        raise DataError("the XML gives its attributes defaults, which are never filled in", _NO_DOCTYPE)


def safe_parser(encoding: str | None) -> expat.XMLParserType:
    """A parser that refuses whatever could make a small document large."""
    parser = expat.ParserCreate(encoding)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entities
    parser.AttlistDeclHandler = _refuse_defaults
    return parser


class _Walker:
    """An XML parser that keeps the path of the open elements."""

    def __init__(self, encoding: str | None) -> None:
        self.parser = safe_parser(encoding)
        self.parser.buffer_text = True
        self.path: list[str] = []
        self.root = ""

    def enter(self, tag: str) -> None:
        self.path.append(_local(tag))
        self.root = self.path[0]
        if len(self.path) > limits.NESTING:
            raise limits.too_deep()

    def feed(self, text: bytes, *, last: bool = False) -> None:
        try:
            self.parser.Parse(text, last)
        except expat.ExpatError as error:
            place = f"line {error.lineno}, character {error.offset + 1}"
            raise DataError(
                f"{place} is not valid XML ({expat.ErrorString(error.code)})",
                "Ask the sender for a corrected file, or set `read.encoding` if it is not in the one it declares.",
            ) from None
        except (LookupError, ValueError):
            raise DataError("the XML declares an encoding that must be set", "Name it in `read.encoding`.") from None


class _Survey(_Walker):
    """Counts the elements at the start of a document, to tell which is the row."""

    def __init__(self, encoding: str | None) -> None:
        super().__init__(encoding)
        self._counts: Counter[ElementPath] = Counter()
        self._fields: defaultdict[ElementPath, set[str]] = defaultdict(set)
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = lambda _: self.path.pop()

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._fields[tuple(self.path)].add(_local(tag))
        self.enter(tag)
        self._counts[tuple(self.path)] += 1
        self._fields[tuple(self.path)].update(_fields(attributes))

    def row_tag(self, text: bytes, wanted: Sequence[str]) -> str:
        """The element with the most wanted columns, or else `row`, or else the outermost that looks like a record."""
        self.feed(text[:_STEP])
        merits = {
            path: (count_wanted(self._fields[path] or path[-1:], wanted), path[-1] == "row", -len(path))
            for path in self._counts
            if path[-1] == "row"
            or self._is_record(path)
            or (len(path) > 1 and count_wanted(self._fields[path], wanted))
        }
        # A lone element beside the rows, or a root that has notes of its own, is about the file.
        repeated = [path for path in merits if self._counts[path] > 1 and self._fields[path]]
        for path in list(merits):
            is_note = len(path) == 1 or not any(each[: len(path)] == path for each in repeated)
            if repeated and is_note and merits[path][0] <= max(merits[each][0] for each in repeated):
                del merits[path]
        best = max(merits.values(), default=None)
        tags = sorted({path[-1] for path in merits if merits[path] == best}) or ["row"]
        if len(tags) > 1:
            raise DataError(f"the rows could be the elements `{'` or `'.join(tags[:5])}`", "Set `read.row_path`.")
        return tags[0]

    def _is_record(self, path: ElementPath) -> bool:
        """Whether it repeats or holds values, and so does not merely wrap other elements."""
        children = [(*path, name) for name in self._fields[path] if (*path, name) in self._counts]
        if not children:
            return len(path) > 1 and (bool(self._fields[path]) or self._counts[path] > 1)
        return self._counts[path] > 1 or any(self._counts[each] == 1 and not self._fields[each] for each in children)


class _Collector(_Walker):
    """Makes a record of each element whose path ends with `row_path`."""

    def __init__(self, encoding: str | None, row_path: ElementPath) -> None:
        super().__init__(encoding)
        self._row_path = list(row_path)
        self._open: list[tuple[dict[str, Any], list[str]]] = []
        """The fields and text so far of the row, and of each element that is open within it."""
        self._done: list[Numbered] = []
        self._number = 0
        self._has_other_data = False
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text

    def records(self, chunks: Iterator[bytes], is_declared: bool) -> Iterator[Numbered]:
        since_row = fed = 0
        for piece in (chunk[at : at + _STEP] for chunk in chunks for at in range(0, len(chunk), _STEP)):
            self.feed(piece)
            since_row = 0 if self._done or not self._open else since_row + len(piece)
            fed += len(piece)
            # Between rows too, expat holds a tag or a comment until it ends. Its index may wrap round at 32 bits.
            unfinished = (fed - self.parser.CurrentByteIndex) % (1 << 32)
            if max(since_row, unfinished) > limits.ROW_BYTES:
                raise limits.row_too_long("Name the element that is one row in `read.row_path`.")
            yield from self._done
            self._done = []
        self.feed(b"", last=True)
        yield from self._done
        if not self._number and self._has_other_data:
            if is_declared:
                raise no_rows_at(self._row_path[-1])
            raise DataError("no rows were found", "Set `read.row_path`.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self.enter(tag)
        if not self._open:
            if self._row_path and self.path[-len(self._row_path) :] != self._row_path:
                self._has_other_data |= bool(attributes) and len(self.path) > 1
                return
            self._number = max(self.parser.CurrentLineNumber, self._number + 1)
        self._open.append((_fields(attributes) if attributes else {}, []))

    def _text(self, text: str) -> None:
        if self._open:
            self._open[-1][1].append(text)
        elif not text.isspace():
            self._has_other_data = True

    def _end(self, _: str) -> None:
        name = self.path.pop()
        if not self._open:
            return
        fields, pieces = self._open.pop()
        text = "".join(pieces)
        has_text = not fields or text.strip()
        if not self._open:
            if has_text:
                _add(fields, name, text)
            self._done.append((self._number, fields))
        elif has_text:
            # <phone kind="home">555</phone> gives `phone` and `phone.kind`.
            _add(self._open[-1][0], name, text)
            for field, value in fields.items():
                _add(self._open[-1][0], f"{name}.{field}", value)
        else:
            _add(self._open[-1][0], name, fields)


def _add(fields: dict[str, Any], name: str, value: Any) -> None:
    """Add a field, making a list of one that is repeated."""
    if name not in fields:
        fields[name] = value
    elif isinstance(fields[name], list):
        fields[name].append(value)
    else:
        fields[name] = [fields[name], value]
