import json
from decimal import Decimal
from hashlib import sha256

import pytest

from seamline.errors import ConfigError, DataError
from seamline.export.step import resend
from tests.support.recorder import recording
from tests.support.streams import served, token_for

pytestmark = pytest.mark.server
OK = (200, {}, b"")


@pytest.fixture
def server(set_connection):
    set_connection("api", {"conn_type": "http", "password": "s3cret"})
    with recording() as server:
        yield server


def http(server, **settings):
    return {"http": {"url": f"{server.url}/in", "auth": {"type": "bearer", "connection": "api"}, **settings}}


def segment(server):
    return {"segment": {"connection": "api", "url": f"{server.url}/v1/batch"}}


def answers(server, *replies):
    queue = iter(replies)
    server.answer = lambda _: next(queue, OK)


def calls(server):
    return [call for posted in server.posted for call in posted.json()["batch"]]


def test_chosen_and_hashed_columns_go_in_batches(exporter, server):
    exporter.configure(to=http(server, rows=2), columns=["id", "email"], hash={"email": "email"})
    exporter.put(id=[1, 2, 3], email=["A@x.example", None, None], secret=["s"] * 3)
    assert exporter.run().counts["rows"] == 3
    assert [posted.json() for posted in server.posted] == [
        [{"id": 1, "email": sha256(b"a@x.example").hexdigest()}, {"id": 2, "email": None}],
        [{"id": 3, "email": None}],
    ]
    assert {(each.headers["Authorization"], each.headers["X-Seamline-Table"]) for each in server.posted} == {
        ("Bearer s3cret", "people")
    }


@pytest.mark.parametrize("form", ["json", "ndjson"])
def test_no_body_is_over_the_limit(exporter, server, form):
    exporter.configure(to=http(server, megabytes=0.0001, format=form))
    exporter.put(text=["é\n" * (number % 20) for number in range(60)])
    exporter.run()
    assert max(len(posted.body) for posted in server.posted) <= 100
    assert sum(posted.body.count(b'{"text"') for posted in server.posted) == 60
    exporter.put(text=["x" * 100])
    with pytest.raises(DataError, match="`megabytes`"):
        exporter.run(2)


def test_a_retry_sends_only_what_was_not_taken(exporter, server, monkeypatch):
    pauses = []
    monkeypatch.setattr("seamline.http.client.sleep", pauses.append)
    exporter.configure(to=http(server, rows=1))
    exporter.put(id=[1, 1, 2])
    answers(server, (429, {"Retry-After": "7"}, b""), OK, (400, {}, b"private"))
    with pytest.raises(ConfigError, match="400 Bad Request"):
        exporter.run()
    exporter.run()
    assert "unchanged" in exporter.run().summary
    keys = [posted.headers["Idempotency-Key"] for posted in server.posted]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 2, 4]
    assert 7 in pauses
    resend(exporter.workspace.context(), "people")
    assert len({posted.headers["Idempotency-Key"] for posted in server.posted}) == 6


def test_nothing_follows_a_redirect(exporter, server):
    exporter.configure(to=http(server))
    exporter.put(id=[1])
    with recording() as other:
        answers(server, (307, {"Location": other.url}, b""))
        with pytest.raises(ConfigError, match="final address"):
            exporter.run()
        assert other.posted == []


def test_changes_say_what_they_are(exporter, server):
    exporter.configure(to=http(server), send="changes", key="id")
    for day, ids in [(1, [1, 2]), (2, [2, 3]), (3, [2, 3])]:
        exporter.put(id=ids)
        exporter.run(day)
    assert len(server.posted) == 2
    assert server.posted[1].json() == [{"id": 1, "change_type": "removed"}, {"id": 3, "change_type": "added"}]


def test_identify_calls_set_and_clear_traits(exporter, server):
    exporter.configure(to=segment(server), key="userId")
    exporter.put(userId=[1, 2, None], source_last_url=["a", "b", "c"], spent=[Decimal("1.50"), None, None])
    exporter.run()
    assert server.posted[0].headers["Authorization"] == "Basic czNjcmV0Og=="
    assert server.posted[0].json()["context"]["active"] is False
    exporter.put(userId=[2], source_last_url=["b"], spent=[Decimal("2.00")])
    exporter.run(2)
    assert [(call["type"], call["userId"], call["traits"]) for call in calls(server)] == [
        ("identify", "1", {"source_last_url": "a", "spent": 1.5}),
        ("identify", "2", {"source_last_url": "b", "spent": None}),
        ("identify", "1", {"source_last_url": None, "spent": None}),
        ("identify", "2", {"source_last_url": "b", "spent": 2}),
    ]


def test_calls_keep_within_segments_limits_and_keep_their_ids(exporter, server):
    exporter.configure(to=segment(server), key="userId")
    exporter.put(userId=list(range(3040)), trait=["x"] * 3000 + ["x" * 31_000] * 40)
    answers(server, (400, {}, b""))
    with pytest.raises(ConfigError):
        exporter.run()
    exporter.run()
    assert server.posted.pop(0).body == server.posted[0].body
    assert all(len(each.body) <= 500_000 and len(each.json()["batch"]) <= 2500 for each in server.posted)
    assert len({call["messageId"] for call in calls(server)}) == 3040
    exporter.put(userId=[1], trait=["x" * 32_000])
    with pytest.raises(DataError, match="bytes that can be sent"):
        exporter.run(2)


def test_seamlines_own_endpoint_takes_the_calls(exporter, workspace, set_connection):
    project = {"couriers": {"web": {"stream": "segment"}}}
    exporter.configure(path="a.csv", project=project)
    set_connection("api", {"conn_type": "http", "password": token_for(workspace, "web")})
    with served(workspace.root) as server:
        exporter.configure(to=segment(server), key="anonymous_id", project=project)
        exporter.put(anonymous_id=["a"], plan=["gold"])
        exporter.run()
    (piece,) = workspace.root.glob("lake/streams/web/*.ndjson")
    event = json.loads(piece.read_text())
    assert (event["anonymousId"], event["traits"], event["context"]["active"]) == ("a", {"plan": "gold"}, False)


@pytest.mark.parametrize(
    ("to", "settings", "says"),
    [
        ({"http": {"url": "http://partner.example/in"}}, {}, "unencrypted"),
        ({"http": {"url": "https://partner.example/in"}}, {"path": "a.csv"}, "is an HTTP endpoint, and this is"),
        ({"http": {"url": "https://partner.example/in"}}, {"parse_json": "id"}, "this is for DynamoDB"),
        ({"dynamodb": {"connection": "a"}, "url": "out"}, {}, "exactly one"),
        ({"dynamodb": {"connection": "a"}}, {}, "needs a partition key"),
        ({"dynamodb": {"connection": "a"}}, {"send": "full", "channel": "email"}, "would leave people who opt out"),
        ({"segment": {"connection": "a"}}, {}, "that is the userId"),
        ({"segment": {"connection": "a"}}, {"key": "id"}, "no traits"),
    ],
)
def test_check_refuses_settings_that_cannot_work(exporter, to, settings, says):
    exporter.configure(to=to, **settings)
    result = exporter.workspace.seamline("check", code=2)
    assert says in result.err + result.out
