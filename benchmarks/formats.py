"""CPU time to read the same rows in each format, beside the plain library call: formats.py [ROWS]"""

import gzip
import io
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from xml.etree import ElementTree

import cbor2
import fastavro
import numpy as np
import polars as pl
import pyarrow as pa
from peers.make_drop import customers
from pyarrow import csv

from seamline.config.reading import Reading
from seamline.formats import read_stream

SMALL_FILE_ROWS = 1300


def seamline(content: bytes, name: str, columns: list[str], times: int = 1) -> Callable[[], int]:
    reading = Reading()
    streams = lambda: (read_stream(io.BytesIO(content), name, reading, columns) for _ in range(times))  # noqa: E731
    return lambda: sum(rows.batch.num_rows for stream in streams() for rows in stream)


def bare_pyarrow(content: bytes, columns: list[str]) -> int:
    batches = csv.open_csv(
        pa.BufferReader(content),
        csv.ReadOptions(use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    return sum(batch.num_rows for batch in batches)


def plain_call(name: str, content: bytes) -> int:
    """The format's usual library, and then Arrow."""
    records: Iterable[dict[str, object]]
    if name == "a.ndjson":
        records = map(json.loads, content.decode().splitlines())
    elif name == "a.xml":
        records = ({cell.tag: cell.text for cell in row} for row in ElementTree.fromstring(content))
    else:
        records = cbor2.loads(content) if name == "a.cbor" else fastavro.reader(io.BytesIO(content))
    return pa.Table.from_pylist(list(records)).num_rows


def files(frame: pl.DataFrame) -> dict[str, bytes]:
    text, records = frame.write_csv().encode(), frame.cast(pl.String).head(len(frame) // 10).to_dicts()
    parquet, avro = io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet)
    fields = [{"name": name, "type": ["null", "string"]} for name in frame.columns]
    fastavro.writer(avro, {"type": "record", "name": "row", "fields": fields}, records)
    elements = ("".join(f"<{name}>{value or ''}</{name}>" for name, value in row.items()) for row in records)
    return {
        "a.csv": text,
        "a.csv.gz": gzip.compress(text, 1),
        "all-quoted.csv": frame.write_csv(quote_style="always").encode(),
        "some-malformed.csv": text.replace(b"99,", b'99,"', len(frame) // 100),
        "a.parquet": parquet.getvalue(),
        "a.ndjson": frame.head(len(records)).write_ndjson().encode(),
        "a.avro": avro.getvalue(),
        "a.cbor": cbor2.dumps(records),
        "a.xml": f"<rows><row>{'</row><row>'.join(elements)}</row></rows>".encode(),
    }


def microseconds_a_row(read: Callable[[], int]) -> float:
    started = time.process_time()
    rows = read()
    return (time.process_time() - started) / rows * 1e6


def main(rows: int) -> None:
    frame = customers(np.arange(rows))
    contents, columns = files(frame), frame.columns
    small = frame.head(SMALL_FILE_ROWS).write_csv().encode()
    readers = {"pyarrow alone, csv": lambda: bare_pyarrow(contents["a.csv"], columns)}
    readers |= {name: seamline(content, name, columns) for name, content in contents.items()}
    for name in ("a.ndjson", "a.avro", "a.cbor", "a.xml"):
        readers[f"library alone, {name[2:]}"] = partial(plain_call, name, contents[name])
    readers["small .csv files"] = seamline(small, "a.csv", columns, 100)
    readers["small .csv.gz files"] = seamline(gzip.compress(small), "a.csv.gz", columns, 100)
    readers["one-row .csv.gz files"] = seamline(gzip.compress(frame.head(1).write_csv().encode()), "a.gz", columns, 200)
    rounds = [{name: microseconds_a_row(read) for name, read in readers.items()} for _ in range(3)]
    for name in readers:
        print(f"{name:<24}{statistics.median(each[name] for each in rounds):8.2f} CPU-µs a row")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 400_000)
