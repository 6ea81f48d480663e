"""What a Dag run asks for: the trigger form, and the one place that works out which day a run is for."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

from airflow.sdk import Context as TaskContext
from airflow.sdk import Param

from seamline.config.base import suggest
from seamline.config.couriers import LONGEST_TIMEOUT
from seamline.config.plan import STAGES, Plan, Stage, tables_held_by
from seamline.config.project import Project
from seamline.config.schedules import days_asked_for
from seamline.errors import ConfigError

_AUTOMATIC = "auto"
_MARKS_OF_THE_FORM = ("from", "to", "skip_missing")


def day_of_run(dag_run: Any, timezone: str = "UTC") -> date:
    """The day that the run was given, or the last of its range; else its logical date, or its start, in the zone.

    A run that assets started is for the latest `day` that their events state.
    """
    asked = _asked(dag_run)
    if chosen := asked.get("day") or asked.get("to"):
        return parse_day(chosen)
    if dag_run.run_type == "asset_triggered" and (days := _days_of_events(dag_run)):
        return max(days)
    moment: datetime = dag_run.logical_date or dag_run.run_after
    return moment.astimezone(ZoneInfo(timezone)).date()


def parse_day(day: object) -> date:
    try:
        return date.fromisoformat(str(day))
    except ValueError:
        raise ConfigError(f"`{day}` is not a day", "Write it as YYYY-MM-DD.") from None


def is_backfill(dag_run: Any) -> bool:
    return bool(dag_run.run_type == "backfill")


def is_catching_up(dag_run: Any) -> bool:
    """Whether it is a run of Airflow's own backfill, or was given a range."""
    return is_backfill(dag_run) or bool(_asked(dag_run).get("to"))


def _asked(dag_run: Any) -> dict[str, Any]:
    """The run's `conf`, but not a backfill's: all its runs share one, so a day in it cannot be theirs."""
    return {} if is_backfill(dag_run) else dag_run.conf or {}


def _days_of_events(dag_run: Any) -> list[date]:
    days = []
    for event in dag_run.consumed_asset_events:
        with suppress(ConfigError):  # Another producer's event need not state a day.
            days.append(parse_day((event.extra or {}).get("day")))
    return days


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
    description = "Go on with the last good data. Exports that need it fresh are held back."
    form["skip_missing"] = Param(False, description, type="boolean", title="Skip missing files")
    description = "The minutes that an API or a database may take. By default, its courier's own."
    form["timeout"] = Param(
        None, description, type=["null", "integer"], minimum=1, maximum=LONGEST_TIMEOUT, title="Timeout"
    )
    if tables := [table for step in plan for table in tables_held_by(project, step)]:
        description = "Publish the change that is now held in these tables or exports, and no later one."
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
    def of(cls, context: TaskContext, project: Project) -> Self:
        run, fields = context["dag_run"], list(context["dag"].params)
        asked = {**context["params"], **(run.conf or {})}
        day, days = day_of_run(run, project.timezone), []
        if all(name in fields for name in _MARKS_OF_THE_FORM):
            # A misspelt `from` would run today and send its audiences.
            if key := next((key for key in run.conf or {} if key not in fields), None):
                cause = f"the run was given `{key}`, which is no field of the trigger form"
                raise ConfigError(cause, suggest(key, fields))
            given, first, last = (parse_day(asked[key]) if asked[key] else None for key in ("day", "from", "to"))
            days = [day] if is_backfill(run) else days_asked_for(given, first, last)
        usual: Stage = "refresh" if days or is_backfill(run) else "export"
        return cls(
            day=days[-1] if days else day,
            days=days,
            through=asked["through"] if asked.get("through") in STAGES else usual,
            couriers=asked.get("couriers") or context["dag"].params.get("couriers") or list(project.couriers),
            skip_missing=bool(asked.get("skip_missing")),
            timeout=timedelta(minutes=asked["timeout"]) if asked.get("timeout") else None,
            # A later try, or another run of a backfill, could find a hold that the user has never seen.
            accept=(asked.get("accept") or []) if context["ti"].try_number == 1 and not is_backfill(run) else [],
        )
