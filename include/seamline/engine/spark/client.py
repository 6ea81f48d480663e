"""The Spark Connect client, which talks to the embedded engine and to clusters alike."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql.connect import functions
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.logging import logger
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

__all__ = ["DataFrame", "DefaultChannelBuilder", "PySparkException", "SparkSession", "functions"]

# It logs each failure with the server's message, which quotes rows. It is off, but Airflow's logging switches it on.
logger.addFilter(lambda _: False)


def arrow_schema(schema: StructType) -> pa.Schema:
    return to_arrow_schema(schema.toNullable(), timezone="UTC")


def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema).toNullable()


def quoted(column: str) -> str:
    return "`" + column.replace("`", "``") + "`"


def stream(frame: DataFrame) -> Iterator[pa.Table]:
    """The rows in order, a batch at a time. The public ways to get Arrow out of a DataFrame all collect it first."""
    client, schema = frame.sparkSession.client, arrow_schema(frame.schema)
    for rows in client.to_table_as_iterator(frame._plan.to_proto(client), {}):
        if isinstance(rows, pa.Table):
            yield rows.rename_columns(schema.names).cast(schema)
