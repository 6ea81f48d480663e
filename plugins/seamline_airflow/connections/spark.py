"""A Spark Connect server, from a `spark_connect` or `generic` connection."""

import re

from seamline.config.locations import is_loopback
from seamline.config.sections import host_and_port
from seamline.connections import ClusterAddress
from seamline_airflow.connections.lookup import Settings


def address(settings: Settings) -> ClusterAddress:
    connection = settings.connection
    found = host_and_port("sc://" + (connection.host or "").removeprefix("sc://"))
    if not found:
        raise settings.error("names no Spark Connect server", "Put its name in host, and the token in password.")
    host, port = found
    token, tls = (connection.password or "").strip(), settings.flag("use_ssl", default=True)
    if not re.fullmatch(r"[!-~]*", token):
        raise settings.error("has a token with a space or a letter outside ASCII", "Paste it into password again.")
    if token and not tls and not is_loopback(host):
        raise settings.error("would send its token unencrypted", "Remove `use_ssl` from its extras, or the token.")
    ca = str(settings.get("ca_cert") or "")
    if ca and "-----BEGIN CERTIFICATE-----" not in ca:
        raise settings.error("has a `ca_cert` that is not a certificate", "Give the PEM text itself.")
    return ClusterAddress(host, connection.port or port, connection.login or "", token, tls, ca)
