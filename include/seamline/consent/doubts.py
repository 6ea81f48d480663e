"""Which rejected rows may hold an opt-out. The customer 360 honours them, and folding history keeps them."""

import polars as pl

from seamline.config.feeds import Feed
from seamline.config.flags import NO, YES
from seamline.config.tagged_tables import tables_with, tagged_columns
from seamline.config.tags import consent_tags
from seamline.sql.lineage import Lineage


def feeds_behind(lineage: Lineage, table: str) -> list[str]:
    """The feeds whose rejected rows are missing from this table."""
    return sorted({table, *lineage.upstream(table)} & lineage.project.feeds.keys())


def may_opt_out(lineage: Lineage, feed: str, channel: str) -> pl.Expr:
    """A filter of the feed's rejected rows, for those that may hold an opt-out from the channel."""
    tags = consent_tags(channel)
    stating = {
        each.name: each for each in tables_with(lineage.project, *tags) if feed in feeds_behind(lineage, each.name)
    }
    if feed in stating:
        return _may_say_no(lineage.project.feeds[feed], *tags)
    if stating.keys() & lineage.files.keys():
        return pl.lit(True)  # Only the query knows what the columns mean, and it never sees the row.
    traits = (trait for table in stating.values() for tag in tags for trait in tagged_columns(table, tag))
    return pl.any_horizontal(pl.lit(False), *map(_mentions, traits))


def _mentions(trait: str) -> pl.Expr:
    """Whether a rejected event names a trait. It may spell `email_opt_out` as `emailOptOut`, or nest it."""
    return pl.col("text").str.contains("(?i)" + r"(?:[\W_]*|\W*\{.*\W)".join(trait.split("_")))


def _may_say_no(feed: Feed, opted_in: str, opted_out: str) -> pl.Expr:
    """Whether a row of a feed that has consent columns does anything but plainly allow contact."""
    is_split = pl.col("column").is_not_null()
    as_json = pl.when(is_split).then(pl.col("lines").list.first().struct.field("cells").list.first())
    cells = as_json.str.json_decode(pl.Struct(dict.fromkeys(feed.columns, pl.String)))
    doubts = [~is_split]
    for name, column in feed.columns.items():
        word = cells.struct.field(name).str.strip_chars().str.to_lowercase().replace("", None)
        if opted_out in column.tag:
            doubts.append(~word.is_in(NO))
        if opted_in in column.tag and column.kind not in ("date", "datetime"):
            doubts.append(~word.is_in(YES))
        if {opted_in, opted_out} & set(column.tag):
            doubts.append((pl.col("column") == name) & word.is_null() & (pl.col("reason") != "is empty"))  # Not text.
    return pl.any_horizontal(doubts)
