"""Maps a project's plan to Airflow Dags, with the documentation that the UI shows for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, TaskGroup, TriggerRule

from seamline.config import plan as plans
from seamline.config.loader import load_project
from seamline.config.plan import Kind, Plan, Step
from seamline.config.project import Project
from seamline.sources.files import drop_settings
from seamline_airflow import names, operators, sensors
from seamline_airflow.alerts import with_alerts
from seamline_airflow.operators import StepOperator
from seamline_airflow.request import trigger_form

_OPERATORS = {
    (each.kind, each.transport): each
    for each in (*vars(operators).values(), *vars(sensors).values())
    if isinstance(each, type) and issubclass(each, StepOperator) and hasattr(each, "kind")
}
"""By the kind of step, and for a wait or a fetch, the courier's transport."""
_RETRIES = {"retries": 4, "retry_delay": timedelta(seconds=30), "retry_exponential_backoff": 2}
_TRIGGER_RULES = {
    "load": TriggerRule.NONE_FAILED,  # In a range, the tasks before a load are skipped, and it does their work.
    "removals": TriggerRule.ALL_DONE,  # One load may be held while another still brings opt-outs.
}
_RIGHTS = {"DAGs": {"can_read", "can_edit"}, "DAG Runs": {"can_read", "can_create"}}
_DAILY_ONLY = ("dag_id", "schedule", "description", "doc_md", "deadline", "dag_display_name")
_DAG_DOC = """\
| To | Do this |
|---|---|
| Run a day again | Trigger it with a **Day**. Every task is also safe to clear |
| Load many days | Trigger it with **From** and **To**, or use Airflow's backfill |
| Go on without a late file | Mark its `wait_` task a success, or trigger with **Skip missing files** |
| Take a corrected file | Clear the failed task, with its downstream tasks |
| Accept a held change | Accept it on the day's page, or trigger with the table under **Accept held changes** |
"""
_IF_IT_FAILS: dict[Kind, str] = {
    "wait": "Clear it once the file has come. To go on with the last good data, mark it a success.",
    "fetch": "Check the courier's connection, and clear it. To go on with the last good data, mark it a success.",
    "parse": "The table is as it was. Have the file replaced, or correct the feed, and clear this task.",
    "load": "The table is as it was. Deal with the cause in the log, and clear this task.",
    "report": "Once the files have come, clear the feed's load task. To export without them, mark this a success.",
    "export": "Nothing counts as sent until this succeeds. If it is held back, deal with the cause and clear it.",
}


@dataclass(frozen=True)
class _Outline:
    id: str
    description: str
    schedule: str | None
    plan: Plan
    roles: tuple[str, ...] = ()


def make_dags(folder: str | Path, **dag_arguments: Any) -> list[DAG]:
    """The Dags of the project in `folder`: the daily one, one for each courier with a schedule, and maintenance.

    Further arguments go to `DAG` and override ours; `dag_id`, `schedule` and the like go to the daily Dag alone.
    A faulty project raises, which Airflow shows as this file's import error; so give each project its own file.
    """
    project = load_project(Path(folder))
    plan, daily_id = plans.make_plan(project), dag_arguments.get("dag_id", names.daily_dag_id(project))
    daily = plans.daily_plan(project)
    others = [
        _Outline(f"{daily_id}_courier_{name}", f"Loads what {name} brings.", courier.schedule, own, courier.roles)
        for name, courier in project.couriers.items()
        if courier.schedule and (own := plans.only_couriers(plans.only_through(plan, "load"), [name]))
    ]
    upkeep = "Compacts tables and applies retention."
    others.append(_Outline(f"{daily_id}_maintenance", upkeep, project.maintenance, {Step("maintain"): []}))
    shared = {name: value for name, value in dag_arguments.items() if name not in _DAILY_ONLY}
    description = "Waits for file drops, loads them, stitches people and exports audiences."
    return [
        _dag(project, _Outline(daily_id, description, project.schedule, daily), dag_arguments, is_daily=True),
        *(_dag(project, outline, shared, is_daily=False) for outline in others),
    ]


def _dag(project: Project, outline: _Outline, given: dict[str, Any], *, is_daily: bool) -> DAG:
    form = {} if Step("maintain") in outline.plan else trigger_form(project, outline.plan)
    defaults: dict[str, Any] = {
        "dag_id": outline.id,
        "description": outline.description,
        "doc_md": _DAG_DOC if form else None,
        "schedule": outline.schedule and CronTriggerTimetable(outline.schedule, timezone=project.timezone),
        # Early enough for any backfill; without catch-up, it starts no run by itself.
        "start_date": datetime(2000, 1, 1, tzinfo=UTC),
        "catchup": False,
        "max_active_runs": 1,
        "access_control": dict.fromkeys((*project.roles, *outline.roles), _RIGHTS) or None,
    }
    merged = {
        "default_args": _RETRIES | _owner(project.owners) | given.get("default_args", {}),
        "params": form | {name: _param(form, name, value) for name, value in given.get("params", {}).items()},
        "tags": {names.TAG, *given.get("tags", ())},
    }
    with DAG(**with_alerts(project, defaults | given | merged, deadline=is_daily)) as dag:
        plan = plans.with_report(outline.plan)
        if is_daily and plans.exports_with_removals(project):
            plan = plan | {plans.REMOVALS: plans.steps_that_block_exports(plan)}
        groups = {name: TaskGroup(name) for name in dict.fromkeys(names.group_id(project, s) for s in plan) if name}
        tasks: dict[Step, StepOperator] = {}
        for step, upstream in plan.items():
            tasks[step] = _task(project, step, groups.get(names.group_id(project, step)))
            tasks[step].set_upstream([tasks[earlier] for earlier in upstream])
    return dag


def _param(form: dict[str, Param], name: str, value: Any) -> Any:
    """A plain value for one of the form's fields is its new default."""
    if name in form and not isinstance(value, Param):
        return Param(value, form[name].description, **form[name].schema)
    return value


def _owner(owners: tuple[str, ...]) -> dict[str, Any]:
    return {"owner": ", ".join(owners)} if owners else {}


def _task(project: Project, step: Step, group: TaskGroup | None) -> StepOperator:
    arguments: dict[str, Any] = {"export" if step.kind == "export" else "feed": step.name} if step.name else {}
    if step.courier:
        arguments["courier"] = step.courier
    couriers = [step.courier] if step.courier else project.feeds[step.name].couriers if "feed" in arguments else []
    arguments |= _owner(tuple(dict.fromkeys(owner for name in couriers for owner in project.couriers[name].owners)))
    if step.kind != "wait":
        # A rival would lose its commit and start again; so the runs of a backfill take turns.
        arguments["max_active_tis_per_dag"] = 1
    transport = project.couriers[step.courier].transport if step.courier else ""
    operator = _OPERATORS.get((step.kind, transport)) or _OPERATORS[step.kind, ""]
    summary = (operator.__doc__ or "").partition("\n")[0]
    facts = "\n".join(f"- **{label}:** {fact}" for label, fact in _facts(project, step) if fact)
    return operator(
        task_id=names.task_name(step),
        task_group=group,
        project=project.root,
        doc_md=f"{summary}\n\n{facts}",
        outlets=[Asset(names.asset_name(project, table)) for table in plans.tables_made_by(project, step)],
        trigger_rule=_TRIGGER_RULES.get(step.kind, TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS),
        **arguments,
    )


def _facts(project: Project, step: Step) -> Iterator[tuple[str, str]]:
    if step.courier:
        yield "Courier", project.couriers[step.courier].description
    if step.kind in ("wait", "fetch"):
        for source in project.feeds[step.name].sources:
            if source.courier == step.courier and source.files:
                yield "Required files" if source.required else "Optional files", f"`{source.files}`"
    if step.kind == "wait":
        drop = drop_settings(project, step.courier)
        yield "Cut-off", f"{drop.cutoff:%H:%M}, {project.timezone}" if drop.cutoff else ""
        yield "Waits for", str(drop.wait or "")
    if step.kind == "export":
        export = project.exports[step.name]
        yield "Sends", f"{_listed(export.tables)} to `{export.destination}`"
        yield "Needs fresh", _listed(export.fresh or ())
        yield "Approval", "under Required Actions" if export.approval else ""
    yield "Makes", _listed(plans.tables_made_by(project, step))
    yield "If it fails", _IF_IT_FAILS.get(step.kind, "The log names the cause and the remedy. Then clear it.")
    if plans.tables_held_by(project, step):
        yield "If a change is held", "Accept it on the day's page, which runs this task again."


def _listed(names: tuple[str, ...] | list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
