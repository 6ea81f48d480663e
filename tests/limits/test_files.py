"""Files past a limit, and files just within one, read in a child process whose memory and CPU time are capped."""

import bz2
import gzip
import json
import lzma
import os
import struct
import subprocess
import sys
import zipfile
from functools import reduce
from pathlib import Path

import cbor2
import pyarrow as pa
import pytest
from backports import zstd
from isal import igzip

from tests.support.files import (
    avro_block,
    avro_of,
    ndjson_of,
    parquet_of,
    tar_of,
    workbook_of,
    workbook_parts,
    zip_of,
)

MIB = 1 << 20
LONG, DEEP, WIDE = "longer than 16 MiB", "nested over 64 deep", "over 10,000 columns"
ENTITIES = "entities of its own, which are never expanded"
SCALED = {"allowance": MIB}
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


def filled(start, filler=b"x", mebibytes=40):
    return zstd.compress(start) + zstd.compress(filler * (MIB // len(filler))) * mebibytes


def lists(depth):
    return reduce(lambda inner, _: [inner], range(depth), 1)


def avro_lists(depth):
    kind = reduce(lambda inner, _: {"type": "array", "items": inner}, range(depth), "int")
    return avro_of({"a": kind}, [{"a": lists(depth)}])


def parquet_structs(depth):
    column = reduce(lambda inner, _: pa.StructArray.from_arrays([inner], ["a"]), range(depth), pa.array([1]))
    return parquet_of({"a": column}, store_schema=False)


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(pa.repeat(0, rows), [text])


def understated(archive):
    """A zip whose only member claims to be small."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", 1000) + archive[at + 4 :]


def bzip2_zip(packed):
    archive = bytearray(zip_of({"a.csv": packed}, zipfile.ZIP_STORED))
    archive[8] = archive[archive.rindex(b"PK\x01\x02") + 10] = zipfile.ZIP_BZIP2
    return bytes(archive)


def with_members(count):
    """One file, listed again and again."""
    archive = zip_of({"a.csv": b"id\n1\n"})
    start, end = archive.index(b"PK\x01\x02"), archive.index(b"PK\x05\x06")
    directory = archive[start:end] * count
    zip64 = struct.pack("<4sQHHIIQQQQ", b"PK\x06\x06", 44, 45, 45, 0, 0, count, count, len(directory), start)
    locator = struct.pack("<4sIQI", b"PK\x06\x07", 0, start + len(directory), 1)
    return archive[:start] + directory + zip64 + locator + archive[end:]


def sparse_csv(rows):
    """As compressible as real data gets: a running id, and 300 columns that are empty or always the same."""
    rest = "," * 250 + ",NOT APPLICABLE" * 50
    header = ",".join(f"c{place}" for place in range(301))
    return (header + "\n" + "".join(f"{1_000_000 + row}{rest}\n" for row in range(rows))).encode()


def columns(count):
    return {f"c{place}": 1 for place in range(count)}


def line(size):
    return b"id\n" + b"x" * size + b"\n1\n"


WIDE_ROWS = (b"x" * 4095 + b"\n") * 256
CELL = '<c t="s"><v>1</v></c>'

# By file name: how to make it, what reading it says, and any settings.
CASES = {
    "row.csv": (lambda: filled(b"id\n"), LONG),
    "row-at-limit.csv": (lambda: line(16 * MIB), "2 rows, 0 bad"),
    "row-past-limit.csv": (lambda: line(16 * MIB + 2), LONG),
    "row.txt": (lambda: filled(b"1\n"), LONG, {"widths": {"id": 1}}),
    "row.json": (lambda: filled(b'[{"a": "'), LONG),
    "row.events": (lambda: filled(b'{"a": "'), LONG, {"format": "events"}),
    "row.xml": (lambda: filled(b"<rows><row><a>"), LONG),
    "comment.xml": (lambda: filled(b"<rows><row><a>1</a></row><!-- "), LONG),
    "row.cbor": (lambda: filled(b"\xa1\x61a\x7b" + (8 << 30).to_bytes(8)), LONG),
    "chunked-row.cbor": (lambda: filled(b"\xa1\x61a\x7f", b"\x78\xfe" + b"x" * 254), LONG),
    "row.avro": (lambda: avro_of({"a": "string"}, [{"a": "x" * 17 * MIB}], "zstandard"), LONG),
    "row.parquet": (lambda: parquet_of({"a": ["x" * 17 * MIB, "y", "z"]}), LONG),
    "list.parquet": (lambda: parquet_of({"a": pa.ListArray.from_arrays([0, 9999], repeated("x" * MIB, 9999))}), LONG),
    "row.xlsx": (
        lambda: workbook_of(f"<row>{CELL * 9000}</row>", f"<si><t>id</t></si><si><t>{'x' * MIB}</t></si>"),
        LONG,
    ),
    "text.xlsx": (lambda: workbook_of("", f"<si><t>{'x' * 17 * MIB}</t></si>"), "over 16 MiB"),
    "wide.csv": (lambda: b"a," * (7 * MIB) + b"\n", WIDE),
    "wide-quoted.csv": (lambda: b'"a",' * MIB + b"\n", WIDE),
    "wide-at-limit.csv": (lambda: ",".join(columns(10_000)).encode() + b"\n1" + b",1" * 9_999, "1 rows, 0 bad"),
    "wide.json": (lambda: ndjson_of([columns(10_001)]), WIDE),
    "a-key-a-row.json": (lambda: ndjson_of({f"c{row}": 1} for row in range(50_000)), WIDE),
    "wide.xml": (lambda: f"<rows><row><{'/><'.join(columns(10_001))}/></row></rows>".encode(), WIDE),
    "wide.cbor": (lambda: cbor2.dumps(columns(10_001)), WIDE),
    "wide.avro": (lambda: avro_of(dict.fromkeys(columns(10_001), "int"), []), WIDE),
    "wide.parquet": (lambda: parquet_of(dict.fromkeys(columns(10_001), pa.array([1]))), WIDE),
    "wide.xlsx": (lambda: workbook_of(f"<row>{'<c/>' * 500_000}</row>"), WIDE),
    "deep.json": (lambda: ndjson_of([{"a": lists(64)}]), DEEP),
    "deep-at-limit.json": (lambda: ndjson_of([{"a": lists(63)}]), "1 rows, 0 bad"),
    "bottomless.json": (lambda: filled(b'{"a": ', b"["), DEEP),
    "deep.events": (lambda: ndjson_of([{"a": lists(64)}]), DEEP, {"format": "events"}),
    "bottomless.xml": (lambda: filled(b"<rows><row>", b"<aa>"), DEEP),
    "deep.cbor": (lambda: cbor2.dumps({"a": lists(64)}), DEEP),
    "deep-at-limit.cbor": (lambda: cbor2.dumps({"a": lists(63)}), "1 rows, 0 bad"),
    "bottomless.cbor": (lambda: filled(b"\x81", b"\x81"), DEEP, {"row_path": "data"}),
    "deep.avro": (lambda: avro_lists(64), DEEP),
    "deep-at-limit.avro": (lambda: avro_lists(63), "1 rows, 0 bad"),
    "bottomless.avro": (lambda: avro_of({"a": ["null", "row"]}, [], "null") + avro_block(1, b"\2" * MIB), DEEP),
    "deep.parquet": (lambda: parquet_structs(64), DEEP),
    "deeper.parquet": (lambda: parquet_structs(300), DEEP),
    "deep-at-limit.parquet": (lambda: parquet_structs(63), "1 rows, 0 bad"),
    "deep.xlsx": (lambda: workbook_of("<row>" + "<a>" * 100_000), DEEP),
    "layers.csv.gz": (lambda: reduce(lambda inner, _: gzip.compress(inner), range(6), b"id\n"), "over 5 deep"),
    "members.zip": (lambda: with_members(100_001), "over 100,000 files"),
    "name.tar": (lambda: tar_of({"a" * MIB: b"id\n"}), "over 64 KiB"),
    "bomb.csv.gz": (lambda: gzip.compress(WIDE_ROWS) * 512, "over 500 times", SCALED),
    # Parsing these rows up to the limit would take minutes.
    "bad-rows.csv.gz": (lambda: gzip.compress(b"a,b\n") + gzip.compress(b"1\n" * MIB) * 512, "over 500 times"),
    "bomb.csv.zst": (lambda: filled(b"id\n", b"x" * 4095 + b"\n", 512), "over 4,000 times", SCALED),
    "bomb.csv.gz.gz": (lambda: gzip.compress(igzip.compress(WIDE_ROWS) * 2048), "over 500 times"),
    "bomb.csv.bz2": (lambda: bz2.compress(b"id\n") + bz2.compress(b"\n" * MIB) * 64, "over 4,000 times", SCALED),
    "bomb.zip": (lambda: zip_of({"a.csv": b"\n" * 8 * MIB}), "over 500 times", SCALED),
    "understated.zip": (lambda: understated(bzip2_zip(bz2.compress(b"\n" * 8 * MIB))), "zip data is damaged"),
    "bomb.avro": (
        lambda: avro_of({"a": "string"}, [{"a": "x" * MIB}] * 32, "zstandard", sync_interval=1 << 30),
        "over 4,000 times",
        SCALED,
    ),
    "nulls.avro": (
        lambda: (
            avro_of({"a": {"type": "array", "items": "null"}}, [], "null") + avro_block(999, b"\x80\x80\x10\0" * 999)
        ),
        "over 500 times",
        SCALED,
    ),
    "nothing.avro": (lambda: avro_of({"a": "null"}, [], "null") + avro_block(1 << 60, b""), "can hold nothing"),
    "bomb.parquet": (
        lambda: parquet_of({"a": repeated("x" * MIB, 100_000)}, store_schema=False, compression="zstd"),
        "over 4,000 times",
    ),
    "bomb.xlsx": (lambda: workbook_of("", "<si/>" * 8 * MIB), "over 100 times"),
    "shared.xlsx": (
        lambda: workbook_of(f"<row>{CELL}</row>" * 9000, f"<si><t>id</t></si><si><t>{'x' * MIB}</t></si>"),
        "over 500 times",
    ),
    "last-row.xlsx": (lambda: workbook_of(f'<row r="{10**15}"/>'), "past row 1,048,576"),
    "shared.cbor": (lambda: cbor2.dumps({"a": [[1]] * 2}, value_sharing=True), "never expanded"),
    "number.cbor": (lambda: cbor2.dumps({"a": 1 << 8 * MIB}), "longer than 1,024 bytes"),
    "laughs.xml": (lambda: f'<!DOCTYPE r [<!ENTITY e0 "ha">{LAUGHS}]><r><row>&e9;</row></r>'.encode(), ENTITIES),
    "defaults.xml": (lambda: b'<!DOCTYPE r [<!ATTLIST row a CDATA "x">]><r><row/></r>', "never filled in"),
    "entity.xlsx": (lambda: workbook_of("", "<si><t>&e;</t></si>", '<!DOCTYPE sst [<!ENTITY e "id">]>'), ENTITIES),
    "entity-in-utf16.xlsx": (
        lambda: zip_of(
            {name: f'<!DOCTYPE a [<!ENTITY e "id">]>{xml}'.encode("utf-16") for name, xml in workbook_parts("").items()}
        ),
        ENTITIES,
    ),
    "no-outer-quotes.csv": (lambda: b"a,b\n" + b'Ann","Lee\n' * 100_000, "0 rows, 100000 bad"),
    # With no allowance at all, so these would load at any size.
    "real.csv.gz": (lambda: gzip.compress(sparse_csv(5000)), "5000 rows, 0 bad", {"allowance": 0}),
    "large.csv.zst": (lambda: zstd.compress(sparse_csv(20_000)), "20000 rows, 0 bad"),
    "real.tar.gz": (lambda: gzip.compress(tar_of({"a.csv": sparse_csv(5000)})), "5000 rows, 0 bad", {"allowance": 0}),
    "real.csv.xz": (lambda: lzma.compress(sparse_csv(5000)), "5000 rows, 0 bad", {"allowance": 0}),
    "real.csv.zst": (lambda: zstd.compress(sparse_csv(5000), 9), "5000 rows, 0 bad", {"allowance": 0}),
    "real.zip": (lambda: zip_of({"a.csv": sparse_csv(5000)}, zipfile.ZIP_LZMA), "5000 rows, 0 bad", {"allowance": 0}),
    "real-bzip2.zip": (lambda: zip_of({"a.csv": sparse_csv(500)}, zipfile.ZIP_BZIP2), "500 rows, 0 bad"),
}
ENCRYPTED = {
    "bomb.csv.pgp": (lambda: WIDE_ROWS * 16, "over 500 times"),
    # Neither layer is past the ratio by itself.
    "bomb.csv.gz.pgp": (lambda: igzip.compress(WIDE_ROWS, 0) * 64, "over 500 times"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, pgp_key):
    folder = tmp_path_factory.mktemp("limits")
    cases = {name: settings[0] if settings else {} for name, (_, _, *settings) in CASES.items()}
    for name, (make, *_) in CASES.items():
        (folder / name).write_bytes(make())
    (folder / "key.asc").write_text(pgp_key.private)
    for name, (make, _) in ENCRYPTED.items():
        (folder / name).write_bytes(pgp_key.encrypt(make(), "--compress-algo", "zlib"))
        cases[name] = {**SCALED, "pgp": {"key_file": str(folder / "key.asc"), "passphrase_env": "PASSPHRASE"}}
    (folder / "cases.json").write_text(json.dumps(cases))
    # Other allocators reserve address space that they never use.
    lean = {
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "MALLOC_ARENA_MAX": "1",
        "MALLOC_MMAP_THRESHOLD_": str(MIB),
        "PASSPHRASE": pgp_key.passphrase,
    }
    command = [sys.executable, Path(__file__).with_name("capped.py"), folder]
    child = subprocess.run(command, env=os.environ | lean, capture_output=True, text=True)
    said = dict(map(json.loads, child.stdout.splitlines()))
    return {name: said.get(name, f"exit {child.returncode} first: {child.stderr[-2000:]}") for name in cases}


@pytest.mark.parametrize("name", CASES | ENCRYPTED)
def test_a_file_is_refused_or_read_within_the_caps(outcomes, name):
    assert (CASES | ENCRYPTED)[name][1] in outcomes[name]
