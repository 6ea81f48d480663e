"""Alerts: what broke, what is held up, what to do, and where to look. Parsing a Dag imports only this light part."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import Context as TaskContext

from seamline.config.loader import load_project
from seamline.config.project import Project
from seamline.errors import SeamlineError
from seamline_airflow.alerts.deadline import deadline_alert

_CALLBACKS = {"on_failure_callback": "problems:failed", "on_success_callback": "inspections:succeeded"}


def with_alerts(project: Project, dag_arguments: dict[str, Any], *, deadline: bool = True) -> dict[str, Any]:
    """Arguments for `DAG`, with our callbacks beside any that they have. Only the daily Dag has a `deadline`."""
    defaults = dict(dag_arguments.get("default_args") or {})
    for name, function in _CALLBACKS.items():
        defaults[name] = [_callback(project, function), *_listed(defaults.get(name))]
    on_failure = [_callback(project, "problems:run_failed"), *_listed(dag_arguments.get("on_failure_callback"))]
    arguments = dag_arguments | {"default_args": defaults, "on_failure_callback": on_failure}
    if deadline and project.deadline:
        arguments["deadline"] = [deadline_alert(project), *_listed(arguments.get("deadline"))]
    return arguments


def on_question(context: TaskContext, subject: str, body: str, error: SeamlineError) -> None:
    """Tell people that a task waits for their answer."""
    task: Any = context["task"]
    _callback(load_project(Path(task.project)), "problems:asked", subject, body, error)(context)


def _callback(project: Project, function: str, *arguments: object) -> Callable[[TaskContext], None]:
    def alert(context: TaskContext) -> None:
        from seamline_airflow.alerts.channels import contained
        from seamline_airflow.alerts.problems import TaskRun

        with contained("The task's alerts could not be worked out"):
            resolve_name(f"{__name__}.{function}")(TaskRun(project, context), *arguments)

    return alert


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] if given else []
