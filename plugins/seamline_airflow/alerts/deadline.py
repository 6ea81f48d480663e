"""Has Airflow start watching a run when it is as near its deadline as recent runs took. Every process imports this."""

import asyncio
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from pkgutil import resolve_name
from typing import Any, Self

from airflow.sdk import AsyncCallback, DeadlineAlert
from airflow.sdk.definitions.deadline import BaseDeadlineReference

from seamline.config.project import Project
from seamline_airflow.request import day_of_run, is_catching_up

_RECENT_RUNS = 7
_MARGIN = timedelta(minutes=5)


def deadline_alert(project: Project) -> DeadlineAlert:
    reference = LastSafeStart(str(project.deadline), project.timezone, project.schedule)
    callback = AsyncCallback(watch_run, {"folder": str(project.root)})
    return DeadlineAlert(reference, timedelta(), callback, name=f"Last safe start for {project.deadline:%H:%M}")


async def watch_run(folder: str, context: dict[str, Any]) -> None:
    # Importing the data libraries would stall every other trigger.
    watch = await asyncio.to_thread(resolve_name, "seamline_airflow.alerts.forecast:watch")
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
    def deserialize_reference(cls, reference_data: dict[str, Any]) -> Self:
        return cls(**reference_data["settings"])

    def _evaluate_with(self, *, session: Any, dagrun: Any) -> datetime | None:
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
