"""For each channel, whether the person has said no to it for any brand. The table `consent` has the whole answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seamline.config.consent import REFUSALS
from seamline.config.consent_columns import stating_tables
from seamline.config.project import channels
from seamline.profiles.families import Family, Recipe, Warn

if TYPE_CHECKING:
    import polars as pl

    from seamline.tagged_rows import TaggedReader


class OptOuts(Family):
    def columns(self) -> list[str]:
        return [f"{channel}_opted_out" for channel in channels(self.project)]

    def tables(self) -> set[str]:
        return {table.name for table in stating_tables(self.project)}

    def build(self, reader: TaggedReader, warn: Warn) -> Recipe:
        import polars as pl

        from seamline.tagged_rows import PERSON

        answers = reader.engine.read(reader.snapshot[self.project.answers_table], ["person_id", "channel", "reason"])
        refusals = answers.filter(pl.col("reason").is_in(REFUSALS))
        refusals = refusals.select("channel", pl.col("person_id").alias(PERSON))
        return Recipe([refusals.of_size(reader.identities.rows)], self._flags)

    def _flags(self, people: pl.Series, refusals: pl.DataFrame) -> pl.DataFrame:
        import polars as pl

        from seamline.tagged_rows import PERSON

        flags = [people.is_in(refusals.filter(channel=each)[PERSON].implode()) for each in channels(self.project)]
        return pl.DataFrame(dict(zip(self.columns(), flags, strict=True)))
