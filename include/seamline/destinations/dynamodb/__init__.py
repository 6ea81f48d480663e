"""Tables in Amazon DynamoDB."""

from collections.abc import Sequence

from seamline.config.base import ConnectionName, Model
from seamline.config.exports import Export
from seamline.destinations.base import Destination, DestinationSettings, Faults


class DynamoDb(Model):
    connection: ConnectionName
    """An Airflow connection of type `aws`, with a `region_name`."""
    create: bool = False
    """Create missing tables, billed on demand, with the export's `key` as partition key and sort key."""


class DynamoDbSettings(DestinationSettings):
    dynamodb: DynamoDb
    """DynamoDB tables."""

    @property
    def address(self) -> str:
        return f"dynamodb {self.dynamodb.connection}"

    def table_faults(self, export: Export, table: str, columns: Sequence[str], key: Sequence[str]) -> Faults:
        if len(key) not in (1, 2):
            yield "key", f"DynamoDB needs a partition key for `{table}`, and may have a sort key. Name them in `key`."
        for column in set(key) & set(export.parse_json):
            yield "parse_json", f"`{column}` is part of the key, which cannot be nested. Remove it."


DESTINATION = Destination(
    label="DynamoDB",
    settings=DynamoDbSettings,
    sender="seamline.destinations.dynamodb.sender:DynamoDbSender",
    keyed=True,
    export_keys=("parse_json",),
)
