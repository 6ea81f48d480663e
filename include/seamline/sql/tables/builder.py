"""Rebuilds a derived table when what it is made from has changed, and keeps its last good version if that fails."""

import json
from importlib.metadata import version

import xxhash

from seamline.config.tables import SqlTable
from seamline.context import Context
from seamline.engine import Engine
from seamline.errors import ConfigError, DataError, OnHoldError
from seamline.lake import Change
from seamline.lake.holds import HeldError
from seamline.profiles.customer_360 import Customer360
from seamline.sql.check import nameless_columns
from seamline.sql.failures import OutOfMemoryError
from seamline.sql.lineage import Lineage
from seamline.sql.on_sail import SailSession
from seamline.sql.query import Query
from seamline.sql.session import open_session
from seamline.sql.snapshot import Snapshot
from seamline.sql.tables.checks import failed_checks, require_key, storable


class Builder:
    def __init__(self, context: Context, lineage: Lineage, engine: Engine) -> None:
        self.built: dict[str, int] = {}
        self.unchanged: list[str] = []
        self.held: list[str] = []
        self.warnings: list[str] = []
        self._context = context
        self._lineage = lineage
        self._snapshot = Snapshot(context.lake, lineage)
        self._engine = engine
        self._session = open_session(self._snapshot, context.now, engine)
        self._exported = {table for export in context.project.exports.values() for table in export.tables}
        self._versions = [version(name) for name in ("seamline", "phonenumberslite")]

    def close(self) -> None:
        self._session.close()

    def bring_up_to_date(self, name: str) -> None:
        fingerprint = self._fingerprint(name)
        try:
            if self._snapshot[name].state.get("fingerprint") == fingerprint:
                self.unchanged.append(name)
            else:
                self._build(name, fingerprint)
        except HeldError as error:
            if name in self._lineage.tagged and not self._snapshot[name].exists:
                raise OnHoldError(f"{error.cause}, and Stitch has no earlier version to use", error.remedy) from None
            self._note_hold(name, str(error))
        except (ConfigError, DataError) as error:
            self._isolate(name, error)
        else:
            self._context.lake.holds.clear(name)

    def _isolate(self, name: str, error: ConfigError | DataError) -> None:
        """A table that cannot be made stops only the exports that depend on it, unless people are made from it."""
        file = self._lineage.files.get(name)
        error.locate(file=str(file.path.relative_to(self._context.project.root)) if file else name)
        if not file or name in self._lineage.tagged:
            raise error
        reason = f"`{name}` could not be built: {error}"
        self._context.lake.holds.block(name, reason.rstrip("."))
        self._note_hold(name, reason)

    def _note_hold(self, name: str, reason: str) -> None:
        self.held.append(name)
        self.warnings.append(reason)

    def _fingerprint(self, name: str) -> str:
        """Equal fingerprints mean that building again would give the same table."""
        return xxhash.xxh3_128_hexdigest(repr((self._recipe(name), self._made_from(name))).encode())

    def _made_from(self, name: str) -> dict[str, str]:
        return {source: self._snapshot[source].stamp for source in sorted(self._lineage.inputs(name))}

    def _recipe(self, name: str) -> str:
        """What the table depends on, besides the rows of its inputs."""
        project, query = self._context.project, self._query(name)
        inputs = sorted(self._lineage.inputs(name))
        recipe = [
            [(table, self._snapshot[table].schema.types, self._lineage.tagged.get(table)) for table in inputs],
            query.text if query else (project.customer_360.model_dump(), project.country),
            self._context.day if query and query.uses_day else None,
            self._settings(name).model_dump(),
            bool(query) and name in self._exported,
            project.timezone,
            self._versions,
        ]
        return json.dumps(recipe, default=repr)

    def _build(self, name: str, fingerprint: str) -> None:
        try:
            change = self._write(name)
        except OutOfMemoryError:
            assert isinstance(self._session, SailSession)
            self._session.save_memory()
            change = self._write(name)
        table, settings = self._snapshot[name], self._settings(name)
        try:
            require_key(self._engine, table, change, settings)
            if failures := failed_checks(self._engine, table, change, settings.checks):
                reason = f"`{name}` failed its checks ({'; '.join(failures)})"
                self._context.lake.holds.require_acceptance(name, fingerprint, reason)
        except (ConfigError, DataError):
            table.store.delete(part.path for part in change.added)
            table.store.delete_folder(change.state_folder)
            raise
        state = {"fingerprint": fingerprint, "made_from": self._made_from(name)}
        self._snapshot.advance(change.commit(state))
        self.built[name] = self._snapshot[name].rows

    def _write(self, name: str) -> Change:
        table = self._snapshot[name]
        if query := self._query(name):
            for mistake in nameless_columns(query):
                raise mistake
            after_stitch = self._lineage.runs_after_stitch(name)
            schema, frame = self._session.plan(query, after_stitch=after_stitch, ordered=name in self._exported)
            change = table.change(storable(schema, self._settings(name)))
            self._session.write(frame, table, change)
        else:
            people = Customer360(self._snapshot, self._engine, self.warnings.append).rows()
            change = table.change(storable(people.empty.to_arrow().schema, self._settings(name)))
            change.added += self._engine.write(people, table.folder, change.schema)
        return change

    def _query(self, name: str) -> Query | None:
        query = self._lineage.files[name].query if name in self._lineage.files else None
        return query if isinstance(query, Query) else None

    def _settings(self, name: str) -> SqlTable:
        return self._context.project.tables.get(name) or SqlTable()
