"""An API's pages: what one reply holds, which page comes next, and the one file that they are joined into."""

import json
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from io import SEEK_END
from itertools import chain
from typing import Any, BinaryIO
from urllib.parse import urljoin, urlsplit

import xxhash

from seamline import limits
from seamline.config.reading import Reading
from seamline.context import counted
from seamline.errors import ConfigError, DataError, TransientError
from seamline.formats import header_key
from seamline.formats.headers import count_wanted
from seamline.formats.records import no_rows_at, row_keys
from seamline.formats.values import Numeral, as_json, as_text
from seamline.http import Reply
from seamline.http.failures import discreetly
from seamline.sources.api import Paging
from seamline.sources.pull.watermarks import read_rows

ABSENT = object()
_NOT_JSON = object()
_URL_SUFFIX = re.compile(
    r"\.(csv|tsv|psv|json|jsonl|ndjson|xml|xlsx|parquet|avro|cbor|zip|tar|tgz)(\.[a-z0-9]{2,4}){0,2}$"
)
_TYPE_SUFFIXES = {
    "ndjson": ".ndjson",
    "jsonl": ".ndjson",
    "json": ".json",
    "csv": ".csv",
    "tab-separated-values": ".tsv",
    "spreadsheetml.sheet": ".xlsx",
    "xml": ".xml",
    "parquet": ".parquet",
    "avro": ".avro",
    "cbor": ".cbor",
}
_FIRST = {"page": 1, "offset": 0}
_LEADS_ON = re.compile(
    r"(^|\.)(next|continuation)[_.-]?(page|cursor|link|url|uri|href|offset|after|token|[_-])*$", re.I
)
_PAGE_COUNTS = ("totalpages", "pagecount", "numpages", "lastpage")
_ROW_COUNTS = re.compile(r"(x|@?odata)?(count|total(count|items|results|elements|records|rows|entries|size)?)")
_SET_HAS_MORE = "If a field of the reply marks the last page, name it as `paging.has_more`."


class Page:
    """One reply, with its body."""

    def __init__(self, reply: Reply, body: BinaryIO, reading: Reading) -> None:
        self.reply = reply
        self.body = body
        self.size = body.seek(0, SEEK_END)
        self._reading = reading
        self._encoding = reading.encoding or "utf-8"

    @cached_property
    def suffix(self) -> str:
        if not self.size:
            return ".ndjson"  # The one format in which no bytes mean no rows.
        if named := _URL_SUFFIX.search(urlsplit(self.reply.url).path.lower()):
            return named[0]
        kind = self.reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        return next((suffix for ending, suffix in _TYPE_SUFFIXES.items() if kind.endswith(ending)), "")

    def content(self) -> bytes:
        limits.check_page(self.size)
        self.body.seek(0)
        return self.body.read()

    @cached_property
    def document(self) -> Any:
        content = self.content()
        try:
            text = content.decode(self._encoding) if self._reading.encoding else content
            return json.loads(text, parse_int=Numeral, parse_float=Numeral, parse_constant=str)
        except ValueError:
            return _NOT_JSON
        except RecursionError:
            raise limits.too_deep() from None

    @property
    def is_json(self) -> bool:
        return isinstance(self.document, dict | list)

    def field(self, path: str) -> Any:
        """A value of a JSON reply, or ABSENT. A key may hold dots itself, as `@odata.nextLink` does."""
        if self.size and not self.is_json:
            raise DataError(f"the reply is not a JSON document, so it has no `{path}`", "Check the `url`.")
        node = self.document
        if isinstance(node, dict) and path in node:
            return node[path]
        for key in row_keys(path):
            if node is not None:
                node = node.get(key, ABSENT) if isinstance(node, dict) else ABSENT
        return node

    def count_rows(self, wanted: Sequence[str]) -> int:
        if self.is_json:
            return _count(self.document, row_keys(self._reading.row_path))
        batches = read_rows(self.body, self.suffix, self._reading, wanted)
        return sum(rows.batch.num_rows + len(rows.bad) for rows in batches)

    def require_rows_not_envelope(self, wanted: Sequence[str]) -> None:
        envelope = self.document if isinstance(self.document, dict) and not self._reading.row_path else {}
        if not count_wanted(envelope, wanted) and any(isinstance(value, list | dict) for value in envelope.values()):
            raise ConfigError(
                "the reply wraps its rows in an object", "Say where they are, like `read: {row_path: data}`."
            )

    @cached_property
    def kept(self) -> bytes:
        """What lands. Of JSON, that is only the way to the rows, since a link beside them may hold a key."""
        if not (self.is_json and self._reading.row_path):
            return self.content()
        try:
            text = as_json(_pruned(self.document, row_keys(self._reading.row_path)))
        except RecursionError:
            raise limits.too_deep() from None
        return text.encode(self._encoding, "backslashreplace")


def _count(node: Any, keys: Sequence[str], depth: int = 0) -> int:
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(node, list):
        return sum(_count(item, keys, depth + 1) for item in node) if keys else len(node)
    if not keys:
        return int(node is not None)
    if not isinstance(node, dict) or keys[0] not in node:
        raise no_rows_at(keys[0])
    return _count(node[keys[0]], keys[1:], depth + 1)


def _pruned(node: Any, keys: Sequence[str]) -> Any:
    if keys and isinstance(node, list):
        return [_pruned(item, keys) for item in node]
    if keys and isinstance(node, dict):
        return {key: _pruned(value, keys[1:]) for key, value in node.items() if key == keys[0]}
    return node


def join_pages(pages: Iterator[Page], file: BinaryIO) -> str:
    """Write one or more pages as one file, and return its ending.

    JSON pages follow each other, so that a field which only some have is one column. Others go in a tar archive.
    """
    first = next(pages)
    if first.is_json or first.suffix in (".json", ".ndjson", ".jsonl"):
        file.writelines(page.kept + b"\n" for page in chain([first], pages))
        return ".ndjson"
    with tarfile.open(fileobj=file, mode="w") as archive:
        for number, page in enumerate(chain([first], pages), 1):
            entry = tarfile.TarInfo(f"page-{number:06}{page.suffix}")
            entry.size = page.size
            page.body.seek(0)
            archive.addfile(entry, page.body)
    return f"{first.suffix}.tar"


class Pager:
    """Follows the pages of one pull, and refuses those that repeat, never end or stop short."""

    def __init__(self, paging: Paging) -> None:
        self._paging = paging
        self._place: Any = _FIRST.get(paging.type) if paging.start is None else paging.start
        self._seen = {str(self._place)}
        self._pages = self._rows = 0
        self._total: int | None = None

    @property
    def link(self) -> str | None:
        return self._place if self._paging.type == "link" else None

    @property
    def parameters(self) -> dict[str, Any]:
        name = self._paging.parameter or self._paging.type
        return {} if self._place is None or self.link else {name: self._place}

    def turn(self, page: Page, rows: int) -> bool:
        """Take in a page, and say whether there is another."""
        self._pages += 1
        self._rows += rows
        self._note_total(page)
        has_more = self._has_more(page)
        if has_more is False:
            self._place = None
        elif self._paging.type in _FIRST:
            self._place = self._next_number(page, rows, has_more)
        else:
            self._place = self._next_cursor(page, has_more)
        if self._place is None:
            self._check_end(has_more)
        elif self._pages >= self._paging.max_pages:
            cause = f"there are more than {counted(self._pages, 'page')}, so nothing was landed"
            raise DataError(cause, f"Raise `paging.max_pages` if that is right. {_SET_HAS_MORE}")
        return self._place is not None

    def _next_number(self, page: Page, rows: int, has_more: bool | None) -> int | None:
        if rows:
            remedy = f"Check that the API knows the parameter `{next(iter(self.parameters))}`. {_SET_HAS_MORE}"
            self._refuse_repeat(xxhash.xxh3_128_hexdigest(page.kept), "rows", remedy)
        # A short page proves nothing: an API may cap its pages, or filter them.
        if not has_more and (not rows or self._rows == self._total):
            return None
        step = 1 if self._paging.type == "page" else rows
        return int(self._place) + step if step else None

    def _next_cursor(self, page: Page, has_more: bool | None) -> Any:
        found = page.field(self._paging.next) if self._paging.next else page.reply.next_link
        is_unsaid = found is ABSENT or (found is None and not self._paging.next)
        if is_unsaid and self._pages == 1 and (meant := lookalike(page.document)):
            raise ConfigError(
                f"the reply has no `{self._paging.next or 'Link'}`, but it has `{meant}`",
                "Name the field that leads to the next page as `paging.next`.",
            )
        if found is ABSENT or not found or (found == "0" and not has_more):
            return None
        if self._paging.type == "link":
            with discreetly(page.reply.url):
                found = urljoin(page.reply.url, as_text(found))
        self._refuse_repeat(as_text(found), self._paging.type, _SET_HAS_MORE)
        return int(found) if isinstance(found, Numeral) and found.isdigit() else found

    def _refuse_repeat(self, sign: str, what: str, remedy: str) -> None:
        if sign in self._seen:
            raise DataError(f"page {self._pages} repeats the {what} of an earlier one, so nothing was landed", remedy)
        self._seen.add(sign)

    def _has_more(self, page: Page) -> bool | None:
        if not self._paging.has_more or not page.size:
            return None
        said = as_text(page.field(self._paging.has_more)).lower()
        if said not in ("true", "1", "false", "0", "null"):
            raise self._lacks(self._paging.has_more, "true or false", "has_more")
        return said in ("true", "1")

    def _note_total(self, page: Page) -> None:
        if name := self._paging.total:
            stated = str(page.reply.headers.get(name) or (page.field(name) if page.is_json else ""))
            if stated.isdecimal():
                # The greatest, since a row that is removed meanwhile makes numbered pages skip another.
                self._total = max(int(stated), self._total or 0)
            elif self._pages == 1 and page.size:
                raise self._lacks(name, "number", "total")

    def _check_end(self, has_more: bool | None) -> None:
        if has_more:
            cause = f"page {self._pages} says that there are more, but leads to none, so nothing was landed"
            raise DataError(cause, "Check `paging` against the API's replies.")
        if self._rows < (self._total or 0):
            raise TransientError(
                f"the API states {counted(self._total or 0, 'row')}, but sent {self._rows:,}, so nothing was landed",
                "Run again. If it goes on, check `paging`, and whether the API limits how far it can be paged.",
            )

    def _lacks(self, name: str, what: str, key: str) -> DataError:
        return DataError(f"page {self._pages} has no {what} in `{name}`", f"Check `paging.{key}` against the reply.")


def lookalike(node: Any, path: str = "") -> str | None:
    """A field that seems to lead to another page.

    An API may leave that field out of its last page, so only a lookalike shows that `paging.next` is misspelt.
    """
    if not isinstance(node, dict):
        return None
    for key, value in node.items():
        if isinstance(value, str) and value not in ("", "0") and _LEADS_ON.search(path + key):
            return f"{path}{key}"
        if value is True and header_key(key) in ("hasmore", "hasnext", "hasnextpage"):
            return f"{path}{key}"
        if header_key(key) in _PAGE_COUNTS and isinstance(value, str) and value.isdecimal() and int(value) > 1:
            return f"{path}{key}"
        if found := lookalike(value, f"{path}{key}."):
            return found
    return None


def stated_totals(node: Any, path: str = "") -> Iterator[tuple[str, int]]:
    """The fields, or the headers, that seem to say how many rows there are in all."""
    if not isinstance(node, Mapping):
        return
    for key, value in node.items():
        if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) and _ROW_COUNTS.fullmatch(header_key(key)):
            yield f"{path}{key}", int(value)
        yield from stated_totals(value, f"{path}{key}.")
