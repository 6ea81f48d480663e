"""Answers about the lake's tables themselves."""

import pyarrow as pa

from seamline.sql.query import Query
from seamline.sql.session import Result, Session
from seamline.sql.snapshot import Snapshot


def show_tables(snapshot: Snapshot) -> Result:
    tables = (snapshot[name] for name in sorted(snapshot.lineage.names.values()))
    schema = pa.schema([("table", pa.string()), ("rows", pa.int64())])
    listed = [{"table": table.name, "rows": table.rows} for table in tables if table.exists]
    return Result(schema, [pa.Table.from_pylist(listed, schema)])


def describe(session: Session, table: str) -> Result:
    from pyspark.sql.pandas.types import from_arrow_type

    schema = session.run(Query(f"SELECT * FROM {table}")).schema
    listed = pa.table({"column": schema.names, "type": [from_arrow_type(kind).simpleString() for kind in schema.types]})
    return Result(listed.schema, [listed])
