"""The trigger form, and what a run has asked for with it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import Param

from seamline.config.base import suggest
from seamline.config.couriers import LONGEST_TIMEOUT
from seamline.config.plan import STAGES, Plan, Stage, tables_held_by
from seamline.config.project import Project
from seamline.config.schedules import days_asked_for
from seamline.errors import ConfigError
from seamline_airflow.days import day_of_run, is_backfill, parse_day

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

_AUTOMATIC = "auto"
_MARKS_OF_THE_FORM = ("from", "to", "skip_missing")


def trigger_form(project: Project, plan: Plan) -> dict[str, Param]:
    couriers = list(dict.fromkeys(step.courier for step in plan if step.courier))
    form = {
        "day": _date("Day", "The day to run. By default, the run's own date."),
        "from": _date("From", "Or the first day of a range, which is loaded day by day and stitched once."),
        "to": _date("To", "The last day of the range. It is included."),
    }
    if couriers:
        form["couriers"] = _several(couriers, couriers, minItems=1, title="Couriers", description="What to load.")
    if any(step.stage != "load" for step in plan):
        form["through"] = Param(
            _AUTOMATIC,
            type="string",
            enum=[_AUTOMATIC, *STAGES],
            values_display={_AUTOMATIC: "export for a day; refresh for a range or a backfill"},
            title="How far to go",
        )
    form["skip_missing"] = Param(
        False,
        type="boolean",
        title="Skip missing files",
        description="Go on with the last good data. Exports that need it fresh are held back.",
    )
    form["timeout"] = Param(
        None,
        type=["null", "integer"],
        minimum=1,
        maximum=LONGEST_TIMEOUT,
        title="Timeout",
        description="The minutes that an API or a database may take. By default, its courier's own.",
    )
    if tables := [table for step in plan for table in tables_held_by(project, step)]:
        description = "Publish the change that is now held in these tables, and no later one."
        form["accept"] = _several(tables, None, title="Accept held changes", description=description)
    return form


def _date(title: str, description: str) -> Param:
    return Param(None, type=["null", "string"], format="date", title=title, description=description)


def _several(choices: list[str], default: list[str] | None, **schema: Any) -> Param:
    # Airflow draws a list of choices from `examples`.
    return Param(default, type=["null", "array"], items={"type": "string", "enum": choices}, examples=choices, **schema)


@dataclass(frozen=True)
class Request:
    """What a Dag run asks for."""

    day: date
    days: list[date]
    """The days of a range. In our own Dags, a run of Airflow's backfill is a range of one day."""
    through: Stage
    couriers: list[str]
    skip_missing: bool
    timeout: timedelta | None
    accept: list[str]

    @classmethod
    def of(cls, context: TaskContext, project: Project) -> Request:
        run, fields = context["dag_run"], list(context["dag"].params)
        asked = {**context["params"], **(run.conf or {})}
        day, days = day_of_run(run, project.timezone), []
        if all(name in fields for name in _MARKS_OF_THE_FORM):
            _refuse_unknown(run.conf or {}, fields)
            given, first, last = (parse_day(asked[key]) if asked[key] else None for key in ("day", "from", "to"))
            days = [day] if is_backfill(run) else days_asked_for(given, first, last)
        usual: Stage = "refresh" if days or is_backfill(run) else "export"
        return cls(
            day=days[-1] if days else day,
            days=days,
            through=asked["through"] if asked.get("through") in STAGES else usual,
            couriers=asked.get("couriers") or _usual_couriers(context, project),
            skip_missing=bool(asked.get("skip_missing")),
            timeout=timedelta(minutes=asked["timeout"]) if asked.get("timeout") else None,
            # A later try, or another run of a backfill, could find a hold that the user has never seen.
            accept=(asked.get("accept") or []) if context["ti"].try_number == 1 and not is_backfill(run) else [],
        )


def _usual_couriers(context: TaskContext, project: Project) -> list[str]:
    return context["dag"].params.get("couriers") or list(project.couriers)


def _refuse_unknown(conf: dict[str, Any], fields: list[str]) -> None:
    """Refuse an unknown key, or a misspelt `from` would run today and send its audiences."""
    if name := next((name for name in conf if name not in fields), None):
        raise ConfigError(f"the run was given `{name}`, which is no field of the trigger form", suggest(name, fields))
