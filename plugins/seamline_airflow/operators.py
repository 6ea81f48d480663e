"""An operator for each kind of step. They hold no pipeline logic, and work in any Dag."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowSkipException

from seamline.config.loader import load_project
from seamline.config.plan import Kind, Step, check_step
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.days import day_of_run, is_backfill, parse_day
from seamline_airflow.failures import as_task_failure

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

    from seamline.context import Context


class StepOperator(BaseOperator):
    """Runs one step of a project, and returns its counts.

    :param project: The folder that holds seamline.yaml.
    :param day: The day to run, as YYYY-MM-DD. By default, the Dag run's day in the project's time zone.
    """

    kind: ClassVar[Kind]
    template_fields: Sequence[str] = ("project", "day")

    def __init__(self, *, project: str | Path, day: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = str(project)
        self.day = day

    @property
    def step(self) -> Step:
        return Step(self.kind)

    def execute(self, context: TaskContext) -> dict[str, int]:
        with as_task_failure():
            return self.run_step(self.open(context))

    def open(self, context: TaskContext) -> Context:
        """The engine's context, unless the run was asked to stop short of this step."""
        from seamline.context import Context

        params = context["params"]
        if not self.step.is_within(params.get("through", "export")):
            raise AirflowSkipException(f"This run goes only through {params['through']}.")
        project = load_project(Path(self.project))
        check_step(project, self.step)
        day = parse_day(self.day) if self.day else day_of_run(context["dag_run"], project.timezone)
        timeout = timedelta(minutes=params["timeout"]) if params.get("timeout") else None
        return Context(project, AirflowConnections(), day, bool(params.get("skip_missing")), timeout=timeout)

    def run_step(self, context: Context) -> dict[str, int]:
        from seamline.runner.steps import run_step

        outcome = run_step(context, self.step)
        for warning in outcome.warnings:
            self.log.warning("%s", warning)
        self.log.info("%s %s: %s", context.day, self.step.id, outcome.summary)
        return outcome.counts


class FeedOperator(StepOperator):
    """A step of one feed.

    :param feed: The feed's name in the project.
    """

    def __init__(self, *, feed: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.feed = feed

    @property
    def step(self) -> Step:
        return Step(self.kind, self.feed)


class CourierOperator(FeedOperator):
    """A step of one feed at one courier.

    :param courier: The courier's name in the project.
    """

    def __init__(self, *, courier: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.courier = courier

    @property
    def step(self) -> Step:
        return Step(self.kind, self.feed, self.courier)


class FetchOperator(CourierOperator):
    """Copies a feed's new files into the lake, still encrypted."""

    kind = "fetch"


class S3FetchOperator(FetchOperator):
    """Copies a feed's new files from Amazon S3 into the lake, still encrypted."""


class AzureBlobFetchOperator(FetchOperator):
    """Copies a feed's new files from Azure Blob Storage into the lake, still encrypted."""


class GCSFetchOperator(FetchOperator):
    """Copies a feed's new files from Google Cloud Storage into the lake, still encrypted."""


class SFTPFetchOperator(FetchOperator):
    """Copies a feed's new files from an SFTP server into the lake, still encrypted."""


class HttpFetchOperator(FetchOperator):
    """Downloads a feed's rows from an HTTP API into the lake."""


class DatabaseFetchOperator(FetchOperator):
    """Copies a feed's rows from a database into the lake."""


class StreamFetchOperator(FetchOperator):
    """Takes the events that a stream has received."""


class RawLandingOperator(StepOperator):
    """Lands what a `raw` courier pulls, with no validation and no table.

    :param courier: The courier's name in the project.
    """

    kind = "land"

    def __init__(self, *, courier: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.courier = courier

    @property
    def step(self) -> Step:
        return Step(self.kind, courier=self.courier)


class ParseOperator(FeedOperator):
    """Decrypts, reads and types a feed's fetched files. Nothing is published yet."""

    kind = "parse"


class LoadOperator(FeedOperator):
    """Publishes a feed's table with one commit."""

    kind = "load"


class UserMappingOperator(StepOperator):
    """Builds user_mapping and event_users from the events."""

    kind = "users"


class DomainSqlOperator(StepOperator):
    """Builds the tables of sql/domain/."""

    kind = "domain"


class StitchOperator(StepOperator):
    """Stitches records into people."""

    kind = "stitch"


class AttributionOperator(StepOperator):
    """Builds touches, attribution and user_sources from the events."""

    kind = "attribution"


class RefreshOperator(StepOperator):
    """Builds customer_360, then the tables of sql/database/ and sql/segments/."""

    kind = "refresh"


class ChecksOperator(StepOperator):
    """Fails if a SQL table was kept at its last good version."""

    kind = "checks"


class ExportOperator(StepOperator):
    """Delivers one export. A backfill skips it unless the run's `export_in_backfill` is true.

    :param export: The export's name in the project.
    """

    kind = "export"

    def __init__(self, *, export: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.export = export

    @property
    def step(self) -> Step:
        return Step(self.kind, self.export)

    def execute(self, context: TaskContext) -> dict[str, int]:
        if is_backfill(context["dag_run"]) and not context["params"].get("export_in_backfill"):
            raise AirflowSkipException("A backfill sends no audiences unless `export_in_backfill` is set.")
        return super().execute(context)
