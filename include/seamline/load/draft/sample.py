"""A file's first rows, as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
from anyascii import anyascii

from seamline.errors import DataError
from seamline.formats import Rows, header_key
from seamline.load.parse.text import as_text

_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Sampled:
    """One column."""

    name: str
    """Its header as a valid name."""
    header: str
    source: pa.DataType
    text: pl.Series

    @property
    def words(self) -> list[str]:
        return self.name.split("_")

    @property
    def filled(self) -> pl.Series:
        stripped = self.text.str.strip_chars()
        return stripped.filter(stripped != "")


def take_sample(stream: Iterable[Rows]) -> list[Sampled]:
    headers: dict[str, str] = {}
    sources: dict[str, pa.DataType] = {}
    frames, count = [], 0
    for rows in stream:
        keys = list(map(header_key, rows.batch.schema.names))
        for key, field in zip(keys, rows.batch.schema, strict=True):
            if keys.count(key) > 1:
                remedy = "Name all columns: --read header=false --read skip_rows=1 --read names=A,B,C"
                raise DataError(f"column {keys.index(key) + 1} has the same name as a later one", remedy)
            headers.setdefault(key, field.name)
            sources[key] = field.type if sources.get(key, field.type) == field.type else pa.string()
        frames.append(pl.DataFrame({key: as_text(each).values for key, each in zip(keys, rows.batch, strict=True)}))
        count += rows.batch.num_rows
        if count >= _SAMPLE_ROWS:
            break
    if not count:
        raise DataError(
            "the file has no rows to learn from", "Give a file that has some, or check it with `seamline read`."
        )
    frame = pl.concat(frames, how="diagonal")
    columns: dict[str, Sampled] = {}
    for key, header in headers.items():
        name = as_name(header, "column")
        while name in columns:
            name += "_2"
        columns[name] = Sampled(name, header, sources[key], frame.to_series(frame.columns.index(key)).rename("text"))
    _refuse_envelope(columns.values(), count)
    return list(columns.values())


def _refuse_envelope(columns: Iterable[Sampled], rows: int) -> None:
    """An API's reply would be drafted as one row, with all the real ones in a cell."""
    for column in columns if rows == 1 else ():
        if column.text.str.contains(r"^\[\s*\{").any():
            remedy = f"Say where they are, with `read.row_path`: they seem to be in `{column.header}`."
            raise DataError("the file wraps its rows in an object", remedy)


def as_name(text: str, fallback: str) -> str:
    """`Prénom du client` and `PrenomDuClient` both give prenom_du_client."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", anyascii(text))
    words = re.findall("[a-z0-9]+", spaced.lower())
    return "_".join(words if words and words[0][0].isalpha() else [fallback, *words])
