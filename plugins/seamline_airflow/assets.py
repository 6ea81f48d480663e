"""Tables as Airflow assets. An asset has an event only when its table has changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset

from seamline.config.plan import Step, tables_made_by
from seamline.config.project import Project
from seamline_airflow.names import asset_name

if TYPE_CHECKING:
    from airflow.sdk import Context as TaskContext

    from seamline.context import Context


def outlets_of(project: Project, step: Step) -> list[Asset]:
    return [Asset(asset_name(project, table)) for table in tables_made_by(project, step)]


def outlets_with_news(context: TaskContext, engine: Context, step: Step) -> list[Any]:
    """The task's outlets, less the tables that followers have heard of as they now are."""
    tables = {asset_name(engine.project, table): table for table in tables_made_by(engine.project, step)}
    return [
        outlet
        for outlet in context["task"].outlets
        if not (isinstance(outlet, Asset) and outlet.name in tables)
        or _announce(context, engine, outlet, tables[outlet.name])
    ]


def _announce(context: TaskContext, engine: Context, asset: Asset, name: str) -> bool:
    """Compared with the last event, and not with the task's start: a failed try or a command may have changed it."""
    table, memory, run = engine.lake.table(name), context["asset_state_store"][asset], context["dag_run"]
    # The event comes only with the task's success, so a retry has to announce the table again.
    news: dict[str, Any] = {"stamp": table.stamp, "run": f"{run.dag_id}/{run.run_id}/{run.clear_number}"}
    last = memory.get("announced")
    if not table.exists or (isinstance(last, dict) and last["stamp"] == table.stamp and last != news):
        return False
    memory.set("announced", news)
    context["outlet_events"][asset].extra = {"day": str(engine.day), "version": table.version, "rows": table.rows}
    return True
