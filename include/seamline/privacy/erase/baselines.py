"""Takes erased people out of the rows that exports of changes last sent, but for what their removal needs."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from seamline.context import Context
from seamline.export.check import PERSON_ID, change_key, public
from seamline.export.consent import OWNER
from seamline.export.hashing import Hashing
from seamline.export.history.baselines import SENT, Snapshot, frames_of, rewrite_snapshots
from seamline.export.history.log import ExportLog, locked_log, log_folders
from seamline.lake import PartWriter
from seamline.lake.encrypted_rows import ENCRYPTED_SUFFIX, write_encrypted
from seamline.lake.erasures import Suppression
from seamline.lake.table import stored_schema
from seamline.privacy.filter import ErasureFilter
from seamline.privacy.filter.erased import has_key
from seamline.privacy.filter.nested import as_batch
from seamline.privacy.filter.roles import PERSON, SHARED_PERSON
from seamline.privacy.receipts import Remainder
from seamline.privacy.tables import LakeTable, lake_table
from seamline.privacy.values import Values


def scrub_baselines(context: Context, suppression: Suppression, values: Values) -> list[Remainder]:
    """Rewrite every baseline, and return what stays of them. Call it once the tables have been rebuilt."""
    store, in_use, remains = context.lake.store, set(), []
    for name in context.project.exports:
        with locked_log(context, name) as records:
            in_use.add(records.folder)
            scrubber = _Scrubber(context, suppression, values, name, records)
            rewrite_snapshots(records, scrubber.scrubbed)
        if count := len(scrubber.theirs):
            why = "they are encrypted, and go once their removal is sent"
            remains.append(Remainder(f"exports/{name}", "rows that were last sent", count, why))
    # No removal will be sent to an address that the project no longer has.
    for folder in set(log_folders(store)) - in_use:
        store.delete([f"{folder}/baselines.json"])
        store.delete_folder(f"{folder}/baselines")
    return remains


class _Scrubber:
    def __init__(
        self, context: Context, suppression: Suppression, values: Values, export: str, records: ExportLog
    ) -> None:
        self._context, self._suppression, self._values, self._records = context, suppression, values, records
        self._export = context.project.exports[export]
        self.theirs: set[int] = set()
        """The hashes of the encrypted rows that are, or may be, those of the people who are being erased."""

    def scrubbed(self, target: str, copy: Snapshot) -> Snapshot:
        """A query can turn a person's values into anything, so every row that the table no longer has is encrypted."""
        export, folder, encrypted = self._export, f"{self._records.folder}/baselines", []
        name = next((each for each in export.tables if export.target_of(each) == target), export.tables[0])
        first = next(frames_of(self._records, copy), None)
        if first is None:
            return copy
        table, columns, hashing = lake_table(self._context, name), public(first.columns), copy.hashing
        present = self._row_hashes(table, columns)
        with PartWriter(self._records.store, folder, stored_schema(first.to_arrow().schema)) as writer:
            for frame, is_sealed in self._frames(copy):
                is_present = frame.select(columns).hash_rows().is_in(present)
                current, outdated, was_blanked = self._sorted(table, frame, is_present, is_sealed=is_sealed)
                writer.write(current.to_arrow())
                encrypted += [write_encrypted(self._context.lake, folder, outdated)] if len(outdated) else []
                # A row that has nothing left but its key would seem unchanged, so all rows are sent again.
                if outdated.filter(was_blanked).select(columns).hash_rows().is_in(present).any():
                    hashing = ""
        return replace(copy, paths=[*(part.path for part in writer.parts), *encrypted], hashing=hashing)

    def _frames(self, copy: Snapshot) -> Iterator[tuple[pl.DataFrame, bool]]:
        """The rows, and whether an earlier erasure has encrypted them."""
        for path in copy.paths:
            frames = frames_of(self._records, replace(copy, paths=[path]))
            yield from ((frame, path.endswith(ENCRYPTED_SUFFIX)) for frame in frames)

    def _sorted(
        self, table: LakeTable, frame: pl.DataFrame, is_present: pl.Series, *, is_sealed: bool
    ) -> tuple[pl.DataFrame, pl.DataFrame, pl.Series]:
        """The rows that the table still has, the others, and which of those have lost values.

        A row with anything of theirs keeps only its key, if there is one, so that its removal carries nothing else.
        """
        columns, erased = public(frame.columns), ErasureFilter(self._suppression, table.roles)
        key = change_key(self._context.project, self._export, table.name, columns) or columns
        filtered = erased.apply(batch := as_batch(frame.select(columns)))
        is_theirs, has_theirs = pl.Series(filtered.is_theirs), pl.Series(filtered.is_mentioning)
        for ids in frame.select(pl.col({PERSON_ID, OWNER}.intersection(frame.columns)).cast(pl.String)):
            is_theirs |= pl.Series(has_key(self._suppression, PERSON, ids))
            # An id that goes on with the records that were spared was sent with their details too.
            has_theirs |= pl.Series(has_key(self._suppression, SHARED_PERSON, ids)) & ~is_present
        has_theirs |= is_theirs
        is_outdated = ~is_present | has_theirs
        kept = [*key, *(SENT + name for name in key), OWNER]
        blanked = frame.with_columns(
            pl.when(~has_theirs).then(pl.exclude(kept)).name.keep(),
            pl.when(~is_theirs).then(pl.col({OWNER}.intersection(frame.columns))).name.keep(),
        )
        has_lost = blanked.select(columns).hash_rows() != frame.select(columns).hash_rows()
        if len(outdated := blanked.filter(is_outdated)):
            found = self._values.in_rows(as_batch(outdated), table.roles).filter(shared="")["row"].to_numpy()
            self.theirs.update(outdated.hash_rows()[found])
            if not is_sealed:
                is_untraced = pl.Series(~erased.has_owner(batch) & ~erased.has_anothers_email(batch)) & ~has_theirs
                self.theirs.update(outdated.filter((is_theirs | is_untraced).filter(is_outdated)).hash_rows())
        return frame.filter(~is_outdated), outdated, has_lost.filter(is_outdated)

    def _row_hashes(self, table: LakeTable, columns: list[str]) -> pl.Series:
        hashing = Hashing.of(self._context.project, self._export, table.name, table.table.schema.names)
        hashes = [pl.Series(dtype=pl.UInt64)]
        if set(columns) <= set(table.table.schema.names):
            frames = map(pl.DataFrame, table.table.batches(hashing.to_read(columns)))
            hashes += (hashing.dialled(columns, frame).hash_rows() for frame in frames)
        return pl.concat(hashes).implode()
