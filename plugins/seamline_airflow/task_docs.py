"""The documentation that Airflow's UI shows for Dags and tasks."""

from collections.abc import Iterator

from seamline.config.plan import Kind, Step, tables_held_by, tables_made_by
from seamline.config.project import Project
from seamline.sources.files.settings import drop_settings

DAG_DOC = """\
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


def doc_of(project: Project, step: Step, summary: str) -> str:
    facts = "\n".join(f"- **{label}:** {fact}" for label, fact in _facts(project, step) if fact)
    return f"{summary}\n\n{facts}"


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
    yield "Makes", _listed(tables_made_by(project, step))
    yield "If it fails", _IF_IT_FAILS.get(step.kind, "The log names the cause and the remedy. Then clear it.")
    if tables_held_by(project, step):
        yield "If a change is held", "Accept it on the day's page, which runs this task again."


def _listed(names: tuple[str, ...] | list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
