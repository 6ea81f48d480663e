"""What Airflow's database knows: which project a Dag runs, and how its tasks are doing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.common.dagbag import create_dag_bag
from airflow.models import DagModel, DagRun, DagTag, TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from seamline.config.plan import Step, make_plan
from seamline.config.project import Project
from seamline.errors import ConfigError
from seamline.status.steps import Attempt
from seamline_airflow.days import day_of_run
from seamline_airflow.links import TAG, airflow_path
from seamline_airflow.names import task_id

_LATEST_RUNS = 200
_UNDER_WAY = {"running", "deferred", "up_for_reschedule", "up_for_retry", "awaiting_input"}
_bag = create_dag_bag()


@dataclass(frozen=True)
class Listed:
    dag_id: str
    is_paused: bool
    is_broken: bool
    last_run: str | None
    """Its state."""


@dataclass(frozen=True)
class Task:
    url: str
    state: str | None
    started: datetime | None

    @property
    def attempt(self) -> Attempt | None:
        if not self.started or self.state not in (*_UNDER_WAY, "failed"):
            return None
        return Attempt("failed" if self.state == "failed" else "running", self.started)


def project_folder(dag_id: str) -> Path | None:
    """Every Seamline operator has it as a template field, and Airflow stores those with the Dag."""
    with create_session() as session:
        dag = _bag.get_latest_version_of_dag(dag_id, session=session)
    folders = (getattr(task, "project", None) for task in (dag.tasks if dag else ()) if _is_ours(task))
    return next((Path(folder) for folder in folders if folder), None)


def _is_ours(task: Any) -> bool:
    return str(task._task_module).startswith("seamline_airflow.")


def daily_dag(dag_id: str) -> str:
    """The project's main Dag. The ids of its couriers' Dags and of its maintenance begin with that one's."""
    folder = project_folder(dag_id)
    kin = (other for other in _tagged() if dag_id.startswith(f"{other}_") and project_folder(other) == folder)
    return min(kin, key=len, default=dag_id)


def readable_projects(user: Any) -> list[Listed]:
    readable = get_auth_manager().get_authorized_dag_ids(user=user).intersection(_tagged())
    return [listed(dag_id) for dag_id in sorted(readable) if project_folder(dag_id) and daily_dag(dag_id) == dag_id]


def listed(dag_id: str) -> Listed:
    with create_session() as session:
        dag = session.get_one(DagModel, dag_id)
        latest = select(DagRun.state).where(DagRun.dag_id == dag_id).order_by(DagRun.id.desc()).limit(1)
        return Listed(dag_id, dag.is_paused, bool(dag.has_import_errors), session.scalar(latest))


def tasks_of(project: Project, daily_id: str, days: Collection[date]) -> dict[date, dict[Step, Task]]:
    """Each step's latest task on each of these days."""
    dag_ids = [daily_id, *(other for other in _tagged() if other.startswith(daily_id) and daily_dag(other) == daily_id)]
    steps = {task_id(project, step): step for step in make_plan(project)}
    tasks: dict[date, dict[Step, Task]] = {day: {} for day in days}
    with create_session() as session:
        latest = select(DagRun).where(DagRun.dag_id.in_(dag_ids)).order_by(DagRun.id.desc()).limit(_LATEST_RUNS)
        runs = {(run.dag_id, run.run_id): day for run in session.scalars(latest) if (day := _day(run, project)) in days}
        columns = (
            TaskInstance.dag_id,
            TaskInstance.run_id,
            TaskInstance.task_id,
            TaskInstance.state,
            TaskInstance.start_date,
        )
        query = select(*columns).where(
            TaskInstance.dag_id.in_(dag_ids),
            TaskInstance.run_id.in_([run_id for _, run_id in runs]),
            TaskInstance.start_date.is_not(None),
            TaskInstance.state != "skipped",
        )
        for dag_id, run_id, name, state, started in session.execute(query.order_by(TaskInstance.start_date)):
            if (day := runs.get((dag_id, run_id))) and name in steps:
                tasks[day][steps[name]] = Task(
                    airflow_path("dags", dag_id, "runs", run_id, "tasks", name), state, started
                )
    return tasks


def _day(run: DagRun, project: Project) -> date | None:
    try:
        return day_of_run(run, project.timezone)
    except ConfigError:  # It was triggered with a day that is none.
        return None


def _tagged() -> list[str]:
    """Airflow retires a Dag whose file fails to import, which is just when its page has something to say."""
    is_wanted = ~DagModel.is_stale | DagModel.has_import_errors
    with create_session() as session:
        return list(session.scalars(select(DagTag.dag_id).join(DagModel).where(DagTag.name == TAG, is_wanted)))
