"""What Airflow's database knows: which project a Dag runs, and how its tasks are doing."""

from collections.abc import Collection
from datetime import date, datetime
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.common.dagbag import create_dag_bag
from airflow.models import DagModel, DagRun, DagTag, TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import func, select

from seamline.config.plan import Step, make_plan
from seamline.config.project import Project
from seamline.errors import ConfigError
from seamline.status.problems import Attempt
from seamline_airflow.names import TAG, airflow_path, task_id
from seamline_airflow.request import day_of_run

_LATEST_RUNS = 200
_UNDER_WAY = {"running", "deferred", "up_for_reschedule", "awaiting_input"}
_TO_START = {None, "scheduled", "queued"}
_bag = create_dag_bag()


class DagSummary(NamedTuple):
    dag_id: str
    is_paused: bool
    is_broken: bool
    last_run: str | None
    """The state of its last run."""


class Task(NamedTuple):
    dag_id: str
    run_id: str
    id: str
    state: str | None
    started: datetime
    """When it started, or was set to run again."""

    @property
    def url(self) -> str:
        return airflow_path("dags", self.dag_id, "runs", self.run_id, "tasks", self.id)

    @property
    def attempt(self) -> Attempt | None:
        """The task as the status sees it. None while it waits for a retry, so that the failure stays in view."""
        if self.state in _UNDER_WAY:
            return Attempt("running", self.started)
        if self.state in _TO_START:
            return Attempt("cleared", self.started)
        return Attempt("failed", self.started) if self.state == "failed" else None


def clear(task: Task) -> None:
    """Clear a task as Airflow's own button does, with Downstream ticked."""
    with create_session() as session:
        run = session.scalars(select(DagRun).filter_by(dag_id=task.dag_id, run_id=task.run_id)).one()
        if dag := _bag.get_dag_for_run(run, session):
            later = dag.get_task(task.id).get_flat_relative_ids(upstream=False)
            dag.clear(task_ids=[task.id, *later], run_id=task.run_id, session=session)


def project_folder(dag_id: str) -> Path | None:
    """A Dag's project. It is a template field of every Seamline operator, and Airflow stores those."""
    with create_session() as session:
        dag = _bag.get_latest_version_of_dag(dag_id, session=session)
    if not dag:
        return None
    ours = (task for task in dag.tasks if str(task._task_module).startswith("seamline_airflow."))
    return next((Path(folder) for task in ours if (folder := getattr(task, "project", None))), None)


def daily_dag(dag_id: str) -> str:
    """The project's main Dag. The ids of its couriers' Dags and of its maintenance begin with that one's."""
    folder = project_folder(dag_id)
    kin = (other for other in _tagged() if dag_id.startswith(f"{other}_") and project_folder(other) == folder)
    return min(kin, key=len, default=dag_id)


def readable_projects(user: Any) -> list[DagSummary]:
    readable = get_auth_manager().get_authorized_dag_ids(user=user).intersection(_tagged())
    return [listed(dag_id) for dag_id in sorted(readable) if project_folder(dag_id) and daily_dag(dag_id) == dag_id]


def listed(dag_id: str) -> DagSummary:
    with create_session() as session:
        dag = session.get_one(DagModel, dag_id)
        latest = select(DagRun.state).where(DagRun.dag_id == dag_id).order_by(DagRun.id.desc()).limit(1)
        return DagSummary(dag_id, dag.is_paused, bool(dag.has_import_errors), session.scalar(latest))


def tasks_of(project: Project, daily_id: str, days: Collection[date]) -> dict[date, dict[Step, Task]]:
    """Each step's latest task on each of these days."""
    dag_ids = [daily_id, *(other for other in _tagged() if other.startswith(daily_id) and daily_dag(other) == daily_id)]
    steps = {task_id(project, step): step for step in make_plan(project)}
    tasks: dict[date, dict[Step, Task]] = {day: {} for day in days}
    with create_session() as session:
        # The latest of each Dag, so that a courier that runs every few minutes does not crowd out the daily runs.
        latest = select(DagRun).order_by(DagRun.id.desc()).limit(_LATEST_RUNS)
        found = (run for dag_id in dag_ids for run in session.scalars(latest.where(DagRun.dag_id == dag_id)))
        runs = {(run.dag_id, run.run_id): day for run in found if (day := _day(run, project)) in days}
        # A task that is cleared, or waits for a retry, has had a try but has no start.
        started = func.coalesce(TaskInstance.start_date, TaskInstance.updated_at)
        columns = TaskInstance.dag_id, TaskInstance.run_id, TaskInstance.task_id, TaskInstance.state, started
        query = select(*columns).where(
            TaskInstance.dag_id.in_(dag_ids),
            TaskInstance.run_id.in_([run_id for _, run_id in runs]),
            TaskInstance.start_date.is_not(None) | (TaskInstance.try_number > 0),
            TaskInstance.state.is_distinct_from("skipped"),
        )
        for task in starmap(Task, session.execute(query.order_by(started))):
            if (day := runs.get((task.dag_id, task.run_id))) and task.id in steps:
                tasks[day][steps[task.id]] = task
    return tasks


def _day(run: DagRun, project: Project) -> date | None:
    try:
        return day_of_run(run, project.timezone)
    except ConfigError:  # It was triggered with a day that is none.
        return None


def _tagged() -> list[str]:
    """Seamline's Dags, with those that Airflow retired for an import error, whose pages show that error."""
    is_wanted = ~DagModel.is_stale | DagModel.has_import_errors
    with create_session() as session:
        return list(session.scalars(select(DagTag.dag_id).join(DagModel).where(DagTag.name == TAG, is_wanted)))
