"""Credentials come from the named Airflow connection, and from nowhere else."""

import asyncio
import json
import os
import ssl
import subprocess
import sys
import traceback
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pyarrow as pa
import pytest

from seamline.config.locations import parse_location
from seamline.errors import ConfigError, TransientError
from tests.support.loopback import in_thread
from tests.support.servers import AZURE_ACCOUNT, AZURE_KEY, SFTP_PASSWORD, store_at

pytestmark = pytest.mark.server


def works(url):
    store = store_at(url)
    store.write_bytes("a", b"1")
    return [store.read_bytes(entry.path) for entry in store.list()] == [b"1"]


def refusal(url, match):
    """All that Airflow would log of the error."""
    with pytest.raises(ConfigError, match=match) as caught:
        works(url)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    ["s3://bucket/a", "s3://c:hunter2/x@bucket", "s3://c@/a", "sftp://c@host/a", "abfs://a@b.dfs.core.windows.net"],
)
def test_a_url_names_a_connection_and_no_host_or_password(url):
    with pytest.raises(ValueError, match="://CONNECTION@") as caught:
        parse_location(url, Path())
    assert "hunter2" not in str(caught.value)


def test_a_missing_connection_never_falls_back_on_the_machines_keys(s3_url, s3_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.url)
    refusal(s3_url.replace("//s3@", "//typo@"), "no Airflow connection named `typo`.*AIRFLOW_CONN_TYPO")
    monkeypatch.setenv("AIRFLOW_CONN_S3", '{"conn_type": "aws", "password": "hunter2"')
    assert "hunter2" not in refusal(s3_url, "cannot be read")


@pytest.mark.parametrize(
    ("url", "conn_type"),
    [("s3://c@b", "aws"), ("abfs://c@b", "wasb"), ("gs://c@b", "google_cloud_platform"), ("sftp://c@/", "sftp")],
)
def test_a_connection_without_credentials(url, conn_type, set_connection):
    login = "someone" if conn_type == "sftp" else None
    set_connection("c", {"conn_type": conn_type, "host": "127.0.0.1", "login": login})
    with pytest.raises(ConfigError, match=r"holds no credentials.*ambient_credentials"):
        store_at(url)


def test_a_missing_extra_is_named(s3_url, monkeypatch):
    monkeypatch.delitem(sys.modules, "seamline_airflow.connections.s3", raising=False)
    monkeypatch.setitem(sys.modules, "botocore.config", None)
    refusal(s3_url, r"pip install 'seamline\[s3\]'")


def test_a_certificate_that_is_not_trusted(set_connection, tmp_path):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key.pem -out certificate.pem"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    server = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    url = f"https://127.0.0.1:{server.server_port}"
    keys = {"conn_type": "aws", "login": "id", "password": "secret"}
    set_connection("s3", keys, endpoint_url=url, config_kwargs={"retries": {"max_attempts": 0}})
    set_connection("azure", {"conn_type": "wasb", "host": url, "login": AZURE_ACCOUNT, "password": AZURE_KEY})
    with in_thread(server):
        refusal("s3://s3@bucket", "certificate is not trusted")
        refusal("abfs://azure@bucket", "certificate is not trusted")


def test_from_a_thread_of_a_running_event_loop(store_url):
    assert asyncio.run(asyncio.to_thread(works, store_url))


class TestS3:
    def test_the_machines_keys_when_asked_for(self, s3_url, s3_server, set_connection):
        keyless = {**s3_server.connection, "login": None, "password": None}
        set_connection("s3", keyless)
        refusal(s3_url, "ambient_credentials")
        set_connection("s3", {**keyless, "login": "id"}, ambient_credentials=True)
        refusal(s3_url, "half of an access key")
        set_connection("s3", keyless, ambient_credentials=True)
        assert works(s3_url)

    def test_a_role_with_an_external_id(self, s3_url, s3_server, set_connection):
        import botocore.handlers

        sent = []
        spy = ("provide-client-params.sts.AssumeRole", lambda params, **_: sent.append(params))
        role = {"role_arn": "arn:aws:iam::123456789012:role/reader", "external_id": "ext-123"}
        sts = {"service_config": {"sts": {"endpoint_url": s3_server.url}}}
        set_connection("s3", s3_server.connection, **role, **sts)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(botocore.handlers, "BUILTIN_HANDLERS", [*botocore.handlers.BUILTIN_HANDLERS, spy])
            assert works(s3_url)
        assert sent[0]["ExternalId"] == "ext-123"
        assert store_at(s3_url).engine_options()["aws_access_key_id"].startswith("ASIA")

        set_connection("s3", s3_server.connection, role_arn="wrong", **sts)
        refusal(s3_url, "cannot connect")


class TestAzure:
    @pytest.fixture
    def sas(self, azure_container):
        from azure.storage.blob import generate_container_sas

        def sign(permission="racwdl", hours=1):
            end = datetime.now(UTC) + timedelta(hours=hours)
            name = azure_container.container_name
            return generate_container_sas(AZURE_ACCOUNT, name, AZURE_KEY, permission=permission, expiry=end)

        return sign

    def test_every_kind_of_credential(self, azure_url, azure_server, set_connection, sas, monkeypatch):
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", "ignored")
        host = azure_server.connection["host"]
        for extra in [
            {"sas_token": sas()},
            {"sas_token": f"?{sas()}"},
            {"shared_access_key": AZURE_KEY},
            {"connection_string": f"BlobEndpoint={host};SharedAccessSignature={sas()}"},
            {"connection_string": f"BlobEndpoint={host};AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY}"},
        ]:
            set_connection("azure", {**azure_server.connection, "password": None}, **extra)
            assert works(azure_url)

    def test_a_lake_with_a_sas(self, workspace, azure_url, azure_server, set_connection, sas):
        set_connection("azure", azure_server.connection, sas_token=sas())
        workspace.configure(f"name: acme\nlake: {azure_url}")
        rows = pa.table({"n": [1]})
        change = workspace.context().lake.table("t").change(rows.schema)
        change.write([rows])
        assert change.commit().scan().collect().rows() == [(1,)]

    def test_credentials_that_do_not_suffice(self, azure_url, azure_server, set_connection, sas):
        for token in (sas("rl"), sas(hours=-1)):
            set_connection("azure", azure_server.connection, sas_token=token)
            assert token.rpartition("sig=")[2] not in refusal(azure_url, r"access was refused \(HTTP 403")
        for key in ("d3Jvbmc=", "not base64"):
            set_connection("azure", {**azure_server.connection, "password": key})
            refusal(azure_url, "access was refused")


def test_a_google_service_account(gcs_url, gcs_server, set_connection):
    import asyncssh

    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if self.path == "/known" else 400)
            self.end_headers()
            granted = {"access_token": "granted", "expires_in": 3600}
            self.wfile.write(json.dumps(granted if self.path == "/known" else {"error": "invalid_grant"}).encode())

    key = asyncssh.generate_private_key("ssh-rsa").export_private_key("pkcs8-pem").decode()
    account = {"type": "service_account", "project_id": "test", "client_email": "a@example.com", "private_key": key}
    with in_thread(HTTPServer(("127.0.0.1", 0), Tokens)) as server:

        def use(path):
            token_uri = f"http://127.0.0.1:{server.server_port}/{path}"
            keyfile = {**account, "token_uri": token_uri}
            set_connection("gcs", gcs_server.connection, is_anonymous=False, keyfile_dict=keyfile)

        use("known")
        assert works(gcs_url)
        assert store_at(gcs_url).engine_options()["google_bearer_token"] == "granted"
        use("revoked")
        refusal(gcs_url, "access was refused")


def test_an_unreadable_google_key(gcs_url, gcs_server, set_connection):
    for extra in (
        {"keyfile_dict": "hunter2"},
        {"keyfile_dict": {"private_key": "hunter2"}},
        {"key_path": "absent.json"},
    ):
        set_connection("gcs", gcs_server.connection, is_anonymous=False, **extra)
        assert "hunter2" not in refusal(gcs_url, "cannot read its key")


class TestSftp:
    def test_a_password(self, sftp_url, sftp_server, set_connection):
        set_connection("sftp", {**sftp_server.connection, "password": SFTP_PASSWORD}, private_key=None)
        assert works(sftp_url)
        set_connection("sftp", {**sftp_server.connection, "password": "hunter2"}, private_key=None)
        assert "hunter2" not in refusal(sftp_url, "access was refused")
        set_connection("sftp", sftp_server.connection, private_key=None)
        refusal(sftp_url, "holds no credentials")

    def test_a_key_file_with_a_passphrase(self, sftp_url, sftp_server, set_connection, tmp_path):
        import asyncssh

        text = sftp_server.connection["extra"]["private_key"]
        asyncssh.import_private_key(text).write_private_key(tmp_path / "key", "pkcs8-pem", "phrase")
        in_file = {"private_key": None, "key_file": str(tmp_path / "key")}
        set_connection("sftp", sftp_server.connection, **in_file, private_key_passphrase="phrase")
        assert works(sftp_url)
        set_connection("sftp", sftp_server.connection, **in_file)
        refusal(sftp_url, "cannot read its private key")
        set_connection("sftp", sftp_server.connection, private_key=text[:200])
        assert text[40:90] not in refusal(sftp_url, "cannot read its private key")

    def test_the_host_key_is_always_verified(self, sftp_url, sftp_server, set_connection, tmp_path, monkeypatch):
        import asyncssh

        monkeypatch.setenv("HOME", str(tmp_path))
        wrong = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
        other_kind = asyncssh.generate_private_key("ecdsa-sha2-nistp256").export_public_key().decode()
        for key in (wrong, other_kind, None):
            set_connection("sftp", sftp_server.connection, host_key=key, no_host_key_check=True)
            refusal(sftp_url, "does not trust the host key")

        line = f"[127.0.0.1]:{sftp_server.port} {sftp_server.connection['extra']['host_key']}"
        (tmp_path / ".ssh").mkdir()
        (tmp_path / ".ssh/known_hosts").write_text(line)
        assert works(sftp_url)
        (tmp_path / ".ssh/known_hosts").unlink()
        set_connection("sftp", sftp_server.connection, host_key=f"{wrong}# a comment\n{line}")
        assert works(sftp_url)

    def test_a_server_that_is_down(self, sftp_url, sftp_server, set_connection, closed_port):
        set_connection("sftp", {**sftp_server.connection, "port": closed_port})
        with pytest.raises(TransientError, match="could not be reached"):
            store_at(sftp_url)


# Much quicker than `airflow db migrate` and `airflow connections add`.
STORE_CONNECTION = """
import sys
from airflow.models.connection import Connection
from airflow.models.team import Team
from airflow.utils.session import create_session

with create_session() as session:
    Connection.metadata.create_all(session.bind, [Connection.metadata.tables[name] for name in ("team", "connection")])
    session.execute(Connection.__table__.insert().values(conn_id="database", conn_type="generic", extra=sys.argv[1]))
"""


def test_the_command_finds_connections_wherever_airflow_keeps_them(workspace, pgp_key, tmp_path):
    def run(program, *arguments):
        command = [Path(sys.executable).with_name(program), *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    connection = {"conn_type": "generic", "extra": {"key": pgp_key.private}}
    (tmp_path / "secrets.json").write_text(
        json.dumps({"backend": {**connection, "extra": json.dumps(connection["extra"])}})
    )
    variables = {
        **os.environ,
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__SECRETS__BACKEND": "airflow.secrets.local_filesystem.LocalFilesystemBackend",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps({"connections_file_path": str(tmp_path / "secrets.json")}),
    }
    couriers = ", ".join(f"{name}: {{url: a, pgp: {{connection: {name}}}}}" for name in ("backend", "database"))
    workspace.configure(f"name: a\ncouriers: {{{couriers}}}")

    absent = run("seamline", "keys", "export", "database")
    assert (absent.returncode, absent.stdout, absent.stderr.count("\n")) == (2, "", 1)
    assert run("python", "-c", STORE_CONNECTION, json.dumps(connection["extra"])).returncode == 0
    for name in ("backend", "database"):
        found = run("seamline", "keys", "export", name)
        assert (found.stdout, found.stderr) == (pgp_key.public, "")
