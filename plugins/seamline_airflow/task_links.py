"""The buttons that lead from a task to Seamline's pages."""

from typing import Any

from airflow.sdk import BaseOperatorLink

from seamline_airflow import links


class DayLink(BaseOperatorLink):
    name = "The day"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return links.today_url(ti_key.dag_id, operator.day_run)


class FeedLink(BaseOperatorLink):
    name = "Files and rejects"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return links.feed_url(ti_key.dag_id, operator.feed)


class CourierLink(BaseOperatorLink):
    name = "Courier history"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return links.courier_url(ti_key.dag_id, operator.courier)


class IdentityLink(BaseOperatorLink):
    name = "Identity"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return links.identity_url(ti_key.dag_id)


class ExportLink(BaseOperatorLink):
    name = "Manifests"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return links.export_url(ti_key.dag_id, operator.export)
