"""Parquet, xlsx and fixed width."""

import gzip
import io
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seamline.errors import DataError
from seamline.formats import read_file


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(table), out, **options)
    return out.getvalue()


def test_parquet_keeps_its_types_from_a_file_or_a_pipe(read, tmp_path):
    table = pa.table({"id": range(5), "spent": [Decimal("1.10")] * 5, "zip": ["02134"] * 5})
    content = parquet(table, row_group_size=2)
    result = read(gzip.compress(content), "no-ending")
    assert (result.rows, result.numbers) == (table.to_pylist(), [1, 2, 3, 4, 5])
    (tmp_path / "a.parquet").write_bytes(content)
    stream = read_file(tmp_path / "a.parquet")
    assert pa.Table.from_batches([rows.batch for rows in stream]) == table
    assert stream.content == result.content


def test_the_year_9999_survives_int96(read):
    content = parquet({"until": [datetime(9999, 12, 31)]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(content).values == [[datetime(9999, 12, 31)]]


def test_a_struct_opens_when_the_feed_asks_for_its_fields(read):
    content = parquet({"home": [{"city": "Oslo"}, None]})
    assert read(content).values == [[{"city": "Oslo"}], [None]]
    assert read(content, wanted=["home_city"]).rows == [{"home.city": "Oslo"}, {"home.city": None}]


def test_empty_parquet_has_its_columns_and_cut_parquet_fails(read):
    content = parquet({"id": pa.array([], pa.int64())})
    assert read(content, "a.parquet").batches[0].batch.schema.names == ["id"]
    with pytest.raises(DataError, match="Parquet data is damaged"):
        read(content[:-3], "a.parquet")


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, code in dict(formats).items():
            sheet[cell].number_format = code
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def test_cells_become_the_text_that_was_meant(read):
    cells = {
        "4155550100": 4155550100.0,
        "0.3": 0.1 + 0.2,
        "0.0000001": 1e-7,
        "02134": 2134,
        "2024-01-31": date(2024, 1, 31),
        "2024-01-31T08:30:00": datetime(2024, 1, 31, 8, 30),
        "true": True,
        "#N/A": "#N/A",
        "007": "007",
        "1234567890123456": 1234567890123456,
    }
    content = workbook({"D2": "00000"}, data=[list("abcdefghij"), list(cells.values())])
    assert read(content, "a.xlsx").values == [list(cells)]


@pytest.mark.parametrize("wanted", [["id", "name"], []])
def test_the_table_is_found_under_a_title_and_among_notes(read, wanted):
    data = [["Customer export"], [], [None, "ID", "Name"], [None, 1, "Ann"], [], [None, 2]]
    result = read(workbook(notes=[["Read me"], ["first"]], data=data), "a.bin", wanted)
    assert (result.rows, result.numbers) == ([{"ID": "1", "Name": "Ann"}, {"ID": "2", "Name": None}], [4, 6])


def test_two_sheets_that_fit_are_not_guessed_between(read):
    content = workbook(jan=[["id", "name"], [1, "Ann"]], feb=[["id", "name"], [2, "Bob"]])
    with pytest.raises(DataError, match=r"`jan` or `feb`.*read\.sheet"):
        read(content, "a.xlsx", ["id", "name"])
    assert read(content, "a.xlsx", sheet="Feb").values == [["2", "Bob"]]
    with pytest.raises(DataError, match="no sheet `mar`"):
        read(content, "a.xlsx", sheet="mar")


def test_a_sheet_takes_the_header_and_footer_settings(read):
    content = workbook(data=[["made today"], [1, "Ann"], [2, "Bob"], ["end"]])
    result = read(content, "a.xlsx", ["id", "name"], header=False, skip_rows=1, footer_rows=1)
    assert (result.rows[0], result.numbers) == ({"id": "1", "name": "Ann"}, [2, 3])


def test_a_formula_that_was_never_calculated_is_not_an_empty_cell(read):
    result = read(workbook(data=[["id", "spent"], [1, "=1+1"], [2, 5]]), "a.xlsx")
    assert (result.values, [bad.number for bad in result.bad]) == ([["2", "5"]], [2])


def test_an_old_workbook_is_named(read):
    with pytest.raises(DataError, match=r"old \.xls"):
        read(b"\xd0\xcf\x11\xe0" + bytes(600), "a.xls")


def test_fixed_width_is_padded_with_spaces_or_zero_bytes(read):
    result = read("001Al\0\0 \0a\tb\0\n002 \0    \tc\n", "a.dat", widths={"id": 3, "name": 6, "note": 4})
    assert result.values == [["001", "Al", "a\tb"], ["002", None, "\tc"]]


@pytest.mark.parametrize("header", ["", "ID Name  Zip\r\n"])
@pytest.mark.parametrize("name", ["Zoe", "Zoë"])
def test_fixed_width_is_cut_by_characters(read, header, name):
    content = f"{header}001{name}   02134\r\n\r\n  2Bob\r\n003Cy    02134 and more\r\n"
    result = read(content, "a.dat", widths={"id": 3, "name": 6, "zip": 5})
    assert result.values == [["001", name, "02134"], ["2", "Bob", None]]
    assert [number - bool(header) for number in (*result.numbers, result.bad[0].number)] == [1, 3, 4]
