"""Maps a project's plan to an Airflow Dag."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, Param, TaskGroup

from seamline.config.courier_base import LONGEST_TIMEOUT
from seamline.config.loader import load_project
from seamline.config.plan import KINDS, STAGES, Kind, Step, make_plan
from seamline.config.project import Project
from seamline_airflow import operators, sensors
from seamline_airflow.operators import StepOperator

_BY_STORE: dict[str, dict[Kind, type[StepOperator]]] = {
    "file": {"wait": sensors.FileDropSensor, "fetch": operators.FetchOperator},
    "s3": {"wait": sensors.S3DropSensor, "fetch": operators.S3FetchOperator},
    "abfs": {"wait": sensors.AzureBlobDropSensor, "fetch": operators.AzureBlobFetchOperator},
    "gs": {"wait": sensors.GCSDropSensor, "fetch": operators.GCSFetchOperator},
    "sftp": {"wait": sensors.SFTPDropSensor, "fetch": operators.SFTPFetchOperator},
}
_BY_COURIER: dict[str, type[StepOperator]] = {
    "api": operators.HttpFetchOperator,
    "database": operators.DatabaseFetchOperator,
    "stream": operators.StreamFetchOperator,
}
_BY_KIND: dict[Kind, type[StepOperator]] = {
    "land": operators.RawLandingOperator,
    "parse": operators.ParseOperator,
    "load": operators.LoadOperator,
    "users": operators.UserMappingOperator,
    "domain": operators.DomainSqlOperator,
    "stitch": operators.StitchOperator,
    "attribution": operators.AttributionOperator,
    "refresh": operators.RefreshOperator,
    "checks": operators.ChecksOperator,
    "export": operators.ExportOperator,
}
_RETRIES = {"retries": 4, "retry_delay": timedelta(seconds=30), "retry_exponential_backoff": 2}


def make_dag(folder: str | Path, **dag_arguments: Any) -> DAG:
    """The daily Dag of the project in `folder`. Further arguments go to `DAG`, and override ours.

    A faulty project raises, which Airflow shows as this file's import error; so give each project its own file.
    """
    project = load_project(Path(folder))
    defaults: dict[str, Any] = {
        "dag_id": f"seamline_{project.name}",
        "description": "Waits for file drops, loads them, stitches people and exports audiences.",
        "schedule": project.schedule and CronTriggerTimetable(project.schedule, timezone=project.timezone),
        # Early enough for any backfill; without catch-up, it starts no run by itself.
        "start_date": datetime(2000, 1, 1, tzinfo=UTC),
        "catchup": False,
        "max_active_runs": 1,
        "tags": ["seamline"],
    }
    dag_arguments["default_args"] = _RETRIES | dag_arguments.get("default_args", {})
    dag_arguments["params"] = _trigger_form() | dag_arguments.get("params", {})
    with DAG(**(defaults | dag_arguments)) as dag:
        groups = {name: TaskGroup(_group_id(name)) for name in project.couriers if _is_used(project, name)}
        tasks: dict[Step, StepOperator] = {}
        for step, upstream in make_plan(project).items():
            tasks[step] = _task(project, step, groups)
            tasks[step].set_upstream([tasks[earlier] for earlier in upstream])
    return dag


def _is_used(project: Project, courier: str) -> bool:
    return any(courier in feed.couriers for feed in project.feeds.values())


def _group_id(courier: str) -> str:
    """Groups and tasks share one namespace, and a courier may be called `refresh` or `export_drop`."""
    return f"{courier}-courier" if courier.partition("_")[0] in KINDS else courier


def _trigger_form() -> dict[str, Param]:
    return {
        "day": Param(None, type=["null", "string"], format="date", description="By default, the run's own date."),
        "through": Param("export", enum=list(STAGES), description="How far to go."),
        "skip_missing": Param(False, type="boolean", description="Go on without files that have not arrived."),
        "timeout": Param(
            None,
            type=["null", "integer"],
            minimum=1,
            maximum=LONGEST_TIMEOUT,
            description="The minutes that an API or a database may take. By default, its courier's `timeout`.",
        ),
        "export_in_backfill": Param(False, type="boolean", description="Send audiences from a backfill too."),
    }


def _operator(project: Project, step: Step) -> type[StepOperator]:
    if step.kind in _BY_KIND:
        return _BY_KIND[step.kind]
    kind = project.couriers[step.courier].kind
    return _BY_STORE[project.drop(step.courier).url.scheme][step.kind] if kind == "drop" else _BY_COURIER[kind]


def _task(project: Project, step: Step, groups: dict[str, TaskGroup]) -> StepOperator:
    arguments: dict[str, Any] = {"export": step.name} if step.kind == "export" else {}
    if step.stage == "load" and step.name:
        couriers = [step.courier] if step.courier else project.feeds[step.name].couriers
        arguments = {"feed": step.name, "task_group": groups[couriers[0]] if len(couriers) == 1 else None}
    if step.courier:
        arguments["courier"] = step.courier
    operator = _operator(project, step)
    task_id = "_".join(filter(None, (step.kind, step.name or step.courier)))
    summary = (operator.__doc__ or "").partition("\n")[0]
    return operator(task_id=task_id, project=project.root, doc_md=summary, **arguments)
