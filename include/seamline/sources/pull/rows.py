"""Runs a source's pull function, and reads what it wrote for its fingerprint and watermark."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from io import SEEK_END
from typing import Any, BinaryIO

import msgspec

from seamline.config.couriers import PullCourier
from seamline.config.reading import Reading
from seamline.errors import ConfigError, DataError, TransientError
from seamline.formats import Rows, read_stream
from seamline.formats.headers import count_wanted
from seamline.sources.pull import Pull, PullResult
from seamline.sources.pull.watermarks import RowTracker, Watermark
from seamline.sources.steps import resolve

_encode = msgspec.json.Encoder(decimal_format="number").encode


def run_pull(courier: PullCourier, pull: Pull) -> PullResult:
    """The function may yield rows, return the ending of the file that it wrote, or describe that file itself."""
    watermark = None
    if column := courier.watermark_column:
        # Rows that tie with the last one may still come, so a number is asked from one less.
        watermark = Watermark(column, courier.watermark_overlap, 1, pull.zone)
        pull = replace(pull, since=pull.cursor and watermark.since(pull.cursor))
    try:
        answer = resolve(courier.plugin.pull)(courier, pull)
        if isinstance(answer, PullResult):
            return answer
        if isinstance(answer, str) and re.fullmatch(r"(\.\w+)+", answer):
            suffix = answer
        elif isinstance(answer, Iterable) and not isinstance(answer, str):
            suffix = _write_rows(answer, pull)
        else:
            raise _misuse("neither yielded rows nor returned a file's ending, like `.csv`")
    except (ConnectionError, TimeoutError) as error:
        # A library's message may quote a URL with a key in it.
        raise TransientError(f"the source could not be reached ({type(error).__name__})", "Run again.") from None
    size = pull.file.seek(0, SEEK_END)
    pull.usage.size = pull.usage.size or size
    if not pull.input or courier.pgp:
        return PullResult(suffix, is_empty=not size)
    return describe_file(pull, suffix, pull.input.read, watermark, "the source's `watermark_column`")


def _write_rows(rows: Iterable[Any], pull: Pull) -> str:
    for row in rows:
        pull.deadline.left()
        if not isinstance(row, Mapping):
            raise _misuse(f"yielded a {type(row).__name__}, and a row must be a dict")
        try:
            pull.file.write(_encode(dict(row)) + b"\n")
        except (TypeError, UnicodeError):
            raise _misuse(f"yielded a value that JSON cannot hold, in row {pull.usage.rows + 1:,}") from None
        pull.usage.rows += 1
    return ".ndjson"


def _misuse(what: str) -> ConfigError:
    return ConfigError(f"the source's pull function {what}", "Correct it, or tell its author.")


def describe_file(pull: Pull, suffix: str, reading: Reading, watermark: Watermark | None, setting: str) -> PullResult:
    """Read the pull's file once through. `setting` is where the watermark was named, for errors."""
    tracker = RowTracker(watermark, pull.cursor)
    for rows in read_rows(pull.file, suffix, reading, wanted_headers(pull, reading, watermark)):
        tracker.add(rows.batch, rows.bad)
    pull.usage.rows = tracker.rows
    if watermark and tracker.rows and not tracker.has_marks:
        cause = f"no row has a number or an ISO 8601 time in `{watermark.column}`"
        raise ConfigError(cause, f"Check {setting} against the rows.")
    return tracker.result(suffix)


def wanted_headers(pull: Pull, reading: Reading, watermark: Watermark | None) -> list[str]:
    """The fields to ask a reader for, since it reads a nested one only if it is asked."""
    if reading.header is False:
        return [headers[0] for headers in pull.headers.values()]
    wanted = [header for headers in pull.headers.values() for header in headers]
    return [*wanted, watermark.column] if watermark else wanted


def read_rows(file: BinaryIO, suffix: str, reading: Reading, wanted: Sequence[str]) -> Iterator[Rows]:
    if file.seek(0, SEEK_END):
        file.seek(0)
        with closing(read_stream(file, f"reply{suffix}", reading, wanted)) as stream:
            for rows in stream:
                # One line of text, such as a login page or "Try again later", would pass for a header with no rows.
                names = rows.batch.schema.names
                if wanted and names and not (rows.batch.num_rows or count_wanted(names, wanted)):
                    cause = "the reply has no rows and none of the feed's columns, so it may be an error page"
                    raise DataError(cause, "Check the `url` and `auth`, and run again.")
                yield rows
