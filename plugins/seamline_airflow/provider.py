"""Registers Seamline as an Airflow provider."""

from importlib.metadata import version
from typing import Any


def get_provider_info() -> dict[str, Any]:
    def modules(name: str) -> list[dict[str, Any]]:
        return [{"integration-name": "Seamline", "python-modules": [f"seamline_airflow.{name}"]}]

    return {
        "package-name": "seamline",
        "name": "Seamline",
        "description": "A customer data pipeline: file drops to people to audiences.",
        "versions": [version("seamline")],
        **{kind: modules(kind) for kind in ("operators", "sensors", "triggers")},
    }
