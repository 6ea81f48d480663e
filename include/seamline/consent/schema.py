"""The columns of `consent_statements`. Those that start with `_` are for resolving them."""

from typing import Any

import polars as pl

from seamline.consent.words import NEGATIVE
from seamline.tagged_rows import INSTANT

TEXTS = pl.List(pl.String)
SEVERAL = "\n"
"""Separates the addresses or the keys of a row that has several."""
_TYPES: dict[str, Any] = {
    "person_ids": TEXTS,
    "email": pl.String,
    "phone": pl.String,
    "channel": pl.String,
    "brand": pl.String,
    "said": pl.String,
    "said_at": INSTANT,  # For a repeat, when it was first said. Null is before any time.
    "source": pl.String,
    "record_key": pl.String,
    "source_column": pl.String,
    "day": pl.Date,
    "file": pl.String,
    "row": pl.Int64,
    "_keys": pl.String,  # Foreign keys, each as its namespace, a space and its value.
    "_country": pl.String,  # Null only if its table gives no countries.
    "_series": pl.String,  # The source's name today, if it has been renamed.
    "_origin": pl.Int64,  # The delivery, or the reading of a table that has no deliveries.
    "_own_time": INSTANT,
    "_time": INSTANT,  # The own time if it can be believed, or else the day's.
    "_renews": pl.Boolean,  # Whether it is a new statement even if its record said the same before.
    "_is_of_any_age": pl.Boolean,  # If it is the first that its record said, `_time` is only the latest it can be.
    "_is_blanked": pl.Boolean,  # Its record has since come with that cell empty.
    "_about_address": pl.Boolean,  # Its table holds nothing but consent, so it is about whoever has the address.
    "_is_rejected": pl.Boolean,
    "_is_current": pl.Boolean,  # In a table that has no deliveries, whether the last reading still had it.
    "_is_inherited": pl.Boolean,  # It loaded under version 0.1.0, where no yes lifted another record's no.
    "_counts": pl.Boolean,
    "_covered": TEXTS,  # For a no, every record and address that its people have had since.
}
STORED = pl.Schema(_TYPES)
NO_STATEMENTS = STORED.to_frame()
NO_BLANKS = NO_STATEMENTS.select("_series", "source_column", "channel", "brand", "record_key")
"""The columns that name a record's empty opt-in cell."""
ID = "_id"
"""The column that tells statements apart while they are resolved."""
IS_NEGATIVE = pl.col("said").is_in(NEGATIVE)
IS_REFUSAL = IS_NEGATIVE & (pl.col("said") != "bounced")
IDENTIFIERS = pl.concat_str(pl.col("email", "phone", "_keys").fill_null("").str.to_lowercase(), separator="\t")
SUBJECT = pl.coalesce("record_key", IDENTIFIERS)
SERIES = pl.struct("_series", "source_column", "channel", "brand", subject=SUBJECT).hash()
"""Equal for all that one column of one record has said about a channel and a brand."""


def as_stored(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with the columns of STORED. Flags that it lacks are false, and other columns null."""
    absent = {name: pl.lit(False if kind == pl.Boolean else None) for name, kind in STORED.items() if name not in frame}
    return frame.with_columns(**absent).select(pl.col(name).cast(kind) for name, kind in STORED.items())


def with_id(frame: pl.DataFrame) -> pl.DataFrame:
    identity = pl.struct("source", "record_key", "source_column", "channel", "brand", "_origin", "row", "said")
    whole = pl.struct(identity, "file", "email", "phone", "_keys", "_own_time")
    # Two 64-bit hashes, since a collision would give a statement to a stranger.
    return frame.with_columns((whole.hash(1).cast(pl.UInt128) * (1 << 64) + whole.hash(2).cast(pl.UInt128)).alias(ID))
