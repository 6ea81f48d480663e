"""The plain library calls that read each format to Arrow. Each gives the number of rows."""

import bz2
import lzma
import tarfile
import zipfile
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import cbor2
import fastavro
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from backports import zstd
from isal import igzip

_UNPACKERS = {
    ".gz": igzip.open,
    ".zst": zstd.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": lambda file: next(zipfile.Path(file).iterdir()).open("rb"),
    ".tar": lambda file: tarfile.open(file).extractfile("a.csv"),  # noqa: SIM115
}


def csv(file: Path | BinaryIO, encoding: str = "utf8") -> int:
    """As text, a batch at a time. Malformed rows are set aside, and count."""
    bad = []
    batches = pa.csv.open_csv(
        file,
        pa.csv.ReadOptions(encoding=encoding),
        pa.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda row: bad.append(row) or "skip"),
        pa.csv.ConvertOptions(default_column_type=pa.string(), strings_can_be_null=True),
    )
    return sum(batch.num_rows for batch in batches) + len(bad)


def utf16_csv(file: Path) -> int:
    return csv(file, "utf-16")


def packed_csv(file: Path) -> int:
    with _UNPACKERS[file.suffix](file) as stream:
        return csv(stream)


def fixed_width(file: Path, widths: dict[str, int]) -> int:
    starts, line = accumulate(widths.values(), initial=0), pl.nth(0)
    cells = (line.str.slice(next(starts), width).str.strip_chars().alias(name) for name, width in widths.items())
    return pl.scan_lines(file).select(cells).collect().height


def parquet(file: Path) -> int:
    return sum(batch.num_rows for batch in pa.parquet.ParquetFile(file).iter_batches())


def ndjson(file: Path) -> int:
    return pl.read_ndjson(file).height


def json(file: Path) -> int:
    return pl.read_json(file).height


def avro(file: Path) -> int:
    with file.open("rb") as stream:
        return _to_arrow(fastavro.reader(stream))


def cbor(file: Path) -> int:
    return _to_arrow(cbor2.loads(file.read_bytes()))


def xml(file: Path) -> int:
    return _to_arrow({cell.tag: cell.text for cell in row} for row in ElementTree.parse(file).getroot())


def excel(file: Path) -> int:
    names, *rows = openpyxl.load_workbook(file, read_only=True).active.values
    return _to_arrow(dict(zip(names, row, strict=True)) for row in rows)


def _to_arrow(records: Iterable[dict[str, Any]]) -> int:
    return pa.Table.from_pylist(list(records)).num_rows
