"""What the fuzzer has found, whatever the seeds now make."""

import io

import pytest

from seamline.config.reading import Reading
from seamline.errors import DataError
from seamline.formats import read_stream
from tests.fuzz.cells import _cast
from tests.support.files import parquet_of


def test_a_parquet_footer_that_contradicts_itself_does_not_abort_the_process():
    optional, required = b"\x25\x02\x18\x04name", b"\x25\x00\x18\x04name"
    content = parquet_of({"name": ["a", None]}, store_schema=False)
    assert optional in content
    with pytest.raises(DataError, match="damaged"):
        list(read_stream(io.BytesIO(content.replace(optional, required)), "a.parquet", Reading()))


def test_braces_in_a_cut_line_do_not_start_another_record():
    (rows,) = read_stream(io.BytesIO(b'{"a": "}{", "b": "\n{"a": "1"}\n'), "a.ndjson", Reading())
    assert (rows.numbers.tolist(), [bad.number for bad in rows.bad]) == ([2], [1])


def test_cells_that_were_lost_or_left_the_calendar_are_rejected():
    assert _cast(["$"], {"type": "integer"}) == ([None], ["is not a number"])
    assert _cast(["9999-12-31 24:00"], {"type": "date"}) == ([None], ["is outside the years 1 to 9999"])


@pytest.mark.parametrize("text", ['name: "\\U99999999"', "name: !!set a"])
def test_odd_yaml_is_a_config_error(workspace, text):
    workspace.configure(text)
    assert "cannot be read" in workspace.seamline("check", code=2).err
