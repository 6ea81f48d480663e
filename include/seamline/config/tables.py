"""Settings of the tables that SQL files make."""

from typing import Annotated

from seamline.config.base import Model, one_or_more
from seamline.config.tags import Tag


class SqlTable(Model):
    key: Annotated[tuple[str, ...], one_or_more()] = ()
    """The columns that identify a row."""
    tags: dict[str, Annotated[tuple[Tag, ...], one_or_more()]] = {}
    """What columns mean, as in a feed. For tables in sql/domain/."""
