"""What each person has bought: first and last order, order count, lifetime value and RFM scores."""

from collections.abc import Callable
from decimal import Decimal

import polars as pl
import pyarrow as pa

from seamline.context import counted
from seamline.errors import ConfigError
from seamline.profiles.records import INSTANT, PERSON, Source, Sources, pieces
from seamline.sql.layout import AMOUNT_TAGS, ORDER_DATE, order_columns, order_tables
from seamline.sql.opt_outs import YES

_EXACT = pl.Decimal(38, 6)
_MONEY = pl.Decimal(38, 2)


def order_history(sources: Sources, warn: Callable[[str], None]) -> pl.DataFrame:
    """A row for each person who has any transaction."""
    tables = sources.of(order_tables(sources.project))
    rates = {code.lower(): rate for code, rate in sources.project.customer_360.exchange_rates.items()}
    totals = pl.concat(
        _totals(_orders(source, piece)) for source in tables for piece in pieces(PERSON, source.table.rows)
    )
    if strays := int(totals.filter(pl.col(PERSON).is_null())["lines"].sum()):
        warn(f"customer_360 leaves out {counted(strays, 'transaction row')} of no known person")
    history = (
        _in_one_currency(totals.drop_nulls(PERSON), rates, warn)
        .lazy()
        .group_by(PERSON)
        .agg(
            first_order_datetime=pl.col("first").min(),
            last_order_datetime=pl.col("last").max(),
            order_count=pl.col("stands").sum().cast(pl.Int64),
            lifetime_value=pl.col("value").sum(),
            unpriced=pl.col("value").null_count(),
        )
        .with_columns(
            lifetime_value=pl.when(pl.col("unpriced") == 0)
            .then(pl.col("lifetime_value").round(2, "half_away_from_zero"))
            .cast(_MONEY)
        )
        .with_columns(
            rfm_recency=_fifth("last_order_datetime"),
            rfm_frequency=_fifth("order_count"),
            rfm_monetary=_fifth("lifetime_value"),
        )
    )
    return history.select(PERSON, *order_columns(sources.project)).collect()


def _totals(orders: pl.LazyFrame) -> pl.DataFrame:
    sums = pl.col("stands", "value", "lines").sum()
    by_currency = orders.group_by(PERSON, "currency")
    return by_currency.agg(sums, first=pl.col("placed").min(), last=pl.col("placed").max()).collect()


def _orders(source: Source, piece: pl.Expr) -> pl.LazyFrame:
    """A row for each order. Without an order id, each line is one."""
    amount, quantity = _amount(source), _number(source, "txn-item/item-quantity")
    is_cancelled = _flag(source, "txn-item/is-cancellation")
    is_negative = ((amount < 0) | (quantity < 0)).fill_null(False)
    is_return = _flag(source, "txn-item/is-return") | is_negative
    lines = (
        source.rows()
        .filter(piece)
        .select(
            PERSON,
            order=_first(source, "txn-item/order-id", source.word, pl.String()),
            currency=_first(source, "txn-item/currency", source.word, pl.String()),
            placed=pl.when(~is_return & ~is_cancelled).then(_date(source)),
            bought=~is_return & ~is_cancelled,
            reversed=is_cancelled & is_negative,
            # A cancelled line that is still positive is the purchase itself, marked: there is nothing to take back.
            value=pl.when(is_cancelled & ~is_negative).then(0).when(is_return).then(-amount.abs()).otherwise(amount),
        )
    )
    line_number = pl.when(pl.col("order").is_null()).then(pl.col("line"))
    orders = (
        lines.with_row_index("line")
        .group_by(PERSON, "order", line_number)
        .agg(
            pl.col("placed").min(),
            pl.col("bought", "reversed").any(),
            pl.col("value").sum(),
            pl.col("currency").max(),
            lines=pl.len(),
        )
    )
    stands = pl.col("bought") & ~(pl.col("reversed") & (pl.col("value") <= 0))
    return orders.select(PERSON, "currency", "lines", "value", stands=stands, placed=pl.when(stands).then("placed"))


def _in_one_currency(totals: pl.DataFrame, rates: dict[str, Decimal], warn: Callable[[str], None]) -> pl.DataFrame:
    """Amounts that cannot be converted become null: adding yen to dollars would be worse than not knowing."""
    used = totals["currency"].drop_nulls().value_counts().sort("count", "currency")["currency"]
    if not rates and len(used) <= 1:
        return totals
    rates = rates or {used[-1]: Decimal(1)}
    exact = pl.Decimal(38, 10)
    rate = pl.col("currency").replace_strict(list(rates), pl.Series(list(rates.values()), dtype=exact), default=None)
    totals = totals.with_columns(pl.col("value") * pl.when(pl.col("currency").is_null()).then(1).otherwise(rate))
    if people := totals.filter(pl.col("value").is_null())[PERSON].n_unique():
        warn(
            f"lifetime_value is NULL for {counted(people, 'buyer')} in a currency that has no rate. "
            "List each currency under `customer_360.exchange_rates`."
        )
    return totals


def _fifth(column: str) -> pl.Expr:
    """From 1 to 5 among buyers, 5 being best. Equal values share the score of the lowest of them."""
    value = pl.when(pl.col("order_count") > 0).then(pl.col(column).to_physical())
    return ((value.rank("min").cast(pl.Int64) - 1) * 5 // value.count() + 1).cast(pl.Int32)


def _amount(source: Source) -> pl.Expr:
    quantity = _number(source, "txn-item/item-quantity").fill_null(1).abs()
    amounts = [_number(source, tag) * quantity if "/unit-" in tag else _number(source, tag) for tag in AMOUNT_TAGS]
    return pl.coalesce(amounts).cast(_EXACT)


def _number(source: Source, tag: str) -> pl.Expr:
    def exact(column: str) -> pl.Expr:
        kind = source.type_of(column)
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            raise _wrong_type(source, column, tag, "a number, such as decimal(12,2)")
        return pl.col(column).cast(_EXACT, strict=False)

    return _first(source, tag, exact, _EXACT)


def _date(source: Source) -> pl.Expr:
    def instant(column: str) -> pl.Expr:
        if (when := source.instant(column)) is None:
            raise _wrong_type(source, column, ORDER_DATE, "a date or a datetime")
        return when

    return _first(source, ORDER_DATE, instant, INSTANT)


def _flag(source: Source, tag: str) -> pl.Expr:
    return _first(source, tag, source.word, pl.String()).is_in(YES).fill_null(False)


def _first(source: Source, tag: str, read: Callable[[str], pl.Expr], kind: pl.DataType) -> pl.Expr:
    return pl.coalesce([read(column) for column in source.columns(tag)] or [pl.lit(None, kind)])


def _wrong_type(source: Source, column: str, tag: str, wanted: str) -> ConfigError:
    cause = f"`{source.name}.{column}` is tagged {tag}, but its type is {source.type_of(column)}"
    return ConfigError(cause, f"Make it {wanted}.")
