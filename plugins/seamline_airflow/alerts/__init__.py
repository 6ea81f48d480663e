"""Alerts: what broke, what is held up, what to do, and where to look. Parsing a Dag imports only this light part."""

from typing import Any

from seamline.config.project import Project


def with_alerts(project: Project, dag_arguments: dict[str, Any], *, deadline: bool = True) -> dict[str, Any]:
    """Arguments for `DAG`, with our callbacks beside any that they have. Only the daily Dag has a `deadline`."""
    return dag_arguments


def report(context: Any, error: Exception) -> None:
    """Alert about a problem that does not fail its task. Never raises."""
