"""Google Cloud Storage, from a `google_cloud_platform` connection."""

import json
from collections.abc import Callable
from typing import Any

from airflow.providers.google.common.hooks.base_google import GoogleBaseHook
from airflow.sdk.exceptions import AirflowException
from gcsfs.core import GCSFileSystem
from google.auth.transport.requests import Request

from seamline_airflow.connections.lookup import Settings

_CREDENTIALS = ("keyfile_dict", "key_path", "key_secret_name", "credential_config_file", "impersonation_chain")


class _FileSystem(GCSFileSystem):  # type: ignore[misc]
    """Names the KMS key in every request that makes an object. gcsfs takes it file by file, and not for a copy."""

    kms_key: str | None = None

    async def _call(self, method: str, path: str, *arguments: Any, **query: Any) -> Any:
        if self.kms_key and "uploadType" in query:
            query["kmsKeyName"] = self.kms_key
        elif self.kms_key and path == "b/{}/o/{}/rewriteTo/b/{}/o/{}":
            query["destinationKmsKeyName"] = self.kms_key
        return await super()._call(method, path, *arguments, **query)


def connect(settings: Settings) -> tuple[GCSFileSystem, Callable[[], dict[str, str]]]:
    is_anonymous = settings.flag("is_anonymous")
    if not is_anonymous and not any(settings.get(name) for name in _CREDENTIALS):
        settings.require_ambient("a service account's key in `keyfile_dict` or `key_path`")
    credentials, project = (None, settings.get("project")) if is_anonymous else _credentials(settings)
    if credentials:
        credentials.refresh(Request())  # gcsfs would retry a revoked key for half a minute.
    endpoint = settings.get("gcs.endpoint")
    filesystem = _FileSystem(
        project=project or "",
        token=credentials or "anon",
        endpoint_url=endpoint,
        requester_pays=settings.flag("gcs.requester-pays"),
        use_listings_cache=False,
        skip_instance_cache=True,
    )
    filesystem.kms_key = settings.get("kms_key")

    def engine_options() -> dict[str, str]:
        options = (
            {"google_base_url": endpoint, "allow_http": json.dumps(endpoint.startswith("http://"))} if endpoint else {}
        )
        if credentials is None:
            return options | {"google_skip_signature": "true"}
        if not credentials.valid:
            credentials.refresh(Request())
        return options | {"google_bearer_token": credentials.token}

    return filesystem, engine_options


def _credentials(settings: Settings) -> tuple[Any, str | None]:
    class Hook(GoogleBaseHook):
        @classmethod
        def get_connection(cls, conn_id: str) -> Any:
            return settings.connection

    with settings.parsing("its key"):
        try:
            return Hook(gcp_conn_id=settings.connection.conn_id).get_credentials_and_project_id()
        except AirflowException:
            raise ValueError from None
