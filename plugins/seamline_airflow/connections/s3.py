"""Amazon S3, servers like it, and DynamoDB, from an `aws` connection."""

import copy
import json
from typing import Any

from airflow.providers.amazon.aws.hooks.base_aws import SessionFactory
from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper
from botocore.config import Config

from seamline.connections import Remote
from seamline_airflow.connections.lookup import Settings

_DEFAULT_REGION = "us-east-1"
_METHODS = ("AES256", "aws:kms", "aws:kms:dsse")
_ENGINE_NAMES = {
    "ServerSideEncryption": "aws_server_side_encryption",
    "SSEKMSKeyId": "aws_sse_kms_key_id",
    "BucketKeyEnabled": "aws_sse_bucket_key_enabled",
}


def connect(settings: Settings) -> Remote:
    aws, session = _log_in(settings)
    endpoint = aws.get_service_endpoint_url("s3")
    encryption = _encryption(settings)
    config = Config(**{"read_timeout": settings.timeout, **(settings.get("config_kwargs") or {})})
    client = session.client("s3", endpoint_url=endpoint, verify=aws.verify, config=config)

    def engine_options() -> dict[str, str]:
        credentials = session.get_credentials().get_frozen_credentials()
        options = {
            "aws_access_key_id": credentials.access_key,
            "aws_secret_access_key": credentials.secret_key,
            "aws_session_token": credentials.token,
            "aws_region": session.region_name or _DEFAULT_REGION,
            "aws_endpoint_url": endpoint,
            "aws_allow_http": str(endpoint).startswith("http://") and "true",
            # A commit is a PUT with If-None-Match, so that of two rival writers only one succeeds.
            "aws_conditional_put": "etag",
            **{_ENGINE_NAMES[name]: "true" if value is True else value for name, value in encryption.items()},
        }
        return {name: value for name, value in options.items() if value}

    return settings.remote(client, engine_options, **encryption)


def _encryption(settings: Settings) -> dict[str, Any]:
    """The encryption settings, as S3 names them. With none, the bucket's own default applies."""
    key, has_bucket_key = settings.get("kms_key"), settings.flag("bucket_key")
    method = settings.get("server_side_encryption") or ("aws:kms" if key or has_bucket_key else None)
    if method not in (None, *_METHODS):
        raise settings.error("has an unknown `server_side_encryption`", f"Use one of {', '.join(_METHODS)}.")
    if method == "AES256" and (key or has_bucket_key):
        raise settings.error("has KMS settings, which AES256 does not use", "Remove `server_side_encryption`.")
    named = {"ServerSideEncryption": method, "SSEKMSKeyId": key, "BucketKeyEnabled": has_bucket_key}
    return {name: value for name, value in named.items() if value}


def _log_in(settings: Settings) -> tuple[AwsConnectionWrapper, Any]:
    """The connection as the provider reads it, and a boto3 session."""
    connection = copy.copy(settings.connection)
    if external_id := settings.get("external_id"):  # The provider would silently ignore it.
        arguments = {"ExternalId": external_id, **(settings.get("assume_role_kwargs") or {})}
        connection.extra = json.dumps({**settings.extra, "assume_role_kwargs": arguments})
    with settings.parsing("its extras"):
        aws = AwsConnectionWrapper(conn=connection)
    pairs = (aws.aws_access_key_id, aws.aws_secret_access_key), (connection.login, connection.password)
    if any(bool(key) != bool(secret) for key, secret in pairs):
        raise settings.error("holds half of an access key", "Put the key's id in login and its secret in password.")
    if not (aws.aws_access_key_id or aws.role_arn or aws.profile_name):
        settings.require_ambient("an access key, a `role_arn` or a `profile_name`")
    return aws, SessionFactory(conn=aws, region_name=aws.region_name, config=aws.botocore_config).create_session()


def dynamodb(settings: Settings) -> Any:
    aws, session = _log_in(settings)
    # The machine's region could put customers' data in another country.
    if not aws.region_name:
        raise settings.error("names no region", 'Add one to its extras, like {"region_name": "eu-west-1"}.')
    defaults = Config(read_timeout=settings.timeout, retries={"mode": "standard", "max_attempts": 10})
    config = defaults.merge(aws.botocore_config or Config()).merge(Config(parameter_validation=False))
    endpoint = aws.get_service_endpoint_url("dynamodb")
    return session.client("dynamodb", endpoint_url=endpoint, verify=aws.verify, config=config)
