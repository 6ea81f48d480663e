"""The one place that works out which day an Airflow run is for."""

from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from seamline.errors import ConfigError


def day_of_run(dag_run: Any, timezone: str = "UTC") -> date:
    """The day given when the run was triggered; else its logical date or, if it has none, its start, in the zone."""
    if chosen := (dag_run.conf or {}).get("day"):
        return parse_day(chosen)
    moment: datetime = dag_run.logical_date or dag_run.run_after
    return moment.astimezone(ZoneInfo(timezone)).date()


def parse_day(day: object) -> date:
    try:
        return date.fromisoformat(str(day))
    except ValueError:
        raise ConfigError(f"`{day}` is not a day", "Write it as YYYY-MM-DD.") from None


def is_backfill(dag_run: Any) -> bool:
    return bool(dag_run.run_type == "backfill")
