import csv
import gzip
import hashlib
import io
import json
import random
import tarfile
import zipfile

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seamline.errors import DataError


def awkward_rows(count, seed=1):
    """Rows of very uneven size, full of what could be taken for the end of a row."""
    chance = random.Random(seed)
    pieces = ['"', "\n", "\r\n", ",", "é", "李", "}\n{"]
    notes = (
        "n" + "".join(chance.choice([*pieces, chance.randbytes(6).hex()]) for _ in range(chance.choice([1, 5, 60])))
        for _ in range(count)
    )
    return pa.table({"id": [str(number) for number in range(count)], "note": list(notes)})


def read_part(content, ending):
    kind, _, packing = ending.partition(".")
    if packing == "gz":
        content = gzip.decompress(content)
    elif packing == "zip":
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            (name,) = archive.namelist()
            content = archive.read(name)
    elif packing:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:" if packing == "tar" else "r:gz") as archive:
            (member,) = archive.getmembers()
            content = archive.extractfile(member).read()
    return {
        "csv": lambda: list(csv.DictReader(io.StringIO(content.decode(), newline=""))),
        "json": lambda: json.loads(content),
        "ndjson": lambda: [json.loads(line) for line in content.splitlines()],
        "parquet": lambda: pq.read_table(pa.BufferReader(content)).to_pylist(),
        "avro": lambda: list(fastavro.reader(io.BytesIO(content))),
    }[kind]()


ENDINGS = ["csv", "json", "ndjson", "parquet", "avro", "csv.gz", "json.zip", "csv.tar", "ndjson.tgz", "csv.tar.gz"]


@pytest.mark.parametrize(("count", "sizes"), [(0, [0]), (6, [3, 3]), (7, [3, 3, 1])])
@pytest.mark.parametrize("ending", ENDINGS)
def test_parts_by_rows_are_whole_files_numbered_from_one(exporter, ending, count, sizes):
    rows = awkward_rows(7).slice(0, count)
    outcome = exporter.send(rows, path="p_{{file_number}}." + ending, split={"rows": 3})
    assert exporter.parts() == [f"p_{number:07}.{ending}" for number in range(1, len(sizes) + 1)]
    parts = [read_part(exporter.read(name), ending) for name in exporter.parts()]
    assert [len(part) for part in parts] == sizes
    assert [row for part in parts for row in part] == rows.to_pylist()
    assert (outcome.counts["rows"], outcome.counts["files"]) == (count, len(sizes))


@pytest.mark.parametrize("ending", ENDINGS)
def test_parts_by_size_are_nearly_full_and_never_over(exporter, ending):
    rows = awkward_rows(4000)
    exporter.send(rows, path="{{file_number}}." + ending, split={"megabytes": 0.0315})
    contents = [exporter.read(name) for name in exporter.parts()]
    assert len(contents) > 2
    assert max(map(len, contents)) <= 31_500
    assert min(map(len, contents[:-1])) > 31_500 * 0.8
    parts = [read_part(content, ending) for content in contents]
    assert [row for part in parts for row in part] == rows.to_pylist()
    assert [(part["rows"], part["bytes"], part["sha256"]) for part in exporter.manifest()["parts"]] == [
        (len(part), len(content), hashlib.sha256(content).hexdigest())
        for part, content in zip(parts, contents, strict=True)
    ]


@pytest.mark.parametrize(("limit", "sizes"), [(15, [15, 15, 7]), (14, [11, 11, 11, 7]), (18, [15, 15, 7])])
def test_a_text_part_may_reach_its_limit_exactly(exporter, limit, sizes):
    exporter.send(pa.table({"id": range(100, 107)}), path="{{file_number}}.csv", split={"megabytes": limit / 1e6})
    assert [len(exporter.read(name)) for name in exporter.parts()] == sizes


@pytest.mark.parametrize("ending", ["csv", "csv.gz"])
def test_both_limits_hold_across_the_tables_batches(exporter, ending):
    rows = pa.table({"id": range(150_000), "note": ["a"] * 100_000 + [f"{n * 7919:x}" * 3 for n in range(50_000)]})
    exporter.send(rows, path="{{file_number}}." + ending, split={"rows": 70_000, "megabytes": 0.6})
    parts = [read_part(exporter.read(name), ending) for name in exporter.parts()]
    assert max(map(len, parts)) == 70_000
    assert max(len(exporter.read(name)) for name in exporter.parts()) <= 600_000
    assert [int(row["id"]) for part in parts for row in part] == list(range(150_000))


@pytest.mark.parametrize("armor", [False, True])
@pytest.mark.parametrize(("ending", "limit"), [("csv", 4_000), ("csv", 200_000), ("csv.gz", 40_000)])
def test_the_limit_holds_for_encrypted_bytes(exporter, pgp_key, pgp_project, ending, limit, armor):
    rows = awkward_rows(limit // 20)
    to = {"pgp": {"key_file": "keys/public.asc", "armor": armor}}
    exporter.send(rows, to=to, path="{{file_number}}." + ending, split={"megabytes": limit / 1e6})
    contents = [exporter.read(name) for name in exporter.parts()]
    assert exporter.parts()[1] == f"0000002.{ending}.pgp"
    assert max(map(len, contents)) <= limit
    assert [row for content in contents for row in read_part(pgp_key.decrypt(content), ending)] == rows.to_pylist()
    assert exporter.manifest()["parts"][0]["sha256"] == hashlib.sha256(contents[0]).hexdigest()


@pytest.mark.parametrize("ending", ["csv", "json", "csv.gz", "parquet"])
def test_a_row_over_the_limit_sends_nothing_at_all(exporter, ending):
    rows = pa.table({"note": [*map(str, range(2000)), random.Random(1).randbytes(3000).hex()]})
    with pytest.raises(DataError, match=r"single row would be over the size limit\. Raise"):
        exporter.send(rows, path="{{file_number}}." + ending, split={"megabytes": 0.002})
    assert exporter.files() == []
