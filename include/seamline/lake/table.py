"""Delta tables, and the one commit that publishes a change together with the state that goes with it."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction, Transaction, create_table_with_add_actions

from seamline.config.project import MOST_DAYS_OF_VERSIONS
from seamline.errors import SeamlineError, TransientError, outage
from seamline.lake.catalog import DataFile, TableEntry, read_entry, write_entry
from seamline.lake.parts import (
    DamageError,
    Part,
    PartWriter,
    check_part,
    damaged,
    fresh_id,
    fresh_name,
    lost,
    read_part,
)
from seamline.stores import Store
from seamline.stores.folder import FolderStore

_APP = "seamline"
_PROPERTIES = {
    # Opening a table reads each commit since the last checkpoint, which in a bucket is a request each.
    "delta.checkpointInterval": "10",
    # A checkpoint would otherwise forget replaced files after a week, and maintenance delete them before their time.
    "delta.deletedFileRetentionDuration": f"interval {MOST_DAYS_OF_VERSIONS} days",
    "delta.logRetentionDuration": f"interval {MOST_DAYS_OF_VERSIONS} days",
}
CACHES = ("landed/",)
"""The folders that a commit does not rely on, and so need not flush to disk."""


class RivalError(TransientError):
    """Another run committed to a table first."""


class EditedError(DamageError):
    """Another tool has changed a table's rows. Somebody may have meant that, so it is never undone unasked."""

    stamp = ""


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000


def stored_schema(schema: pa.Schema) -> pa.Schema:
    """The schema as Delta stores it: no large, view or unsigned types, and timestamps in UTC microseconds."""
    instant = pa.timestamp("us", "UTC")
    fields = [field.with_type(instant) if pa.types.is_timestamp(field.type) else field for field in schema]
    return pa.schema(Schema.from_arrow(pa.schema(fields)).to_arrow())


class Table:
    """One version of a table: what it holds never changes, whatever is committed later.

    Opening it raises DamageError unless its log agrees with the catalog, and `parts` does unless its files are whole.
    """

    def __init__(self, store: Store, name: str) -> None:
        self.name = name
        self.folder = f"tables/{name}"
        self.store = store
        self._log = f"{self.folder}/_delta_log"
        # The entry is read before the log and written after it, so a commit in between never looks like a loss.
        self._entry = read_entry(store, name)
        while True:
            try:
                self._open()
                return self._compare_with_catalog()
            except DamageError:
                earlier, self._entry = self._entry, read_entry(store, name)
                if self._entry == earlier:
                    raise

    def _open(self) -> None:
        self._delta: DeltaTable | None = None
        self.stamp = ""
        """The id of the change that made these contents. Compaction changes the Delta version, but not this."""
        self._files: dict[str, DataFile] = {}
        if not any(self.store.list(self._log)):  # delta-rs takes a folder that it may not read for none.
            return
        try:
            with suppress(TableNotFoundError):
                self._delta = DeltaTable(self.store.uri(self.folder), storage_options=self.store.engine_options())
                self.stamp = str(self._delta.transaction_version(_APP) or "")
                added = pa.table(self._delta.get_add_actions()).select(["path", "num_records", "size_bytes"])
                self._files = {a["path"]: DataFile(a["num_records"], a["size_bytes"]) for a in added.to_pylist()}
        except DeltaError as error:
            raise outage(error) or self._log_damage("is damaged") from None
        except OSError as error:
            raise self._failure("read", error) from None

    def _compare_with_catalog(self) -> None:
        entry, version = self._entry, self.version
        if version is None:
            if entry.stamp if entry else published_states(self.store, self.name):
                raise self._log_damage("is missing")
        elif entry and version < entry.version:
            raise self._log_damage(f"has lost commits: it ends at version {version}, and had {entry.version}")
        elif entry and version == entry.version:
            if (self.stamp, self._files.keys()) != (entry.stamp, entry.files.keys()):
                raise self._log_damage("is damaged")
        elif self.stamp and self._is_edited_since(entry or TableEntry()):
            error = EditedError(
                f"another tool has changed the rows or the columns of the table `{self.name}`",
                "`seamline repair` takes that change back. To take rows out, use `seamline forget` or `seamline undo`.",
                file=self.store.uri(self.folder),
            )
            error.table, error.stamp = self.name, self.stamp
            raise error

    def _is_edited_since(self, entry: TableEntry) -> bool:
        """Whether a commit after both the entry and Seamline's last one does more than compact the table."""
        assert self._delta
        if self.stamp == entry.stamp:
            rows = sum(file.rows for file in entry.files.values())
            if rows != self.rows or Schema.from_json(entry.schema) != self._delta.schema():
                return True
        for version in range(self._delta.version(), entry.version, -1):
            try:
                actions = [json.loads(line) for line in self.store.read_bytes(self._commit(version)).splitlines()]
            except FileNotFoundError:  # A checkpoint has taken its place.
                break
            if any(action.get("txn", {}).get("appId") == _APP for action in actions):
                break
            if any(action.get(kind, {}).get("dataChange") for action in actions for kind in ("add", "remove")):
                return True
        return False

    def _commit(self, version: int) -> str:
        return f"{self._log}/{version:020}.json"

    def _log_damage(self, how: str) -> DamageError:
        return damaged(self.store, self._log, f"the log of the table `{self.name}` {how}")

    def catalogued(self) -> "Table":
        """Bring the table's entry in the catalog up to date, and return this version."""
        table = self
        while table._delta and not (table._entry and table._entry.version == table.version):
            files = table._files
            if not isinstance(self.store, FolderStore):
                etags = {each.path.rpartition("/")[2]: each.version for each in self.store.list(self.folder)}
                files = {name: file._replace(etag=etags.get(name, "")) for name, file in files.items()}
            table._entry = TableEntry(table._delta.version(), table.stamp, table._delta.schema().to_json(), files)
            write_entry(self.store, self.name, table._entry)
            if self.store.stat(self._commit(table._entry.version + 1)):  # This may have replaced a rival's newer entry.
                table = Table(self.store, self.name)
        return self

    def _failure(self, verb: str, error: Exception) -> SeamlineError:
        """Our error for one of delta-rs, which quotes the URL of a request that failed, and that may be signed."""
        failure = outage(error) or TransientError(re.sub(r"\?\S+", "", str(error)), "Run again.")
        failure.cause = f"cannot {verb} the table `{self.name}`: {failure.cause}"
        return failure

    @property
    def exists(self) -> bool:
        return self._delta is not None

    @property
    def version(self) -> int | None:
        return self._delta.version() if self._delta else None

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._delta.schema().to_arrow() if self._delta else [])

    @cached_property
    def parts(self) -> list[Part]:
        """The table's files, once they have been checked."""
        self.check_parts()
        return self._listed_parts

    @property
    def _listed_parts(self) -> list[Part]:
        return sorted(Part(f"{self.folder}/{name}", file.rows) for name, file in self._files.items())

    def check_parts(self, *, thoroughly: bool = False) -> None:
        """Raise if a part is lost or damaged. A bucket guards its own files, so there an unchanged ETag is enough."""
        found = {each.path: each for each in self.store.list(self.folder)} if self._files else {}
        catalogued = self._entry.files if self._entry else {}
        for name, file in self._files.items():
            part = Part(f"{self.folder}/{name}", file.rows)
            if not (stored := found.get(part.path) or self.store.stat(part.path)):
                raise self.missing(part.path)
            if stored.size != file.size:
                raise damaged(self.store, part.path)
            if thoroughly or not stored.version or stored.version != catalogued.get(name, file).etag:
                check_part(self.store, part, stored, thoroughly=thoroughly)

    def missing(self, path: str) -> SeamlineError:
        """The error for a file that this version needs. It is damage unless a later version has replaced this one."""
        if Table(self.store, self.name).version != self.version:
            return lost(self.store, path)
        return damaged(self.store, path, "this file of the lake is missing")

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self._files.values())

    @cached_property
    def state(self) -> dict[str, Any]:
        """What the change that made this version recorded."""
        try:
            return json.loads(self.read_state("state.json")) if self.stamp else {}
        except ValueError:
            raise damaged(self.store, f"{self.state_folder}/state.json") from None

    @property
    def is_as_written(self) -> bool:
        """Whether its parts are the state's `own_parts`. If not, compaction may have reordered its rows."""
        return self.parts == [Part(*part) for part in self.state.get("own_parts", ())]

    def read_state(self, name: str) -> bytes:
        """A file that this version was published with."""
        path = f"state/{self.name}/{self.stamp}/{name}"
        try:
            return self.store.read_bytes(path)
        except FileNotFoundError:
            raise self.missing(path) from None

    @cached_property
    def state_folder(self) -> str:
        folder = f"state/{self.name}/{self.stamp}"
        if self.stamp and not self.store.stat(f"{folder}/state.json"):
            raise self.missing(f"{folder}/state.json")
        return folder

    def scan(self, parts: Sequence[Part] = ()) -> pl.LazyFrame:
        """The whole table, or only these of its parts."""
        if not self.parts:
            return pl.DataFrame(self.schema.empty_table()).lazy()
        uris = [self.store.uri(part.path) for part in parts or self.parts]
        options = self.store.engine_options() or None
        return pl.scan_parquet(uris, glob=False, hive_partitioning=False, storage_options=options)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for part in self.parts:
            yield from read_part(self.store, part, columns)

    def change(self, schema: pa.Schema) -> "Change":
        return Change(self, schema)

    def rearrange(self, old: Sequence[Part] = (), new: Sequence[Part] = ()) -> "Table":
        """Swap parts for others with the same rows, keeping the stamp. Any change that is under way then fails."""
        assert self._delta
        actions: list[AddAction | RemoveAction] = [*self._additions(new, changes_data=False)]
        actions += self._removals(old, changes_data=False)
        self.store.sync(skip=CACHES)
        with self._committing():
            properties = CommitProperties(max_commit_retries=0)
            self._delta.create_write_transaction(actions, "append", self._delta.schema(), commit_properties=properties)
        return Table(self.store, self.name).catalogued()

    def unused_files(self, age: timedelta) -> list[str]:
        """Data files that no version has used, and nothing has written, for this long."""
        assert self._delta
        hours = age // timedelta(hours=1)
        names = self._delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True)
        # delta-rs also names the files that the log remembers, and that have been deleted already.
        present = {entry.path for entry in self.store.walk(self.folder)}
        return sorted(present.intersection(f"{self.folder}/{name}" for name in names))

    def forget_statistics(self) -> None:
        """Clear the log of the least and greatest values that other tools record for their files, even deleted ones."""
        entries = [entry.path for entry in self.store.list(self._log) if not entry.is_folder]
        if self._delta and (described := {file for entry in entries for file in self._files_with_statistics(entry)}):
            latest = Table(self.store, self.name)
            gone = described - {part.path for part in latest.parts}
            # Spark repeats them when it removes a file, and a checkpoint copies each file's last removal.
            latest = latest.rearrange([Part(path, 0) for path in gone])
            assert latest._delta
            latest._delta.create_checkpoint()
            self.store.protect(self._log)
            self.store.delete(sorted(path for path in entries if not path.endswith("_last_checkpoint")))

    def _files_with_statistics(self, entry: str) -> list[str]:
        actions = []
        if entry.endswith(".parquet"):
            actions = pl.read_parquet(self.store.read_bytes(entry), columns=["add", "remove"]).to_dicts()
        elif entry.endswith(".json"):
            actions = [json.loads(line) for line in self.store.read_bytes(entry).splitlines() if b"minValues" in line]
        files = filter(None, (action.get(kind) for action in actions for kind in ("add", "remove")))
        return [f"{self.folder}/{file['path']}" for file in files if "minValues" in (file.get("stats") or "")]

    @contextmanager
    def _committing(self) -> Iterator[None]:
        version = self.version
        try:
            yield
        except (DeltaError, OSError) as error:
            if Table(self.store, self.name).version != version:
                raise RivalError(f"another run changed the table `{self.name}` first", "Run again.") from None
            raise self._failure("commit to", error) from None
        finally:
            self.store.protect(self._log)

    def _publish(self, change: "Change", kept: set[Part]) -> None:
        added = list(self._additions(change.added))
        # With no retries, any commit since this version was read makes ours fail.
        properties = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(_APP, change.id)])
        schema = Schema.from_arrow(change.schema)
        if not self._delta:
            _create(self.store, self.folder, schema, added, change.id)
        elif kept:
            removed = self._removals(part for part in self.parts if part not in kept)
            self._delta.create_write_transaction([*added, *removed], "append", schema, commit_properties=properties)
        else:
            self._delta.create_write_transaction([*added], "overwrite", schema, commit_properties=properties)

    def _additions(self, parts: Sequence[Part], *, changes_data: bool = True) -> Iterator[AddAction]:
        for part, entry in zip(parts, self.store.each(self.store.stat, (part.path for part in parts)), strict=True):
            if not entry:
                raise TransientError(f"another run removed a new file of the table `{self.name}`", "Run again.")
            yield _addition(part.path.removeprefix(f"{self.folder}/"), part.rows, entry.size, changes_data=changes_data)

    def _removals(self, parts: Iterable[Part], *, changes_data: bool = True) -> Iterator[RemoveAction]:
        for part in parts:
            path = part.path.removeprefix(f"{self.folder}/")
            yield RemoveAction(path=path, data_change=changes_data, deletion_timestamp=_milliseconds())


def _create(store: Store, folder: str, schema: Schema, added: list[AddAction], stamp: int) -> None:
    properties = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(_APP, stamp)])
    uri, options = store.uri(folder), store.engine_options()
    create_table_with_add_actions(
        uri, schema, added, configuration=_PROPERTIES, storage_options=options, commit_properties=properties
    )


def published_states(store: Store, name: str) -> list[str]:
    """The stamps of the changes to a table that got as far as their commit, and whose state is still there."""
    folders = (entry.path for entry in store.list(f"state/{name}") if entry.is_folder)
    return [folder.rpartition("/")[2] for folder in folders if store.stat(f"{folder}/state.json")]


def rewrite_log(store: Store, name: str, entry: TableEntry) -> None:
    """Replace a table's log with one commit that publishes this entry. An empty entry leaves no table."""
    folder = f"tables/{name}"
    store.delete_folder(f"{folder}/_delta_log")
    write_entry(store, name, replace(entry, version=min(entry.version, 0)))
    if entry.stamp:
        added = [_addition(path, file.rows, file.size) for path, file in entry.files.items()]
        try:
            _create(store, folder, Schema.from_json(entry.schema), added, int(entry.stamp))
        finally:
            store.protect(f"{folder}/_delta_log")


def _addition(path: str, rows: int, size: int, *, changes_data: bool = True) -> AddAction:
    return AddAction(path, size, {}, _milliseconds(), changes_data, json.dumps({"numRecords": rows}))


class Change:
    """A table's next version. Nothing written through it counts until `commit`."""

    def __init__(self, table: Table, schema: pa.Schema) -> None:
        self.id = fresh_id()
        self.schema = stored_schema(schema)
        self.state_folder = f"state/{table.name}/{self.id}"
        """For files that are published with this version, such as a ledger or a model."""
        self.added: list[Part] = []
        self._table = table

    def write(self, batches: Iterable[pa.RecordBatch | pa.Table]) -> None:
        with PartWriter(self._table.store, self._table.folder, self.schema) as writer:
            for batch in batches:
                writer.write(batch)
        self.added += writer.parts

    def link(self, *parts: Part) -> None:
        """Add parts from elsewhere in the lake without encoding them again. They must have this schema."""
        store, name = self._table.store, f"{self._table.folder}/{fresh_name()}"
        copies = [Part(f"{name}-{number:05}.parquet", part.rows) for number, part in enumerate(parts)]
        self.added += copies

        def copy(pair: tuple[Part, Part]) -> None:
            source, target = pair
            check_part(store, source)
            try:
                store.copy(source.path, target.path)
            except FileNotFoundError:
                raise lost(store, source.path) from None

        store.each(copy, zip(parts, copies, strict=True))

    def commit(self, state: Mapping[str, Any] | None = None, keep: Iterable[Part] = ()) -> Table:
        """Publish what was added, plus the parts in `keep`, unless the table has changed since it was read.

        The Table that this change was made from must not be used afterwards; use the one returned.
        """
        table = self._table
        if not (table.exists or table._entry):  # With no entry, a state without a log would show a lost table.
            write_entry(table.store, table.name, TableEntry(), exclusive=True)
        table.store.write_bytes(f"{self.state_folder}/state.json", json.dumps(state or {}).encode())
        table.store.sync(skip=CACHES)
        try:
            with table._committing():
                table._publish(self, set(keep))
        except RivalError:
            self._discard(Table(table.store, table.name))
            raise
        return Table(table.store, table.name).catalogued()

    def _discard(self, current: Table) -> None:
        """Delete what this change wrote: the run that won may have erased a person whom it still holds."""
        if current.stamp != str(self.id):  # If they are equal, the commit succeeded and its reply was lost.
            current.store.delete(part.path for part in set(self.added) - set(current._listed_parts))
            current.store.delete_folder(self.state_folder)
