"""The close calls of a clustering, ranked by how much a steward's decision on each would matter."""

import polars as pl

from seamline.kernels.compiled import Array
from seamline.stitch.cluster.reasons import Clustering, in_words
from seamline.stitch.records import RecordLayout

_DECIMALS = 4


def confidence_and_reason(clustering: Clustering, layout: RecordLayout) -> pl.DataFrame:
    """Each row's `confidence` and `reason`, as they are published."""
    confidence = pl.Series(clustering.confidence).cast(pl.Float64).round(_DECIMALS)
    return pl.DataFrame({"confidence": confidence, "reason": in_words(clustering.reasons, layout)})


def possible_matches(clustering: Clustering, layout: RecordLayout, records: pl.DataFrame) -> pl.DataFrame:
    """Each close call, in rank order, with the columns that `records` has for its `row` and for its `other_row`.

    Its `priority` is the chance that the call is wrong, times the records that the other decision would move.
    """
    close, probability = clustering.close, pl.col("probability").cast(pl.Float64).round(_DECIMALS)
    wrong = pl.when("joined").then(1 - probability).otherwise(probability)
    priority = (wrong * pl.min_horizontal("records", "other_records")).round(_DECIMALS)
    reasons = in_words(close["reason"], layout)
    calls = ranked(close.select("row", "other_row", probability, reasons, "joined", priority=priority))
    others = records[calls["other_row"]].select(pl.all().name.prefix("other_"))
    return records[calls["row"]].hstack(others).hstack(calls)


def ranked(matches: pl.DataFrame) -> pl.DataFrame:
    return matches.sort("priority", "row", "other_row", descending=[True, False, False])


def with_rows_mapped(pairs: pl.DataFrame, rows: Array) -> pl.DataFrame:
    """The pairs with each `row` and `other_row` looked up in `rows`."""
    return pairs.with_columns(pl.Series(end, rows[pairs[end].to_numpy()], pl.Int32) for end in ("row", "other_row"))
