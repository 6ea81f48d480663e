"""A day and the pages in a running Airflow. Beside the Dag stands `seamline run` plus a like Dag of empty tasks."""

import shutil
import time
from contextlib import suppress

import psutil
from harness import Timing, median

from groups.bench import USUAL, Bench
from groups.commands import RECORDS, compile_kernels
from groups.projects import command, day
from groups.shop import Shop
from tests.support.live import Airflow, seamline_up

_DAG_FILE = """
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from seamline_airflow.factory import make_dags

first, second, third = (make_dags(folder)[0] for folder in {folders})
with DAG("empty") as empty:
    tasks = {{task.task_id: PythonOperator(task_id=task.task_id, python_callable=lambda: None) for task in first.tasks}}
    for task in first.tasks:
        tasks[task.task_id] >> [tasks[later] for later in task.downstream_task_ids]
"""
_PAGES = {
    "Today": f"/days/{day(1)}",
    "a feed": "/feeds/orders",
    "an export": "/exports/everyone",
    "identity": "/identity",
    "person search": "/identity",
}


def _cpu_seconds(airflow: Airflow) -> float:
    seconds = 0.0
    for process in psutil.Process(airflow.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def _run(airflow: Airflow, dag_id: str, **conf: str) -> Timing:
    dag = airflow.dag(dag_id)
    dag.unpause()
    cpu_before = _cpu_seconds(airflow)
    run = dag.trigger(**conf)
    if dag.finish(run) != "success":
        raise RuntimeError(f"{dag_id} failed: {dag.tasks(run)}")
    return Timing(airflow.api("GET", dag.path_of(run))["duration"], _cpu_seconds(airflow) - cpu_before, 0)


def _show(airflow: Airflow, url: str, term: str | None) -> Timing:
    session, timings = airflow.session("admin"), []
    for _ in range(3):
        cpu_before, started = _cpu_seconds(airflow), time.perf_counter()
        page = session.post(url, {"term": term}, headers={"Origin": airflow.url}) if term else session.get(url)
        timings.append(Timing(time.perf_counter() - started, _cpu_seconds(airflow) - cpu_before, 0))
        page.raise_for_status()
    return median(timings)


def dag(bench: Bench) -> None:
    compile_kernels(bench)
    sizes = bench.sizes(RECORDS)
    shops = {size: Shop(bench, records, size.lower()) for size, records in sizes.items()}
    alone, usual = {}, f"{sizes[USUAL]:,} records"
    for size, shop in shops.items():
        shop.drop(1)
        alone[size] = command(shutil.copytree(shop.root, bench.folder("copy"), dirs_exist_ok=True), 1)
    home = shops[USUAL].root
    (home / "dags").mkdir()
    (home / "dags/shops.py").write_text(_DAG_FILE.format(folders=[str(shop.root) for shop in shops.values()]))
    with seamline_up(home) as airflow:
        empty = _run(airflow, "empty")
        for size, shop in shops.items():
            dag_id = f"seamline_{shop.root.name}"
            both = Timing(alone[size].seconds + empty.seconds, alone[size].cpu_seconds + empty.cpu_seconds, 0)
            ours = _run(airflow, dag_id, day=str(day(1)))
            shop.check()
            bench.record("A first day in Airflow", "`seamline run`, empty tasks", usual, size, (ours, both))
            for name, path in _PAGES.items():
                term = shop.email if name == "person search" else None
                timing = _show(airflow, f"{airflow.url}/seamline/dags/{dag_id}{path}", term)
                bench.record(f"Page: {name}", "", usual, size, (timing, None))
