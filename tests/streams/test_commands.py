import socket
import subprocess

import pytest

from tests.support.streams import served, token_for

ROUTE = "/stream/v0/data/shop"


@pytest.fixture(autouse=True)
def _project(workspace):
    workspace.configure(
        "name: shop\ncouriers:\n  shop: {stream: data, allow: 203.0.113.0/24}\n  web: {stream: segment}"
    )


def test_a_token_is_shown_once_and_stored_hashed(workspace):
    token = token_for(workspace, "shop", "till-1")
    listed = workspace.seamline("token", "list").out
    assert listed.split()[:2] == ["till-1", "shop"]
    assert token[4:] not in listed + "".join(file.read_text() for file in workspace.root.rglob("*.json"))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("token create till --stream shop", "already a token"),
        ("token create other", "shop, web"),
        ("token create other --stream shopp", "Did you mean `shop`?"),
        ("token create ../lake --stream shop", "cannot name a token"),
        ("token revoke til", "Did you mean `till`?"),
        ("serve --trust-proxy everyone", "not an address"),
        ("serve --tls-certificate absent.pem", "PEM"),
    ],
)
def test_mistakes_name_their_remedy(workspace, arguments, says):
    token_for(workspace, "shop", "till")
    assert says in workspace.seamline(*arguments.split(), code=2).err


def test_a_port_in_use_is_reported(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another `--port`" in workspace.seamline("serve", "--port", taken.getsockname()[1], code=2).err


@pytest.mark.server
def test_a_running_server_follows_tokens_and_believes_only_its_proxy(workspace):
    with served(workspace.root, "--trust-proxy", "127.0.0.1") as server:

        def status(token, forwarded="203.0.113.9"):
            return server.post(ROUTE, token, {"X-Forwarded-For": forwarded}, json={"id": 1}).status_code

        old = token_for(workspace, "shop", "old")
        assert status(old) == 202
        new = token_for(workspace, "shop", "new")
        assert (status(new), status(new, "203.0.113.9, 198.51.100.1")) == (202, 403)
        workspace.seamline("token", "revoke", "old")
        assert (status(old), status(new)) == (401, 202)
        server.process.terminate()
        server.process.wait(60)
    assert "Traceback" not in (workspace.root.parent / "serve.log").read_text()


@pytest.mark.server
def test_it_serves_https(workspace):
    certificate, key = workspace.root / "certificate.pem", workspace.root / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with served(workspace.root, "--tls-certificate", certificate, "--tls-key", key) as server:
        assert server.url.startswith("https://")
        assert server.post("/v1/page", token_for(workspace, "web"), json={"userId": "u"}, verify=str(certificate)).ok


@pytest.mark.server
def test_with_no_stream_it_stops_unless_told_to_idle(workspace):
    workspace.configure("name: quiet")
    assert "has no stream" in workspace.seamline("serve", "--port", 0, code=2).err
    with served(workspace.root, "--idle") as server:
        assert server.session.get(f"{server.url}/health").ok
        assert server.post("/stream/v0/data/tills", "any", json={}).status_code == 401
