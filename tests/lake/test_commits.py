import json
import os
import shutil
import stat
import time
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from seamline.errors import TransientError
from tests.support.feeds import DATED

DAY = 86_400
ROWS = pa.table({"id": ["1"]})


def change(lake):
    pending = lake.table("things").change(ROWS.schema)
    pending.write([ROWS])
    return pending


@pytest.fixture
def lake(workspace):
    workspace.configure("name: test")
    return workspace.context().lake


def test_of_two_rival_changes_the_second_fails_and_its_state_does_not_count(lake):
    for version in range(2):
        first, second = change(lake), change(lake)
        first.commit({"winner": version})
        with pytest.raises(TransientError, match="another run changed"):
            second.commit({"winner": "nobody"})
        assert (lake.table("things").state, lake.table("things").rows) == ({"winner": version}, 1)


def test_a_table_compacted_by_another_tool_keeps_its_ledger_and_loads_on(feed):
    feed.configure(f"courier: office, files: {DATED}")
    for number in (1, 2):
        feed.drop(f"2025-01-0{number}.csv", f"{number},a")
        feed.run(number)
    feed.workspace.delta("items").optimize.compact()
    feed.workspace.delta("items").create_checkpoint()
    feed.drop("2025-01-01.csv", "3,b")
    feed.run(1)
    assert feed.rows == ["2,a", "3,b"]


def test_a_checkpoint_every_ten_commits_remembers_what_was_replaced_weeks_ago(lake, monkeypatch):
    now = time.time()
    monkeypatch.setattr("seamline.lake.table._milliseconds", lambda: int(now - 20 * DAY) * 1000)
    first = change(lake).commit().parts
    for number in range(11):
        table = change(lake).commit({"number": number}, keep=first)
    folder = Path(lake.store.uri("tables/things"))
    for file in folder.glob("*.parquet"):
        os.utime(file, (now - 50 * DAY, now - 50 * DAY))
    assert len(list(folder.glob("_delta_log/*.checkpoint.parquet"))) == 1
    assert table.state == {"number": 10}
    assert table.unused_files(timedelta(days=30)) == []
    assert len(table.unused_files(timedelta(days=10))) == 10


def test_a_lake_is_private_to_its_owner(workspace, lake):
    assert stat.S_IMODE((workspace.root / "lake").stat().st_mode) == 0o700


def test_a_lake_from_a_newer_release_is_refused(workspace, lake):
    descriptor = workspace.root / "lake/lake.json"
    descriptor.write_text(json.dumps(json.loads(descriptor.read_text()) | {"format": 99}))
    assert "Upgrade Seamline" in workspace.seamline("accept", code=2).err


@pytest.mark.parametrize("lost", ["history", "state", "lake.json"])
def test_a_lake_that_has_lost_files_says_so(feed, lost):
    feed.configure(f"courier: office, files: {DATED}, delete: {{value: D}}")
    feed.drop("2025-01-01.csv", "1,a", "2,D")
    feed.drop("2025-01-02.csv", "3,a")
    feed.run(1)
    path = feed.workspace.root / "lake" / lost
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.write_text("")
    assert "restore the whole lake from a backup" in feed.run(2, code=1).err.lower()
    assert feed.rows == ["1,a"]
