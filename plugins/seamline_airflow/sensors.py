"""Sensors that wait for a feed's files without holding a worker."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator

from seamline_airflow.operators import CourierOperator, as_task_failure
from seamline_airflow.request import is_backfill
from seamline_airflow.triggers import FileDropTrigger

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

    from seamline.context import Context


class FileDropSensor(CourierOperator, BaseSensorOperator):
    """Waits for a feed's files, until the courier's `cutoff`, or for its `wait` from the start of the run.

    It fails if a required file is still missing then, and lists the pattern tried and the near misses.
    A backfill looks once.
    """

    kind = "wait"

    def execute(self, context: TaskContext) -> dict[str, int]:
        with as_task_failure():
            run, (request, pipeline) = context["dag_run"], self.open(context)
            if not (pipeline.skip_missing or is_backfill(run)):
                self._defer_if_late(replace(pipeline, waiting_since=(run.start_date or run.run_after).timestamp()))
            return self.attempt(context, request, pipeline)

    def execute_complete(self, context: TaskContext, event: Any = None) -> dict[str, int]:
        with as_task_failure():
            return self.attempt(context, *self.open(context))

    def _defer_if_late(self, pipeline: Context) -> None:
        from seamline.runner.repair import Rebuilder
        from seamline.runner.steps import function_of
        from seamline.sources.files.listing import has_arrived, wait_ends

        deadline, rebuilder = wait_ends(pipeline, self.courier), Rebuilder(pipeline, function_of)
        look = partial(has_arrived, pipeline, self.feed, self.courier)
        is_late = time.time() < deadline and not rebuilder.attempt(look)
        for warning in rebuilder.warnings:
            self.log.warning("%s", warning)
        if is_late:
            trigger = FileDropTrigger(self.project, self.feed, self.courier, str(pipeline.day), deadline)
            self.defer(trigger=trigger, method_name="execute_complete")


class S3DropSensor(FileDropSensor):
    """Waits for a feed's files in Amazon S3."""

    transport = "s3"


class AzureBlobDropSensor(FileDropSensor):
    """Waits for a feed's files in Azure Blob Storage."""

    transport = "abfs"


class GCSDropSensor(FileDropSensor):
    """Waits for a feed's files in Google Cloud Storage."""

    transport = "gs"


class SFTPDropSensor(FileDropSensor):
    """Waits for a feed's files on an SFTP server."""

    transport = "sftp"
