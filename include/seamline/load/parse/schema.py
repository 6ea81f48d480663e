"""The Arrow types of a feed's columns."""

import pyarrow as pa

from seamline.config.columns import Column
from seamline.config.event_tables import CAMPAIGN_FIELDS
from seamline.config.feeds import Feed
from seamline.lake.history import PROVENANCE

INSTANT = pa.timestamp("us", "UTC")
TEXT_MAP = pa.map_(pa.string(), pa.string())
CONTEXT = pa.struct(
    {
        **dict.fromkeys(("ip", "locale", "userAgent"), pa.string()),
        "library": pa.struct(dict.fromkeys(("name", "version"), pa.string())),
        "page": pa.struct(dict.fromkeys(("path", "referrer", "search", "title", "url"), pa.string())),
        "campaign": pa.struct(dict.fromkeys(CAMPAIGN_FIELDS, pa.string())),
        "other": TEXT_MAP,
    }
)
"""An event's `context`. `other` comes last, since it takes whatever the fields before it leave."""
_TYPES = {
    "string": pa.string(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": INSTANT,
    "map": TEXT_MAP,
    "context": CONTEXT,
}


def arrow_type(column: Column) -> pa.DataType:
    return pa.decimal128(*column.digits) if column.kind == "decimal" else _TYPES[column.kind]


def history_schema(feed: Feed) -> pa.Schema:
    """The feed's own columns, then where each row came from."""
    return pa.schema([*((name, arrow_type(column)) for name, column in feed.columns.items()), *PROVENANCE])
