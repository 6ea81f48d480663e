"""Probing a Parquet file before its rows are decoded."""

import io
import time

import pyarrow as pa
import pyarrow.parquet as pq

from seamline.formats.parquet_sizes import rows_at_once
from seamline.limits import Expansion


class Yielding(io.BytesIO):
    """Lets another thread run between each seek and its read."""

    def seek(self, *where):
        position = super().seek(*where)
        time.sleep(0.0002)
        return position


def test_probes_that_share_a_file_do_not_disturb_each_other():
    file = Yielding()
    pq.write_table(pa.table({"text": [f"value {number}" for number in range(8000)]}), file, row_group_size=200)
    assert rows_at_once(file, pq.read_metadata(file), Expansion(lambda: len(file.getvalue())), range(40)) == 65_536
