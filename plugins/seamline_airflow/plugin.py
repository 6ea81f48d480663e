"""Registers Seamline as an Airflow plugin. Every Airflow process imports this, so it must stay light."""

from typing import Any, ClassVar

from airflow.plugins_manager import AirflowPlugin

from seamline_airflow.days import day_of_run


class SeamlinePlugin(AirflowPlugin):
    name = "seamline"
    macros: ClassVar[list[Any]] = [day_of_run]  # type: ignore[misc]
