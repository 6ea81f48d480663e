"""Where each page is, for task links and alerts. The pages open inside Airflow's UI, after its login."""

from urllib.parse import quote, urlsplit

PREFIX = "/seamline"
"""Where the API server mounts the pages."""
NAVIGATION = "seamline"
"""The route of the entry in Airflow's navigation that frames them."""
TAG = "seamline"
"""The Dags that have it are listed, and get a tab."""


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
    from airflow.sdk.configuration import conf

    # The address that Airflow's own links assume when `[api] base_url` is not set.
    return (conf.get("api", "base_url", fallback="") or "http://localhost:8080").rstrip("/")
