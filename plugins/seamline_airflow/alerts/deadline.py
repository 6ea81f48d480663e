"""Has Airflow start watching a run when it is as near its deadline as recent runs took. Every process imports this."""

from __future__ import annotations

import asyncio
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from airflow.sdk import AsyncCallback, DeadlineAlert
from airflow.sdk.definitions.deadline import BaseDeadlineReference

from seamline.config.loader import load_project
from seamline.config.plan import Step, daily_plan, is_due
from seamline.context import Context
from seamline.status.words import clock, duration
from seamline_airflow import names
from seamline_airflow.alerts.channels import contained, send, send_once
from seamline_airflow.alerts.message import Alert, held_up
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.days import day_of_run, is_catching_up

_RECENT_DAYS = 14
_LOOK_SECONDS = 20
_MOMENTS = ("logical_date", "run_after", "start_date")
_REMEDY = "Open the run to see what it waits for. Chase a late file or go on without it, and warn those who wait."
if TYPE_CHECKING:
    from seamline.config.project import Project
_RECENT_RUNS = 7
_MARGIN = timedelta(minutes=5)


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


def deadline_alert(project: Project) -> DeadlineAlert:
    reference = LastSafeStart(str(project.deadline), project.timezone, project.schedule)
    callback = AsyncCallback(watch_run, {"folder": str(project.root)})
    return DeadlineAlert(reference, timedelta(), callback, name=f"Last safe start for {project.deadline:%H:%M}")


async def watch_run(folder: str, context: dict[str, Any]) -> None:
    # Importing the data libraries would stall every other trigger.
    watch = await asyncio.to_thread(resolve_name, "seamline_airflow.alerts.deadline:watch")
    await watch(folder, context["dag_run"])


@dataclass(eq=False)
class LastSafeStart(BaseDeadlineReference):
    """The scheduler evaluates this as it creates a run. It reads neither the project nor the lake."""

    deadline: str
    timezone: str
    schedule: str | None

    def serialize_reference(self) -> dict[str, Any]:
        return {**super().serialize_reference(), "settings": asdict(self)}

    @classmethod
    def deserialize_reference(cls, reference_data: dict[str, Any]) -> LastSafeStart:
        return cls(**reference_data["settings"])

    def _evaluate_with(self, *, session: Any, dagrun: Any) -> datetime | None:
        from seamline.config.project import Project

        if is_catching_up(dagrun) or (dagrun.conf or {}).get("through") in ("load", "stitch", "refresh"):
            return None
        settings: dict[str, Any] = asdict(self) | {"deadline": time.fromisoformat(self.deadline)}
        deadline = Project.model_construct(**settings).deadline_of(day_of_run(dagrun, self.timezone))
        # Whoever runs a day again after its deadline knows that it is late.
        if deadline is None or (dagrun.run_type != "scheduled" and dagrun.run_after > deadline):
            return None
        return deadline - _longest_work(session, dagrun.dag_id) - _MARGIN


def _longest_work(session: Any, dag_id: str) -> timedelta:
    """Of recent runs, the longest time from the end of waiting to the end."""
    from airflow.models import DagRun, TaskInstance
    from sqlalchemy import func, select

    waited = select(func.max(TaskInstance.end_date)).where(
        TaskInstance.dag_id == dag_id,
        TaskInstance.run_id == DagRun.run_id,
        TaskInstance.operator.endswith("DropSensor"),
    )
    recent = (
        select(DagRun.start_date, waited.scalar_subquery(), DagRun.end_date)
        .where(DagRun.dag_id == dag_id, DagRun.state == "success", DagRun.run_type != "backfill")
        .where(DagRun.start_date.is_not(None), DagRun.end_date.is_not(None))
        .order_by(DagRun.end_date.desc())
        .limit(_RECENT_RUNS)
    )
    return max((end - (ready or start) for start, ready, end in session.execute(recent)), default=timedelta())
