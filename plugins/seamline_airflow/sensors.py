"""Sensors that wait for a feed's files without holding a worker."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator

from seamline_airflow.days import is_backfill
from seamline_airflow.failures import as_task_failure
from seamline_airflow.operators import CourierOperator
from seamline_airflow.triggers import FileDropTrigger

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext


class FileDropSensor(CourierOperator, BaseSensorOperator):
    """Waits for a feed's files, for the courier's `wait` from the start of the run. A backfill looks once.

    It fails if a required file is still missing then, and lists the pattern tried and the near misses.
    """

    kind = "wait"

    def execute(self, context: TaskContext) -> dict[str, int]:
        from seamline.sources.survey import Survey

        with as_task_failure():
            run, engine = context["dag_run"], self.open(context)
            wait = engine.project.drop(self.courier).wait
            deadline = ((run.start_date or run.run_after) + wait).timestamp()
            may_wait = time.time() < deadline and not engine.skip_missing and not is_backfill(run)
            if may_wait and not Survey(engine, self.feed, self.courier).is_complete:
                trigger = FileDropTrigger(self.project, self.feed, self.courier, str(engine.day), deadline)
                self.defer(trigger=trigger, method_name="execute_complete")
            return self.run_step(engine)

    def execute_complete(self, context: TaskContext, event: Any = None) -> dict[str, int]:
        with as_task_failure():
            return self.run_step(self.open(context))


class S3DropSensor(FileDropSensor):
    """Waits for a feed's files in Amazon S3."""


class AzureBlobDropSensor(FileDropSensor):
    """Waits for a feed's files in Azure Blob Storage."""


class GCSDropSensor(FileDropSensor):
    """Waits for a feed's files in Google Cloud Storage."""


class SFTPDropSensor(FileDropSensor):
    """Waits for a feed's files on an SFTP server."""
