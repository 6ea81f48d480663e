"""For each channel, whether the person must not be contacted on it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seamline.config.project import channels, tables_with
from seamline.config.tags import CONSENT_TAGS
from seamline.profiles.families import Family, Recipe, Warn

if TYPE_CHECKING:
    import polars as pl

    from seamline.tagged_rows import TaggedReader


class OptOuts(Family):
    def columns(self) -> list[str]:
        return [f"{channel}_opted_out" for channel in channels(self.project)]

    def tables(self) -> set[str]:
        return {table.name for table in tables_with(self.project, *CONSENT_TAGS)}

    def build(self, reader: TaggedReader, warn: Warn) -> Recipe:
        from seamline.consent.opt_outs import consent

        return Recipe([consent(reader, channel, warn).opted_out for channel in channels(self.project)], self._flags)

    def _flags(self, people: pl.Series, *opted_out: pl.DataFrame) -> pl.DataFrame:
        import polars as pl

        from seamline.tagged_rows import PERSON

        flags = [people.is_in(listed[PERSON].implode()) for listed in opted_out]
        return pl.DataFrame(dict(zip(self.columns(), flags, strict=True)))
