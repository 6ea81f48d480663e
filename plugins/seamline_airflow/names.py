"""What a project's Dags, tasks and assets are called in Airflow."""

from seamline.config.plan import KINDS, REPORT, Step
from seamline.config.project import Project


def daily_dag_id(project: Project) -> str:
    return f"seamline_{project.name}"


def asset_name(project: Project, table: str) -> str:
    """Also its URI, since Airflow disables an asset if two Dags agree on only one of the two.

    It has no scheme: for one, Airflow would import every provider's hooks as it parses the Dag.
    """
    return f"seamline/{project.name}/{table}"


def task_id(project: Project, step: Step) -> str:
    return ".".join(filter(None, (group_id(project, step), task_name(step))))


def task_name(step: Step) -> str:
    """Within its group."""
    return "report_missing" if step == REPORT else "_".join(filter(None, (step.kind, step.name or step.courier)))


def group_id(project: Project, step: Step) -> str:
    """A courier's, for the steps of a feed that are that courier's alone."""
    if step.stage != "load" or not step.name:
        return ""
    courier, *others = [step.courier] if step.courier else project.feeds[step.name].couriers
    if others:
        return ""
    # Groups and tasks share one namespace, and a courier may be called `refresh` or `export_drop`.
    return f"{courier}-courier" if courier.partition("_")[0] in KINDS else courier
