"""DynamoDB, from an `aws` connection."""

from typing import Any

from airflow.providers.amazon.aws.hooks.base_aws import SessionFactory
from botocore.config import Config

from seamline_airflow.connections.lookup import Settings
from seamline_airflow.connections.s3 import read_aws


def connect(settings: Settings) -> Any:
    aws = read_aws(settings)
    session = SessionFactory(conn=aws, region_name=aws.region_name, config=aws.botocore_config).create_session()
    # The machine's region could put customers' data in another country.
    if not aws.region_name:
        raise settings.error("names no region", 'Add one to its extras, like {"region_name": "eu-west-1"}.')
    defaults = Config(read_timeout=settings.timeout, retries={"mode": "standard", "max_attempts": 10})
    config = defaults.merge(aws.botocore_config or Config()).merge(Config(parameter_validation=False))
    endpoint = aws.get_service_endpoint_url("dynamodb")
    return session.client("dynamodb", endpoint_url=endpoint, verify=aws.verify, config=config)
