"""What a project's Dags, tasks and assets are called in Airflow, and where their pages are."""

from urllib.parse import quote, urlsplit

from seamline.config.plan import KINDS, REPORT, Step
from seamline.config.project import Project

PREFIX = "/seamline"
"""Where the API server mounts the pages."""
NAVIGATION = "seamline"
"""The route of the entry in Airflow's navigation that frames them."""
TAG = "seamline"
"""The Dags that have it are listed, and get a tab."""


def daily_dag_id(project: Project) -> str:
    return f"seamline_{project.name}"


def asset_name(project: Project, table: str) -> str:
    """A table's asset name. It is also the URI, since Airflow disables an asset if two Dags agree on only one.

    It has no scheme: for one, Airflow would import every provider's hooks as it parses the Dag.
    """
    return f"seamline/{project.name}/{table}"


def task_id(project: Project, step: Step) -> str:
    return ".".join(filter(None, (group_id(project, step), task_name(step))))


def task_name(step: Step) -> str:
    """A task's id within its group."""
    return "report_missing" if step == REPORT else "_".join(filter(None, (step.kind, step.name or step.courier)))


def group_id(project: Project, step: Step) -> str:
    """The task's group: its courier's, if the step is of a feed and concerns only one courier."""
    if step.stage != "load" or not step.name:
        return ""
    courier, *others = [step.courier] if step.courier else project.feeds[step.name].couriers
    if others:
        return ""
    # Groups and tasks share one namespace, and a courier may be called `refresh` or `export_drop`.
    return f"{courier}-courier" if courier.partition("_")[0] in KINDS else courier


def page_url(dag_id: str, *parts: object) -> str:
    """A page inside Airflow's frame, such as `page_url(dag_id, "feeds", name)`."""
    return f"{base_url()}/plugin/{NAVIGATION}{page_path(dag_id, *parts)}"


def today_url(dag_id: str, day: object = None) -> str:
    """A day's feeds, exports and holds. By default, the current day's."""
    return page_url(dag_id, "days", day) if day else page_url(dag_id)


def run_url(dag_id: str, run_id: str) -> str:
    """Airflow's own page of a run."""
    return f"{base_url()}/dags/{dag_id}/runs/{quote(run_id, safe='')}"


def page_path(dag_id: str, *parts: object) -> str:
    """A page without Airflow's frame, from the server's root."""
    return pages_path("dags", dag_id, *parts)


def pages_path(*parts: object) -> str:
    return airflow_path(PREFIX.strip("/"), *parts)


def airflow_path(*parts: object) -> str:
    return "/".join([urlsplit(base_url()).path, *(quote(str(part), safe="") for part in parts)])


def base_url() -> str:
    # Not at the top: `seamline up` imports this module, and must not load the settings of another Airflow.
    from airflow.sdk.configuration import conf

    # The address that Airflow's own links assume when `[api] base_url` is not set.
    return (conf.get("api", "base_url", fallback="") or "http://localhost:8080").rstrip("/")
