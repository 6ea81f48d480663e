"""The `engine` setting, and a cluster behind a gateway that wants TLS and a token."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from ipaddress import ip_address

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from seamline.engine.spark.session import close_session
from seamline.errors import ConfigError
from seamline_airflow.connections import AirflowConnections
from tests.support.tables import query

TOKEN = "t0ken-for-the-gateway"
BY_CONNECTION = "name: shop\nengine: {connection: spark}"


def certificate():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=gateway")
    since, until = datetime(2000, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, since, until).add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, unsigned.sign(key, hashes.SHA256()).public_bytes(pem)


class Gateway(grpc.GenericRpcHandler):
    """Passes each call on, token and all, if it has the token."""

    def __init__(self, channel):
        self._channel = channel

    def service(self, details):
        def forward(requests, context):
            header = ("authorization", f"Bearer {TOKEN}")
            if header not in details.invocation_metadata:
                context.abort(grpc.StatusCode.UNAUTHENTICATED, f"refused {details.invocation_metadata}")
            yield from self._channel.stream_stream(details.method)(requests, metadata=[header])

        return grpc.stream_stream_rpc_method_handler(forward)


@pytest.fixture
def gateway(spark_cluster):
    """The fields of its connection."""
    key, public = certificate()
    with grpc.insecure_channel(f"127.0.0.1:{spark_cluster.port}") as channel:
        server = grpc.server(ThreadPoolExecutor(8), [Gateway(channel)])
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key, public)]))
        server.start()
        extra = {"ca_cert": public.decode()}
        yield {"conn_type": "spark_connect", "host": "127.0.0.1", "port": port, "password": TOKEN, "extra": extra}
        server.stop(None).wait()


@pytest.mark.server
def test_a_connection_carries_a_token_and_tls_and_the_token_shows_nowhere(
    workspace, spark_cluster, gateway, set_connection
):
    workspace.configure(BY_CONNECTION)
    set_connection("spark", gateway)
    assert query(workspace, "SELECT left(version(), 3) AS spark") == [{"spark": "4.2"}]
    close_session(AirflowConnections().cluster("spark"))

    set_connection("spark", {**gateway, "password": f"old-{TOKEN}"})
    refused = workspace.seamline("sql", "SELECT 1", code=2).err
    assert "refused access. Check the token" in refused
    set_connection("spark", gateway, ca_cert=certificate()[1].decode())
    untrusted = workspace.seamline("sql", "SELECT 1", code=2).err
    assert "certificate is not trusted" in untrusted
    assert TOKEN not in refused + untrusted
    assert not spark_cluster.mentions(TOKEN)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_cluster_that_is_down_is_worth_a_retry_and_does_not_stop_check(workspace, closed_port):
    workspace.configure(f"name: shop\nengine: sc://127.0.0.1:{closed_port}")
    recursive = "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT n FROM r"
    workspace.write("sql/database/numbers.sql", recursive)
    workspace.seamline("check")
    assert "the cluster cannot be reached" in workspace.seamline("sql", "SELECT 1", code=1).err


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"host": "spark.invalid", "extra": {"use_ssl": False}}, "would send its token unencrypted"),
        ({"host": f"sc://127.0.0.1:9/;token={TOKEN}"}, "names no Spark Connect server"),
        ({"host": "127.0.0.1", "port": 9, "password": f"Bearer {TOKEN}"}, "has a token with a space"),
        ({"host": "127.0.0.1", "port": 9, "extra": {"ca_cert": "ca.pem"}}, "is not a certificate"),
    ],
)
def test_a_connection_that_is_unsafe_or_wrong_is_refused(set_connection, fields, cause):
    set_connection("spark", {"conn_type": "spark_connect", "password": TOKEN, **fields})
    with pytest.raises(ConfigError, match=cause) as caught:
        AirflowConnections().cluster("spark")
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize("engine", [f"sc://spark:15002/;token={TOKEN}", "spark://spark:7077", "sc://spark:99999", 1])
def test_the_project_file_takes_only_a_host_and_a_port(workspace, engine):
    workspace.configure(json.dumps({"name": "shop", "engine": engine}))
    said = workspace.seamline("check", code=2).err
    assert "engine: this must be `embedded`, sc://HOST:PORT or {connection: CONN}" in said
    assert TOKEN not in said
