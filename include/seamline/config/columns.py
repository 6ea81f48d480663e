"""A feed's columns."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from seamline.config.base import Model, one_or_more
from seamline.config.tags import Tag


class Column(Model):
    type: str = "string"
    """string, integer, float, decimal(p,s), boolean, date or datetime."""
    tag: Annotated[tuple[Tag, ...], one_or_more()] = ()
    """What the column means: one tag or a list."""
    format: str | None = None
    """How a date or datetime is written, as a Joda pattern such as dd/MM/yyyy."""
    required: bool = False
    """Reject a row in which this column is empty."""


def _expand(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


ColumnOrType = Annotated[Column, BeforeValidator(_expand, json_schema_input_type=Column | str)]
