import pytest

from seamline.pgp import generate_key
from seamline.pgp.checks import problems
from tests.support.keys import Key

PROJECT = """
name: acme
couriers:
  stores: {url: drops, pgp: PGP}
  web: {url: drops, pgp: PGP}
feeds:
  people:
    courier: stores
    files: "{{day|format:'yyyyMMdd'}}.csv.pgp"
    key: [id]
    columns: {id: string}
"""


def sender_of(public, partner):
    shown = partner.gpg("--with-colons", "--import-options", "import-show", "--import", stdin=public.encode()).decode()
    records = [line.split(":") for line in shown.splitlines()]
    return Key("", public, next(r[9] for r in records if r[0] == "fpr"), partner), records


def deliver(workspace, key, day, code=0):
    workspace.write(f"drops/2025010{day}.csv.pgp", key.encrypt(b"id\n%d\n" % day))
    return workspace.run(f"2025-01-0{day}", through="load", code=code)


@pytest.fixture
def small_keys(monkeypatch):
    monkeypatch.setitem(generate_key.__kwdefaults__, "bits", 2048)


def test_a_generated_key_is_strong_private_and_works(workspace, partner, monkeypatch):
    workspace.configure(PROJECT.replace("PGP", "{key_file: keys/acme.asc, passphrase_env: PHRASE}"))
    assert "PHRASE is not set" in workspace.seamline("keys", "generate", code=2).err
    monkeypatch.setenv("PHRASE", "a phrase")
    public = workspace.seamline("keys", "generate").out
    key, records = sender_of(public, partner)
    assert [(r[0], r[2], r[11][0]) for r in records if r[0] in ("pub", "sub")] == [
        ("pub", "4096", "s"),
        ("sub", "4096", "e"),
    ]
    file = workspace.root / "keys/acme.asc"
    assert file.stat().st_mode & 0o777 == 0o600
    deliver(workspace, key, 1)
    assert workspace.rows("people", "id") == [("1",)]

    assert "exists already" in workspace.seamline("keys", "generate", "web", code=2).err
    monkeypatch.setenv("PHRASE", "another")
    assert "passphrase" in deliver(workspace, key, 2, code=2).err
    monkeypatch.delenv("PHRASE")
    assert workspace.seamline("keys", "export", "web").out == public


@pytest.mark.usefixtures("small_keys")
def test_a_rotation(workspace, pgp_project, pgp_key, partner):
    workspace.configure(PROJECT.replace("PGP", pgp_project))
    assert "only one key" in workspace.seamline("keys", "retire", code=2).err
    public = workspace.seamline("keys", "rotate").out
    new, _ = sender_of(public, partner)
    assert workspace.seamline("keys", "export").out == public != pgp_key.public
    assert "under way" in workspace.seamline("keys", "rotate", code=2).err
    assert "No file has been loaded" in workspace.seamline("keys", "retire", code=1).err

    deliver(workspace, pgp_key, 2)
    assert "has not switched to the new key for: people from stores" in workspace.seamline("keys", "status").out
    assert "has not switched" in workspace.seamline("keys", "retire", code=1).err
    deliver(workspace, new, 3)
    deliver(workspace, pgp_key, 1)  # A backfill says nothing of what the sender does now.
    status = workspace.seamline("keys", "status").out
    assert f"2025-01-03 used {new.fingerprint}" in status
    assert "The sender has switched" in status

    workspace.seamline("keys", "retire")
    assert len(list(workspace.root.glob(f"keys/private.retired-{pgp_key.fingerprint[-16:]}.asc"))) == 1
    deliver(workspace, new, 4)
    assert "encrypted to another key" in deliver(workspace, pgp_key, 5, code=1).err
    assert workspace.rows("people", "id") == [("1",), ("2",), ("3",), ("4",)]


def test_a_rotation_with_the_wrong_passphrase_changes_nothing(workspace, pgp_project, pgp_key, monkeypatch):
    workspace.configure(PROJECT.replace("PGP", pgp_project))
    monkeypatch.setenv("PGP_PASSPHRASE", "mistyped")
    assert "passphrase does not open" in workspace.seamline("keys", "rotate", code=2).err
    assert (workspace.root / "keys/private.asc").read_text() == pgp_key.private


@pytest.mark.server
@pytest.mark.usefixtures("small_keys")
def test_a_key_in_a_connection(workspace, pgp_key, partner, set_connection):
    workspace.configure(PROJECT.replace("PGP", "{connection: pgp}"))
    connection = {"conn_type": "generic", "password": pgp_key.passphrase}
    set_connection("pgp", connection)
    assert "holds no PGP key" in workspace.seamline("keys", "export", code=2).err
    set_connection("pgp", connection, key=pgp_key.private)
    assert "--out FILE" in workspace.seamline("keys", "rotate", code=2).err
    new, _ = sender_of(workspace.seamline("keys", "rotate", "--out", "both.asc").out, partner)
    set_connection("pgp", connection, key=(workspace.root / "both.asc").read_text())
    deliver(workspace, pgp_key, 1)
    deliver(workspace, new, 2)
    assert workspace.rows("people", "id") == [("1",), ("2",)]


def test_which_key_is_meant(workspace):
    workspace.configure(
        "name: acme\ncouriers: {a: {url: a, pgp: {key_file: a}}, b: {url: b, pgp: {key_file: b}}, c: {url: c}}"
    )
    for arguments, message in [
        (["export"], "Name a courier: a, b"),
        (["export", "aa"], "Did you mean `a`"),
        (["generate", "c"], "pgp: {key_file: keys/c.asc, passphrase_env: C_PASSPHRASE}"),
        (["generate", "a"], "needs a file and a passphrase"),
    ]:
        assert message in workspace.seamline("keys", *arguments, code=2).err


def test_a_key_near_its_end_warns_everywhere(workspace, partner):
    pair = generate_key("Short", None, days=20, bits=2048)
    workspace.write("key.asc", pair.private)
    workspace.configure(PROJECT.replace("PGP", "{key_file: key.asc}"))
    assert "rotate it now" in workspace.seamline("keys", "status").out
    warning = f"{pair.fingerprint} in {workspace.root}/key.asc expires on"
    assert warning in problems(workspace.context().project, None)[1][0]
    result = deliver(workspace, sender_of(pair.public, partner)[0], 1)
    assert warning in result.out + result.err


def test_checks_warn_of_what_only_workers_need(workspace, pgp_project, monkeypatch):
    def check(courier, public="keys/public.asc"):
        workspace.configure(
            f"name: a\ncouriers: {{c: {{url: c, pgp: {courier}}}}}\n"
            f"destinations: {{d: {{url: d, pgp: {{key_file: {public}}}}}}}"
        )
        found, warnings = problems(workspace.context().project, None)
        return [problem.keys[:2] for problem in found], len(warnings)

    assert check(pgp_project) == ([], 0)
    assert check("{connection: elsewhere}") == ([], 0)
    assert check("{key_file: absent.asc}") == ([], 1)
    assert check("{key_file: keys/private.asc, passphrase_env: UNSET}") == ([], 1)
    assert check("{key_file: keys/public.asc}", "absent.asc") == ([("couriers", "c"), ("destinations", "d")], 0)
    monkeypatch.setenv("PGP_PASSPHRASE", "mistyped")
    assert check(pgp_project) == ([("couriers", "c")], 0)
