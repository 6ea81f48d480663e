import json
import secrets
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count
from threading import Lock

import boto3
import pyarrow as pa
import pytest
import requests
from segment.analytics import Client

from seamline.errors import ConfigError, DataError, TransientError
from tests.support.recorder import recording
from tests.support.streams import served, token_for

pytestmark = pytest.mark.server


class Dynamo:
    """moto behind a proxy. `takes` says how many of a call's items get through, or names an error to answer with."""

    def __init__(self, exporter, moto, proxy):
        self.exporter, self.moto, self.name = exporter, moto, f"t{secrets.token_hex(4)}"
        self.resource = boto3.resource("dynamodb", "us-east-1", endpoint_url=moto)
        self.table = self.resource.Table(self.name)
        self.takes, self.written, self._lock = len, [], Lock()
        proxy.answer = self._answer

    def _answer(self, posted):
        body, left = posted.json(), []
        with self._lock:
            if asked := body.get("RequestItems", {}).get(self.name):
                assert len(asked) <= 25
                if isinstance(taken := self.takes(asked), str):
                    return 400, {}, json.dumps({"__type": f"aws#{taken}", "message": "private"}).encode()
                body["RequestItems"][self.name], left = asked[:taken], asked[taken:]
                self.written += asked[:taken]
            if left != asked:
                headers = {name: posted.headers[name] for name in ("Authorization", "X-Amz-Target", "Content-Type")}
                reply = requests.post(self.moto, json.dumps(body), headers=headers, timeout=60)
        if left:
            return 200, {}, json.dumps({"UnprocessedItems": {self.name: left}}).encode()
        return reply.status_code, {}, reply.content

    def configure(self, create=True, **settings):
        to = {"dynamodb": {"connection": "aws", "create": create}}
        self.exporter.configure(to=to, **{"target": self.name, "key": "id", **settings})

    def send(self, day=1, **columns):
        self.exporter.put(**columns)
        return self.exporter.run(day)

    def items(self):
        return sorted(self.table.scan()["Items"], key=lambda item: item["id"])


@pytest.fixture
def dynamo(exporter, s3_server, set_connection, monkeypatch):
    monkeypatch.setattr("seamline.destinations.dynamodb.client._LONGEST_PAUSE", 0.002)
    with recording() as proxy:
        set_connection("aws", s3_server.connection, endpoint_url=proxy.url)
        dynamo = Dynamo(exporter, s3_server.url, proxy)
        dynamo.configure()
        yield dynamo


def test_every_type_becomes_an_attribute(dynamo):
    dynamo.configure(key=["id", "n"], parse_json="raw")
    dynamo.send(
        id=["a"],
        n=[7],
        floats=[[0.1, 1e-7, float("nan"), 1e300, None]],
        narrow=pa.array([0.1], pa.float32()),
        price=[Decimal("19.90")],
        context=[{"page": {"at": datetime(2025, 3, 9, tzinfo=UTC), "title": ""}, "bot": False}],
        traits=pa.array([[("", "x"), ("a", None)]], pa.map_(pa.string(), pa.string())),
        raw=['{"total": 0.10, "tags": ["é"]}'],
        born=[date(1990, 1, 2)],
        photo=[b"\xff"],
        absent=pa.array([None], pa.string()),
    )
    assert dynamo.items() == [
        {
            "id": "a",
            "n": 7,
            "floats": [Decimal("0.1"), Decimal("1e-7"), "NaN", "1E+300", None],
            "narrow": Decimal("0.1"),
            "price": Decimal("19.9"),
            "context": {"page": {"at": "2025-03-09T00:00:00.000000Z", "title": ""}, "bot": False},
            "traits": {"__empty__": "x"},
            "raw": {"total": Decimal("0.1"), "tags": ["é"]},
            "born": "1990-01-02",
            "photo": b"\xff",
        }
    ]
    assert [(part["AttributeName"], part["KeyType"]) for part in dynamo.table.key_schema] == [
        ("id", "HASH"),
        ("n", "RANGE"),
    ]
    assert dynamo.table.billing_mode_summary["BillingMode"] == "PAY_PER_REQUEST"


def test_throttling_loses_and_repeats_nothing(dynamo):
    calls = count()
    dynamo.takes = lambda asked: "ThrottlingException" if (call := next(calls)) == 1 else (0, 7, 25)[call % 3]
    assert dynamo.send(id=list(range(120)), photo=[b"\xff"] * 120).counts["rows"] == 120
    assert dynamo.items() == [{"id": number, "photo": b"\xff"} for number in range(120)]
    assert len(dynamo.written) == 120


def test_a_retry_goes_on_from_the_batches_that_were_taken(dynamo, monkeypatch):
    monkeypatch.setattr("seamline.destinations.dynamodb.sender.DynamoDbSender.most_items", 10)
    dynamo.takes = lambda asked: 0 if '"N": "35"' in json.dumps(asked) else 25
    with pytest.raises(TransientError, match="unprocessed"):
        dynamo.send(id=list(range(200)))
    dynamo.takes = len
    dynamo.exporter.run()
    assert "unchanged" in dynamo.exporter.run().summary
    assert len(dynamo.written) == len(dynamo.items()) == 200


def test_later_days_write_only_changes_and_delete_what_has_gone(dynamo):
    dynamo.send(id=["a", "b", "c"], tags=[[{"n": 1}]] * 3)
    dynamo.send(2, id=["a", "b", "d"], tags=[[{"n": 1}], [{"n": 2}], []])
    assert dynamo.items() == [{"id": "a", "tags": [{"n": 1}]}, {"id": "b", "tags": [{"n": 2}]}, {"id": "d", "tags": []}]
    assert len(dynamo.written) == 6

    dynamo.table.delete()
    with pytest.raises(ConfigError, match="`send: full`"):
        dynamo.exporter.run(3)
    dynamo.configure(send="full")
    dynamo.exporter.run(3)
    assert len(dynamo.items()) == 3


def test_a_column_that_is_no_longer_sent_leaves_every_item(dynamo):
    dynamo.send(id=["a"], email=["ann@example.com"])
    dynamo.configure(columns="id")
    dynamo.exporter.run(2)
    assert dynamo.items() == [{"id": "a"}]


@pytest.mark.parametrize("send", ["full", "changes"])
def test_empty_keys_are_left_out_and_repeated_ones_refused(dynamo, send):
    dynamo.configure(send=send, hash={"id": "phone"})
    outcome = dynamo.send(id=["206 555 0101", "", None, "n/a"])
    assert (outcome.warnings, len(dynamo.items())) == (["left out 3 rows with an empty key"], 1)
    with pytest.raises(DataError, match="1 row would overwrite another with the same id"):
        dynamo.send(2, id=["206 555 0102", "(206) 555-0102"])


@pytest.mark.parametrize(
    ("key", "raw", "says"),
    [
        ("b", json.dumps("é" * 205_000), "400 KB for an item; its largest column is `raw`"),
        ("é" * 1025, "1", "over 2,048 bytes in `id`"),
        ("b", "private", "`raw` that is not JSON"),
        ("b", "[" * 40 + "]" * 40, "deeper"),
    ],
    ids=["item", "key", "json", "depth"],
)
def test_a_row_that_cannot_be_an_item_sends_nothing(dynamo, key, raw, says):
    dynamo.configure(parse_json="raw")
    with pytest.raises(DataError, match=says):
        dynamo.send(id=["a", key], raw=["1", raw])
    assert dynamo.name not in dynamo.resource.meta.client.list_tables()["TableNames"]


def test_a_table_must_exist_and_have_the_exports_key(dynamo):
    dynamo.configure(create=False)
    with pytest.raises(ConfigError, match="`create: true`"):
        dynamo.send(id=["a"])
    dynamo.configure()
    dynamo.exporter.run()
    with pytest.raises(ConfigError, match=r"has the key id \(S\), and the export has id \(N\)"):
        dynamo.send(2, id=[1])


def test_dynamodbs_messages_are_not_quoted(dynamo):
    dynamo.takes = lambda _: "ValidationException"
    with pytest.raises(ConfigError, match="ValidationException") as raised:
        dynamo.send(id=["a"])
    assert "private" not in str(raised.value)
    assert raised.value.__cause__ is None


@pytest.mark.parametrize(
    ("change", "says"), [({"login": None, "password": None}, "holds no credentials"), ({"extra": {}}, "no region")]
)
def test_nothing_is_taken_from_the_machine(dynamo, s3_server, set_connection, monkeypatch, change, says):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    set_connection("aws", s3_server.connection | change, endpoint_url=s3_server.url)
    with pytest.raises(ConfigError, match=says):
        dynamo.send(id=["a"])


def test_streamed_events_reach_dynamodb_and_their_sources_go_back_to_segment(dynamo, workspace, set_connection):
    set_connection("key", {"conn_type": "http", "password": "write-key"})
    targets = {table: f"{dynamo.name}_{table}" for table in ("events", "touches", "user_mapping")}
    with recording() as segment:
        workspace.configure(f"""
            name: shop
            couriers: {{web: {{stream: segment}}}}
            events: {{inputs: [{{courier: web}}]}}
            destinations:
              lookup: {{dynamodb: {{connection: aws, create: true}}}}
              segment: {{segment: {{connection: key, url: "{segment.url}"}}}}
            exports:
              site: {{table: [events, touches, user_mapping], destination: lookup, target: {json.dumps(targets)}}}
              sources: {{table: user_sources, destination: segment}}
        """)
        page = {"url": "https://shop.example/?utm_campaign=spring", "referrer": "https://www.google.com/"}
        with served(workspace.root) as server:
            client = Client(token_for(workspace, "web"), host=server.url, sync_mode=True)
            client.page(anonymous_id="a", context={"page": page}, message_id="m1")
            client.identify("u", {"email": "ann@mail.org"}, anonymous_id="a", message_id="m2")
        workspace.run(str(date.today()))
        workspace.run(str(date.today()))

    tables = {name: dynamo.resource.Table(target) for name, target in targets.items()}
    assert {name: [part["AttributeName"] for part in table.key_schema] for name, table in tables.items()} == {
        "events": ["messageId"],
        "touches": ["anonymousId", "eventId"],
        "user_mapping": ["userId", "anonymousId"],
    }
    assert tables["events"].get_item(Key={"messageId": "m1"})["Item"]["context"]["page"] == page
    assert "Item" in tables["user_mapping"].get_item(Key={"userId": "u", "anonymousId": "a"})
    ((call,),) = (posted.json()["batch"] for posted in segment.posted)
    assert call["userId"] == "u"
    assert call["traits"]["source_first_url"] == call["traits"]["source_last_url"] == page["url"]
