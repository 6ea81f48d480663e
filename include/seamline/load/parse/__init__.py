"""The parse stage: landed files become typed history and rejects."""

from seamline.load.parse.arrivals import parse_arrivals
from seamline.load.parse.schema import history_schema
from seamline.load.parse.verdict import warnings_of

__all__ = ["history_schema", "parse_arrivals", "warnings_of"]
