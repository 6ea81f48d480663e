"""The readers of each format."""

import csv
import gzip
import io
import json
import zipfile
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cache
from unittest.mock import patch
from xml.etree import ElementTree

import cbor2

from seamline.config.reading import Reading
from seamline.errors import SeamlineError
from seamline.formats import read_stream, text
from seamline.formats.records import cbor
from seamline.formats.records import json as json_rows
from seamline.formats.values import json_lines
from tests.fuzz.making import AWKWARD, damaged, words
from tests.support.files import avro_of, ndjson_of, parquet_of, tar_of, workbook_parts, zip_of

_NAMES = ["id", "name", "city"]
_CODECS = ("null", "deflate", "snappy", "bzip2", "xz", "zstandard")
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def _read(content, name, block=1 << 20, wanted=_NAMES, **settings):
    """The good rows with their numbers, and the bad ones."""
    with (
        patch.multiple(text, BLOCK_BYTES=block, FIRST_BLOCK_BYTES=block),
        patch.object(json_rows, "_STEP", block),
        patch.object(cbor, "_STEP", block),
    ):
        batches = list(read_stream(io.BytesIO(content), name, Reading(**settings), wanted))
    rows = [
        (number, {name: value for name, value in json.loads(line).items() if value is not None})
        for each in batches
        if each.batch.num_columns
        for number, line in zip(each.numbers.tolist(), bytes(json_lines(each.batch)).splitlines(), strict=True)
    ]
    return rows, [bad for each in batches for bad in each.bad]


def _records(rng, pieces=AWKWARD):
    return [
        {"id": str(row), **{name: "a" + words(rng, pieces) for name in _NAMES[1:]}}
        for row in range(rng.randrange(1, 20))
    ]


def _assert_read(rng, records, content, name, **settings):
    if rng.random() < 0.3:
        content = rng.choice((gzip.compress(tar_of({name: content})), zip_of({name: content}, rng.choice(_METHODS))))
    rows, bad = _read(content, name, rng.choice((37, 200, 1 << 20)), **settings)
    assert ([row for _, row in rows], bad) == (records, [])


def what_the_csv_module_writes_is_read_back(rng):
    records, delimiter, out = _records(rng), rng.choice(",;|\t"), io.StringIO()
    quoting = rng.choice((csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    escaping = rng.choice(({}, {"escapechar": "\\", "doublequote": False}))
    writer = csv.DictWriter(out, _NAMES, delimiter=delimiter, quoting=quoting, **escaping)
    writer.writeheader()
    writer.writerows(records)
    content = out.getvalue().encode(rng.choice(("utf-8", "utf-8-sig", "utf-16")))
    _assert_read(rng, records, content, "a.csv", delimiter=delimiter, escape=escaping.get("escapechar", ""))


def what_other_libraries_write_is_read_back(rng):
    records = _records(rng, [piece for piece in AWKWARD if "\r" not in piece])
    root = ElementTree.Element("rows")
    for record in records:
        row = ElementTree.SubElement(root, "row", id=record["id"], name=record["name"])
        ElementTree.SubElement(row, "city").text = record["city"]
    document = {"before": [{"data": 1}], "data": records}
    name, make, row_path = rng.choice(
        (
            ("a.ndjson", lambda: ndjson_of(records), None),
            ("a.json", lambda: json.dumps(records, indent=rng.choice((None, 1)), ensure_ascii=False).encode(), None),
            ("a.json", lambda: json.dumps(document).encode(), "data"),
            ("a.xml", lambda: ElementTree.tostring(root, "utf-8"), "row"),
            ("a.cbor", lambda: cbor2.dumps(document, indefinite_containers=rng.random() < 0.5), "data"),
            (
                "a.avro",
                lambda: avro_of(dict.fromkeys(_NAMES, "string"), records, rng.choice(_CODECS), sync_interval=99),
                None,
            ),
        )
    )
    _assert_read(rng, records, make(), name, row_path=row_path)


def noise_splits_the_same_in_blocks_of_any_size(rng):
    content = ("id,name\n" + words(rng, ["a", ",", ",", '"', '"', '","', "\n", "\n", "\r\n", " ", "\\"], 80)).encode()
    settings = {"delimiter": ",", "escape": rng.choice(("", "\\")), "header": False, "names": ("id", "name")}
    assert _read(content, "a.csv", rng.randrange(9, 30), **settings) == _read(content, "a.csv", **settings), content


def a_bad_line_of_ndjson_spares_the_others(rng):
    records = _records(rng)
    lines = ndjson_of(records).splitlines(keepends=True)
    place = rng.randrange(len(lines))
    cut = lines[place][: rng.randrange(1, len(lines[place]) - 1)] + b"\n"
    rows, bad = _read(b"".join([*lines[:place], cut, *lines[place:]]), "a.ndjson", rng.choice((37, 1 << 20)))
    assert ([row for _, row in rows], [row.number for row in bad]) == (records, [place + 1]), cut


@cache
def _samples():
    plain = [{"id": 1, "name": 'A "n",\nn', "city": {"a": [1.5, None]}}, {"id": 2, "name": "é", "city": None}] * 2
    rich = {"id": Decimal("1.5"), "name": date(2020, 1, 2), "city": [datetime(2020, 1, 2, tzinfo=UTC), Fraction(1, 3)]}
    table = b'id,name,city\n1,"A ""n"",\nn",x\r\n2,B,y\n'
    city = ["null", {"type": "map", "values": {"type": "array", "items": ["null", "float"]}}]
    fields = {"id": {"type": "int", "logicalType": "date"}, "name": "string", "city": city}
    columns = {name: [record[name] for record in plain] for name in _NAMES}
    return [
        ("a.csv", table, {}),
        ("a.txt", table.decode().encode("utf-16"), {"footer_rows": 1}),
        ("a.txt", table, {"encoding": "utf-7", "escape": "\\", "delimiter": ",,", "skip_rows": 0}),
        ("a.txt", table, {"widths": {"id": 2, "name": 9}}),
        ("a.ndjson", ndjson_of(plain), {}),
        ("a.ndjson", ndjson_of(plain), {"format": "events"}),
        ("a.json", json.dumps({"data": plain}).encode(), {"row_path": "data"}),
        ("a.xml", b'<?xml version="1.0" encoding="utf-8"?><r><row id="1"><name a="b">&amp;</name></row><row/></r>', {}),
        ("a.cbor", cbor2.dumps([*plain, rich, {1: {2, 3}, b"a": 10**30}]), {}),
        ("a.cbor", cbor2.dumps({"data": [rich]}), {"row_path": "data"}),
        *(("a.avro", avro_of(fields, plain, codec), {}) for codec in _CODECS),
        ("a.parquet", parquet_of(columns, compression="none", store_schema=False), {}),
        ("a.tar", tar_of({"é.csv": table})[:2560], {}),
        *(("a.zip", zip_of({"a.csv": table}, method), {}) for method in _METHODS),
    ]


def a_damaged_file_is_read_or_refused(rng):
    name, content, settings = rng.choice(_samples())
    with suppress(SeamlineError):
        _read(damaged(rng, content), name, wanted=rng.choice(((), _NAMES, ["id", "city_a"])), **settings)


def a_damaged_workbook_is_read_or_refused(rng):
    parts = workbook_parts('<row r="2"><c r="A2"><f>1</f><v>1.5</v></c><c r="B2" t="d"><v>2020-01-02</v></c></row>')
    name = rng.choice(("xl/sheet.xml", "xl/sheet.xml", *parts))
    parts[name] = damaged(rng, parts[name], ["9" * 12, "-1", "ZZZ", "1e999", "nan", "<row/>", "<c/>", '"'])
    with suppress(SeamlineError):
        _read(zip_of(parts), "a.xlsx", wanted=())
