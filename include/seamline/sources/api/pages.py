"""One reply of an API, and the one file that a pull's replies are joined into."""

import json
import re
import tarfile
from collections.abc import Sequence
from functools import cached_property
from io import SEEK_END
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from seamline import limits
from seamline.config.reading import Reading
from seamline.errors import ConfigError, DataError
from seamline.formats.headers import count_wanted
from seamline.formats.records import no_rows_at, row_keys
from seamline.formats.values import Numeral, as_json
from seamline.http import Reply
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


class PageWriter:
    """Joins pages into one file.

    JSON pages follow each other, so that a field which only some have is one column. Others go in a tar archive.
    """

    def __init__(self, file: BinaryIO, first: Page) -> None:
        self._file = file
        self._pages = 0
        is_json = first.is_json or first.suffix in (".json", ".ndjson", ".jsonl")
        self._archive = None if is_json else tarfile.open(fileobj=file, mode="w")  # noqa: SIM115
        self.suffix = ".ndjson" if is_json else f"{first.suffix}.tar"

    def add(self, page: Page) -> None:
        self._pages += 1
        if self._archive:
            page.body.seek(0)
            entry = tarfile.TarInfo(f"page-{self._pages:06}{page.suffix}")
            entry.size = page.size
            self._archive.addfile(entry, page.body)
        else:
            self._file.write(page.kept + b"\n")

    def close(self) -> None:
        if self._archive:
            self._archive.close()
