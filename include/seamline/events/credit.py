"""Shares each conversion among the touches that led to it, by five models."""

from collections.abc import Iterator
from typing import Literal

import polars as pl

from seamline.config.events import MODELS, Events, snake_case
from seamline.events.channels import CAMPAIGN

MONEY = pl.Decimal(15, 4)
CREDIT = pl.Decimal(7, 6)
UNATTRIBUTED = "unattributed"
_ROWS_AT_ONCE = 250_000
_END_SHARE = 0.4
_GROUPED = r"^-?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})$"


def priced(conversions: pl.DataFrame) -> pl.DataFrame:
    """Each conversion once, with its revenue as `amount`. That is null for ambiguous text like `1,299`."""
    text = pl.col("revenue").str.replace_all(r"[\s\p{Sc}]", "")
    plain = pl.when(text.str.contains(_GROUPED)).then(text.str.replace_all(",", "")).otherwise(text)
    kinds = {name: snake_case(name) for name in conversions["conversion"].unique()}
    rows = conversions.with_columns(amount=plain.cast(MONEY, strict=False))
    # A reloaded receipt page, or a browser and a server that both report, send one order under several messageIds.
    order = pl.struct("visitor", pl.col("conversion").replace(kinds), "order_id")
    rows = rows.sort(pl.col("amount").is_null(), "timestamp", "messageId")
    return rows.filter(pl.col("order_id").is_null() | order.is_first_distinct())


def credits(conversions: pl.DataFrame, touches: pl.DataFrame, settings: Events) -> Iterator[pl.DataFrame]:
    """The rows of `attribution`. `touches` are all those of these visitors, in order of visitor and time."""
    spans = _with_spans(conversions, touches, settings)
    details = touches.select("anonymousId", "eventId", "channel", "network", *CAMPAIGN, touched_at="timestamp")
    # A robot can have thousands of both, so their pairs are made a few at a time.
    for some in spans.with_columns(batch=pl.col("touch_count").cum_sum() // _ROWS_AT_ONCE).partition_by("batch"):
        pairs = some.with_columns(position=pl.int_ranges(1, pl.col("touch_count").clip(1) + 1)).explode("position")
        pairs = pairs.with_columns(position=pl.when(pl.col("touch_count") > 0).then("position"))
        pairs = pairs.hstack(details.select(pl.all().gather(pairs["start"] + pairs["position"] - 1)))
        yield _with_credits(pairs, settings).with_columns(pl.col("eventId", "channel").fill_null(UNATTRIBUTED))


def _with_spans(conversions: pl.DataFrame, touches: pl.DataFrame, settings: Events) -> pl.DataFrame:
    """The conversions, each with the row at which its touches `start`, and their count."""
    times = touches.select("visitor", "timestamp", row=pl.int_range(pl.len()))
    rows = conversions.sort("visitor", "timestamp", "messageId")

    def nearest(moment: pl.Expr, strategy: Literal["forward", "backward"]) -> pl.Series:
        wanted = rows.select("visitor", timestamp=moment)
        return wanted.join_asof(times, on="timestamp", by="visitor", strategy=strategy, check_sortedness=False)["row"]

    start, last = nearest(pl.col("timestamp") - settings.window, "forward"), nearest(pl.col("timestamp"), "backward")
    return rows.select(
        *("conversion", "order_id", "currency", "userId", "person_id", "amount"),
        conversionId="messageId",
        converted_at="timestamp",
        start=start,
        touch_count=(last - start + 1).fill_null(0).clip(0),
    )


def _weights(settings: Events) -> dict[str, pl.Expr]:
    count, position = pl.col("touch_count").clip(1), pl.col("position").fill_null(1)
    is_first, is_last = position == 1, position == count
    # Measured from the last touch, whose weight is then 1 however old it is.
    age = (pl.col("touched_at").last().over("conversionId") - pl.col("touched_at")).dt.total_microseconds()
    return {
        "first_touch": is_first,
        "last_touch": is_last,
        "linear": position > 0,
        "position_based": pl.when(is_first | is_last).then(_END_SHARE).otherwise((1 - 2 * _END_SHARE) / (count - 2)),
        "time_decay": 0.5 ** (age.fill_null(0) / (settings.half_life.total_seconds() * 1e6)),
    }


def _with_credits(pairs: pl.DataFrame, settings: Events) -> pl.DataFrame:
    weights = pairs.with_columns(weight.cast(pl.Float64).alias(name) for name, weight in _weights(settings).items())
    running = weights.with_columns(pl.col(MODELS).cum_sum().over("conversionId"))
    running = running.with_columns(pl.col(MODELS) / pl.col(MODELS).last().over("conversionId"))
    units = pl.col("amount").to_physical().cast(pl.Int64)
    return running.with_columns(
        *(_part(pl.lit(10**CREDIT.scale), model, CREDIT).alias(f"{model}_credit") for model in MODELS),
        *(_part(units, model, MONEY).alias(f"{model}_revenue") for model in MODELS),
    )


def _part(units: pl.Expr, running_share: str, kind: pl.Decimal) -> pl.Expr:
    """A touch's part of a whole. Running totals are rounded rather than parts, so that the parts add up exactly."""
    total = (units * pl.col(running_share)).round().cast(pl.Int64)
    part = total - pl.when(pl.col("position") > 1).then(total.shift()).otherwise(0)
    return (part.cast(pl.Decimal(38, kind.scale)) / pl.lit(10**kind.scale)).cast(kind)
