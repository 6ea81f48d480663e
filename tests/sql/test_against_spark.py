"""Each query must give the answer that Apache Spark gave, or a refusal that names the construct."""

import json
import re
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from seamline.errors import ConfigError, SeamlineError
from seamline.sql.engines.sail import SailSession
from seamline.sql.lineage import Lineage
from seamline.sql.query import Query
from seamline.sql.snapshot import Snapshot
from tests.support.tables import declare, put
from tests.support.workspace import Workspace

FOLDER = Path(__file__).parent / "spark"
CASES = [
    pytest.param(case, id=case.get("name", f"{path.stem}:{number}"))
    for path in sorted(FOLDER.glob("*.jsonl"))
    for number, case in enumerate(map(json.loads, path.read_text().splitlines()), 1)
]


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("spark"), None)
    declare(workspace, "t")
    put(workspace, "t", pq.read_table(FOLDER / "t.parquet"))
    context = workspace.context()
    snapshot = Snapshot(context.lake, Lineage(context.project))
    zones = ("UTC", "America/New_York")
    first, second = (SailSession(snapshot, datetime(2025, 1, 1, tzinfo=ZoneInfo(zone))) for zone in zones)
    with closing(first), closing(second):
        yield dict(zip(zones, (first, second), strict=True))


def canonical(value):
    match value:
        case None | bool() | str():
            return value
        case int():
            return f"n:{value}"
        case float() | Decimal():
            return f"n:{float(value) + 0.0:.14g}"
        case datetime():
            return f"ts:{(value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value).isoformat()}"
        case date():
            return f"d:{value}"
    return [canonical(item) for item in (value.values() if isinstance(value, dict) else value)]


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_sparks(sessions, case):
    def answer():
        _, batches = sessions[case.get("zone", "UTC")].run(Query(case["sql"]))
        return [canonical(row) for rows in batches for row in zip(*(c.to_pylist() for c in rows), strict=True)]

    if "refused" in case:
        with pytest.raises(ConfigError, match=re.escape(case["refused"])):
            answer()
    elif case.get("raises"):
        with pytest.raises(SeamlineError, match=r"the query met|by zero"):
            answer()
    else:
        assert answer() == case["rows"]
