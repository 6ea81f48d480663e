"""The one place that works out which day an Airflow run is for."""

from contextlib import suppress
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from seamline.errors import ConfigError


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
