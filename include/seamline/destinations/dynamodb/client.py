"""The calls that an export makes to DynamoDB."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from seamline.errors import ConfigError, TransientError
from seamline.stores.failures import explain

Key = dict[str, str]
"""The partition key and any sort key, each with its type: S, N or B."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 10.0
_FRUITLESS_CALLS = 12
_THROTTLED = ("ProvisionedThroughputExceededException", "ThrottlingException", "RequestLimitExceeded")
_TOO_SLOW = "Run again: what was written is not sent twice. If it goes on, raise the table's write capacity."


class DynamoDbClient:
    """Describes, creates and writes to tables. Threads can share one."""

    def __init__(self, client: Any, connection: str) -> None:
        """`client` is botocore's, with its checks of parameters turned off."""
        self._client, self._connection = client, connection
        # The items are JSON already, and botocore's serialiser is slow, so they go round it.
        client.meta.events.register("before-parameter-build.dynamodb.BatchWriteItem", _set_body_aside)
        client.meta.events.register("before-call.dynamodb.BatchWriteItem", _restore_body)

    def key_of(self, table: str) -> Key | None:
        with self._explained("describe", table):
            try:
                found = self._client.describe_table(TableName=table)["Table"]
            except self._client.exceptions.ResourceNotFoundException:
                return None
            if found["TableStatus"] == "CREATING":
                self._await(table)
        types = {each["AttributeName"]: each["AttributeType"] for each in found["AttributeDefinitions"]}
        parts = sorted(found["KeySchema"], key=lambda part: part["KeyType"] != "HASH")
        return {part["AttributeName"]: types[part["AttributeName"]] for part in parts}

    def create(self, table: str, key: Key) -> None:
        roles = zip(key, ("HASH", "RANGE"), strict=False)
        with self._explained("create", table):
            with suppress(self._client.exceptions.ResourceInUseException):  # An earlier attempt at this call made it.
                self._client.create_table(
                    TableName=table,
                    KeySchema=[{"AttributeName": name, "KeyType": role} for name, role in roles],
                    AttributeDefinitions=[{"AttributeName": name, "AttributeType": key[name]} for name in key],
                    BillingMode="PAY_PER_REQUEST",
                )
            self._await(table)

    def write(self, table: str, requests: list[bytes]) -> None:
        """Make these requests, each a put or a delete as JSON, and repeat those that DynamoDB leaves unprocessed."""
        fruitless = 0
        while True:
            body = b'{"RequestItems":{%b:[%b]}}' % (msgspec.json.encode(table), b",".join(requests))
            with self._explained("write to", table):
                reply = self._client.batch_write_item(RequestItems={table: []}, Body=body)
            if not (left := reply.get("UnprocessedItems", {}).get(table)):
                return
            fruitless = fruitless + 1 if len(left) == len(requests) else 0
            if fruitless >= _FRUITLESS_CALLS:
                raise TransientError(f"DynamoDB keeps leaving items for `{table}` unprocessed", _TOO_SLOW)
            time.sleep(min(_FIRST_PAUSE * 2**fruitless, _LONGEST_PAUSE) * random.uniform(0.5, 1))
            requests = [msgspec.json.encode(request) for request in left]

    def _await(self, table: str) -> None:
        self._client.get_waiter("table_exists").wait(TableName=table, WaiterConfig={"Delay": 1, "MaxAttempts": 600})

    @contextmanager
    def _explained(self, verb: str, table: str) -> Iterator[None]:
        """Put failures in our own words, since DynamoDB's can quote an item."""
        doing = f"{verb} the DynamoDB table `{table}`"
        try:
            yield
        except self._client.exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            if code in _THROTTLED:
                raise TransientError(f"cannot {doing}: it is still throttled after retries", _TOO_SLOW) from None
            failure = explain(error, doing, self._connection)
            if isinstance(failure, ConfigError):
                failure.remedy = f"Check the credentials and permissions of the connection `{self._connection}`."
            if code == "ValidationException":
                failure.remedy = "Check the table's name, and that columns have the types that its indexes expect."
            raise failure from None
        except Exception as error:
            raise explain(error, doing, self._connection) from None


def _set_body_aside(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    context["seamline_body"] = params.pop("Body")


def _restore_body(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    params["body"] = context["seamline_body"]
