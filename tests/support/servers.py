"""Real servers on loopback, as fixtures. `tests/install-servers` installs those that are not Python packages.

`store_url` gives an empty place on each kind of store in turn, with its connection set. `s3_url`, `azure_url`,
`gcs_url` and `sftp_url` give one kind.
"""

import base64
import json
import os
import secrets
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from seamline.config.locations import parse_location
from seamline.stores import open_store
from seamline_airflow.connections import AirflowConnections
from tests.support.loopback import DEBIAN, SERVERS, free_port, serving

AZURE_ACCOUNT = "seamline"
AZURE_KEY = base64.b64encode(b"a key for Azurite, and nothing else").decode()
SFTP_PASSWORD = "sftp pass"
_SFTP_PASSWORD_HASH = "$5$seamline$/hdIirL.QJtH3Z37g5KXRGP6yudHyfDYGeKvwUdFofB"


def store_at(url, **options):
    return open_store(parse_location(url, Path.cwd()), AirflowConnections(), **options)


@pytest.fixture
def set_connection(monkeypatch):
    """Define an Airflow connection, with `extra` laid over its own extras."""

    def define(name, fields, **extra):
        merged = {**fields, "extra": {**fields.get("extra", {}), **extra}}
        monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(merged))

    return define


@dataclass(frozen=True)
class Server:
    port: int
    connection: dict

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with serving_s3(tmp_path_factory.mktemp("moto")) as server:
        yield server


@contextmanager
def serving_s3(folder):
    port = free_port()
    extra = {"region_name": "us-east-1", "endpoint_url": f"http://127.0.0.1:{port}"}
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with serving(command, port, folder):
        yield Server(port, {"conn_type": "aws", "login": "id", "password": "secret", "extra": extra})


@pytest.fixture(scope="session")
def azure_server(tmp_path_factory):
    with serving_azure(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@contextmanager
def serving_azure(folder):
    port = free_port()
    command = [SERVERS / "azurite/node_modules/.bin/azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    host = f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}"
    with serving(command, port, folder, AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}"):
        yield Server(port, {"conn_type": "wasb", "host": host, "login": AZURE_ACCOUNT, "password": AZURE_KEY})


@pytest.fixture(scope="session")
def gcs_server(tmp_path_factory):
    with serving_gcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@contextmanager
def serving_gcs(folder):
    port = free_port()
    extra = {"is_anonymous": True, "project": "test", "gcs.endpoint": f"http://127.0.0.1:{port}"}
    command = [Path(sys.executable).with_name("gcp-storage-emulator"), "start", "-H", "127.0.0.1", "--port", port]
    with serving([*command, "--in-memory", "--quiet"], port, folder):
        yield Server(port, {"conn_type": "google_cloud_platform", "extra": extra})


# Accounts that exist only for this sshd, each with the options of its SFTP server.
_SFTP_ACCOUNTS = {"partner": "", "reader": "-R", "norename": "-P rename,posix-rename", "plain": "-P posix-rename"}
_SSHD_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/client.pub
PidFile none
UsePAM no
StrictModes no
PermitRootLogin yes
DisableForwarding yes
MaxSessions 1
Subsystem sftp internal-sftp
"""


@pytest.fixture(scope="session")
def sftp_server(tmp_path_factory):
    with serving_sftp(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@contextmanager
def serving_sftp(folder):
    """OpenSSH. Its accounts take the connection's key or SFTP_PASSWORD, and their home is the folder's parent."""
    import asyncssh

    port = free_port()
    host, client = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    (folder / "host").touch(0o600)
    host.write_private_key(folder / "host")
    client.write_public_key(folder / "client.pub")
    ids = f"{os.getuid()}:{os.getgid()}"
    accounts = [f"{name}:{_SFTP_PASSWORD_HASH}:{ids}::{folder.parent}:/bin/sh\n" for name in _SFTP_ACCOUNTS]
    (folder / "passwd").write_text("".join(accounts) + "sshd:*:65534:65534::/:/bin/false\n")
    config = _SSHD_CONFIG.format(port=port, folder=folder)
    # OpenSSH 9.8 and later come in several programs, and slow down a client that has failed to log in.
    for part in DEBIAN.glob("usr/lib/openssh/sshd-*"):
        config += f"Sshd{part.name.removeprefix('sshd-')}Path {part}\nPerSourcePenalties no\n"
    config += "".join(f"Match User {name}\nForceCommand internal-sftp {how}\n" for name, how in _SFTP_ACCOUNTS.items())
    (folder / "config").write_text(config)
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # As root, sshd insists on this empty folder.
    users = {
        "LD_PRELOAD": "libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
        "NSS_WRAPPER_GROUP": "/etc/group",
    }
    extra = {"private_key": client.export_private_key().decode(), "host_key": host.export_public_key().decode()}
    with serving([DEBIAN / "usr/sbin/sshd", "-D", "-e", "-f", folder / "config"], port, folder, **users):
        yield Server(port, {"conn_type": "sftp", "host": "127.0.0.1", "port": port, "login": "partner", "extra": extra})


@pytest.fixture(scope="session")
def snappass_url(tmp_path_factory):
    folder, redis, port = tmp_path_factory.mktemp("snappass"), free_port(), free_port()
    flask = [SERVERS / "snappass/bin/flask", "--app", "snappass.main", "run", "--host", "127.0.0.1", "--port", port]
    with (
        serving([DEBIAN / "usr/bin/redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", ""], redis, folder),
        serving(flask, port, folder, REDIS_URL=f"redis://127.0.0.1:{redis}/0", NO_SSL="true"),
    ):
        yield f"http://127.0.0.1:{port}"


def _bucket_name():
    return f"bucket-{secrets.token_hex(6)}"


@pytest.fixture
def s3_url(s3_server, set_connection):
    import requests

    bucket = _bucket_name()
    requests.put(f"{s3_server.url}/{bucket}").raise_for_status()
    set_connection("s3", s3_server.connection)
    return f"s3://s3@{bucket}/root"


@pytest.fixture
def azure_container(azure_server):
    """Azure's own client for a new container."""
    from azure.storage.blob import BlobServiceClient

    credential = {"account_name": AZURE_ACCOUNT, "account_key": AZURE_KEY}
    with BlobServiceClient(azure_server.connection["host"], credential) as service:
        yield service.create_container(_bucket_name())


@pytest.fixture
def azure_url(azure_server, azure_container, set_connection):
    set_connection("azure", azure_server.connection)
    return f"abfs://azure@{azure_container.container_name}/root"


@pytest.fixture
def gcs_url(gcs_server, set_connection):
    import requests

    bucket = _bucket_name()
    requests.post(f"{gcs_server.url}/storage/v1/b?project=test", json={"name": bucket}).raise_for_status()
    set_connection("gcs", gcs_server.connection)
    return f"gs://gcs@{bucket}/root"


@pytest.fixture
def sftp_url(sftp_server, set_connection, tmp_path):
    """The server's files are in `tmp_path / "sftp"`."""
    (tmp_path / "sftp").mkdir()
    set_connection("sftp", sftp_server.connection)
    return f"sftp://sftp@{tmp_path}/sftp"


@pytest.fixture
def folder_url(tmp_path):
    (tmp_path / "folder").mkdir()
    return str(tmp_path / "folder")


REMOTE_KINDS = [pytest.param(kind, marks=pytest.mark.server) for kind in ("s3", "azure", "gcs", "sftp")]


@pytest.fixture(params=["folder", *REMOTE_KINDS])
def store_url(request):
    return request.getfixturevalue(f"{request.param}_url")
