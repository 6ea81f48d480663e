"""Prints a query's rows as they arrive."""

import json
import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import polars as pl
import pyarrow as pa
from rich.cells import cell_len

from seamline.context import Context, counted
from seamline.destinations.cells import as_text, flatten, guard_formulas, without_binary
from seamline_cli.common import note, printable

_ROWS_MEASURED = 1000


def _table(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[str]:
    rows = (row for frame in _frames(schema, tables) for row in _as_text(frame).fill_null("NULL").iter_rows())
    cells = ([printable(cell) for cell in row] for row in chain([schema.names], rows))
    header, *measured = (row for _, row in zip(range(_ROWS_MEASURED), cells, strict=False))
    widths = [max(map(cell_len, column)) for column in zip(header, *measured, strict=True)]
    numeric = [pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in schema.types]
    for row in chain([header, ["-" * width for width in widths]], measured, cells):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True))
        yield "  ".join(padded).rstrip() + "\n"


def _csv(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[str]:
    guarded = 0
    for number, frame in enumerate(_frames(schema, tables)):
        if not number:
            header, guarded = guard_formulas(pl.DataFrame([frame.columns], orient="row"))
            yield header.write_csv(include_header=False)
        safe, count = guard_formulas(frame)
        guarded += count
        yield _as_text(safe).write_csv(include_header=False)
    if guarded:
        note(f"Put ' before {counted(guarded, 'cell')} that a spreadsheet would run. --format jsonl changes nothing.")


def _jsonl(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[str]:
    for frame in _frames(schema, tables):
        members = (
            pl.lit(f"{json.dumps(column.name, ensure_ascii=False)}:") + pl.lit(_json(column)) for column in frame
        )
        yield pl.select(("{" + pl.concat_str(members, separator=",") + "}\n").str.join()).item()


def _frames(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pl.DataFrame]:
    """At least one frame, with names that differ even where the query's do not."""
    names: list[str] = []
    for name in schema.names:
        numbered = (f"{name}_{number}" for number in range(2, len(schema) + 2))
        names.append(next(choice for choice in chain([name], numbered) if choice not in names))
    for rows in chain(tables, [schema.empty_table()]):
        yield without_binary(pl.DataFrame(rows.rename_columns(names)))


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_text(column) for column in flatten(frame)])


def _text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime) and not column.dtype.time_zone:
        return as_text(column).str.strip_suffix("Z")
    return column.dt.to_string("iso") if isinstance(column.dtype, pl.Duration) else as_text(column)


def _json(column: pl.Series) -> pl.Series:
    if column.dtype.is_decimal():
        return _text(column).fill_null("null")
    member = (_text(column) if column.dtype.is_temporal() else column).to_frame("v").to_struct().struct.json_encode()
    return member.str.strip_prefix('{"v":').str.strip_suffix("}")


def print_rows(schema: pa.Schema, tables: Iterable[pa.Table], form: str) -> None:
    """Print them as a `table`, as `csv` or as `jsonl`."""
    sys.stdout.writelines({"table": _table, "csv": _csv, "jsonl": _jsonl}[form](schema, tables))


def print_consent(context: Context, people: Collection[str]) -> None:
    """Print whether these people may be contacted, and what they have said."""
    from seamline.consent.report import answers_of, statements_of

    for heading, rows in (("Consent", answers_of), ("Statements", statements_of)):
        if len(frame := rows(context, people)):
            print(f"\n{heading}")
            print_frame(frame)


def print_frame(frame: pl.DataFrame, form: str = "table") -> None:
    rows = frame.to_arrow()
    print_rows(rows.schema, [rows], form)
