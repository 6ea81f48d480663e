"""Warehouse exports and live events become the same rows."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

from seamline_cli.demo.example import post_events

PROJECT = """
    name: shop
    timezone: America/New_York
    couriers: {files: {url: drops}}
    events:
      inputs:
        - {courier: files, files: "*.ndjson", required: false}
        - {courier: files, files: "pages*", type: page, required: false}
        - {courier: files, files: "identifies*", type: identify, required: false}
        - {courier: files, files: "tracks*", type: track, required: false}
"""
SHARED = {
    "anonymousId": "a1",
    "userId": "007",
    "timestamp": "2024-06-01T10:00:01.500Z",
    "originalTimestamp": "2024-06-01T12:00:00+02:00",
    "sentAt": "2024-06-01T10:00:02Z",
    "receivedAt": "2024-06-01T10:00:03.123456789Z",
    "context": {
        "ip": "192.0.2.1",
        "locale": "en-GB",
        "userAgent": "Mozilla/5.0 (X11, Linux)",
        "library": {"name": "analytics.js", "version": "4.10"},
        "page": {"path": "/", "url": "https://shop.example/", "title": "Café", "referrer": "", "search": "?a=1"},
        "campaign": {"name": "spring", "content": "banner"},
        "device": {"adTrackingEnabled": True},
    },
}
SHARED_FLAT = {
    "anonymous_id": "a1",
    "user_id": "007",
    "timestamp": "2024-06-01 10:00:01.5",
    "original_timestamp": "2024-06-01 10:00:00+00",
    "sent_at": "2024-06-01 10:00:02+00",
    "received_at": "2024-06-01 10:00:03.123456+00",
    "uuid_ts": "2024-06-02 00:00:00",
    "context_ip": "192.0.2.1",
    "context_locale": "en-GB",
    "context_user_agent": "Mozilla/5.0 (X11, Linux)",
    "context_library_name": "analytics.js",
    "context_library_version": "4.10",
    "context_page_path": "/",
    "context_page_url": "https://shop.example/",
    "context_page_title": "Café",
    "context_page_referrer": "",
    "context_page_search": "?a=1",
    "context_campaign_name": "spring",
    "context_campaign_content": "banner",
    "context_device_ad_tracking_enabled": "true",
}
TWINS = {
    "pages": (
        {"type": "page", "name": "Home", "properties": {"path": "/"}},
        {"name": "Home", "path": "/", "abc": None},
    ),
    "identifies": (
        {"type": "identify", "traits": {"firstName": "Zoë", "address": {"postalCode": "02134"}, "tags": ["a", 1]}},
        {"first_name": "Zoë", "address_postal_code": "02134", "tags": '["a",1]'},
    ),
    "tracks": (
        {
            "type": "track",
            "event": "Order Completed",
            "properties": {"Order ID": 7, "id": "p", "type": "gift", "source": "app"},
        },
        {
            "event": "order_completed",
            "event_text": "Order Completed",
            "order_id": "7",
            "_id": "p",
            "type": "gift",
            "source": "app",
        },
    ),
}


@pytest.fixture(autouse=True)
def _project(workspace):
    workspace.configure(PROJECT)


def events(workspace):
    workspace.run(through="load")
    rows = workspace.delta("events").to_pyarrow_table(engine="datafusion").to_pylist(maps_as_pydicts="strict")
    return {row["messageId"]: {name: cell for name, cell in row.items() if name[0] != "_"} for row in rows}


@pytest.mark.parametrize("saved_as", ["csv", "CSV", "parquet"])
def test_an_imported_event_equals_its_live_twin(workspace, saved_as):
    lines = [json.dumps(SHARED | live | {"messageId": f"live {table}"}) for table, (live, _) in TWINS.items()]
    workspace.write("drops/live.ndjson", "\n".join(lines))
    for table, (_, flat) in TWINS.items():
        rows = pl.DataFrame([{"id": table} | SHARED_FLAT | flat])
        rows = rows.rename(str.upper) if saved_as == "CSV" else rows
        (rows.write_parquet if saved_as == "parquet" else rows.write_csv)(workspace.root / f"drops/{table}.{saved_as}")

    found = events(workspace)
    for table in TWINS:
        assert found[table] == found[f"live {table}"] | {"messageId": table, "source": "import"}
    assert found["live pages"]["source"] == "live"
    assert found["pages"]["timestamp"] == datetime(2024, 6, 1, 10, 0, 1, 500_000, UTC)
    assert found["pages"]["context"]["library"] == {"name": "analytics.js", "version": "4.10"}
    assert found["pages"]["context"]["other"] == {"device_ad_tracking_enabled": "true"}
    assert found["identifies"]["traits"] == TWINS["identifies"][1]
    assert found["tracks"]["properties"] == {"order_id": "7", "id": "p", "type": "gift", "source": "app"}
    assert (found["tracks"]["type"], found["tracks"]["event"]) == ("track", "Order Completed")


def test_of_copies_of_an_event_the_fullest_is_kept_whichever_comes_last(workspace):
    workspace.write("drops/a.ndjson", json.dumps(SHARED | {"messageId": "2", "type": "track", "event": "Paid"}))
    workspace.write("drops/tracks_a.csv", "id,event,timestamp,total\n1,paid,2024-06-01,5\n2,paid,2024-06-01,6\n")
    workspace.write(
        "drops/tracks_b.csv", "id,event,received_at\n1,paid,2024-06-01\n3,paid,2024-06-02\n3,paid,2024-06-02\n"
    )
    found = events(workspace)
    assert {name: (row["source"], row["properties"]) for name, row in found.items()} == {
        "1": ("import", {"total": "5"}),
        "2": ("live", {}),
        "3": ("import", {}),
    }
    assert found["3"]["timestamp"] == datetime(2024, 6, 2, tzinfo=UTC)


def test_odd_events_load_and_lose_nothing(workspace):
    odd = [
        {"context": {"page": "home"}, "properties": [1, 2], "traits": "vip", "writeKey": "secret", "groupId": "g"},
        {"properties": {"orderId": 1, "order_id": 2, "価格": 3, "$": 4, "big": 12345678901234567890}, "userId": 5},
    ]
    lines = [json.dumps(SHARED | {"messageId": str(n), "type": "track"} | each) for n, each in enumerate(odd)]
    workspace.write("drops/a.ndjson", "\n".join(lines))
    first, second = (events(workspace)[name] for name in "01")
    assert first["context"]["other"] == {"page": "home", "group_id": "g"}
    assert (first["properties"], first["traits"]) == ({"properties": "[1, 2]"}, {"traits": "vip"})
    assert second["properties"] == {
        "order_id": "1",
        "order_id_2": "2",
        "価格": "3",
        "$": "4",
        "big": "12345678901234567890",
    }
    assert second["userId"] == "5"


def test_rows_with_no_id_or_no_time_are_rejected_and_counted(workspace):
    workspace.configure(f"{PROJECT}      max_bad_rows: 80%\n")
    workspace.write("drops/pages.csv", "id,timestamp,plan\n,2024-06-01,a\n2,,b\n3,soon,c\n4,2024-06-01,d\n")
    assert "4 read = 1 loaded + 0 superseded + 3 rejected" in workspace.run(through="load").out


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("pages.csv", "user_id,timestamp\nu,2024-06-01\n", "no `id` column"),
        ("pages.csv", "id,event,event_text,timestamp\n1,a,A,2024-06-01\n", "not those of page events"),
        ("tracks.csv", "id,url,timestamp\n1,a,2024-06-01\n", "not those of track events"),
        ("a.ndjson", '{"id": "1", "timestamp": "2024-06-01"}', "set the input's `type`"),
    ],
)
def test_the_wrong_kind_of_file_is_named(workspace, name, content, words):
    workspace.write(f"drops/{name}", content)
    assert words in workspace.run(code=1).err


@pytest.mark.server
def test_a_warehouse_table_is_read_straight_from_postgresql(workspace, database):
    workspace.configure("""
        name: shop
        couriers: {segment: {database: warehouse, table: paid, watermark: uuid_ts}}
        events: {inputs: [{courier: segment, type: track}]}
    """)
    columns = "id text, event text, timestamp timestamptz, uuid_ts timestamp, total numeric, gift bool, context_ip text"
    database(f"CREATE TABLE paid ({columns})")
    database("INSERT INTO paid VALUES ('1', 'paid', '2024-06-01 12:00+02', '2024-06-02', 19.90, true, '192.0.2.1')")
    first = events(workspace)["1"]
    assert (first["timestamp"], first["context"]["ip"]) == (datetime(2024, 6, 1, 10, tzinfo=UTC), "192.0.2.1")
    assert first["properties"] == {"total": "19.90", "gift": "true"}

    database("INSERT INTO paid (id, event, timestamp, uuid_ts) VALUES ('2', 'paid', '2024-06-03', '2024-06-03')")
    found = events(workspace)
    assert (sorted(found), found["1"]) == (["1", "2"], first)


@pytest.mark.server
def test_no_odd_event_stops_a_stream(workspace):
    workspace.configure("name: shop\ncouriers: {shop: {stream: segment}}\nevents: {inputs: [{courier: shop}]}")
    odd = [
        {"properties": {"price": 19.9}},
        {"context": {"page": "home", "campaign": [1], "ip": {"v": 4}}},
        {"properties": '{"half": "\\ud800"}'},
        {"_seamline_deleted": True},
        {"anonymousId": None},
    ]
    shared = {"type": "track", "event": "Order Completed", "anonymousId": "a"}
    post_events(workspace.root, [shared | {"messageId": str(number)} | each for number, each in enumerate(odd)])
    assert "5 read = 4 loaded + 0 superseded + 1 rejected" in workspace.run().out
    assert events(workspace)["0"]["properties"] == {"price": "19.9"}
