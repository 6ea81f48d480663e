import gzip
import json

import pytest

pytestmark = pytest.mark.server
TWO = [{"id": "1"}, {"id": "é"}]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(TWO, indent=2).encode(),
        '{"id": "1"}\r\n\r\n{"id": "é"}\r\n'.encode("utf-8-sig"),
        gzip.compress(b'{"id": "1"}\n') + gzip.compress('{"id": "é"}'.encode()),
        "\n<orders xmlns='urn:x'><order id='1'/><order><id>é</id></order></orders>".encode(),
        "<?xml version='1.0' encoding='ISO-8859-1'?><a><b id='1'/><b id='é'/></a>".encode("latin-1"),
        "<a><b id='1'/><b id='é'/></a>".encode("utf-16"),
    ],
    ids=["array", "ndjson", "gzip", "xml", "latin-1", "utf-16"],
)
def test_every_form_of_body_gives_the_same_events(shared, body):
    reply = shared.post("orders", data=body)
    assert (reply.status_code, reply.json()["accepted"]) == (202, 2)
    assert shared.new_events("orders") == TWO


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ('{\n"a": 0.10000000000000000001, "b": 123456789012345678901234, "c": 1E400}', None),
        ('{"a": NaN, "b": "NaN \\" NaN", "c": -Infinity}', '{"a":null,"b":"NaN \\" NaN","c":null}'),
        (r'{"a": "\ud83d", "b": "\\ud83d \ud83d\ude0e"}', '{"a":"\ufffd","b":"\\\\ud83d 😎"}'),
        ("<order id='7'><item n='1'/><item n='2'/></order>", '{"id":"7","item":[{"n":"1"},{"n":"2"}]}'),
        ("<order><id>007</id></order>", '{"id":"007"}'),
    ],
)
def test_an_event_is_kept_whole(shared, body, line):
    assert shared.post("orders", data=body).status_code == 202
    assert shared.new_lines("orders") == [(line or "".join(body.split())).encode()]


@pytest.mark.parametrize("body", ["[]", "<orders>\n</orders>"])
def test_an_empty_batch_is_no_events(shared, body):
    assert shared.post("orders", data=body).json()["accepted"] == 0


def test_a_row_path_leads_to_the_events(shared):
    shared.post("nested", json={"page": 1, "data": {"order": TWO}})
    shared.post("nested", data="<r n='2'><data><order id='1'/><order id='é'/></data></r>".encode())
    assert shared.new_events("nested") == TWO * 2
    assert "`row_path`" in shared.post("nested", json={"id": 1}).json()["message"]


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b" \n", 400, "empty"),
        (b'{"id": 1}\n{"id": private', 400, "not JSON"),
        (b'{"id": "private\xff"}', 400, "UTF-8"),
        (b'[{"id": 1}, "private"]', 400, "must be a JSON object"),
        (b'{"a":' * 70 + b"1" + b"}" * 70, 400, "nested"),
        (b"[" * 100_000, 400, "nested"),
        (b'{"a": ' + b"9" * 5000 + b"}", 400, "not JSON"),
        (b"<a><b>private</a>", 400, "not valid XML"),
        (b'<!DOCTYPE a [<!ENTITY e "private">]><a><id>&e;</id></a>', 400, "never expanded"),
        (gzip.compress(b'{"id": 1}')[:-4], 400, "gzip"),
        (b" " * 5_000_001, 413, "smaller"),
        (iter([b" " * 1_000_000] * 6), 413, "smaller"),
        (gzip.compress(b" " * 6_000_000), 413, "smaller"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_stores_nothing_and_is_not_quoted(shared, body, status, says):
    reply = shared.post("orders", data=body)
    assert reply.status_code == status
    assert says in reply.json()["message"]
    assert "private" not in reply.text
    assert shared.new_lines("orders") == []


def test_only_the_streams_own_token_is_taken(shared):
    for stream, token in [("orders", None), ("orders", "slt_x"), ("orders", shared.tokens["web"]), ("other", "slt_x")]:
        assert shared.server.post(f"/stream/v0/data/{stream}", token, json=TWO).status_code == 401
    assert shared.server.post("/v1/track", json={"userId": "u"}).status_code == 401
    assert shared.server.post("/v1/track", json={"userId": "u", "writeKey": ["x"]}).status_code == 401
    assert shared.server.post("/v1/track", shared.tokens["orders"], json={"userId": "u"}).status_code == 400
    assert shared.new_lines("orders") == shared.new_lines("web") == []


def test_the_allowlist_ignores_forwarding_headers(shared):
    assert shared.post("office", json=TWO, headers={"X-Forwarded-For": "203.0.113.9"}).status_code == 403
    assert shared.post("local", json=TWO, headers={"X-Forwarded-For": "203.0.113.9"}).status_code == 202


def test_requests_over_the_rate_are_told_when_to_return(shared):
    replies = [shared.post("slow", json=TWO[0]) for _ in range(20)]
    assert {(reply.status_code, reply.headers.get("Retry-After")) for reply in replies} == {(202, None), (429, "1")}
    assert len(shared.new_lines("slow")) == sum(reply.ok for reply in replies)


def test_other_requests_get_their_own_status(shared):
    server = shared.server
    assert server.session.get(f"{server.url}/health").status_code == 200
    assert server.session.get(f"{server.url}/v1/track").status_code == 405
    assert server.post("/v2/track").status_code == 404
    assert shared.post("orders", json=TWO, headers={"Content-Encoding": "br"}).status_code == 415
