"""What all operators share: whether a step runs, for which days, its names, and what happens when it fails."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator, BaseOperatorLink
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowRuntimeError, AirflowSkipException

from seamline.config.loader import load_project
from seamline.config.plan import Kind, Stage, Step, check_step, make_plan, only_couriers, tables_held_by
from seamline.config.project import Project
from seamline.errors import SeamlineError, TransientError
from seamline_airflow import names
from seamline_airflow.connections import AirflowConnections
from seamline_airflow.days import is_backfill, parse_day
from seamline_airflow.form import Request
from seamline_airflow.names import outlets_with_news

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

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
    from seamline.errors import explaining_outages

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


class FeedLink(BaseOperatorLink):
    name = "Files and rejects"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.page_url(ti_key.dag_id, "feeds", operator.feed)


class CourierLink(BaseOperatorLink):
    name = "Courier history"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.page_url(ti_key.dag_id, "couriers", operator.courier)


class IdentityLink(BaseOperatorLink):
    name = "Identity"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.page_url(ti_key.dag_id, "identity")


class ExportLink(BaseOperatorLink):
    name = "Manifests"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return names.page_url(ti_key.dag_id, "exports", operator.export)


class StepOperator(BaseOperator):
    """Runs one step of a project, and returns its counts.

    :param project: The folder that holds seamline.yaml.
    :param day: The day to run, as YYYY-MM-DD. By default, the Dag run's day in the project's time zone.
    """

    kind: ClassVar[Kind]
    transport: ClassVar[str] = ""
    """The Dag factory prefers this operator for couriers that have this transport."""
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
        return Step(self.kind)

    def execute(self, context: TaskContext) -> dict[str, int]:
        with as_task_failure():
            request, pipeline = self.open(context)
            accepted = set(request.accept).intersection(tables_held_by(pipeline.project, self.step))
            if accepted:
                self._accept_holds(pipeline, accepted)
            return self.attempt(context, request, pipeline)

    def _accept_holds(self, pipeline: Context, tables: set[str]) -> None:
        for hold in pipeline.lake.holds.waiting():
            if hold.change and hold.table in tables:
                self.log.info("Accepted: %s", hold.reason)
                pipeline.lake.holds.accept(hold)

    def execute_answered(self, context: TaskContext, about: str, event: dict[str, Any]) -> dict[str, int]:
        from seamline_airflow.questions import obey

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
        self.day_run, self.through = request.day, request.through
        if reason := self._why_skipped(context, project, request):
            raise AirflowSkipException(reason)

        from seamline.context import Context

        pipeline = Context(project, AirflowConnections(), request.day, request.skip_missing, timeout=request.timeout)
        return request, replace(pipeline, will_retry=context["ti"].try_number <= context["ti"].max_tries)

    def attempt(
        self, context: TaskContext, request: Request, pipeline: Context, *, may_ask: bool = True
    ) -> dict[str, int]:
        from seamline_airflow.questions import ask, question_for
        from seamline_airflow.ranges import log_outcome

        try:
            outcome = self.perform(context, request, pipeline)
        except SeamlineError as error:
            if not (may_ask and (question := question_for(pipeline, self.step, error))):
                raise
            ask(context, pipeline, question, error)
        log_outcome(self.log, pipeline.day, self.step, outcome)
        # Airflow sends an event for each outlet that the task has when it succeeds.
        self.outlets = outlets_with_news(context, pipeline, self.step)
        return outcome.counts

    def perform(self, context: TaskContext, request: Request, pipeline: Context) -> Outcome:
        from seamline.runner.steps import run_step
        from seamline_airflow.ranges import load_range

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
            from seamline_airflow.ranges import another_run_will_follow

            if another_run_will_follow(context):
                return "Another run of the backfill does this once, for all its days."
        return None
