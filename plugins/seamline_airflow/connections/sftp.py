"""An SFTP server, from an `sftp` or `ssh` connection. Its host key is always verified."""

import weakref
from pathlib import Path
from typing import Any

import asyncssh
from fsspec.asyn import get_loop, sync

from seamline.connections import Remote
from seamline_airflow.connections.lookup import Settings

_KEEPALIVE_SECONDS = 30


def connect(settings: Settings) -> Remote:
    connection = settings.connection
    if not connection.host or not connection.login:
        raise settings.error("needs a host and a login", "Add them.")
    port = connection.port or 22
    options = {
        "username": connection.login,
        "known_hosts": _trusted_hosts(settings),
        **_credentials(settings),
        # Drops are compressed or encrypted already, and AES-GCM is the cipher that processors speed up.
        "compression_algs": ["none", "zlib@openssh.com", "zlib"],
        "encryption_algs": settings.get("ciphers") or "^aes128-gcm@openssh.com,aes256-gcm@openssh.com",
        "keepalive_interval": _KEEPALIVE_SECONDS,
    }
    try:
        client = sync(get_loop(), _open_channel, connection.host, port, options, timeout=settings.timeout)
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        if "host key" not in error.reason.lower():
            remedy = "Ask its owner to allow current ones, or name those it has in the extra `ciphers`."
            raise settings.error("shares no key exchange method or cipher with its server", remedy) from None
        raise settings.error(
            f"does not trust the host key that {connection.host} presented",
            f"Confirm the key with the server's owner (`ssh-keyscan -p {port} {connection.host}` shows it), and put it "
            'in the extras, as "host_key": "ssh-ed25519 AAAA...". The check cannot be turned off.',
        ) from None
    return settings.remote(client, dict)


async def _open_channel(host: str, port: int, options: dict[str, Any]) -> asyncssh.SFTPClient:
    """An SFTP client, whose connection is closed once nothing refers to it."""
    connection = await asyncssh.connect(host, port, **options)
    try:
        client = await connection.start_sftp_client(path_errors="surrogateescape")
    except BaseException:
        connection.close()
        raise
    weakref.finalize(client, get_loop().call_soon_threadsafe, connection.close)
    return client


def _trusted_hosts(settings: Settings) -> Any:
    with settings.parsing("its `host_key` or `known_hosts`"):
        if text := settings.get("host_key"):
            lines = [line.strip() for line in str(text).splitlines()]
            return [_host_key(line) for line in lines if line and not line.startswith("#")], [], []
        named = settings.get("known_hosts")
        path = Path(named or "~/.ssh/known_hosts").expanduser()
        return asyncssh.read_known_hosts(str(path)) if named or path.exists() else ([], [], [])


def _host_key(line: str) -> asyncssh.SSHKey:
    """The key in `TYPE KEY`, a whole line of known_hosts, or a bare key, which Airflow takes as RSA."""
    words = line.split()
    position = [word.startswith("AAAA") for word in words].index(True)
    return asyncssh.import_public_key(f"{words[position - 1] if position else 'ssh-rsa'} {words[position]}")


def _credentials(settings: Settings) -> dict[str, Any]:
    password = settings.connection.password or None
    text, file = settings.get("private_key"), settings.get("key_file")
    if not (password or text or file):
        settings.require_ambient("a password, a `private_key` or a `key_file`")
        return {}
    keys = None
    if text or file:
        passphrase = settings.get("private_key_passphrase") or settings.get("passphrase") or password
        with settings.parsing("its private key, or the key's passphrase is wrong"):
            keys = [asyncssh.import_private_key(text or Path(file).expanduser().read_bytes(), passphrase)]
    # Nothing from ~/.ssh or an agent takes part.
    return {"password": password, "client_keys": keys, "agent_path": None, "config": None, "gss_host": None}
