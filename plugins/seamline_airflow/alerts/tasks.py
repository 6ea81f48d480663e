"""What an alert needs to know of the task that gives rise to it."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from typing import Any

from seamline.config.plan import Step, is_due
from seamline.config.project import Project
from seamline.config.sections import AlertKind, Channel
from seamline.context import Context
from seamline_airflow import names
from seamline_airflow.alerts.channels import contained, send, send_once
from seamline_airflow.alerts.message import Alert, held_up
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.days import day_of_run


class TaskRun:
    def __init__(self, project: Project, context: Any) -> None:
        self.project, self.context, self._task = project, context, context["task"]
        self.id: str = self._task.task_id
        self.step: Step | None = getattr(self._task, "step", None)
        """None for a task that a user has added to the Dag."""
        self.feed = self.step.name if self.step and self.step.stage == "load" else ""

    @cached_property
    def day(self) -> date:
        with contained("The run has no day"):
            return day_of_run(self.context["dag_run"], self.project.timezone)
        return self.project.today()

    @cached_property
    def pipeline(self) -> Context:
        return Context(self.project, AirflowConnections(), self.day)

    def alert(self, kind: AlertKind, headline: str, broke: str, held: str, remedy: str) -> Alert:
        return Alert(kind, self.project.name, self.day, headline, broke, held, remedy, self._links())

    def send(self, alert: Alert) -> list[Channel]:
        return send(self.project.alerts, alert)

    def send_once(self, alert: Alert, *occasions: str) -> None:
        send_once(self.project.alerts, alert, self.pipeline.lake.store, *occasions)

    def downstream(self) -> str:
        tasks = (self._task, *self._task.get_flat_relatives(upstream=False))
        through = getattr(self._task, "through", "export")
        steps = [step for task in tasks if (step := getattr(task, "step", None)) and step.is_within(through)]
        # The exports that need a feed fresh are in another Dag if its courier has its own schedule.
        if self.feed and not any(getattr(task, "export", None) for task in tasks):
            with contained("The exports that wait could not be worked out"):
                steps += self._exports_needing(self.feed)
        return self._held_up(steps)

    def exports_held_by(self, *tables: str) -> str:
        return self._held_up(self._exports_needing(*tables))

    def _exports_needing(self, *tables: str) -> list[Step]:
        from seamline.export.guard import exports_held_by

        return [Step("export", name) for table in tables for name in exports_held_by(self.pipeline, table)]

    def _held_up(self, steps: Iterable[Step]) -> str:
        return held_up(step for step in steps if is_due(self.project, step, self.day))

    def _links(self) -> dict[str, str]:
        dag, step = self._task.dag_id, self.step
        task = f"{names.run_url(dag, self.context['run_id'])}/tasks/{self.id}"
        where = {"Task": task, "Today": names.today_url(dag, self.day)}
        if step and step.kind == "stitch":
            where["Identity"] = names.page_url(dag, "identity")
        elif step and step.kind == "export":
            where["Export"] = names.page_url(dag, "exports", step.name)
        elif step and step.name:
            where["Feed"] = names.page_url(dag, "feeds", step.name)
        return where
