"""A person's values as they were written, and a search for them in any text.

The filter knows an erased person only by hashes. This finds what those cannot: a name in a note, an email in a path.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.privacy.filter import Roles
from seamline.privacy.filter.names import name_columns
from seamline.privacy.filter.nested import Label, Rows, edited
from seamline.privacy.filter.rows import ERASED

NAME, STREET, KEY = "name", "street address", "key"
SHARED, LISTED = "another person has it too", "it is in `stitch.blocklist`, so it stands for nobody"
FILE_COLUMNS = ("_file", "file")
"""The columns of history and of rejects that name a row's file."""
_GAP = r"(?:%[0-9a-fA-F]{2}|[\W_])+"
_NAME_PAIRS = (("first", "last"), ("given", "family"), ("given_name", "surname"), ("forename", "surname"))
_CELLS = pl.Schema({"row": pl.Int64, "column": pl.String, "cell": pl.String})
_SCHEMA = pl.Schema(dict.fromkeys(("person", "kind", "written", "shared"), pl.String))
_HITS = pl.Schema([*_CELLS.items(), *_SCHEMA.items(), ("is_whole", pl.Boolean())])


class Value(NamedTuple):
    person: str
    """Tells the people of one erasure apart. It is empty for a value that says nothing in company with their others."""
    kind: str
    written: str
    shared: str = ""
    """Why it is not theirs alone, if it is not."""


@dataclass(frozen=True)
class Values:
    frame: pl.DataFrame

    @classmethod
    def of(cls, values: Iterable[Value]) -> Self:
        return cls(pl.DataFrame(list(set(values)), _SCHEMA, orient="row"))

    def __bool__(self) -> bool:
        return bool(len(self.frame))

    @cached_property
    def _by_words(self) -> pl.DataFrame:
        return self.frame.with_columns(words=_words(pl.col("written"))).filter(pl.col("words") != " ")

    @cached_property
    def _clues(self) -> list[str]:
        """The longest word of each value. Few texts have one, and only those are looked at closely."""
        return list({max(words.split(), key=len) for words in self._by_words["words"]})

    def in_texts(self, texts: Iterable[str] | pl.Series) -> pl.DataFrame:
        """The values in paths, messages or lines of a file, whatever stands between their words."""
        cells = pl.Series(texts, dtype=pl.String).to_frame("cell").with_row_index("row")
        return self._hits(cells.select(pl.col("row").cast(pl.Int64), column=pl.lit("_file"), cell="cell"))

    def in_rows(self, batch: pa.RecordBatch, roles: Roles) -> pl.DataFrame:
        """The values in a batch, each with its `row`, `column` and `cell`, and whether it `is_whole` that cell."""
        return self._hits(pl.concat([_CELLS.to_frame(), *_cells(batch, roles)]))

    def _hits(self, cells: pl.DataFrame) -> pl.DataFrame:
        if not self or not self._clues:
            return _HITS.to_frame()
        text = pl.col("cell") if all(map(str.isascii, self._clues)) else pl.col("cell").str.to_lowercase()
        near = cells.filter(text.str.contains_any(self._clues, ascii_case_insensitive=True))
        if near.is_empty():
            return _HITS.to_frame()
        near, patterns = near.with_columns(all=_words(pl.col("cell"))), self._by_words["words"].unique().to_list()
        near = near.with_columns(words=pl.col("all").str.extract_many(patterns, overlapping=True).list.unique())
        found = near.explode("words").join(self._by_words, on="words")
        is_real = [
            bool(_pattern(kind, written, column in FILE_COLUMNS).search(cell))
            for kind, written, column, cell in found.select("kind", "written", "column", "cell").iter_rows()
        ]
        found = found.filter(pl.Series(is_real, dtype=pl.Boolean)).with_columns(
            is_whole=pl.col("all") == pl.col("words")
        )
        return found.select(_HITS.names())

    def redacted(self, texts: list[str]) -> list[str]:
        """Paths or messages without the values that are theirs alone."""
        texts = list(texts)
        for row, kind, written in _longest_first(self.in_texts(texts).filter(shared=""), "row", "kind", "written"):
            texts[row] = _pattern(kind, written, True).sub(ERASED, texts[row])
        return texts

    def blanked(self, batch: pa.RecordBatch, roles: Roles) -> tuple[pa.RecordBatch, np.ndarray]:
        """Other people's rows without what is plainly these people's, and which rows had any.

        That is their value in a file's name, their name in a longer text, and their name and street in one row.
        """
        hits, column, kind = self.in_rows(batch, roles), pl.col("column"), pl.col("kind")
        is_alone, in_file_name = pl.col("shared") == "", column.is_in(FILE_COLUMNS)
        is_mention = (is_alone & (kind == NAME) & ~pl.col("is_whole")) | with_name_and_street()
        own = [*roles.key, *(roles.tagged if roles.is_stitched else ())]
        is_editable = ~column.str.split("+").list.first().is_in(own)
        hits = hits.filter(pl.when(in_file_name).then(is_alone).otherwise(is_mention & is_editable))
        is_changed = np.zeros(len(batch), np.bool_)
        is_changed[hits["row"].to_numpy()] = True
        for (label,), some in hits.group_by("column"):
            for name in [label] if label in batch.schema.names else label.split("+"):
                without = edited(batch[name], np.arange(len(batch)), name, _Eraser(some, is_joined=name != label))
                batch = batch.set_column(batch.schema.get_field_index(name), batch.schema.field(name), without)
        return batch, is_changed


def with_name_and_street() -> pl.Expr:
    """Marks the hits of a person's name and street in the rows that have both."""
    kind, row = pl.col("kind"), ("row", "person")
    has_both = (kind == NAME).any().over(row) & (kind == STREET).any().over(row)
    return has_both & kind.is_in([NAME, STREET]) & (pl.col("person") != "")


@dataclass(frozen=True)
class _Eraser:
    """Takes the hits in one column out of its texts."""

    hits: pl.DataFrame
    is_joined: bool
    """Whether the column holds only one part of a name."""

    def __call__(self, texts: pl.Series, rows: Rows, _: Label) -> pl.Series:
        cells = pl.DataFrame({"row": rows, "text": texts}).with_row_index("place").drop_nulls()
        changed: dict[int, str | None] = {}
        wanted = ("place", "text", "column", "kind", "written")
        for place, text, column, kind, written in _longest_first(cells.join(self.hits, on="row"), *wanted):
            left = _pattern(kind, written, column in FILE_COLUMNS).sub(ERASED, changed.get(place, text) or ERASED)
            changed[place] = None if self.is_joined or (left == ERASED and column not in FILE_COLUMNS) else left
        return texts.clone().scatter(list(changed), pl.Series(changed.values(), dtype=pl.String)) if changed else texts


def _longest_first(hits: pl.DataFrame, *columns: str) -> Iterator[tuple]:  # type: ignore[type-arg]
    """An email goes before the name that is part of it."""
    return hits.sort(pl.col("written").str.len_chars(), descending=True).select(columns).iter_rows()


def _words(text: pl.Expr) -> pl.Expr:
    return (" " + text.str.to_lowercase() + " ").str.replace_all(_GAP, " ")


@lru_cache(maxsize=4096)
def _pattern(kind: str, written: str, is_path: bool) -> re.Pattern[str]:
    """In a cell, a name is no part of somebody's email, and an email is no part of a longer one."""
    words = _GAP.join(map(re.escape, filter(None, re.split(_GAP, written))))
    if is_path:
        before, after = r"(?<![^\W_])" + (r"(?<!\w\.)" if kind == "email" else ""), r"(?![^\W_])"
    else:
        before, after = r"(?<!\w)(?<!\w[.+@-])", r"(?![\w@])(?![.-]\w)"
    return re.compile(before + words + after, re.IGNORECASE)


def _cells(batch: pa.RecordBatch, roles: Roles) -> Iterator[pl.DataFrame]:
    """Every text in the batch, however deeply nested, and each given name joined to its surname as `first+last`."""
    found, every = [], np.arange(len(batch))
    for name, column in zip(batch.schema.names, batch, strict=True):

        def collect(texts: pl.Series, rows: Rows, _: Label, name: str = name) -> None:
            found.append(pl.DataFrame({"row": rows, "cell": texts}).select("row", column=pl.lit(name), cell="cell"))

        edited(column, every, name, collect)
    yield from found
    texts = [field.name for field in batch.schema if not pa.types.is_nested(field.type)]
    given, _, surnames = name_columns(roles, texts)
    pairs = {(name, name.replace(*pair)) for name in texts for pair in _NAME_PAIRS if pair[0] in name}
    for first, last in pairs | set(zip(given, surnames, strict=False)):
        if last in texts and (both := pl.DataFrame(batch.select([first, last]))).dtypes == [pl.String] * 2:
            joined = pl.concat_str(pl.all(), separator=" ")
            yield both.select(row=pl.Series(every), column=pl.lit(f"{first}+{last}"), cell=joined)
