import gzip
import io
import json
import logging
import ssl
import subprocess
import sys
import time
from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qsl

import polars as pl
import pytest

from seamline.config.plan import Step
from seamline.errors import TransientError
from seamline.runner.steps import run_step

pytestmark = pytest.mark.server
CSV = "id,value\n1,a\n2,b\n"
ROWS = [{"id": 1, "value": "a"}, {"id": 2, "value": "b"}]
SECRET = "hunter2hunter2"


def parquet():
    pl.DataFrame(ROWS).write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def login(set_connection):
    set_connection("key", {"conn_type": "http", "login": "me", "password": SECRET})


def test_a_bare_url_loads_without_airflow(pulling, api):
    api.answer = CSV
    pulling.configure(f"url: {api.url}/reviews.csv")
    script = (
        "import sys\nfrom seamline_cli.main import main\ntry: main(['run'])\nfinally: print('airflow' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("False\n")
    assert pulling.rows == ["1a", "2b"]


@pytest.mark.parametrize(
    ("path", "headers", "body"),
    [
        ("/x", {}, CSV),
        ("/x", {}, ROWS),
        ("/x", {"Content-Type": "application/x-ndjson"}, "\n".join(map(json.dumps, ROWS))),
        ("/x.csv.gz", {}, gzip.compress(CSV.encode())),
        ("/x", {"Content-Encoding": "gzip"}, gzip.compress(CSV.encode())),
        ("/x", {"Content-Type": "application/octet-stream"}, parquet()),
        ("/x", {"Content-Type": "text/xml"}, '<all><r id="1" value="a"/><r id="2" value="b"/></all>'),
    ],
    ids=["csv", "json", "ndjson", "gz", "encoded", "parquet", "xml"],
)
def test_any_format_is_a_reply(pulling, api, path, headers, body):
    api.answer = 200, headers, body
    pulling.configure(f"url: {api.url}{path}")
    pulling.run()
    assert pulling.rows == ["1a", "2b"]


def test_an_encrypted_reply_lands_encrypted(pulling, api, pgp_key, pgp_project):
    api.answer = lambda _: pgp_key.encrypt(b"id,value\n1,Zebedee\n")
    pulling.configure(f"url: {api.url}/x.csv.pgp, pgp: {pgp_project}")
    pulling.run()
    versions = pulling.workspace.versions()
    pulling.run()
    assert pulling.rows == ["1Zebedee"]
    assert pulling.workspace.versions() == versions
    assert not any(b"Zebedee" in path.read_bytes() for path in pulling.landed)


def test_the_day_fills_the_url_the_query_and_the_body(pulling, api):
    api.answer = ROWS
    pulling.configure(
        f"""url: "{api.url}/{{{{day|format:'yyyy/MM'}}}}?fixed=a%20b", method: post, headers: {{X-Version: 2}},
        parameters: {{on: "{{{{day}}}}", odd: "a&b=c+d é", all: true}},
        body: {{filter: {{from: "{{{{day}}}}", since: 2020-01-01, query: "{{a {{b}}}}"}}}}""",
        feed="key: id, day_offset: -1",
    )
    pulling.run(9)
    (asked,) = api.asked
    assert (asked.method, asked.path, asked.headers["X-Version"]) == ("POST", "/2025/01", "2")
    assert asked.query == {"fixed": "a b", "on": "2025-01-08", "odd": "a&b=c+d é", "all": "true"}
    assert json.loads(asked.body) == {"filter": {"from": "2025-01-08", "since": "2020-01-01", "query": "{a {b}}"}}


def test_what_is_not_text_is_sent_as_json(pulling, api):
    api.answer = ROWS
    pulling.configure(
        f"url: {api.url}, method: POST, body: [a, 1], parameters: {{where: {{shop: a, open: true}}}}, "
        "headers: {X-All: true, X-Version: 2024-01-01}"
    )
    pulling.run()
    (asked,) = api.asked
    assert (asked.query, json.loads(asked.body)) == ({"where": '{"shop":"a","open":true}'}, ["a", 1])
    assert (asked.headers["X-All"], asked.headers["X-Version"]) == ("true", "2024-01-01")


@pytest.mark.parametrize(
    ("auth", "where", "expected"),
    [
        ("type: basic", "Authorization", "Basic " + b64encode(f"me:{SECRET}".encode()).decode()),
        ("type: bearer", "Authorization", f"Bearer {SECRET}"),
        ("type: api_key", "X-API-Key", SECRET),
        ("type: api_key, header: X-Shop", "X-Shop", SECRET),
        ("type: api_key, parameter: key", "key", SECRET),
    ],
)
@pytest.mark.parametrize("way", ["redirect", "link"])
def test_credentials_reach_their_own_host_only(pulling, api, start_api, login, auth, where, expected, way):
    other = start_api()
    other.answer = ROWS

    def answer(asked):
        onward = f"{other.url}/file?signed=1" + f"&key={SECRET}" * ("key" in asked.query)
        if asked.path == "/old":
            return 302, {"Location": "/new", "Set-Cookie": f"session={SECRET}"}, ""
        return (307, {"Location": onward}, "") if way == "redirect" else (200, {"Link": f'<{onward}>; rel="next"'}, [])

    api.answer = answer
    pulling.configure(f"url: {api.url}/old, auth: {{connection: key, {auth}}}")
    pulling.run()
    assert [asked.headers[where] or asked.query[where] for asked in api.asked] == [expected] * 2
    (asked,) = other.asked
    assert (asked.query, asked.headers[where], asked.headers["Cookie"]) == ({"signed": "1"}, None, None)
    assert pulling.rows == ["1a", "2b"]


def test_a_key_inside_a_link_to_another_host_is_not_sent(pulling, api, start_api, login):
    other = start_api()
    api.answer = 302, {"Location": f"{other.url}/login?back=%2F%3Fkey%3D{SECRET}"}, ""
    pulling.configure(f"url: {api.url}, auth: {{type: api_key, connection: key, parameter: key}}")
    assert "with the API key in the link" in pulling.run(code=2).err
    assert other.asked == []


@pytest.mark.parametrize("header", ["Location", "Link"])
def test_a_link_that_is_not_ascii_is_followed_as_it_was_sent(pulling, api, header):
    link = "/café?city=Zürich".encode().decode("latin-1")
    api.answers((302, {header: link}, "") if header == "Location" else (200, {header: f"<{link}>; rel=next"}, []), ROWS)
    pulling.configure(f"url: {api.url}")
    pulling.run()
    assert (api.asked[1].path, api.asked[1].query) == ("/caf%C3%A9", {"city": "Zürich"})


def test_unencrypted_credentials_for_this_machine_go_through_no_proxy(pulling, api, start_api, login, monkeypatch):
    proxy = start_api()
    monkeypatch.setenv("http_proxy", proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    api.answer = ROWS
    pulling.configure(f"url: {api.url}, auth: {{type: bearer, connection: key}}")
    pulling.run()
    assert (len(api.asked), proxy.asked) == (1, [])


def test_a_netrc_file_does_not_log_in(pulling, api, monkeypatch):
    monkeypatch.setenv("NETRC", str(pulling.workspace.write("netrc", "default login me password mine")))
    api.answer = ROWS
    pulling.configure(f"url: {api.url}")
    pulling.run()
    assert api.asked[0].headers["Authorization"] is None


@pytest.mark.parametrize(("client_in", "expires_in"), [("header", 0.001), ("body", 3600)])
def test_a_token_that_expires_during_a_rate_limit_is_renewed(pulling, api, start_api, login, client_in, expires_in):
    issuer = start_api()
    issuer.answer = lambda _: {"access_token": f"token-{len(issuer.asked)}", "expires_in": expires_in}
    times = []

    def answer(asked):
        times.append(time.monotonic())
        if len(api.asked) == 1:
            return 429, {"Retry-After": 1}, ""
        return ROWS if asked.headers["Authorization"] == "Bearer token-2" else (401, {}, "")

    api.answer = answer
    auth = f"type: oauth2, connection: key, token_url: {issuer.url}, scopes: [a, b], client_in: {client_in}"
    pulling.configure(f"url: {api.url}, auth: {{{auth}}}")
    pulling.run()
    assert pulling.rows == ["1a", "2b"]
    assert times[1] - times[0] >= 1
    assert len(api.asked) == (2 if expires_in < 1 else 3)
    client = {"client_id": "me", "client_secret": SECRET} if client_in == "body" else {}
    assert dict(parse_qsl(issuer.asked[0].body.decode())) == {
        "grant_type": "client_credentials",
        "scope": "a b",
        **client,
    }
    assert bool(issuer.asked[0].headers["Authorization"]) == (client_in == "header")
    assert not pulling.lake_holds("token-")


def test_a_clients_secret_follows_no_redirect(pulling, api, start_api, login):
    other = start_api()
    api.answer = 307, {"Location": other.url}, ""
    pulling.configure(f"url: {api.url}, auth: {{type: oauth2, connection: key, token_url: {api.url}, client_in: body}}")
    assert "no token was granted" in pulling.run(code=2).err
    assert other.asked == []


def test_retries_back_off_and_honour_retry_after(pulling, api, pauses):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    cut_short = 200, {"Content-Length": 999}, "id,value\n1,a\n7,x\n8,y\n"
    api.answers((503, {}, ""), cut_short, (429, {"Retry-After": 120}, ""), (503, {"Retry-After": later}, ""), CSV)
    pulling.configure(f"url: {api.url}")
    pulling.run()
    assert pauses == [0.5, 1, 120, pytest.approx(3600, abs=300)]
    assert pulling.rows == ["1a", "2b"]


def test_a_wait_that_would_pass_the_timeout_is_not_begun(pulling, api, pauses):
    api.answers((429, {"Retry-After": 120}, ""), (429, {"Retry-After": 120}, ""), CSV)
    pulling.configure(f"url: {api.url}, timeout: 1")
    assert "would pass the `timeout`" in pulling.run(code=1).err
    pulling.run(1, "--timeout", 5)
    assert (pauses, pulling.rows) == ([120], ["1a", "2b"])


def test_a_trickle_does_not_outlast_the_timeout(pulling, api):
    api.answer = lambda _: (time.sleep(0.02) or b"1,a\n" for _ in range(10_000))
    pulling.configure(f"url: {api.url}")
    context = replace(pulling.workspace.context(), timeout=timedelta(seconds=0.3))
    with pytest.raises(TransientError, match="timeout"):
        run_step(context, Step("fetch", "items", "source"))
    assert pulling.landed == []


@pytest.mark.parametrize(
    ("answer", "code", "message"),
    [
        ((401, {}, SECRET), 2, "answered 401 Unauthorized"),
        ((404, {}, SECRET), 2, "answered 404 Not Found"),
        ((500, {}, SECRET), 1, "answered 500 Internal Server Error, 5 times"),
        ((202, {}, {"job": 1}), 1, "202 Accepted"),
        ((302, {"Location": f"/again?key={SECRET}"}, ""), 2, "redirects over 10 times"),
        ((302, {"Location": f"nonsense://[?key={SECRET}"}, ""), 2, "cannot be sent"),
        ((200, {"Content-Length": 99}, SECRET), 1, "broke off"),
    ],
)
def test_failures_name_their_cause_and_no_secret(pulling, api, login, pauses, caplog, answer, code, message):
    caplog.set_level(logging.DEBUG, "urllib3")
    api.answer = answer
    pulling.configure(f'url: "{api.url}/x?sig={SECRET}", auth: {{type: api_key, connection: key, parameter: key}}')
    error = pulling.run(code=code).err
    history = pulling.workspace.seamline("courier", "history").out
    assert message in error
    assert message in history
    assert SECRET not in error + history + caplog.text
    assert not pulling.lake_holds(SECRET)
    assert pulling.landed == []


def test_tls_is_verified_and_never_left(pulling, api, start_api, monkeypatch):
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    secure = start_api(tls)
    secure.answers(CSV, (302, {"Location": api.url}, ""))
    pulling.configure(f"url: {secure.url}")
    assert "cannot be trusted" in pulling.run(code=2).err
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "cert.pem")
    pulling.run()
    assert "without encryption" in pulling.run(code=2).err
    assert (pulling.rows, api.asked) == (["1a", "2b"], [])
