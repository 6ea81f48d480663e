"""Makes a damaged table again from what it was derived from, and stops where nothing can give it."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from seamline.config.consent import STATEMENTS
from seamline.config.plan import Step, maker_of
from seamline.context import Context, Outcome
from seamline.errors import DataError
from seamline.lake import Table
from seamline.lake.catalog import TableEntry, read_entry
from seamline.lake.erasures import check_erasures
from seamline.lake.parts import DamageError
from seamline.lake.table import EditedError, published_states, rewrite_log
from seamline.runner.verify import check_table, history_problems, problems
from seamline.stores.locks import locked

T = TypeVar("T")
FunctionOf = Callable[[Step], Callable[..., Outcome]]
_UNDERIVABLE = ("identities", "identity_changes", STATEMENTS)
"""Each version of these is made from the one before."""
_RESTORE = "Nothing else in the lake can give it again, so restore the whole lake from a backup."


class Rebuilder:
    """Rebuilds the tables that a step finds damaged, each at most once.

    Only when it is `asked` does it take back another tool's change, or write the log of a table that is not derived.
    """

    def __init__(self, context: Context, function_of: FunctionOf, *, asked: bool = False) -> None:
        self._context, self._function_of, self._asked = context, function_of, asked
        self.tried: set[str] = set()
        self.warnings: list[str] = []

    def attempt(self, work: Callable[[], T], making: Iterable[str] = ()) -> T:
        """Do the work, and again after rebuilding a table that it finds damaged. It brings `making` up to date."""
        for name in making:
            try:
                check_table(self._context, name).catalogued()
            except DamageError as error:
                self._mend(error)
        while True:
            try:
                return work()
            except DamageError as error:
                self.rebuild(error)

    def rebuild(self, error: DamageError) -> None:
        """Rebuild the table that has this damage, or raise."""
        if maker := self._mend(error):
            self.attempt(lambda: self._function_of(maker)(self._context))
            check_table(self._context, error.table)

    def _mend(self, error: DamageError) -> Step | None:
        """Mend a table, or else leave it outdated and return the step that has to make it again."""
        name = error.table
        if not name or name in self.tried or (isinstance(error, EditedError) and not self._asked):
            raise error
        self.tried.add(name)
        maker = None if name in _UNDERIVABLE else maker_of(self._context.project, name)
        with locked(self._context.lake.store, f"repair.{name}", f"repairing the table `{name}`"):
            table = self._with_log(name, maker)
            is_outdated = self._mend_rows(table, maker)
        if maker and maker.kind == "stitch" and is_outdated:
            self.attempt(lambda: self._function_of(maker)(self._context, again=True))
        self.warnings.append(f"rebuilt `{name}`: {error.file}: {error.cause}")
        return maker if maker and is_outdated and maker.kind != "stitch" else None

    def _with_log(self, name: str, maker: Step | None) -> Table:
        """The table, with its log written again if that is what is damaged."""
        lake = self._context.lake
        try:
            return lake.table(name)
        except DamageError as error:
            if not self._asked and (isinstance(error, EditedError) or not maker):
                raise
            if entry := read_entry(lake.store, name):
                if not maker and not all(lake.store.stat(f"tables/{name}/{path}") for path in entry.files):
                    raise self._final(error) from None
            elif not maker or not (entry := self._entry_without_catalog(name, maker, error)):
                raise self._final(error) from None
        rewrite_log(lake.store, name, entry)
        return lake.table(name)

    def _entry_without_catalog(self, name: str, maker: Step, error: DamageError) -> TableEntry | None:
        """What to publish for a table that only 0.1.0 has written."""
        if maker.kind != "load":
            return TableEntry()
        from seamline.runner.rebuild_feed import entry_with_lost_rows

        stamps = [error.stamp] if isinstance(error, EditedError) else published_states(self._context.lake.store, name)
        return entry_with_lost_rows(self._context, name, stamps[0]) if len(stamps) == 1 else None

    def _mend_rows(self, table: Table, maker: Step | None) -> bool:
        """Rebuild a feed's table if its files are damaged. Return whether a derived table has to be made again."""
        try:
            check_table(self._context, table.name, thoroughly=True)
            for problem in history_problems(table):
                raise problem
            return not table.exists
        except DamageError as error:
            if not maker:
                raise self._final(error) from None
        if maker.kind == "load":
            from seamline.runner.rebuild_feed import rebuild_feed

            try:
                rebuild_feed(self._context, table)
            except DamageError as error:
                raise self._final(error) from None
            return False
        # A derived table is made again when its state lacks the fingerprint of its inputs.
        state = {}
        with suppress(DamageError):
            state = {key: value for key, value in table.state.items() if key != "fingerprint"}
        table.store.write_bytes(f"state/{table.name}/{table.stamp}/state.json", json.dumps(state).encode())
        return True

    def _final(self, error: DamageError) -> DamageError:
        """The error, for damage that cannot be mended."""
        is_dropped = error.table != STATEMENTS and not maker_of(self._context.project, error.table)
        error.remedy = "The table has left the project, so `seamline prune` deletes it." if is_dropped else _RESTORE
        return error


def repair(context: Context, function_of: FunctionOf) -> tuple[list[str], list[DataError]]:
    """Mend all that can be. Return a line for each table that was rebuilt, and the damage that is left."""
    context.lake.upgrade()
    check_erasures(context.lake)
    rebuilder, failures = Rebuilder(context, function_of, asked=True), {}
    for problem in list(problems(context)):
        if isinstance(problem, DamageError) and problem.table and problem.table not in rebuilder.tried:
            try:
                rebuilder.rebuild(problem)
            except DataError as error:
                failures[problem.table] = error
    left = (failures.get(each.table, each) if isinstance(each, DamageError) else each for each in problems(context))
    return rebuilder.warnings, list(dict.fromkeys(left))
