"""Tables in any database that has an Airflow SQL hook."""

from collections.abc import Sequence

from pydantic import Field

from seamline.config.base import ConnectionName
from seamline.config.exports import Export
from seamline.destinations.base import Destination, DestinationSettings, Faults


class DatabaseSettings(DestinationSettings):
    database: ConnectionName
    """An Airflow connection to a database."""
    database_schema: str | None = Field(default=None, alias="schema")
    """The database schema that holds the tables. By default, the connection's own."""

    @property
    def address(self) -> str:
        return f"database {self.database}" + (f".{self.database_schema}" if self.database_schema else "")

    def table_faults(self, export: Export, table: str, columns: Sequence[str], key: Sequence[str]) -> Faults:
        if export.send == "changes" and not key:
            yield "send", f"changes are applied to a database by key, and `{table}` sends none. Add `key`."


DESTINATION = Destination(
    label="a database", settings=DatabaseSettings, sender="seamline.destinations.database.sender:DatabaseSender"
)
