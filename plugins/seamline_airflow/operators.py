"""An operator for each kind of step. They hold no pipeline logic, and work in any Dag."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from seamline.config.plan import Step, make_plan, only_couriers
from seamline_airflow.step_operator import CourierLink, DayLink, ExportLink, FeedLink, IdentityLink, StepOperator

if TYPE_CHECKING:
    from airflow.sdk import BaseOperatorLink
    from airflow.sdk import Context as TaskContext

    from seamline.context import Context, Outcome
    from seamline_airflow.form import Request


class FeedOperator(StepOperator):
    """A step of one feed.

    :param feed: The feed's name in the project.
    """

    operator_extra_links: tuple[BaseOperatorLink, ...] = (DayLink(), FeedLink())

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

    def perform(self, context: TaskContext, request: Request, pipeline: Context) -> Outcome:
        pipeline = replace(pipeline, skip_missing=pipeline.skip_missing or self._is_excused(context))
        return super().perform(context, request, pipeline)

    def _is_excused(self, context: TaskContext) -> bool:
        """Whether someone has let its sensor pass without the files: by an answer, or by marking it a success."""
        wait = replace(self.step, kind="wait")
        for task in self.upstream_list:
            if isinstance(task, StepOperator) and task.step == wait and task.do_xcom_push:
                counts = context["ti"].xcom_pull(task_ids=task.task_id)
                return counts is None or bool(counts["excused"])
        return False


class S3FetchOperator(FetchOperator):
    """Copies a feed's new files from Amazon S3 into the lake, still encrypted."""

    transport = "s3"


class AzureBlobFetchOperator(FetchOperator):
    """Copies a feed's new files from Azure Blob Storage into the lake, still encrypted."""

    transport = "abfs"


class GCSFetchOperator(FetchOperator):
    """Copies a feed's new files from Google Cloud Storage into the lake, still encrypted."""

    transport = "gs"


class SFTPFetchOperator(FetchOperator):
    """Copies a feed's new files from an SFTP server into the lake, still encrypted."""

    transport = "sftp"


class PullOperator(FetchOperator):
    """Pulls a feed's rows from its courier's source into the lake."""

    transport = "pull"
    operator_extra_links = (DayLink(), FeedLink(), CourierLink())


class HttpFetchOperator(PullOperator):
    """Downloads a feed's rows from an HTTP API into the lake."""

    transport = "http"


class DatabaseFetchOperator(PullOperator):
    """Copies a feed's rows from a database into the lake."""

    transport = "database"


class StreamFetchOperator(FetchOperator):
    """Takes the events that a stream has received."""

    transport = "stream"


class RawLandingOperator(StepOperator):
    """Lands what a `raw` courier pulls, with no validation and no table.

    :param courier: The courier's name in the project.
    """

    kind = "land"
    operator_extra_links = (DayLink(), CourierLink())

    def __init__(self, *, courier: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.courier = courier

    @property
    def step(self) -> Step:
        return Step(self.kind, courier=self.courier)


class ReadingOperator(FeedOperator):
    """A step that reads fetched files. Cleared after a failure, it fetches again, since they may have been replaced."""

    def perform(self, context: TaskContext, request: Request, pipeline: Context) -> Outcome:
        from seamline.runner.steps import fetch_again

        task = context["ti"]
        # Clearing a task gives it all its retries anew.
        if not request.days and 1 < task.try_number == task.max_tries - (self.retries or 0) + 1:
            fetch_again(pipeline, self.step, request.couriers)
        return super().perform(context, request, pipeline)


class ParseOperator(ReadingOperator):
    """Decrypts, reads and types a feed's fetched files. Nothing is published yet."""

    kind = "parse"


class LoadOperator(ReadingOperator):
    """Publishes a feed's table with one commit."""

    kind = "load"


class ReportOperator(StepOperator):
    """Lists the days that lack files. It fails a range that lacks a required one, and so holds back its exports."""

    kind = "report"

    def perform(self, context: TaskContext, request: Request, pipeline: Context) -> Outcome:
        from seamline.runner.reports import report_gaps

        # On a single day, the sensors have settled what may be missing.
        pipeline = pipeline if request.days else replace(pipeline, skip_missing=True)
        plan = only_couriers(make_plan(pipeline.project), request.couriers)
        return report_gaps(pipeline, request.days or [pipeline.day], plan)


class UserMappingOperator(StepOperator):
    """Builds user_mapping and event_users from the events."""

    kind = "users"


class DomainSqlOperator(StepOperator):
    """Builds the tables of sql/domain/."""

    kind = "domain"


class StitchOperator(StepOperator):
    """Stitches records into people."""

    kind = "stitch"
    operator_extra_links = (DayLink(), IdentityLink())


class ForgetOperator(StepOperator):
    """Erases the people that the feed of requests names."""

    kind = "forget"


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
    """Delivers one export. A range or a backfill skips it unless the run's `through` is `export`.

    :param export: The export's name in the project.
    """

    kind = "export"
    operator_extra_links = (DayLink(), ExportLink())

    def __init__(self, *, export: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.export = export

    @property
    def step(self) -> Step:
        return Step(self.kind, self.export)


class MaintenanceOperator(StepOperator):
    """Compacts tables, applies retention and deletes files that nothing uses."""

    kind = "maintain"
