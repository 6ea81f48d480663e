"""Azure Blob Storage, from a `wasb` connection."""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from azure.identity import ClientSecretCredential, DefaultAzureCredential, ManagedIdentityCredential
from azure.storage.blob import BlobServiceClient

from seamline.connections import Remote
from seamline_airflow.connections.lookup import Settings

_SCOPE = "https://storage.azure.com/.default"
# By default the client waits 15 s before its first retry.
_RETRIES: dict[str, Any] = {"initial_backoff": 1, "increment_base": 2, "random_jitter_range": 1}


def connect(settings: Settings) -> Remote:
    with settings.parsing("its account, key, SAS token or connection string"):
        client = _client(settings)
    encryption = {"encryption_scope": scope} if (scope := settings.get("encryption_scope")) else {}
    return settings.remote(client, partial(_engine_options, client), **encryption)


def _client(settings: Settings) -> BlobServiceClient:
    connection = settings.connection
    if text := settings.get("connection_string"):
        return BlobServiceClient.from_connection_string(text, **_RETRIES)
    sas = settings.get("sas_token") or ""
    if "://" in sas:  # The portal's "Blob SAS URL", which may name a container.
        url = urlsplit(sas)
        return BlobServiceClient(f"{url.scheme}://{url.netloc}", url.query, **_RETRIES)
    tenant = settings.get("tenant_id")
    account = settings.get("account_name") or (None if tenant else connection.login)
    host = settings.get("account_host") or connection.host or account
    if not host:
        raise settings.error("names no storage account", "Put its name in login, or its URL in host.")
    if "://" not in host:
        host = f"https://{host}" if "." in host else f"https://{host}.blob.core.windows.net"
    credential: Any
    if tenant:
        credential = ClientSecretCredential(tenant, connection.login or "", connection.password or "")
    elif sas:
        credential = sas
    elif key := settings.get("shared_access_key") or settings.get("account_key") or connection.password:
        credential = {"account_name": account, "account_key": key} if account else key
    elif identity := settings.get("managed_identity_client_id"):
        credential = ManagedIdentityCredential(client_id=identity)
    else:
        settings.require_ambient("an account key, a `sas_token` or a `connection_string`")
        credential = DefaultAzureCredential()
    return BlobServiceClient(host, credential, **_RETRIES)


def _engine_options(client: BlobServiceClient) -> dict[str, str]:
    endpoint, _, sas = client.url.partition("?")
    options = {"azure_storage_account_name": str(client.account_name), "azure_storage_endpoint": endpoint.rstrip("/")}
    if endpoint.startswith("http://"):
        options["azure_allow_http"] = "true"
    if sas:
        return options | {"azure_storage_sas_key": sas}
    if key := getattr(client.credential, "account_key", None):
        return options | {"azure_storage_account_key": key}
    return options | {"azure_storage_token": client.credential.get_token(_SCOPE).token}
