"""Large JSON files are parsed by Arrow where they can be, and give what they would if read record by record."""

import io
import json
import random
import sys

import pytest

from seamline.config.reading import Reading
from seamline.errors import DataError
from seamline.formats import read_stream, text
from seamline.formats.records import flat_json

VALUES = ['"Zoë"', '""', "null", "1.10", "-0", "12345678901234567890123", "1E+5", "true", r'"a\"b\né😀"']
ODD_VALUES = [r'"\":1,"', '":1}"', '"},{"', r'"\udc00"', r'"\ud800"', r'"\u0000"', "NaN", "01", "1.", "[1]", '{"x":1}']
ODD_VALUES += [
    '"a\tb"',
    '"a\nb"',
    "tru",
    "1 2",
    "1,",
    '1,"a":2',
    '1,"A":1',
    '1,"new":2',
    '1}{"a":2',
    '1}]}{"rows":[{"a":2',
]
ODD_ITEMS = ["", "null", "[]", "{}", '{"a":1}', '{"a":1}\0x', '{"a":\n1}', '{"a":1} x', '{"a":1}\r{"a":2}', "7"]
LAYOUTS = [("", "\n", "\n"), ("", "\r\n", ""), ("[", ",", "]"), ("[\n ", ",\n ", "\n]\n"), ("[", ",\r", "]")]


def outcome(content):
    try:
        parts = list(read_stream(io.BytesIO(content), "a.json", Reading(), ["a", "b"]))
    except DataError as error:
        return str(error)
    rows = [row for part in parts for row in zip(part.numbers.tolist(), part.batch.to_pylist(), strict=True)]
    filled = [(number, {name.lower(): cell for name, cell in row.items() if cell is not None}) for number, row in rows]
    return filled, [row for part in parts for row in part.bad]


@pytest.mark.parametrize(("opening", "between", "closing"), LAYOUTS)
def test_any_oddity_in_any_block_is_read_as_it_is_in_a_small_file(monkeypatch, opening, between, closing):
    monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", 300)
    monkeypatch.setattr(text, "BLOCK_BYTES", 300)
    chance = random.Random(1)
    oddities = [*ODD_ITEMS, *(f'{{"b":1,"a":{value}}}' for value in ODD_VALUES)]
    for oddity in oddities * 2:
        items = [f'{{"a":{chance.choice(VALUES)}, "b": {chance.choice(VALUES)} }}' for _ in range(40)]
        items[chance.randrange(40)] = oddity
        content = (opening + between.join(items) + closing).encode()
        monkeypatch.setattr(flat_json, "_SMALLEST_BYTES", sys.maxsize)
        expected = outcome(content)
        monkeypatch.setattr(flat_json, "_SMALLEST_BYTES", 200)
        assert outcome(content) == expected, oddity


@pytest.mark.parametrize(("opening", "between", "closing"), LAYOUTS[:4])
def test_a_plain_file_takes_the_quick_way_and_keeps_its_digits(opening, between, closing):
    content = opening + between.join(f'{{"a": {n}.10, "b": {json.dumps(n > 0)}}}' for n in range(5000)) + closing
    [batch] = flat_json.FlatJsonReader(iter([content.encode()])).batches()
    assert batch.num_rows >= 4999
    assert batch.to_pylist()[:2] == [{"a": "0.10", "b": "false"}, {"a": "1.10", "b": "true"}]
