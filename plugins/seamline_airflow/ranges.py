"""A range of days, or Airflow's own backfill, in a task."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING, Any

from seamline.config.plan import Step, leading_to, make_plan, only_couriers
from seamline.context import Context, Outcome, counted
from seamline.errors import SeamlineError, TransientError
from seamline.runner.walk import load_days

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

    from seamline_airflow.form import Request

_NOT_STARTED = (None, "scheduled", "queued")
_MOST_RUNS = 100
"""The most runs to ask Airflow about, since their ids travel in a URL."""


def load_range(pipeline: Context, request: Request, step: Step, log: Any) -> Outcome:
    """Run a step, with those that lead to it, for each day. Missing files are left for the report."""
    plan = leading_to(only_couriers(make_plan(pipeline.project), request.couriers), step)
    totals: dict[str, int] = {"days": 0}
    faults: list[SeamlineError] = []
    for finished in load_days(pipeline, request.days, plan):
        result = finished.result
        if isinstance(result, SeamlineError):
            log.warning("%s %s", finished.day, result)
            result.stage = f"{finished.day} {result.stage}"
            if finished.is_fault:
                faults.append(result)
            continue
        log_outcome(log, finished.day, finished.step, result)
        if finished.step == step:
            added = {name: totals.get(name, 0) + count for name, count in result.counts.items() if name != "rows"}
            totals |= result.counts | added | {"days": totals["days"] + 1}
    if faults:
        raise _worst(faults)
    return Outcome(f"loaded {totals['days']:,} of {counted(len(request.days), 'day')}", totals)


def _worst(faults: list[SeamlineError]) -> SeamlineError:
    """The fault to fail with: a transient one only if all are, since only then can a retry mend them."""
    worst = next((fault for fault in faults if not isinstance(fault, TransientError)), faults[0])
    if len(faults) > 1:
        worst.remedy += f" The log has {counted(len(faults) - 1, 'other failure')}."
    return worst


def log_outcome(log: Any, day: date, step: Step, outcome: Outcome) -> None:
    for warning in outcome.warnings:
        log.warning("%s", warning)
    log.info("%s %s: %s", day, step.id, outcome.summary)


def another_run_will_follow(context: TaskContext) -> bool:
    """Whether another live run of the backfill has yet to start this task. Two runs never both see the other so."""
    task = context["ti"]
    states = task.get_task_states(task.dag_id, task_ids=[task.task_id])
    runs = [run for run, own in states.items() if run.startswith("backfill__") and own[task.task_id] in _NOT_STARTED]
    return bool(
        runs and task.get_dr_count(task.dag_id, run_ids=sorted(runs)[-_MOST_RUNS:], states=["queued", "running"])
    )
