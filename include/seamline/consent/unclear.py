"""Reports what could not be understood in a table's statements: whose they are, their brands, words and times."""

from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa

from seamline.config.consent_columns import brands, listed_columns
from seamline.config.project import namespaces
from seamline.consent.reading import StatementReader
from seamline.consent.schema import IDENTIFIERS, IS_NEGATIVE
from seamline.context import counted
from seamline.engine import Rows
from seamline.errors import ConfigError
from seamline.tagged_rows import TaggedReader


def check_statements(tagged: TaggedReader, reader: StatementReader, new: Rows, warn: Callable[[str], None]) -> None:
    """Stop if a table's refusals name nobody, and warn of the rest."""
    table = reader.table
    if not new.size:
        return
    if not table.tagged.is_stitched and not namespaces(table.tagged):
        found = new.totals(refusals=IS_NEGATIVE, named=IDENTIFIERS.str.strip_chars() != "")
        if found["refusals"] and not found["named"]:
            raise ConfigError(
                f"`{table.name}` has opt-outs, but nothing says whose they are",
                "Tag the column that holds the address as `email` or `phone`, or a customer's id as `fk-NAME`.",
            )
    if table.columns("brand", "") and (count := new.filter(~pl.col("brand").is_in(brands(tagged.project))).count()):
        warn(
            f"`{table.name}`: the brand of {counted(count, 'statement')} is not in `consent.brands`, "
            "so each no counts for all brands and each yes for none"
        )
    for warning in (*_unknown_words(tagged, reader), *_unreadable_times(tagged, reader)):
        warn(f"`{table.name}`: {warning}")


def _unknown_words(tagged: TaggedReader, reader: StatementReader) -> Iterator[str]:
    table = reader.table
    texts = {each.name: each for each in reader.words if pa.types.is_string(table.type_of(each.name))}
    for name, rows in _counts(tagged, table.name, {name: reader.is_unknown(each) for name, each in texts.items()}):
        if not table.tagged.is_stitched and name in listed_columns(tagged.project, table.name):
            yield (
                f"`{name}` is neither an address nor a hash in {rows}, which opt out nobody. "
                "A whole domain cannot be listed: leave it out in the export's query"
            )
        else:
            yield (
                f"`{name}` is neither yes nor no in {rows}, which opt out of {texts[name].channel}. "
                f'List its words with `seamline sql "SELECT DISTINCT {name} FROM {table.name}"`, and say what they '
                "mean under its `means` or `consent.words`. If they are dates, give it the type `date` or `datetime`"
            )


def _unreadable_times(tagged: TaggedReader, reader: StatementReader) -> Iterator[str]:
    table = reader.table
    untyped = (name for name in table.columns("consent-dt") if not pa.types.is_temporal(table.type_of(name)))
    for name, rows in _counts(tagged, table.name, {name: reader.is_unreadable(name) for name in untyped}):
        yield (
            f"`{name}` is not an ISO 8601 time in {rows}, so a yes there lifts no other record's no. "
            "Give it the type `datetime`, and a `format` if it needs one"
        )


def _counts(tagged: TaggedReader, table: str, tests: dict[str, pl.Expr]) -> list[tuple[str, str]]:
    """Each column whose test holds for some of the table's rows, with their number in words."""
    if not tests:
        return []
    totals = tagged.engine.read(tagged.snapshot[table], list(tests)).totals(**tests)
    return [(name, counted(count, "row")) for name, count in totals.items() if count]
