"""What each person has bought: first and last order, order count, lifetime value and RFM scores."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal

import polars as pl
import pyarrow as pa

from seamline.config.flags import YES
from seamline.config.project import Project
from seamline.config.tagged_tables import tables_with
from seamline.context import counted
from seamline.engine import Rows
from seamline.errors import ConfigError
from seamline.profiles.schema import AMOUNT_TAGS, ORDER_DATE, order_columns, order_tables
from seamline.tagged_rows import INSTANT, PERSON, TaggedReader, TaggedSchema

_EXACT = pl.Decimal(38, 6)
_MONEY = pl.Decimal(38, 2)
_SCORES = {"rfm_recency": "last_order_datetime", "rfm_frequency": "order_count", "rfm_monetary": "lifetime_value"}


def order_history(sources: TaggedReader, warn: Callable[[str], None]) -> Rows:
    """A row for each person who has any transaction."""
    engine, by_person = sources.engine, pl.col(PERSON)
    tables = sources.of(order_tables(sources.project))
    lines = [sources.rows(source).filter(by_person.is_not_null()).select(PERSON, **_line(source)) for source in tables]
    buyers = Rows.chain([sources.rows(source).select(PERSON) for source in tables])
    if strays := buyers.filter(by_person.is_null()).count():
        warn(f"customer_360 leaves out {counted(strays, 'transaction row')} of no known person")
    totals = engine.group([(each, by_person) for each in lines], _totals).keep()
    history = engine.group([(_in_one_currency(totals, sources.project), by_person)], _history).keep()
    columns = order_columns(sources.project)
    scored = {score: _measure(column) for score, column in _SCORES.items() if score in columns}
    counts = history.totals(unpriced=pl.col("unpriced") > 0, **{n: value.is_not_null() for n, value in scored.items()})
    if people := counts.pop("unpriced"):
        warn(
            f"lifetime_value is NULL for {counted(people, 'buyer')} in a currency that has no rate. "
            "List each currency under `customer_360.exchange_rates`."
        )
    return history.with_columns(**_fifths(history, scored, counts)).select(PERSON, *columns)


def _line(source: TaggedSchema) -> dict[str, pl.Expr]:
    amount, quantity = _amount(source), _number(source, "txn-item/item-quantity")
    is_cancelled = _flag(source, "txn-item/is-cancellation")
    is_negative = ((amount < 0) | (quantity < 0)).fill_null(False)
    is_return = _flag(source, "txn-item/is-return") | is_negative
    return {
        "order": _first(source, "txn-item/order-id", source.word, pl.String()),
        "currency": _first(source, "txn-item/currency", source.word, pl.String()),
        "placed": pl.when(~is_return & ~is_cancelled).then(_date(source)),
        "bought": ~is_return & ~is_cancelled,
        "reversed": is_cancelled & is_negative,
        # A cancelled line that is still positive is the purchase itself, marked: there is nothing to take back.
        "value": pl.when(is_cancelled & ~is_negative).then(0).when(is_return).then(-amount.abs()).otherwise(amount),
    }


def _totals(*tables: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """For each table's lines, a row for each person and currency."""
    for lines in tables:
        by_currency = _orders(lines.lazy()).group_by(PERSON, "currency")
        yield by_currency.agg(pl.sum("stands", "value"), first=pl.min("placed"), last=pl.max("placed")).collect()


def _orders(lines: pl.LazyFrame) -> pl.LazyFrame:
    """A row for each order. Without an order id, each line is one."""
    line_number = pl.when(pl.col("order").is_null()).then(pl.col("line"))
    orders = (
        lines.with_row_index("line")
        .group_by(PERSON, "order", line_number)
        .agg(pl.min("placed"), pl.col("bought", "reversed").any(), pl.sum("value"), pl.max("currency"))
    )
    stands = pl.col("bought") & ~(pl.col("reversed") & (pl.col("value") <= 0))
    return orders.select(PERSON, "currency", "value", stands=stands, placed=pl.when(stands).then("placed"))


def _in_one_currency(totals: Rows, project: Project) -> Rows:
    """Amounts that cannot be converted become null: adding yen to dollars would be worse than not knowing."""
    rates = {code.lower(): rate for code, rate in project.customer_360.exchange_rates.items()}
    if not rates and tables_with(project, "txn-item/currency"):
        counts = totals.map(lambda frame: frame["currency"].drop_nulls().value_counts()).collect()
        used = counts.group_by("currency").sum().sort("count", "currency")["currency"]
        rates = {used[-1]: Decimal(1)} if len(used) > 1 else {}
    if not rates:
        return totals
    exact = pl.Decimal(38, 10)
    rate = pl.col("currency").replace_strict(list(rates), pl.Series(list(rates.values()), dtype=exact), default=None)
    return totals.with_columns(pl.col("value") * pl.when(pl.col("currency").is_null()).then(1).otherwise(rate))


def _history(totals: pl.DataFrame) -> Iterator[pl.DataFrame]:
    history = totals.group_by(PERSON).agg(
        first_order_datetime=pl.col("first").min(),
        last_order_datetime=pl.col("last").max(),
        order_count=pl.col("stands").sum().cast(pl.Int64),
        lifetime_value=pl.col("value").sum(),
        unpriced=pl.col("value").null_count(),
    )
    rounded = pl.col("lifetime_value").round(2, "half_away_from_zero")
    yield history.with_columns(lifetime_value=pl.when(pl.col("unpriced") == 0).then(rounded).cast(_MONEY))


def _measure(column: str) -> pl.Expr:
    return pl.when(pl.col("order_count") > 0).then(pl.col(column).to_physical().cast(pl.Int128))


def _fifths(history: Rows, measures: dict[str, pl.Expr], counts: dict[str, int]) -> dict[str, pl.Expr]:
    """From 1 to 5 among buyers, 5 being best. Equal values share the score of the lowest of them."""
    listed = [history.select(value=value).map(pl.DataFrame.drop_nulls) for value in measures.values()]
    ranked = Rows.chain([history.engine.sort(values, ["value"]) for values in listed]).keep()
    scores, start = {}, 0
    for name, value in measures.items():
        ends = [start + math.ceil(counts[name] * fifth / 5) for fifth in range(1, 5) if counts[name]]
        cuts = [pl.lit(frame.item(), pl.Int128) for end in ends for frame in ranked.piece(end - 1, end)]
        score = pl.sum_horizontal(pl.lit(1), *(value > cut for cut in cuts))
        scores[name], start = pl.when(value.is_not_null()).then(score).cast(pl.Int32), start + counts[name]
    return scores


def _amount(source: TaggedSchema) -> pl.Expr:
    quantity = _number(source, "txn-item/item-quantity").fill_null(1).abs()
    amounts = [_number(source, tag) * quantity if "/unit-" in tag else _number(source, tag) for tag in AMOUNT_TAGS]
    return pl.coalesce(amounts).cast(_EXACT)


def _number(source: TaggedSchema, tag: str) -> pl.Expr:
    def exact(column: str) -> pl.Expr:
        kind = source.type_of(column)
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            raise _wrong_type(source, column, tag, "a number, such as decimal(12,2)")
        return pl.col(column).cast(_EXACT, strict=False)

    return _first(source, tag, exact, _EXACT)


def _date(source: TaggedSchema) -> pl.Expr:
    def instant(column: str) -> pl.Expr:
        if (when := source.instant(column)) is None:
            raise _wrong_type(source, column, ORDER_DATE, "a date or a datetime")
        return when

    return _first(source, ORDER_DATE, instant, INSTANT)


def _flag(source: TaggedSchema, tag: str) -> pl.Expr:
    return _first(source, tag, source.word, pl.String()).is_in(YES).fill_null(False)


def _first(source: TaggedSchema, tag: str, read: Callable[[str], pl.Expr], kind: pl.DataType) -> pl.Expr:
    return pl.coalesce([read(column) for column in source.columns(tag)] or [pl.lit(None, kind)])


def _wrong_type(source: TaggedSchema, column: str, tag: str, wanted: str) -> ConfigError:
    cause = f"`{source.name}.{column}` is tagged {tag}, but its type is {source.type_of(column)}"
    return ConfigError(cause, f"Make it {wanted}.")
