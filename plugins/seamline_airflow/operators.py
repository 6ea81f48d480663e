"""An operator for each kind of step. They hold no pipeline logic, and work in any Dag.

`StepOperator` has what they share: whether a step runs, for which days, and what happens when it fails.
"""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator, BaseOperatorLink
from airflow.sdk import Context as TaskContext
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowRuntimeError, AirflowSkipException

from seamline.config.loader import load_project
from seamline.config.plan import (
    Kind,
    Stage,
    Step,
    check_step,
    daily_plan,
    make_plan,
    only_couriers,
    steps_that_block_exports,
    tables_held_by,
)
from seamline.config.project import Project
from seamline.errors import SeamlineError, TransientError, explaining_outages
from seamline_airflow import names
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.request import Request, is_backfill, parse_day

if TYPE_CHECKING:
    from seamline.context import Context, Outcome


class StepInterrupted(AirflowException):
    """A failure that Airflow retries. It carries Seamline's `error` to callbacks."""

    def __init__(self, error: SeamlineError) -> None:
        super().__init__(str(error))
        self.error = error


class StepFailed(StepInterrupted, AirflowFailException):
    """A failure that Airflow does not retry."""


@contextmanager
def as_task_failure() -> Iterator[None]:
    """Turn a failure into Airflow's, with no cause: Airflow logs causes, and a library's may quote customer data."""
    try:
        with explaining_outages():
            yield
    except AirflowException:
        raise
    except AirflowRuntimeError:
        raise StepInterrupted(TransientError("a call to Airflow's API server failed", "See its log.")) from None
    except SeamlineError as error:
        raise (StepInterrupted if isinstance(error, TransientError) else StepFailed)(error) from None
    except Exception as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        raise AirflowFailException(
            f"Seamline failed unexpectedly ({type(error).__name__}). "
            f"For the message, run this day with `seamline run --debug`.\n{frames}"
        ) from None


class DayLink(BaseOperatorLink):
    name = "The day"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.today_url(ti_key.dag_id, operator.day_run)


class _SubjectLink(BaseOperatorLink):
    """A link to the page of the task's feed, courier or export."""

    subject: ClassVar[str]

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.page_url(ti_key.dag_id, f"{self.subject}s", getattr(operator, self.subject))


class FeedLink(_SubjectLink):
    name, subject = "Files and rejects", "feed"


class CourierLink(_SubjectLink):
    name, subject = "Courier history", "courier"


class ExportLink(_SubjectLink):
    name, subject = "Manifests", "export"


class IdentityLink(BaseOperatorLink):
    name = "Identity"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.page_url(ti_key.dag_id, "identity")


class StepOperator(BaseOperator):
    """Runs one step of a project, and returns its counts.

    :param project: The folder that holds seamline.yaml.
    :param day: The day to run, as YYYY-MM-DD. By default, the Dag run's day in the project's time zone.
    """

    kind: ClassVar[Kind]
    transport: ClassVar[str] = ""
    """The Dag factory prefers this operator for couriers that have this transport."""
    feed = courier = export = ""
    """The names of what the step is about. Each operator takes those that its kind needs."""
    template_fields: Sequence[str] = ("project", "day")
    operator_extra_links: tuple[BaseOperatorLink, ...] = (DayLink(),)

    def __init__(self, *, project: str | Path, day: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = str(project)
        self.day = day
        self.day_run: date | None = None
        self.through: Stage = "export"
        """This and `day_run` are set once the task knows what its run asks for. Links and alerts read them."""

    @property
    def step(self) -> Step:
        return Step(self.kind, self.feed or self.export, self.courier)

    def execute(self, context: TaskContext) -> dict[str, int]:
        with as_task_failure():
            request, pipeline = self.open(context)
            accepted = set(request.accept).intersection(tables_held_by(pipeline.project, self.step))
            if accepted:
                for hold in pipeline.lake.holds.waiting():
                    if hold.change and hold.table in accepted:
                        self.log.info("Accepted: %s", hold.reason)
                        pipeline.lake.holds.accept(hold)
            return self.attempt(context, request, pipeline)

    def execute_answered(self, context: TaskContext, about: str, event: dict[str, Any]) -> dict[str, int]:
        from seamline_airflow.execution import obey

        with as_task_failure():
            request, pipeline = self.open(context)
            is_answered = "error" not in event
            self.log.info("The answer: %s", event["chosen_options"][0] if is_answered else "none came in time")
            return self.attempt(context, request, obey(pipeline, self.step, about, event), may_ask=is_answered)

    def open(self, context: TaskContext) -> tuple[Request, Context]:
        """What the run asks for, and the step's context. Skips the task if the run has no need of it."""
        project = load_project(Path(self.project))
        check_step(project, self.step)
        request = Request.of(context, project)
        if self.day:
            request = replace(request, day=parse_day(self.day), days=[])
        project.refuse_future(request.day)
        self.day_run, self.through = request.day, request.through
        if reason := self._why_skipped(context, project, request):
            raise AirflowSkipException(reason)

        from seamline.context import Context

        pipeline = Context(project, AirflowConnections(), request.day, request.skip_missing, timeout=request.timeout)
        return request, replace(pipeline, will_retry=context["ti"].try_number <= context["ti"].max_tries)

    def attempt(
        self, context: TaskContext, request: Request, pipeline: Context, *, may_ask: bool = True
    ) -> dict[str, int]:
        from seamline_airflow.execution import ask_if_possible, log_outcome, outlets_with_news

        try:
            outcome = self.perform(context, request, pipeline)
        except SeamlineError as error:
            if may_ask:
                ask_if_possible(context, pipeline, self.step, error)
            raise
        log_outcome(self.log, pipeline.day, self.step, outcome)
        # Airflow sends an event for each outlet that the task has when it succeeds.
        self.outlets = outlets_with_news(context, pipeline, self.step)
        return outcome.counts

    def perform(self, context: TaskContext, request: Request, pipeline: Context) -> Outcome:
        from seamline.runner.steps import run_step
        from seamline_airflow.execution import load_range

        if request.days and self.kind in ("load", "land"):
            return load_range(pipeline, request, self.step, self.log)
        return run_step(pipeline, self.step)

    def _why_skipped(self, context: TaskContext, project: Project, request: Request) -> str | None:
        step, plan = self.step, make_plan(project)
        if not step.is_within(request.through):
            return f"This run goes only through {request.through}."
        if step in plan and step not in only_couriers(plan, request.couriers):
            return "This run is for other couriers."
        if request.days and step.kind in ("wait", "fetch", "parse"):
            return "In a range or a backfill, the feed's load task does this for each day."
        follows_loads = step.stage != "load" and all(earlier.stage == "load" for earlier in plan.get(step, ()))
        if follows_loads and request.days and request.through != "export" and is_backfill(context["dag_run"]):
            from seamline_airflow.execution import another_run_will_follow

            if another_run_will_follow(context):
                return "Another run of the backfill does this once, for all its days."
        return None


class FeedOperator(StepOperator):
    """A step of one feed.

    :param feed: The feed's name in the project.
    """

    operator_extra_links: tuple[BaseOperatorLink, ...] = (DayLink(), FeedLink())

    def __init__(self, *, feed: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.feed = feed


class CourierOperator(FeedOperator):
    """A step of one feed at one courier.

    :param courier: The courier's name in the project.
    """

    def __init__(self, *, courier: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.courier = courier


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


class RemovalsOperator(StepOperator):
    """Sends only the removals for opt-outs and erasures, if a load or Stitch is held. Otherwise it is skipped."""

    kind = "removals"

    def perform(self, context: TaskContext, request: Request, pipeline: Context) -> Outcome:
        from seamline.runner.steps import run_step

        steps = steps_that_block_exports(only_couriers(daily_plan(pipeline.project), request.couriers))
        records = (pipeline.lake.runs.read(day, step.id) for day in request.days or [pipeline.day] for step in steps)
        if not any(record and record.is_on_hold for record in records):
            raise AirflowSkipException("No hold keeps the exports from running.")
        return run_step(pipeline, self.step)


class MaintenanceOperator(StepOperator):
    """Compacts tables, applies retention and deletes files that nothing uses."""

    kind = "maintain"
