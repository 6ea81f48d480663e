"""The interface of a family of columns. Each module here is one family, listed in `config.column_families`.

`seamline check` imports these modules, so each imports data libraries only inside `build` and its kernel.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from seamline.config.column_families import FamilySchema

if TYPE_CHECKING:
    import polars as pl

    from seamline.engine import Rows
    from seamline.tagged_rows import TaggedReader

Warn = Callable[[str], None]


class Values(Protocol):
    """A family's columns, with a row for each person. A DataFrame will do."""

    def __getitem__(self, people: slice, /) -> pl.DataFrame: ...


class Recipe(NamedTuple):
    """How to compute a family's columns."""

    inputs: list[Rows]
    """Each has the column `tagged_rows.PERSON`. Rows in which that is null are dropped."""
    kernel: Callable[..., Values]
    """It gets a Series of some people's ids, then a frame of each input with all their rows. It keeps their order."""


class Family(FamilySchema):
    @abstractmethod
    def build(self, reader: TaggedReader, warn: Warn) -> Recipe:
        """Do the work that looks at everybody at once, such as ranking, and say how to do the rest."""
