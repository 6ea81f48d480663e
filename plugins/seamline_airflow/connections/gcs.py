"""Google Cloud Storage, from a `google_cloud_platform` connection."""

import json
from typing import Any

from airflow.providers.google.common.hooks.base_google import GoogleBaseHook
from airflow.sdk.exceptions import AirflowException
from gcsfs.core import GCSFileSystem
from google.auth.transport.requests import Request

from seamline.connections import Remote
from seamline_airflow.connections.lookup import Settings

_CREDENTIALS = ("keyfile_dict", "key_path", "key_secret_name", "credential_config_file", "impersonation_chain")


def connect(settings: Settings) -> Remote:
    is_anonymous = settings.flag("is_anonymous")
    if not is_anonymous and not any(settings.get(name) for name in _CREDENTIALS):
        settings.require_ambient("a service account's key in `keyfile_dict` or `key_path`")
    credentials, project = (None, settings.get("project")) if is_anonymous else _credentials(settings)
    if credentials:
        credentials.refresh(Request())  # gcsfs would retry a revoked key for half a minute.
    endpoint = settings.get("gcs.endpoint")
    filesystem = GCSFileSystem(
        project=project or "",
        token=credentials or "anon",
        endpoint_url=endpoint,
        requester_pays=settings.flag("gcs.requester-pays"),
        use_listings_cache=False,
        skip_instance_cache=True,
    )

    def engine_options() -> dict[str, str]:
        options = {}
        if endpoint:
            options = {"google_base_url": endpoint, "allow_http": json.dumps(endpoint.startswith("http://"))}
        if credentials is None:
            return options | {"google_skip_signature": "true"}
        if not credentials.valid:
            credentials.refresh(Request())
        return options | {"google_bearer_token": credentials.token}

    encryption = {"kms_key_name": key} if (key := settings.get("kms_key")) else {}
    return settings.remote(filesystem, engine_options, **encryption)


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
