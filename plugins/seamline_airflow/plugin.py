"""Registers Seamline as an Airflow plugin. Every Airflow process imports this, so it must stay light."""

# ruff: noqa: RUF012 - Airflow reads these lists from the class
from airflow.plugins_manager import AirflowPlugin

from seamline_airflow.alerts.deadline import LastSafeStart
from seamline_airflow.names import NAVIGATION, PREFIX, TAG, pages_path
from seamline_airflow.pages import Pages
from seamline_airflow.request import day_of_run


class SeamlinePlugin(AirflowPlugin):
    name = "seamline"
    macros = [day_of_run]
    deadline_references = [LastSafeStart]
    fastapi_apps = [{"name": "Seamline", "app": Pages(), "url_prefix": PREFIX}]
    external_views = [
        {
            "name": "Seamline",
            "destination": "nav",
            "url_route": NAVIGATION,
            "href": pages_path(""),
            "icon": pages_path("static", "icon.svg"),
            "nav_top_level": True,
        },
        {
            "name": "Seamline",
            "destination": "dag",
            "url_route": "seamline-today",
            "href": pages_path("dags") + "/{DAG_ID}",
            "icon": pages_path("static", "icon.svg"),
            "applies_to": {"tags.name": [TAG]},
        },
    ]
