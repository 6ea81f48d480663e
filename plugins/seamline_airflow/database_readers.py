"""Streams rows from PostgreSQL and Snowflake as typed batches, over a SQL hook's own connection."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from seamline.connections import RowQuery
from seamline.deadline import Deadline
from seamline.errors import ConfigError, DataError, SeamlineError, TransientError

_FIRST_BATCH_ROWS, _MOST_BATCH_ROWS = 200, 20_000
_BATCH_BYTES = 4 << 20
_INSTANT, _LOCAL_TIME = pa.timestamp("us", "UTC"), pa.timestamp("us")


class _Column(NamedTuple):
    name: str
    type: pa.DataType
    sql: str = "{0}"
    """What to select, given the column."""
    is_number: bool = False


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class _Reader(ABC):
    def __init__(self, connection: Any, deadline: Deadline) -> None:
        self._connection, self._deadline = connection, deadline
        self._description: Sequence[Any] = ()

    def columns(self, selection: RowQuery) -> dict[str, bool]:
        with self._explained(), closing(self._execute(f"SELECT * FROM {self._relation(selection)} LIMIT 0")) as cursor:
            self._description = cursor.description
        columns = [self._column(each, selection) for each in self._description]
        if len({column.name for column in columns}) < len(columns):
            raise ConfigError("the query has two columns of one name", "Give each its own with AS.")
        return {column.name: column.is_number or pa.types.is_temporal(column.type) for column in columns}

    def rows(self, selection: RowQuery) -> Generator[pa.RecordBatch, None, None]:
        columns = [self._column(each, selection) for each in self._description]
        schema = pa.schema([(column.name, column.type) for column in columns])
        with self._explained(), closing(self._execute(*self._statement(selection, columns))) as cursor:
            yield pa.RecordBatch.from_pylist([], schema)
            size = _FIRST_BATCH_ROWS
            while rows := self._fetch(cursor, size):
                arrays = map(_array, zip(*rows, strict=True), schema.types)
                batch = pa.record_batch(list(arrays), schema=schema)
                size = min(_MOST_BATCH_ROWS, _BATCH_BYTES * len(rows) // (batch.nbytes + 1) + 1)
                yield batch

    def _statement(self, selection: RowQuery, columns: Sequence[_Column]) -> tuple[str, list[Any] | None]:
        listed = ", ".join(column.sql.format(f"pulled.{_quoted(column.name)}") for column in columns)
        select, order = f"SELECT {listed} FROM {self._relation(selection)}", ""
        if selection.first:
            order = (
                f" ORDER BY pulled.{_quoted(selection.first[0])} {'DESC NULLS LAST' if selection.first[1] else 'ASC'}"
            )
        if not selection.since:
            return select + order, None
        # A row with no watermark, such as one that was never updated, can only be found by always reading it.
        mark = f"pulled.{_quoted(selection.since[0])}"
        around = (f"{select} WHERE {mark} >= ", f" OR {mark} IS NULL{order}")
        return "%s".join(text.replace("%", "%%") for text in around), [selection.since[1]]

    def _relation(self, selection: RowQuery) -> str:
        names = (_quoted(self._stored(name)) for name in (selection.schema, selection.table) if name)
        # The line end closes a comment at the query's end.
        return f"({selection.query}\n) AS pulled" if selection.query else f"{'.'.join(names)} AS pulled"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """A database's own message may quote a row, so only its kind and code are passed on."""
        try:
            yield
        except SeamlineError:
            raise
        except Exception as error:
            kinds = {kind.__name__ for kind in type(error).__mro__}
            detail = " ".join(filter(None, (type(error).__name__, getattr(error, "sqlstate", None))))
            if kinds & {"DataError", "ArrowException", "OverflowError"}:
                failure: SeamlineError = DataError(
                    f"a value cannot be read ({detail})", "Cast or leave it out in a `query`."
                )
            elif kinds & {"OperationalError", "InterfaceError"}:
                failure = TransientError(f"the database failed ({detail})", "Run again.")
            else:
                remedy = "Check `schema` and `table`, or try the `query` by hand, and that the login may read them."
                failure = ConfigError(f"the database refused the query ({detail})", remedy)
        else:
            return
        self._deadline.left()
        raise failure from None

    def _stored(self, name: str) -> str:
        return name

    def _fetch(self, cursor: Any, size: int) -> Sequence[Sequence[Any]]:
        self._deadline.left()
        rows: Sequence[Sequence[Any]] = cursor.fetchmany(size)
        return rows

    @abstractmethod
    def _execute(self, sql: str, parameters: list[Any] | None = None) -> Any:
        """A cursor that holds only the rows that it is asked for."""

    @abstractmethod
    def _column(self, described: Any, selection: RowQuery) -> _Column: ...


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    return pa.array(values, pa.string()).cast(kind) if pa.types.is_decimal(kind) else pa.array(values, kind)


class PostgresReader(_Reader):
    _PLAIN = {  # noqa: RUF012
        "bool": pa.bool_(),
        "int2": pa.int64(),
        "int4": pa.int64(),
        "int8": pa.int64(),
        "float4": pa.float32(),
        "float8": pa.float64(),
        "bytea": pa.binary(),
    }
    _TIMES = {"date": pa.date32(), "timestamp": _LOCAL_TIME, "timestamptz": _INSTANT}  # noqa: RUF012
    # Infinities become dates one day inside the calendar's ends, so that no time zone pushes them out of it.
    _FINITE = "CASE {0} WHEN 'infinity' THEN '9999-12-30' WHEN '-infinity' THEN '0001-01-02' ELSE {0} END"

    def _execute(self, sql: str, parameters: list[Any] | None = None) -> Any:
        self._connection.execute("SET TRANSACTION READ ONLY")
        # By default a cursor is planned for its first rows, not for all of them.
        self._connection.execute("SET LOCAL cursor_tuple_fraction = 1")
        self._limit_time()
        with ExitStack() as on_failure:
            cursor = on_failure.enter_context(self._connection.cursor("seamline", binary=True))
            cursor.execute(sql, parameters)
            on_failure.pop_all()
        return cursor

    def _fetch(self, cursor: Any, size: int) -> Sequence[Sequence[Any]]:
        self._limit_time()
        return super()._fetch(cursor, size)

    def _limit_time(self) -> None:
        milliseconds = str(math.ceil(self._deadline.left() * 1000))
        self._connection.execute("SELECT set_config('statement_timeout', %s, true)", [milliseconds])

    def _column(self, described: Any, selection: RowQuery) -> _Column:
        name, known = described.name, self._connection.adapters.types.get(described.type_code)
        kind = known.name if known else ""
        if known and described.type_code == known.array_oid:
            return _Column(name, pa.string(), "to_json({0})::text")
        if kind in self._PLAIN:
            return _Column(name, self._PLAIN[kind], is_number=kind.startswith("int"))
        if kind in self._TIMES:
            return _Column(name, self._TIMES[kind], self._FINITE)
        if kind != "numeric":
            return _Column(name, pa.string(), "{0}::text")
        if described.precision and 0 <= described.scale <= described.precision <= 38:
            return _Column(name, pa.decimal128(described.precision, described.scale), "NULLIF({0}, 'NaN')::text", True)
        # With no stated size only text is exact. A fourth place shows that 1.250 is no thousand.
        return _Column(name, pa.string(), "({0} + 0.0000)::text" if name in selection.fractions else "{0}::text", True)


class SnowflakeReader(_Reader):
    _TYPES = {  # noqa: RUF012
        "REAL": pa.float64(),
        "TEXT": pa.string(),
        "DATE": pa.date32(),
        "TIMESTAMP_NTZ": _LOCAL_TIME,
        "TIMESTAMP_LTZ": _INSTANT,
        "TIMESTAMP_TZ": _INSTANT,
        "BINARY": pa.binary(),
        "BOOLEAN": pa.bool_(),
        # The connector hands these over as JSON.
        **dict.fromkeys(("VARIANT", "OBJECT", "ARRAY", "GEOGRAPHY", "GEOMETRY"), pa.string()),
    }

    def _stored(self, name: str) -> str:
        """A name in lower case is taken as it would be without quotes."""
        return name.upper() if re.fullmatch(r"[a-z_][a-z0-9_$]*", name) else name

    def _execute(self, sql: str, parameters: list[Any] | None = None) -> Any:
        return self._connection.cursor().execute(sql, parameters, timeout=math.ceil(self._deadline.left()))

    def _column(self, described: Any, selection: RowQuery) -> _Column:
        from snowflake.connector.constants import FIELD_ID_TO_NAME

        kind = FIELD_ID_TO_NAME[described.type_code]
        if kind == "FIXED":
            return _Column(described.name, pa.decimal128(38, described.scale), "CAST({0} AS VARCHAR)", True)
        if kind in self._TYPES:
            return _Column(described.name, self._TYPES[kind])
        return _Column(described.name, pa.string(), "CAST({0} AS VARCHAR)")


READERS: dict[tuple[str, str], type[_Reader]] = {
    ("postgresql", "psycopg"): PostgresReader,
    ("snowflake", "snowflake"): SnowflakeReader,
}
"""By SQLAlchemy's names for the dialect and the driver."""
