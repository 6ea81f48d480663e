import random
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seamline.errors import TransientError
from seamline.lake.parts import Part, PartWriter, read_frames
from seamline.load.parse.cells import CONTEXT, INSTANT, TEXT_MAP
from seamline.stores.folder import FolderStore
from tests.support.feeds import DATED, day

CELLS = {
    pa.string(): ["", "é", "\0", "NA", "long enough to lie outside its view"],
    pa.int64(): [0, -(2**63), 2**63 - 1],
    pa.float64(): [0.1, -1e308, 5e-324],
    pa.bool_(): [True, False],
    pa.date32(): [date.min, date.max],
    INSTANT: [datetime(1, 1, 2, tzinfo=UTC), datetime(2025, 1, 1, tzinfo=UTC) + timedelta(microseconds=1)],
    pa.decimal128(5, 2): [Decimal("-999.99")],
    pa.decimal128(38, 10): [Decimal("9" * 28 + "." + "9" * 10)],
    TEXT_MAP: [[], [("b", None), ("a", "1")]],
    CONTEXT: [{}, {"ip": "1", "page": {"path": "/"}, "other": [("a", "b")]}],
}


def written(store, schema, batches):
    with PartWriter(store, "parts", schema) as writer:
        for batch in batches:
            writer.write(batch)
    (part,) = writer.parts
    return part


@pytest.mark.parametrize("size", [1, 70_000])
def test_a_part_thinned_as_frames_is_what_arrow_would_write(tmp_path, size):
    store, chance = FolderStore(tmp_path), random.Random(size)
    columns = (pa.array(chance.choices([None, *cells], k=size), kind) for kind, cells in CELLS.items())
    rows = pa.table({f"c{number}": column for number, column in enumerate(columns)}).add_column(0, "n", [range(size)])
    empty = pl.DataFrame(rows.schema.empty_table())
    frames = read_frames(store, written(store, rows.schema, [rows]), empty, ahead=30_000)
    ours = written(store, rows.schema, (frame.filter(pl.col("n") % 7 != 1) for frame in frames))
    theirs = written(store, rows.schema, [rows.filter([number % 7 != 1 for number in range(size)])])
    ours, theirs = (pq.ParquetFile(tmp_path / part.path) for part in (ours, theirs))
    assert ours.schema.equals(theirs.schema)
    assert ours.read().equals(theirs.read())


def test_a_writer_holds_only_the_text_of_the_rows_that_it_is_given(tmp_path):
    schema, before = pa.schema({"text": pa.string()}), pa.total_allocated_bytes()
    with PartWriter(FolderStore(tmp_path), "parts", schema) as writer:
        for number in range(20):
            writer.write(pl.DataFrame(pa.table({"text": [f"{number:1000}"] * 1000})).filter([True] + [False] * 999))
        assert pa.total_allocated_bytes() - before < 5_000_000
    assert [int(text) for text in pl.read_parquet(tmp_path / writer.parts[0].path)["text"]] == [*range(20)]


def test_a_part_that_is_gone_is_worth_a_retry(tmp_path):
    with pytest.raises(TransientError, match="missing"):
        next(read_frames(FolderStore(tmp_path), Part("gone.parquet", 1), pl.DataFrame({"id": ["1"]}).clear()))


@pytest.mark.parametrize("spoilt", [slice(-8, None), slice(4, 60)], ids=["footer", "page"])
@pytest.mark.parametrize("then", ["load", "export"])
def test_a_damaged_part_is_named_with_the_remedy(feed, workspace, spoilt, then):
    feed.configure(f"courier: office, files: {DATED}")
    feed.drop("2025-01-01.csv", "a,1", "b,2")
    feed.run(1)
    [part] = (workspace.root / "lake/tables/items").glob("*.parquet")
    content = bytearray(part.read_bytes())
    content[spoilt] = b"\xff" * len(content[spoilt])
    part.write_bytes(content)
    shutil.rmtree(workspace.root / "lake/landed")  # Or the table would be rebuilt.
    feed.drop("2025-01-02.csv", "a,3")
    with (workspace.root / "seamline.yaml").open("a") as project:
        project.write("destinations: {crm: {url: out}}\nexports: {all: {table: items, destination: crm, path: a.csv}}")
    error = workspace.run(day(2 if then == "load" else 1), through=then, code=1).err
    assert ".parquet: this file of the lake is damaged" in error
    assert "restore the whole lake from a backup" in error
