"""The graph of steps that a project's day consists of. Airflow and `seamline run` both follow it."""

from dataclasses import dataclass
from typing import Literal, get_args

from seamline.config.base import suggest
from seamline.config.courier_base import PullCourier
from seamline.config.project import Project
from seamline.errors import ConfigError

Kind = Literal[
    "wait", "fetch", "land", "parse", "load", "users", "domain", "stitch", "attribution", "refresh", "checks", "export"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
Stage = Literal["load", "stitch", "refresh", "export"]
STAGES: tuple[Stage, ...] = get_args(Stage)
_STAGE_OF: dict[Kind, Stage] = {
    "users": "stitch",
    "domain": "stitch",
    "stitch": "stitch",
    "attribution": "refresh",
    "refresh": "refresh",
    "checks": "refresh",
    "export": "export",
}


@dataclass(frozen=True)
class Step:
    kind: Kind
    name: str = ""
    """The feed or the export."""
    courier: str = ""
    """Of a wait, a fetch, or the landing of a raw courier."""

    @property
    def id(self) -> str:
        return ".".join(part for part in (self.kind, self.courier, self.name) if part)

    @property
    def stage(self) -> Stage:
        return _STAGE_OF.get(self.kind, "load")

    def is_within(self, through: Stage) -> bool:
        return STAGES.index(self.stage) <= STAGES.index(through)


Plan = dict[Step, list[Step]]
"""Each step with the steps that it follows, in an order that can be run."""


def make_plan(project: Project) -> Plan:
    raw = [name for name, courier in project.couriers.items() if isinstance(courier, PullCourier) and courier.raw]
    plan: Plan = {Step("land", courier=name): [] for name in raw}
    for name, feed in project.feeds.items():
        for courier in feed.couriers:
            waits = [Step("wait", name, courier)] if project.couriers[courier].kind == "drop" else []
            plan.update({wait: [] for wait in waits})
            plan[Step("fetch", name, courier)] = waits
        plan[Step("parse", name)] = [Step("fetch", name, courier) for courier in feed.couriers]
        plan[Step("load", name)] = [Step("parse", name)]

    has_people = any(table.is_stitched for table in project.tagged_tables)
    has_later_sql = bool(project.queries("database") or project.queries("segments"))
    previous = [Step("load", name) for name in project.feeds]
    for step, needed in (
        (Step("users"), bool(project.events)),
        (Step("domain"), bool(project.queries("domain"))),
        (Step("stitch"), has_people),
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


def check_step(project: Project, step: Step) -> None:
    """Refuse a step, such as one in a user's own Dag, that names something the project lacks."""
    known = [other.id for other in make_plan(project) if other.kind == step.kind]
    if (step.name or step.courier) and step.id not in known:
        raise ConfigError(f"the project has no step `{step.id}`", suggest(step.id, known))
