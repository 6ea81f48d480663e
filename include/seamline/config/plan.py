"""The graph of steps that a project's day consists of. Airflow and `seamline run` both follow it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args

from seamline.config.base import suggest
from seamline.config.project import STITCH_TABLES, Project, sends_removals
from seamline.errors import ConfigError

_Loading = Literal["wait", "fetch", "land", "parse", "load"]
_Stitching = Literal["users", "domain", "stitch", "forget"]
_Refreshing = Literal["attribution", "refresh", "checks"]
Kind = Literal[_Loading, _Stitching, _Refreshing, "export", "removals", "report", "maintain"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Stage = Literal["load", "stitch", "refresh", "export"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class Step:
    kind: Kind
    name: str = ""
    """The feed or the export."""
    courier: str = ""
    """The courier, for a wait, a fetch or a raw landing."""

    @property
    def id(self) -> str:
        return ".".join(part for part in (self.kind, self.courier, self.name) if part)

    @property
    def stage(self) -> Stage:
        if self.kind in get_args(_Stitching):
            return "stitch"
        if self.kind in get_args(_Refreshing):
            return "refresh"
        return "export" if self.kind in ("export", "removals") else "load"

    def is_within(self, through: Stage) -> bool:
        return STAGES.index(self.stage) <= STAGES.index(through)


Plan = dict[Step, list[Step]]
"""Each step with the steps that it follows, in an order that can be run."""
REPORT = Step("report")
"""Lists the files that a run's days lack."""
REMOVALS = Step("removals")
"""Sends only opt-outs and erasures, when a held feed or Stitch keeps the exports from running."""


def make_plan(project: Project) -> Plan:
    raw = [name for name, courier in project.couriers.items() if courier.is_raw]
    plan: Plan = {Step("land", courier=name): [] for name in raw}
    for name, feed in project.feeds.items():
        for courier in feed.couriers:
            waits = [Step("wait", name, courier)] if project.couriers[courier].plugin.wait else []
            plan.update({wait: [] for wait in waits})
            plan[Step("fetch", name, courier)] = waits
        plan[Step("parse", name)] = [Step("fetch", name, courier) for courier in feed.couriers]
        plan[Step("load", name)] = [Step("parse", name)]

    has_people = _has_people(project)
    has_later_sql = bool(project.queries("database") or project.queries("segments"))
    previous = [Step("load", name) for name in project.feeds]
    for step, needed in (
        (Step("users"), bool(project.events)),
        (Step("domain"), bool(project.queries("domain"))),
        (Step("stitch"), has_people),
        (Step("forget"), bool(project.privacy.requests)),
        (Step("attribution"), bool(project.events)),
        (Step("refresh"), has_people or has_later_sql),
    ):
        if needed:
            plan[step], previous = previous, [step]

    # A leaf, so that a failed check fails the run but stops only the exports that depend on its table.
    if has_later_sql or project.queries("domain") or project.tables:
        plan[Step("checks")] = previous
    plan.update({Step("export", name): previous for name in project.exports})
    return dict(sorted(plan.items(), key=lambda item: KINDS.index(item[0].kind)))


def only_couriers(plan: Plan, couriers: Collection[str]) -> Plan:
    """The plan without the steps of other couriers, and of feeds that only those fill."""
    kept: Plan = {}
    for step, upstream in plan.items():
        left = [earlier for earlier in upstream if earlier in kept]
        is_wanted = step.courier in couriers if step.courier else (left or step.stage != "load")
        if is_wanted:
            kept[step] = left
    return kept


def daily_plan(project: Project) -> Plan:
    """The plan without the couriers that have schedules of their own."""
    return only_couriers(make_plan(project), [name for name, each in project.couriers.items() if not each.schedule])


def is_due(project: Project, step: Step, day: date) -> bool:
    """Whether the step runs on the day. Only an export's `days` can leave it out."""
    return step.kind != "export" or project.exports[step.name].is_due(day)


def only_through(plan: Plan, through: Stage) -> Plan:
    return {step: upstream for step, upstream in plan.items() if step.is_within(through)}


def leading_to(plan: Plan, last: Step) -> Plan:
    """A step and all that come before it."""
    needed = {last}
    for step in reversed(plan):
        if step in needed:
            needed.update(plan[step])
    return {step: upstream for step, upstream in plan.items() if step in needed}


def with_report(plan: Plan) -> Plan:
    """The plan with the report of missing files. That stops only exports, so a range with a gap is still stitched."""
    if not (loads := [step for step in plan if step.kind == "load"]):
        return plan
    exports = {step: [*upstream, REPORT] for step, upstream in plan.items() if step.kind == "export"}
    return {step: upstream for step, upstream in plan.items() if step not in exports} | {REPORT: loads} | exports


def exports_with_removals(project: Project) -> list[str]:
    """The exports whose recipients may have to be told of opt-outs and erasures while a run is held."""
    return [name for name, export in project.exports.items() if sends_removals(project, export) and not export.approval]


def steps_that_block_exports(plan: Plan) -> list[Step]:
    """The steps whose holds keep every export from running."""
    return [step for step in plan if step.kind in ("load", "stitch")]


def tables_made_by(project: Project, step: Step) -> list[str]:
    match step.kind:
        case "load":
            return [step.name]
        case "users" | "attribution":
            tables = project.event_tables.items()
            return [name for name, table in tables if table.after_stitch == (step.kind == "attribution")]
        case "domain":
            return list(project.queries("domain"))
        case "stitch":
            return list(STITCH_TABLES)
        case "refresh":
            queries = [*project.queries("database"), *project.queries("segments")]
            return [*project.consent_tables, "customer_360", *queries] if _has_people(project) else queries
    return []


def maker_of(project: Project, table: str) -> Step | None:
    return next(
        (step for step in make_plan(project) if table in tables_made_by(project, step) + tables_held_by(project, step)),
        None,
    )


def tables_held_by(project: Project, step: Step) -> list[str]:
    """The step's tables whose change can be held until someone accepts it. An export goes by its step's id."""
    if step.kind == "load":
        return [step.name]
    if step.kind == "export":
        return [step.id]
    return [table for table in tables_made_by(project, step) if table == "identities" or table in project.tables]


def _has_people(project: Project) -> bool:
    return any(table.is_stitched for table in project.tagged_tables)


def check_step(project: Project, step: Step) -> None:
    """Refuse a step, such as one in a user's own Dag, that names something the project lacks."""
    known = [other.id for other in make_plan(project) if other.kind == step.kind]
    if (step.name or step.courier) and step.id not in known:
        raise ConfigError(f"the project has no step `{step.id}`", suggest(step.id, known))
