"""Delta tables, and the one commit that publishes a change together with the state that goes with it."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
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
from seamline.lake.parts import Part, PartWriter, damaged, fresh_id, fresh_name, lost, read_part
from seamline.stores import Store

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


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000


def stored_schema(schema: pa.Schema) -> pa.Schema:
    """The schema as Delta stores it: no large, view or unsigned types, and timestamps in UTC microseconds."""
    instant = pa.timestamp("us", "UTC")
    fields = [field.with_type(instant) if pa.types.is_timestamp(field.type) else field for field in schema]
    return pa.schema(Schema.from_arrow(pa.schema(fields)).to_arrow())


class Table:
    """One version of a table: what it holds never changes, whatever is committed later."""

    def __init__(self, store: Store, name: str) -> None:
        self.name = name
        self.folder = f"tables/{name}"
        self.store = store
        self._delta: DeltaTable | None = None
        if not any(store.list(f"{self.folder}/_delta_log")):  # delta-rs takes a folder that it may not read for none.
            return
        try:
            with suppress(TableNotFoundError):
                self._delta = DeltaTable(store.uri(self.folder), storage_options=store.engine_options())
        except DeltaError as error:
            raise outage(error) or damaged(store, f"{self.folder}/_delta_log") from None
        except OSError as error:
            raise self._failure("read", error) from None

    def _failure(self, verb: str, error: Exception) -> SeamlineError:
        """Our error for one of delta-rs, which quotes the URL of a request that failed, and that may be signed."""
        failure = outage(error) or TransientError(re.sub(r"\?\S+", "", str(error)), "Run again.")
        failure.cause = f"cannot {verb} the table `{self.name}`: {failure.cause}"
        return failure

    @property
    def exists(self) -> bool:
        return self._delta is not None

    @cached_property
    def stamp(self) -> str:
        """The id of the change that made these contents. Compaction changes the Delta version, but not this."""
        return str(self._delta.transaction_version(_APP) or "") if self._delta else ""

    @property
    def version(self) -> int | None:
        return self._delta.version() if self._delta else None

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._delta.schema().to_arrow() if self._delta else [])

    @cached_property
    def parts(self) -> list[Part]:
        if not self._delta:
            return []
        added = pa.table(self._delta.get_add_actions()).select(["path", "num_records"]).to_pylist()
        return sorted(Part(f"{self.folder}/{action['path']}", action["num_records"]) for action in added)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @cached_property
    def state(self) -> dict[str, Any]:
        """What the change that made this version recorded."""
        return json.loads(self.read_state("state.json")) if self.stamp else {}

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
            raise lost(self.store, path) from None

    @cached_property
    def state_folder(self) -> str:
        folder = f"state/{self.name}/{self.stamp}"
        if self.stamp and not self.store.stat(f"{folder}/state.json"):
            raise lost(self.store, f"{folder}/state.json")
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
        return Table(self.store, self.name)

    def unused_files(self, age: timedelta) -> list[str]:
        """Data files that no version has used, and nothing has written, for this long."""
        assert self._delta
        hours = age // timedelta(hours=1)
        names = self._delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True)
        return [f"{self.folder}/{name}" for name in names]

    def forget_statistics(self) -> None:
        """Clear the log of the least and greatest values that other tools record for their files, even deleted ones."""
        log = f"{self.folder}/_delta_log"
        entries = [entry.path for entry in self.store.list(log) if not entry.is_folder]
        if self._delta and (described := {file for entry in entries for file in self._files_with_statistics(entry)}):
            latest = Table(self.store, self.name)
            gone = described - {part.path for part in latest.parts}
            # Spark repeats them when it removes a file, and a checkpoint copies each file's last removal.
            latest = latest.rearrange([Part(path, 0) for path in gone])
            assert latest._delta
            latest._delta.create_checkpoint()
            self.store.protect(log)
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
            self.store.protect(f"{self.folder}/_delta_log")

    def _publish(self, change: "Change", kept: set[Part]) -> None:
        added = list(self._additions(change.added))
        # With no retries, any commit since this version was read makes ours fail.
        properties = CommitProperties(max_commit_retries=0, app_transactions=[Transaction(_APP, change.id)])
        schema = Schema.from_arrow(change.schema)
        if not self._delta:
            uri, options = self.store.uri(self.folder), self.store.engine_options()
            create_table_with_add_actions(
                uri, schema, added, configuration=_PROPERTIES, storage_options=options, commit_properties=properties
            )
        elif kept:
            removed = self._removals(part for part in self.parts if part not in kept)
            self._delta.create_write_transaction([*added, *removed], "append", schema, commit_properties=properties)
        else:
            self._delta.create_write_transaction([*added], "overwrite", schema, commit_properties=properties)

    def _additions(self, parts: Sequence[Part], *, changes_data: bool = True) -> Iterator[AddAction]:
        for part, entry in zip(parts, self.store.each(self.store.stat, (part.path for part in parts)), strict=True):
            if not entry:
                raise TransientError(f"another run removed a new file of the table `{self.name}`", "Run again.")
            path, statistics = part.path.removeprefix(f"{self.folder}/"), json.dumps({"numRecords": part.rows})
            yield AddAction(path, entry.size, {}, _milliseconds(), changes_data, statistics)

    def _removals(self, parts: Iterable[Part], *, changes_data: bool = True) -> Iterator[RemoveAction]:
        for part in parts:
            path = part.path.removeprefix(f"{self.folder}/")
            yield RemoveAction(path=path, data_change=changes_data, deletion_timestamp=_milliseconds())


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
        table.store.write_bytes(f"{self.state_folder}/state.json", json.dumps(state or {}).encode())
        table.store.sync(skip=CACHES)
        try:
            with table._committing():
                table._publish(self, set(keep))
        except RivalError:
            self._discard(Table(table.store, table.name))
            raise
        return Table(table.store, table.name)

    def _discard(self, current: Table) -> None:
        """Delete what this change wrote: the run that won may have erased a person whom it still holds."""
        if current.stamp != str(self.id):  # If they are equal, the commit succeeded and its reply was lost.
            current.store.delete(part.path for part in set(self.added) - set(current.parts))
            current.store.delete_folder(self.state_folder)
