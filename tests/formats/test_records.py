"""JSON, XML, CBOR and Avro."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import cbor2
import fastavro
import pyarrow as pa
import pytest

from seamline.errors import DataError

PEOPLE = [{"id": "1", "name": "Zoë"}, {"id": "2", "name": None}]
LINES = [json.dumps(person) for person in PEOPLE]


@pytest.mark.parametrize("name", ["a.json", "a.ndjson", "a.txt"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(PEOPLE),
        json.dumps(PEOPLE, indent=2).encode("utf-16"),
        "\ufeff" + "\r\n\r\n".join(LINES),
        "\r".join(LINES),
        "".join(LINES),
        "\n".join(json.dumps(person, indent=2) for person in PEOPLE),
        "".join(f"[{line}]\n" for line in LINES),
    ],
    ids=range(7),
)
def test_every_layout_of_json_gives_the_same_rows(read, block_size, content, name):
    block_size(5)
    result = read(content, name)
    assert (result.rows, result.bad) == (PEOPLE, [])
    assert result.numbers[0] < result.numbers[1]


def test_json_numbers_keep_their_digits(read):
    content = '{"a": 12.10, "b": 123456789012345678901234567890, "c": 1e3, "d": true, "e": "", "f": [1.10, "1"]}'
    assert read(content, "a.json").values == [
        ["12.10", "123456789012345678901234567890", "1e3", "true", None, '[1.10, "1"]']
    ]


def test_nested_objects_open_as_far_as_the_feed_asks(read):
    content = '[{"id": 1, "home": {"city": "Oslo", "geo": {"lat": 1.5}}}, {"id": 2, "home": null}]'
    assert read(content, "a.json").rows[0] == {"id": "1", "home.city": "Oslo", "home.geo.lat": "1.5"}
    assert read(content, "a.json", ["id", "home_city"]).values == [["1", "Oslo", '{"lat": 1.5}'], ["2", None, None]]
    assert read(content, "a.json", ["home"]).rows[0]["home"] == '{"city": "Oslo", "geo": {"lat": 1.5}}'


def test_one_key_in_two_spellings_is_one_column(read):
    assert read('{"Email": "a"}\n{"email": "b"}', "a.json", ["email"]).values == [["a"], ["b"]]
    with pytest.raises(DataError, match="two different values for `email`"):
        read('{"Email": "a", "email": "b"}', "a.json", ["email"])


@pytest.mark.parametrize("size", [1, 2, 3, 1000])
@pytest.mark.parametrize("path", ["data.people", "$.data.people[*]"])
def test_a_row_path_leads_to_the_rows(read, block_size, size, path):
    block_size(size)
    page = json.dumps({"took": 1.25e-30, "data": {"other": [{"id": 9}], "people": PEOPLE}, "next": None})
    result = read(page + page, "a.json", row_path=path)
    assert (result.rows, result.numbers) == (PEOPLE * 2, [1, 2, 3, 4])


def test_a_bad_object_does_not_take_the_rest_of_its_line(read):
    result = read('{"id": 1}{"id": x}{"id": 3} {"id": 4}', "a.json")
    assert (result.values, [bad.text for bad in result.bad]) == ([["1"], ["3"], ["4"]], ['{"id": x}'])


def test_a_missing_or_wrong_row_path_is_named(read):
    content = json.dumps({"data": PEOPLE})
    with pytest.raises(DataError, match=r"set `read\.row_path`"):
        read(content, "a.json", ["id"])
    with pytest.raises(DataError, match="no `rows`"):
        read(content, "a.json", row_path="rows")


@pytest.mark.parametrize("size", [4, 1000])
def test_a_bad_line_of_ndjson_costs_only_itself(read, block_size, size):
    block_size(size)
    lines = ['{"id": 1}', '{"id": ', '{"id": 3}', "", "oops", "[5]", '{"id": "\\ud83d"}', '{"id": 8}', '{"id": "9']
    result = read("\n".join(lines), "a.ndjson")
    assert (result.values, result.numbers) == ([["1"], ["3"], ["8"]], [1, 3, 8])
    assert [(bad.number, bad.text) for bad in result.bad] == [(n, lines[n - 1]) for n in (2, 5, 6, 7, 9)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"id": 1},\n{"id": 2}', "line 2 is not valid JSON .it ends too soon"),
        ('[{"id": 1},\n{"id":\n secret}]', "line 3 is not valid JSON"),
        ("<html>secret</html>", "line 1 is not valid JSON"),
        ("", "empty"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested over 64"),
        ("[" * 100_000, "nested over 64"),
        (b'{"id": 1}\n{"id": "\xe9"}', "line 2.* not UTF-8"),
    ],
    ids=range(7),
)
def test_a_broken_json_document_is_refused(read, content, message):
    with pytest.raises(DataError, match=message) as raised:
        read(content, "a.json")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "name"), [("[]", "a.json"), ("", "a.ndjson"), ("<rows/>", "a.xml"), ("", "a.cbor")]
)
def test_no_records_is_one_empty_batch(read, content, name):
    assert [rows.batch.num_rows for rows in read(content, name, ["id"]).batches] == [0]


XML = '<person id="1"><name>Zoë</name></person>\n<person id="2"><name/></person>'


@pytest.mark.parametrize(
    "content",
    [
        f"<people>{XML}</people>",
        f"<export><made><by>x</by></made><people>{XML}</people></export>",
        f'\n<?xml version="1.0" encoding="ISO-8859-1"?><people>{XML}</people>'.encode("latin-1"),
        f'<?xml version="1.0" encoding="UTF-16"?><people>{XML}</people>'.encode("utf-16"),
        f'<c:people xmlns:c="urn:c">{XML.replace("person", "c:person").replace("name", "c:name")}</c:people>',
        f"<people>{XML.replace('Zoë', '<![CDATA[Z]]>o&#235;<!-- note -->')}</people>",
    ],
    ids=range(6),
)
def test_xml_rows_are_found(read, content):
    assert read(content, "a.xml").rows == PEOPLE


def test_xml_nests_repeats_and_attributes(read):
    row = '<row><home><city>Oslo</city></home><tag>a</tag><tag>b</tag><phone kind="cell">555</phone></row>'
    result = read(f"<rows>\n\n{row}</rows>", "a.xml")
    assert result.rows == [{"home.city": "Oslo", "tag": '["a", "b"]', "phone": "555", "phone.kind": "cell"}]
    assert result.numbers == [3]


def test_a_lone_xml_row_is_not_mistaken_for_its_repeated_children(read):
    content = '<people><person id="1"><name>Al</name><order n="1"/><order n="2"/></person></people>'
    assert [row["id"] for row in read(content, "a.xml").rows] == ["1"]


@pytest.mark.parametrize("wanted", [["id"], []])
@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("<person><id>1</id><home><city>Oslo</city></home></person>", "1"),
        ("<ids><id>1</id><id>2</id></ids>", "12"),
        ('<all><made>today</made><p id="1"/><p id="2"/></all>', "12"),
        ('<all><people count="1"><p><id>1</id></p></people></all>', "1"),
        ('<all><shop><p id="1"/></shop><shop><p id="2"/></shop></all>', None),
    ],
)
def test_other_shapes_of_xml(read, content, ids, wanted):
    column, ids = ("id", ids or "12") if ids or wanted else ("p.id", "12")
    assert [row[column] for row in read(content, "a.xml", wanted).rows] == list(ids)


def test_a_lone_xml_row_under_notes_is_the_feeds(read):
    content = "<all><made>today</made><p><id>1</id><name>Al</name></p></all>"
    assert read(content, "a.xml", ["id", "name"]).values == [["1", "Al"]]


def test_two_kinds_of_xml_row_are_told_apart_by_the_feed_or_the_path(read):
    content = f'<all>{XML}<order n="1"/><order n="2"/></all>'
    with pytest.raises(DataError, match="`order` or `person`"):
        read(content, "a.xml")
    assert read(content, "a.xml", ["id", "name"]).rows == PEOPLE
    assert read(content, "a.xml", row_path="all/order").values == [["1"], ["2"]]
    with pytest.raises(DataError, match="no `buyer`"):
        read(content, "a.xml", row_path="buyer")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE r [<!ENTITY a "aaa">]><r><row><x>&a;</x></row></r>', "never expanded"),
        ('<!DOCTYPE r SYSTEM "local.dtd"><r><row><x>&a;</x></row></r>', "never expanded"),
        (f"<people>{XML}", "line 2.* not valid XML"),
        ("<a>" * 100, "nested over 64"),
        ("", "not valid XML"),
    ],
    ids=range(5),
)
def test_broken_xml_and_entities_are_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, "a.xml")


TYPED = [
    {"id": 1, "at": datetime(2024, 1, 2, 3, tzinfo=UTC), "day": date(9999, 12, 31), "spent": Decimal("1.10")},
    {"id": 2, "at": None, "day": None, "spent": Decimal("20.25")},
]


@pytest.mark.parametrize(
    ("content", "path"),
    [
        (b"".join(map(cbor2.dumps, TYPED)), None),
        (cbor2.dumps(TYPED), None),
        (b"\xd9\xd9\xf7\x9f" + b"".join(map(cbor2.dumps, TYPED)) + b"\xff", None),
        (cbor2.dumps({"count": 2, "data": TYPED}), "data"),
    ],
    ids=range(4),
)
def test_cbor_keeps_its_types_and_is_read_to_the_end(read, content, path):
    assert read(content, "a.cbor", row_path=path).rows == TYPED
    with pytest.raises(DataError, match="CBOR data is damaged"):
        read(content[:-1], "a.cbor", row_path=path)


def test_a_column_of_mixed_types_is_text_and_nothing_is_rounded(read):
    values = [2**63 + 1, 0.5, "x", True]
    result = read(cbor2.dumps([{"v": value, "big": 2**70} for value in values] * 10), "a.cbor")
    assert result.values[:4] == [[text, str(2**70)] for text in ("9223372036854775809", "0.5", "x", "true")]


def avro(records, codec="null"):
    kinds = {
        "id": "long",
        "at": ["null", {"type": "long", "logicalType": "timestamp-micros"}],
        "day": ["null", {"type": "int", "logicalType": "date"}],
        "spent": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "share": "float",
    }
    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": kind} for name, kind in kinds.items()]}
    out = io.BytesIO()
    fastavro.writer(out, schema, [record | {"share": 0.5} for record in records], codec)
    return out.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_keeps_its_types(read, codec):
    result = read(avro(TYPED, codec), "part-0")
    assert result.rows == [record | {"share": 0.5} for record in TYPED]
    assert result.batches[0].batch.schema.field("share").type == pa.float32()


def test_empty_avro_has_its_columns_and_cut_avro_fails(read):
    assert read(avro([])).batches[0].batch.schema.names == ["id", "at", "day", "spent", "share"]
    with pytest.raises(DataError, match="Avro data is damaged"):
        read(avro(TYPED)[:-20])
