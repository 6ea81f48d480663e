import io
import sys

import pytest

SECRET = "\n-----BEGIN-----\r\n</textarea> &amp; 'é' +%20\n"


@pytest.mark.server
def test_a_secret_arrives_exactly_and_once(workspace, snappass_url):
    workspace.write("secret.txt", SECRET.encode())
    link = workspace.seamline("secret", "share", "secret.txt", "--server", snappass_url).out.strip()

    assert "link is unused" in workspace.seamline("secret", "receive", link, "--out", "secret.txt", code=2).err
    workspace.seamline("secret", "receive", link, "--out", "keys/got.txt")
    saved = workspace.root / "keys/got.txt"
    assert (saved.read_bytes(), saved.stat().st_mode & 0o777) == (SECRET.encode(), 0o600)

    again = workspace.seamline("secret", "receive", link, "--out", "again.txt", code=1)
    assert "expired or has been used" in again.err
    assert link[-20:] not in again.err
    assert not (workspace.root / "again.txt").exists()


@pytest.mark.server
@pytest.mark.parametrize("expires", ["hour", "two-weeks"])
def test_through_pipes(workspace, snappass_url, monkeypatch, pgp_key, expires):
    monkeypatch.setenv("SEAMLINE_SNAPPASS_URL", snappass_url)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pgp_key.private.encode())))
    link = workspace.seamline("secret", "share", "--expires", expires).out.strip()
    assert workspace.seamline("secret", "receive", link).out == pgp_key.private


@pytest.mark.server
def test_an_address_that_is_not_snappass(workspace, snappass_url):
    workspace.write("secret.txt", "x")
    result = workspace.seamline("secret", "share", "secret.txt", "--server", f"{snappass_url}/a/b", code=2)
    assert "does not answer as SnapPass" in result.err


def test_what_cannot_be_shared(workspace, closed_port):
    nobody = f"http://127.0.0.1:{closed_port}"
    for content, server, code, message in [
        (b"\x99\xff", nobody, 1, "only UTF-8 text"),
        (b"\n", nobody, 1, "empty"),
        (b"x", nobody, 1, "cannot reach SnapPass"),
        (b"x", nobody.replace("http", "ftp"), 2, "only over HTTPS"),
    ]:
        workspace.write("secret", content)
        assert message in workspace.seamline("secret", "share", "secret", "--server", server, code=code).err
    assert "hunter2" not in workspace.seamline("secret", "share", "hunter2", "--server", nobody, code=2).err
