"""Watches a run that is near its deadline, and alerts once it is sure to be late."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

from seamline.config.loader import load_project
from seamline.config.plan import Step, daily_plan, is_due
from seamline.context import Context
from seamline.status.words import clock, duration
from seamline_airflow import names
from seamline_airflow.alerts.channels import Alert, contained, held_up, send, send_once
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.request import day_of_run

_RECENT_DAYS = 14
_LOOK_SECONDS = 20
_MOMENTS = ("logical_date", "run_after", "start_date")
_REMEDY = "Open the run to see what it waits for. Chase a late file or go on without it, and warn those who wait."


class Forecast:
    """When a day's steps will end, if each takes what it has on recent days and missing files come now."""

    def __init__(self, context: Context) -> None:
        project, self._context = context.project, context
        self.plan = {
            step: earlier for step, earlier in daily_plan(project).items() if is_due(project, step, context.day)
        }
        self._usual = cache(self._usual_time)

    def unfinished(self, started: datetime, now: datetime) -> dict[Step, datetime]:
        records = {step: self._context.lake.runs.read(self._context.day, step.id) for step in self.plan}
        done = {step for step, record in records.items() if record and record.succeeded}
        for step in reversed(self.plan):
            # What the day went on without is not waited for.
            if step in done:
                done.update(self.plan[step])
        ends: dict[Step, datetime] = {}
        for step, upstream in self.plan.items():
            record = records[step]
            if step in done:
                ends[step] = datetime.fromisoformat(record.finished) if record else started
            else:
                # One that has failed must start again; any other began when those before it ended.
                start = max([now if record else started, *(ends[each] for each in upstream)])
                ends[step] = max(now, start + self._usual(step))
        return {step: end for step, end in ends.items() if step not in done}

    def _usual_time(self, step: Step) -> timedelta:
        days = (self._context.day - timedelta(days=back) for back in range(1, _RECENT_DAYS + 1))
        records = (self._context.lake.runs.read(day, step.id) for day in days if step.kind != "wait")
        return timedelta(seconds=median([each.seconds for each in records if each and each.succeeded] or [0]))


async def watch(folder: str, described: dict[str, Any]) -> None:
    # Stores and hooks block, and the triggerer's loop serves every other trigger.
    watcher = await asyncio.to_thread(_Watcher, Path(folder), described)
    while await asyncio.to_thread(watcher.keeps_watching):
        await asyncio.sleep(_LOOK_SECONDS)


class _Watcher:
    def __init__(self, folder: Path, described: dict[str, Any]) -> None:
        moments = {name: datetime.fromisoformat(described[name]) for name in _MOMENTS if described[name]}
        self._run = SimpleNamespace(**described | moments, consumed_asset_events=())
        self._project = project = load_project(folder)
        self._context = Context(project, AirflowConnections(), day_of_run(self._run, project.timezone))
        self._forecast = Forecast(self._context)

    def keeps_watching(self) -> bool:
        """Whether to keep watching. Once the day is sure to be late, this sends the alert and returns False."""
        deadline, now = self._project.deadline_of(self._context.day), datetime.now(UTC)
        if not deadline or self._has_succeeded():
            return False
        with contained("The run's end could not be forecast"):
            ends = self._forecast.unfinished(self._run.start_date or now, now)
            if ends and max(ends.values()) > deadline:
                alert = self._alert(deadline, now, ends)
                send_once(self._project.alerts, alert, self._context.lake.store, f"{self._context.day}.deadline")
            return bool(ends) and max(ends.values()) <= deadline
        if now > deadline:  # The lake itself may be what holds the day up.
            send(self._project.alerts, self._alert(deadline, now, dict.fromkeys(self._forecast.plan, now)))
        return now <= deadline

    def _has_succeeded(self) -> bool:
        from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

        with contained("The run's state could not be read"):
            return RuntimeTaskInstance.get_dagrun_state(self._run.dag_id, self._run.dag_run_id) == "success"
        return False

    def _alert(self, deadline: datetime, now: datetime, ends: dict[Step, datetime]) -> Alert:
        zone, plan, day = self._project.timezone, self._forecast.plan, self._context.day
        current = ", ".join(f"`{step.id}`" for step in ends if not any(each in ends for each in plan[step]))
        end = max(ends.values())
        misses = "has missed" if now > deadline else "will miss"
        headline = f"the day {misses} its deadline, {clock(deadline, zone, day)} {zone}"
        broke = f"the run is at {current}."
        if end > now:
            rest = duration((end - now).total_seconds())
            broke += f" Going by recent days, the rest takes {rest}, so it ends at {clock(end, zone, day)} at best."
        where = {
            "Run": names.run_url(self._run.dag_id, self._run.dag_run_id),
            "Today": names.today_url(self._run.dag_id, day),
        }
        return Alert("deadline", self._project.name, day, headline, broke, held_up(ends), _REMEDY, where)
