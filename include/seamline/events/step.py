"""The two steps that derive tables from events: users before Stitch, and attribution after it."""

import json
from collections.abc import Iterable
from importlib.metadata import version

import pyarrow as pa
import xxhash

from seamline.config.events import EVENTS, MODELS, Events
from seamline.context import Context, Outcome, counted
from seamline.engine import Rows, open_engine
from seamline.errors import ConfigError
from seamline.events.journeys import CREDIT, MONEY, Journeys
from seamline.events.users import find_users

_TIMES = ("first_seen", "last_seen", "timestamp", "converted_at", "touched_at")
_TYPES = {
    **dict.fromkeys((*_TIMES, "source_first_timestamp", "source_last_timestamp"), pa.timestamp("us", "UTC")),
    **dict.fromkeys(("position", "touch_count"), pa.int64()),
    **{f"{model}_credit": pa.decimal128(CREDIT.precision, CREDIT.scale) for model in MODELS},
    **{f"{model}_revenue": pa.decimal128(MONEY.precision, MONEY.scale) for model in MODELS},
    "is_shared": pa.bool_(),
}
_USER_SETTINGS = {"traits", "ignore_ids"}
_CREDIT_SETTINGS = {"ignore_ids", "referrers", "conversions", "revenue", "window", "half_life"}


class _Build:
    """Some tables that are made together, from one version of their inputs."""

    def __init__(self, context: Context, *, after_stitch: bool) -> None:
        if not context.project.events:
            raise ConfigError("the project has no `events`", "Add that section, or remove this task.")
        self.settings: Events = context.project.events
        self._definitions = {
            name: each for name, each in context.project.event_tables.items() if each.after_stitch == after_stitch
        }
        self._tables = {name: context.lake.table(name) for name in self._definitions}
        self.inputs = {name: context.lake.table(name) for each in self._definitions.values() for name in each.inputs}
        used = self.settings.model_dump(include=_CREDIT_SETTINGS if after_stitch else _USER_SETTINGS)
        recipe = [[table.stamp for table in self.inputs.values()], used, version("seamline")]
        self._fingerprint = xxhash.xxh3_128_hexdigest(json.dumps(recipe, default=repr).encode())

    @property
    def is_current(self) -> bool:
        return all(table.state.get("fingerprint") == self._fingerprint for table in self._tables.values())

    def publish(self, name: str, rows: Rows) -> None:
        columns = self._definitions[name].columns
        change = self._tables[name].change(pa.schema((column, _TYPES.get(column, pa.string())) for column in columns))
        change.added += rows.engine.write(rows, self._tables[name].folder, change.schema)
        self._tables[name] = change.commit({"fingerprint": self._fingerprint})

    def outcome(self, prefix: str = "", warnings: Iterable[str] = ()) -> Outcome:
        counts = {name: table.rows for name, table in self._tables.items()}
        summary = ", ".join(f"{name} {counted(rows, 'row')}" for name, rows in counts.items())
        return Outcome(prefix + summary, counts, list(warnings))


def users_are_current(context: Context) -> bool:
    """Whether `map_users` has nothing to do."""
    return not context.project.events or _Build(context, after_stitch=False).is_current


def map_users(context: Context) -> Outcome:
    """Build `user_mapping` and `event_users`."""
    build = _Build(context, after_stitch=False)
    if build.is_current:
        return build.outcome("unchanged: ")
    with open_engine(context) as engine:
        mapping, users, warnings = find_users(engine, build.inputs[EVENTS], build.settings)
        build.publish("user_mapping", mapping)
        build.publish("event_users", users)
    return build.outcome(warnings=warnings)


def attribute(context: Context) -> Outcome:
    """Build `touches`, `attribution` and `user_sources`."""
    build = _Build(context, after_stitch=True)
    if build.is_current:
        return build.outcome("unchanged: ")
    with open_engine(context) as engine:
        journeys = Journeys(engine, build.inputs, build.settings)
        build.publish("touches", journeys.touches)
        build.publish("attribution", journeys.credits())
        build.publish("user_sources", journeys.sources())
        return build.outcome(warnings=journeys.warnings())
