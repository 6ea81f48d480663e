"""Registers Seamline as an Airflow plugin. Every Airflow process imports this, so it must stay light."""

from typing import Any, ClassVar

from airflow.plugins_manager import AirflowPlugin

from seamline_airflow.days import day_of_run
from seamline_airflow.links import NAVIGATION, PREFIX, TAG, pages_path
from seamline_airflow.pages import Pages


class SeamlinePlugin(AirflowPlugin):
    name = "seamline"
    macros: ClassVar[list[Any]] = [day_of_run]  # type: ignore[misc]
    fastapi_apps: ClassVar[list[Any]] = [{"name": "Seamline", "app": Pages(), "url_prefix": PREFIX}]  # type: ignore[misc]
    external_views: ClassVar[list[Any]] = [  # type: ignore[misc]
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
