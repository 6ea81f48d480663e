"""A project whose tasks ask on-call, and a Dag that follows one of its tables."""

from tests.support.workspace import Workspace

_PROJECT = """
    name: desk
    schedule: "0 2 * * *"
    ask: 1h
    couriers:
      office: {url: drops}
      slow: {url: drops, wait: 1h}
    feeds:
      people: {courier: office, files: "people_{{day}}.csv", load: truncate, key: id, columns: {id: {tag: email}}}
      notes:
        inputs: [{courier: office, files: "notes_{{day}}.csv"}, {courier: slow, files: "more_{{day}}.csv"}]
        load: append
        columns: {id: string}
    destinations: {crm: {url: out}}
    exports:
      wanted: {table: people, destination: crm, path: wanted.csv, approval: true}
      unwanted: {table: people, destination: crm, path: unwanted.csv, approval: true}
      forgotten: {table: people, destination: crm, path: forgotten.csv, approval: 1s}
      fresh: {table: people, destination: crm, path: fresh.csv, fresh: notes}
"""
_DAGS = """
    from datetime import UTC, datetime
    from pathlib import Path

    from airflow.sdk import DAG, Asset, task
    from seamline_airflow.factory import make_dags

    root = Path("ROOT")
    make_dags(root, end_date=datetime(2025, 2, 1, tzinfo=UTC))  # So that it starts no run by itself.

    with DAG("follower", schedule=Asset("seamline/desk/customer_360"), is_paused_upon_creation=False):

        @task
        def note(day):
            (root / f"followed_{day}").touch()

        note("{{ macros.seamline.day_of_run(dag_run) }}")
"""


def make_desk(root, dags_folder):
    desk = Workspace(root, None)
    desk.configure(_PROJECT)
    Workspace(dags_folder, None).write("desk.py", _DAGS.replace("ROOT", str(root)))
    return desk
