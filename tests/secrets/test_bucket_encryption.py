"""A connection's encryption settings go with every request that makes an object."""

from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest

from seamline.errors import ConfigError
from tests.support.proxy import http_proxy
from tests.support.servers import store_at

pytestmark = pytest.mark.server

KMS_KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd"
PROJECT = """
    name: acme
    lake: {url}/lake
    couriers: {{office: {{url: drops}}}}
    feeds: {{people: {{courier: office, files: people.csv, key: id, columns: {{id: string}}}}}}
    destinations: {{crm: {{url: "{url}/out"}}}}
    exports: {{people: {{table: people, destination: crm, path: people.csv, success_file: _SUCCESS}}}}
"""


@pytest.fixture
def watch():
    """Puts a proxy before a server. Gives its port, and the list of the requests that pass."""
    with ExitStack() as stack:
        seen = []
        yield lambda server: (stack.enter_context(http_proxy(server.port, seen.append)), seen)


def run_a_day(workspace, url):
    workspace.configure(PROJECT.format(url=url))
    workspace.write("drops/people.csv", "id\n1\n")
    workspace.run()


def write_in_every_way(url):
    store = store_at(url)
    store.write_bytes("empty", b"")
    store.write_bytes("once", b"x", exclusive=True)
    store.write_bytes("in parts", bytes(store.write_block + 1))
    store.copy("once", "copy")
    assert store.read_bytes("copy") == b"x"


def test_s3_keeps_every_object_of_a_lake_and_a_destination_under_the_key(workspace, s3_server, s3_url, set_connection):
    set_connection("s3", s3_server.connection, kms_key=KMS_KEY, bucket_key=True)
    run_a_day(workspace, s3_url)
    write_in_every_way(s3_url)
    store = store_at(s3_url)
    paths = [entry.path for entry in store.walk()]
    assert {"lake/tables/people/_delta_log/00000000000000000000.json", "out/people.csv", "in parts"} < set(paths)
    for path in paths:
        kept = store._client.head_object(Bucket=store._bucket, Key=store._key(path))
        assert (kept.get("ServerSideEncryption"), kept.get("SSEKMSKeyId")) == ("aws:kms", KMS_KEY), path


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"server_side_encryption": "AES256"}, ("AES256", None, None)),
        ({"server_side_encryption": "aws:kms:dsse", "kms_key": KMS_KEY}, ("aws:kms:dsse", KMS_KEY, None)),
        ({"bucket_key": "true"}, ("aws:kms", None, "true")),
    ],
)
def test_s3_is_sent_each_setting(workspace, s3_server, s3_url, set_connection, watch, extra, expected):
    port, seen = watch(s3_server)
    set_connection("s3", s3_server.connection, endpoint_url=f"http://127.0.0.1:{port}", **extra)
    run_a_day(workspace, s3_url)
    names = [f"x-amz-server-side-encryption{ending}" for ending in ("", "-aws-kms-key-id", "-bucket-key-enabled")]
    writes = [each for each in seen if each.method in ("PUT", "POST") and "uploadId" not in each.path]
    assert any("_delta_log" in each.path for each in writes)
    assert {tuple(map(each.headers.get, names)) for each in writes} == {expected}


@pytest.mark.parametrize(
    "extra", [{"server_side_encryption": "kms"}, {"server_side_encryption": "AES256", "kms_key": "k"}]
)
def test_s3_settings_that_make_no_sense_are_refused(s3_server, s3_url, set_connection, extra):
    set_connection("s3", s3_server.connection, **extra)
    with pytest.raises(ConfigError, match="server_side_encryption"):
        store_at(s3_url)


def test_azure_is_sent_the_scope_with_all_but_deltas_log(workspace, azure_server, azure_url, set_connection, watch):
    port, seen = watch(azure_server)
    host = azure_server.connection["host"].replace(str(azure_server.port), str(port))
    set_connection("azure", azure_server.connection | {"host": host}, encryption_scope="customers")
    run_a_day(workspace, azure_url)
    write_in_every_way(azure_url)
    writes = [each for each in seen if each.method == "PUT" and "_delta_log" not in each.path]
    assert any("people.csv" in each.path for each in writes)
    assert {(each.headers.get("x-ms-encryption-scope"), "x-ms-copy-source" in each.headers) for each in writes} == {
        ("customers", False)
    }


def test_google_is_sent_the_key(gcs_server, gcs_url, set_connection, watch):
    port, seen = watch(gcs_server)
    key = "projects/p/locations/eu/keyRings/r/cryptoKeys/k"
    set_connection("gcs", gcs_server.connection, kms_key=key, **{"gcs.endpoint": f"http://127.0.0.1:{port}"})
    write_in_every_way(gcs_url)
    queries = [parse_qs(urlsplit(each.path).query) for each in seen if each.method == "POST"]
    starts = [query for query in queries if "upload_id" not in query]
    assert [query.get("kmsKeyName") for query in starts[:-1]] == [[key]] * 3
    assert starts[-1]["destinationKmsKeyName"] == [key]
