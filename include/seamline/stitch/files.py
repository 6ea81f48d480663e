"""Stitches one file with no project."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from seamline.config.base import suggest
from seamline.config.project import TaggedTable
from seamline.config.sections import Stitch
from seamline.config.tags import KEY_TAGS, is_profile_tag, split_tag
from seamline.errors import ConfigError, DataError
from seamline.formats import read_file
from seamline.stitch.embedded.full import RunRequest, run_in_full
from seamline.stitch.ids.assign import assign_ids
from seamline.stitch.normalise.inputs import TableBatches, read_inputs
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.quality import blocklisted

_NO_SECRET = b""


class FileResult(NamedTuple):
    rows: pl.DataFrame
    """The file's key, its labels as `_truth`, and a `person_id`, in the file's order."""
    people: int
    blocklisted: dict[str, int]
    """How many values of each tag were junk."""


def stitch_file(
    path: Path, key: str, tags: Sequence[tuple[str, str]], truth: str | None, settings: Stitch, country: str
) -> FileResult:
    own = {key: key} | ({"_truth": truth} if truth else {})
    batches = whole_batches(path, [*own.values(), *(column for column, _ in tags)])
    first = next(batches)
    table = TaggedTable("file", (key,), _tags([name for name in first.schema.names if name not in own.values()], tags))
    if not table.is_stitched:
        raise ConfigError("no column describes a person", "Say which do, like --tag first_name=given-name.")
    columns: list[pl.DataFrame] = []

    def keeping() -> Iterator[pa.RecordBatch]:
        for batch in chain([first], batches):
            columns.append(pl.DataFrame({new: batch[old] for new, old in own.items() if old in batch.schema.names}))
            yield batch

    layout = RecordLayout.fitting([table.tags])
    inputs = read_inputs([TableBatches(table, keeping())], layout, country)
    run = run_in_full(RunRequest(inputs, layout, settings, country, knows_sources=False))
    junk = blocklisted(layout, run.junk.cells).group_by("tag", maintain_order=True).agg(pl.sum("records"))
    labels = run.resolution.labels
    people = int(np.count_nonzero(np.bincount(labels)))
    del run
    rows = np.empty_like(inputs.positions)
    rows[inputs.positions] = np.arange(len(rows))
    person_ids = assign_ids(inputs.cleaned.identities, labels, _NO_SECRET).person_ids[rows]
    return FileResult(pl.concat(columns, how="diagonal_relaxed").with_columns(person_ids), people, dict(junk.rows()))


def whole_batches(path: Path, required: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The file's batches, of which there is at least one. A row that cannot be read is an error."""
    is_first = True
    for rows in read_file(path):
        if rows.bad:
            cause = f"row {rows.bad[0].number} cannot be read: {rows.bad[0].reason}"
            raise DataError(cause, "Correct the file; `seamline read` lists every such row.")
        names = rows.batch.schema.names
        if is_first and (missing := [name for name in required if name not in names]):
            raise ConfigError(f"there is no column named `{missing[0]}`", suggest(missing[0], names))
        is_first = False
        yield rows.batch
    if is_first:
        raise DataError("the file is empty", "Check that it was written in full.")


def _tags(columns: Sequence[str], given: Sequence[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    tags: dict[str, tuple[str, ...]] = {}
    for column, tag in given:
        try:
            split_tag(tag)
        except ValueError as error:
            raise ConfigError(f"--tag {column}: {error}") from None
        tags[column] = tuple(dict.fromkeys((*tags.get(column, ()), tag)))
    named = {column: _tag_named(column) for column in columns if column not in tags}
    return tags | {column: (tag,) for column, tag in named.items() if tag}


def _tag_named(column: str) -> str | None:
    """The tag that a column is named after. A label needs --tag, since `email_opt_in` only looks like one."""
    tag = "-".join(column.lower().replace("_", " ").split())
    try:
        parts = split_tag(tag)
    except ValueError:
        return None
    is_plain = is_profile_tag(tag) and (not parts.label or parts.label.isdigit())
    return tag if is_plain or parts.base in KEY_TAGS else None
