"""Takes erased people out of the rows that exports of changes last sent, leaving enough to send their removal."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from seamline.context import Context
from seamline.export.check import change_key
from seamline.export.hashing import Hashing
from seamline.export.history.baselines import Snapshot, frames_of, rewrite_snapshots
from seamline.export.history.log import ExportLog, locked_log, log_folders
from seamline.lake import PartWriter
from seamline.lake.encrypted_rows import write_encrypted
from seamline.lake.erasures import Suppression
from seamline.lake.table import stored_schema
from seamline.privacy.filter import ErasureFilter
from seamline.privacy.filter.nested import as_batch
from seamline.privacy.tables import LakeTable, lake_table


def scrub_baselines(context: Context, suppression: Suppression) -> None:
    """Call once the tables have been rebuilt."""
    store, in_use = context.lake.store, set()
    for name in context.project.exports:
        with locked_log(context, name) as records:
            in_use.add(records.folder)
            rewrite_snapshots(records, _Scrubber(context, suppression, name, records).scrubbed)
    # No removal will be sent to an address that the project no longer has.
    for folder in set(log_folders(store)) - in_use:
        store.delete([f"{folder}/baselines.json"])
        store.delete_folder(f"{folder}/baselines")


class _Scrubber:
    def __init__(self, context: Context, suppression: Suppression, export: str, records: ExportLog) -> None:
        self._context, self._suppression, self._records = context, suppression, records
        self._export = context.project.exports[export]

    def scrubbed(self, target: str, copy: Snapshot) -> Snapshot:
        """A query can turn a person's values into anything, so every row that the table no longer has is sealed."""
        export, folder, sealed = self._export, f"{self._records.folder}/baselines", []
        name = next((each for each in export.tables if export.target_of(each) == target), export.tables[0])
        first = next(frames_of(self._records, copy), None)
        if first is None:
            return copy
        with PartWriter(self._records.store, folder, stored_schema(first.to_arrow().schema)) as writer:
            for current, outdated in self._sorted(lake_table(self._context, name), copy, first.clear()):
                writer.write(current.to_arrow())
                sealed += [write_encrypted(self._context.lake, folder, outdated)] if len(outdated) else []
        return replace(copy, paths=[*(part.path for part in writer.parts), *sealed])

    def _sorted(
        self, table: LakeTable, copy: Snapshot, empty: pl.DataFrame
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """The rows that the table still has, and the others. Of theirs, only the key is left if there is one."""
        key = change_key(self._context.project, self._export, table.name, empty.columns) or empty.columns
        hashing = Hashing.of(self._context.project, self._export, table.name, table.table.schema.names)
        erased, present = ErasureFilter(self._suppression, table.roles), _row_hashes(table, empty, hashing)
        for frame in frames_of(self._records, copy):
            filtered = erased.apply(as_batch(frame))
            is_theirs = pl.Series(filtered.is_theirs)
            is_outdated = ~frame.hash_rows().is_in(present) | is_theirs | pl.Series(filtered.is_mentioning)
            blanked = frame.with_columns(pl.when(~is_theirs).then(pl.exclude(key)).name.keep())
            yield frame.filter(~is_outdated), blanked.filter(is_outdated)


def _row_hashes(table: LakeTable, like: pl.DataFrame, hashing: Hashing) -> pl.Series:
    hashes = [pl.Series(dtype=pl.UInt64)]
    if set(like.columns) <= set(table.table.schema.names):
        frames = map(pl.DataFrame, table.table.batches(hashing.to_read(like.columns)))
        hashes += (hashing.dialled(like.columns, frame).hash_rows() for frame in frames)
    return pl.concat(hashes).implode()
