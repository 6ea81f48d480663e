"""Each format and packing, from a file to Arrow, beside the fastest plain library call that reads it."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

import cbor2
import fastavro
import openpyxl
import polars as pl
from backports import zstd
from peers import plain_formats as plain

from groups.bench import Bench, Pair, Worker
from groups.bookings import COLUMNS, as_csv, bookings, wide
from seamline.config.reading import Reading
from seamline.formats import read_file
from tests.support.files import tar_of, zip_of

_WIDTHS = dict(zip(COLUMNS, (12, 24, 32, 9, 170, 11, 32, 3, 8, 6, 6, 10), strict=True))


class _Format(NamedTuple):
    file: str
    usual: int
    write: Callable[[int], bytes]
    beside: str
    plain: Callable[[Path], int]
    reading: Reading = Reading()


def _csv(rows: int, **options: str) -> bytes:
    return as_csv(bookings(rows), **options)


def _texts(rows: int) -> pl.DataFrame:
    return bookings(rows).cast(pl.String).fill_null("")


def _parquet(rows: int) -> bytes:
    bookings(rows).write_parquet(file := io.BytesIO())
    return file.getvalue()


def _avro(rows: int) -> bytes:
    types = [
        *[["null", "string"]] * 5,
        {"type": "int", "logicalType": "date"},
        {"type": "long", "logicalType": "timestamp-micros"},
        "long",
        {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
        *["double", "boolean", "string"],
    ]
    fields = [{"name": name, "type": kind} for name, kind in zip(COLUMNS, types, strict=True)]
    schema = {"type": "record", "name": "booking", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, bookings(rows).iter_rows(named=True))
    return file.getvalue()


def _xml(rows: int) -> bytes:
    records = _texts(rows).iter_rows(named=True)
    elements = ("".join(f"<{name}>{escape(value)}</{name}>" for name, value in row.items()) for row in records)
    return f"<rows><row>{'</row><row>'.join(elements)}</row></rows>".encode()


def _excel(rows: int) -> bytes:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (list(COLUMNS), *bookings(rows).with_columns(pl.col("booked_at").dt.replace_time_zone(None)).rows()):
        sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _fixed_width(rows: int) -> bytes:
    line = pl.concat_str(pl.col(name).str.pad_end(width) for name, width in _WIDTHS.items())
    return _texts(rows).select(line).write_csv(include_header=False, quote_style="never").encode()


def _packed(ending: str, usual: int, pack: Callable[[bytes], bytes]) -> _Format:
    return _Format(f"a.csv.{ending}", usual, lambda rows: pack(_csv(rows)), "Unpacking, pyarrow", plain.packed_csv)


_CSV = partial(_Format, "a.csv", beside="pyarrow.csv", plain=plain.csv)
_FORMATS = {
    "CSV": _CSV(50_000, _csv),
    "CSV, all quoted": _CSV(50_000, partial(_csv, quote_style="always")),
    "CSV, 300 columns": _CSV(2_000, lambda rows: as_csv(wide(rows)[0])),
    "CSV, 1% malformed": _CSV(50_000, lambda rows: _csv(rows).replace(b"00@", b"00,@")),
    "CSV in UTF-16": _CSV(20_000, lambda rows: _csv(rows).decode().encode("utf-16"), plain=plain.utf16_csv),
    "fixed width": _Format(
        "a.txt",
        20_000,
        _fixed_width,
        "polars",
        partial(plain.fixed_width, widths=_WIDTHS),
        Reading(widths=_WIDTHS, header=False),
    ),
    "Parquet": _Format("a.parquet", 50_000, _parquet, "pyarrow.parquet", plain.parquet),
    "NDJSON": _Format("a.ndjson", 10_000, lambda n: bookings(n).write_ndjson().encode(), "polars", plain.ndjson),
    "a JSON array": _Format("a.json", 10_000, lambda n: bookings(n).write_json().encode(), "polars", plain.json),
    "Avro": _Format("a.avro", 5_000, _avro, "fastavro, pyarrow", plain.avro),
    "CBOR": _Format("a.cbor", 5_000, lambda n: cbor2.dumps(bookings(n).to_dicts()), "cbor2, pyarrow", plain.cbor),
    "XML": _Format("a.xml", 5_000, _xml, "ElementTree, pyarrow", plain.xml),
    "Excel": _Format("a.xlsx", 1_000, _excel, "openpyxl, pyarrow", plain.excel),
    "gzip": _packed("gz", 30_000, partial(gzip.compress, compresslevel=1)),
    "Zstandard": _packed("zst", 30_000, zstd.compress),
    "bzip2": _packed("bz2", 5_000, bz2.compress),
    "xz": _packed("xz", 5_000, partial(lzma.compress, preset=0)),
    "zip": _packed("zip", 10_000, lambda content: zip_of({"a.csv": content})),
    "tar": _packed("tar", 30_000, lambda content: tar_of({"a.csv": content})),
}


def read(file: Path, reading: Reading) -> int:
    return sum(rows.batch.num_rows + len(rows.bad) for rows in read_file(file, reading, list(COLUMNS)))


def _trial(folder: Path, form: _Format, rows: int, ours: Worker, theirs: Worker) -> Pair:
    file = folder / form.file
    file.write_bytes(form.write(rows))
    return ours.time(rows, read, file, form.reading), theirs.time(rows, form.plain, file)


def formats(bench: Bench) -> None:
    for name, form in _FORMATS.items():
        bench.calls(f"Read {name}", form.beside, form.usual, partial(_trial, bench.folder("formats"), form))
