"""Settings of the tables that SQL files make."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from seamline.config.base import Model, Share, Texts, one_or_more
from seamline.config.tags import Tag, is_profile_tag


class Checks(Model):
    """A version that fails one of these is not published, and exports that depend on the table wait."""

    unique: Annotated[tuple[Texts, ...], one_or_more(Texts)] = ()
    """Columns in which no value repeats; an inner list is a combination. Rows with a NULL there are not compared."""
    not_null: Texts = ()
    """Columns that every row must fill."""
    min_rows: int | None = Field(default=None, ge=0)
    """The fewest rows that the table may have."""
    max_rows: int | None = Field(default=None, ge=0)
    """The most rows that the table may have."""
    max_change: Share | None = None
    """How far the row count may rise or fall from the last published version, like 20%."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_rows is not None and (self.min_rows or 0) > self.max_rows:
            raise ValueError("`min_rows` is more than `max_rows`, so no table could pass. Change one.")
        return self


class SqlTable(Model):
    key: Texts = ()
    """The columns that identify a row. They must be filled, and unique together."""
    tags: dict[str, Annotated[tuple[Tag, ...], one_or_more()]] = {}
    """What columns mean, as in a feed. For tables in sql/domain/."""
    checks: Checks = Field(default_factory=Checks)
    """What must be true of the table before it is published."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.key and any(is_profile_tag(tag) for tags in self.tags.values() for tag in tags):
            raise ValueError(
                "this needs a `key`, because it has profile tags and is stitched. Name the columns that identify a row."
            )
        return self

    @property
    def named_columns(self) -> dict[tuple[str, ...], tuple[str, ...]]:
        """The columns that these settings name, by the setting's keys."""
        return {
            ("key",): self.key,
            ("checks", "unique"): tuple(column for columns in self.checks.unique for column in columns),
            ("checks", "not_null"): self.checks.not_null,
            **{("tags", column): (column,) for column in self.tags},
        }
