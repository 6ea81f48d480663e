"""The parse stage: landed files become typed history and rejects."""

from seamline.load.parse.arrivals import parse_arrivals, warnings_of
from seamline.load.parse.cells import history_schema

__all__ = ["history_schema", "parse_arrivals", "warnings_of"]
