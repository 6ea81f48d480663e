from pathlib import Path

import pytest

pytestmark = pytest.mark.server
REPOSITORY = Path(__file__).parents[2]
DAG_FILE = REPOSITORY / "dags/seamline_dags.py"

EVERY_STORE = """
    name: acme
    schedule: "0 2 * * *"
    timezone: Europe/Paris
    couriers:
      amazon: {url: "s3://conn@bucket/in"}
      azure: {url: "abfs://conn@container/in"}
      google: {url: "gs://conn@bucket/in"}
      stitch: {url: "sftp://conn@/in"}
      unused: {url: drops}
    feeds:
      people: {courier: amazon, files: a.csv, key: id, columns: {id: string, email: {tag: email}}}
      visits:
        inputs: [{courier: azure, files: b.csv}, {courier: google, files: c.csv}, {courier: stitch, files: d.csv}]
        load: append
        columns: {id: string}
    destinations: {crm: {url: out}}
    exports: {everyone: {table: customer_360, destination: crm, path: all.csv}}
"""


def test_parsing_builds_the_plan_with_no_network_data_library_or_hook(workspace, in_airflow):
    workspace.configure(EVERY_STORE)
    seen, _ = in_airflow(f"""
        from airflow.sdk import DAG, BaseOperator
        before, calls = set(sys.modules), []
        sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and calls.append(event))
        dag = runpy.run_path("{DAG_FILE}")["dag"]
        answer(dict(
            tasks={{task.task_id: [task.task_type, *sorted(task.upstream_task_ids)] for task in dag.tasks}},
            schedule=[dag.dag_id, dag.timetable.expression, str(dag.timetable.timezone), dag.catchup],
            imported=sorted(set(sys.modules) - before),
            calls=calls,
        ))
    """)
    assert seen["schedule"] == ["seamline_acme", "0 2 * * *", "Europe/Paris", False]
    fetches = ["azure.fetch_visits", "google.fetch_visits", "stitch-courier.fetch_visits"]
    assert seen["tasks"] == {
        "amazon.wait_people": ["S3DropSensor"],
        "amazon.fetch_people": ["S3FetchOperator", "amazon.wait_people"],
        "amazon.parse_people": ["ParseOperator", "amazon.fetch_people"],
        "amazon.load_people": ["LoadOperator", "amazon.parse_people"],
        "azure.wait_visits": ["AzureBlobDropSensor"],
        "azure.fetch_visits": ["AzureBlobFetchOperator", "azure.wait_visits"],
        "google.wait_visits": ["GCSDropSensor"],
        "google.fetch_visits": ["GCSFetchOperator", "google.wait_visits"],
        "stitch-courier.wait_visits": ["SFTPDropSensor"],
        "stitch-courier.fetch_visits": ["SFTPFetchOperator", "stitch-courier.wait_visits"],
        "parse_visits": ["ParseOperator", *fetches],
        "load_visits": ["LoadOperator", "parse_visits"],
        "stitch": ["StitchOperator", "amazon.load_people", "load_visits"],
        "refresh": ["RefreshOperator", "stitch"],
        "report_missing": ["ReportOperator", "amazon.load_people", "load_visits"],
        "export_everyone": ["ExportOperator", "refresh", "report_missing"],
    }
    assert seen["calls"] == []
    heavy = {"polars", "pyarrow", "numpy", "numba", "deltalake", "pyspark", "pysail", "sqlglot", "gnupg", "boto3"}
    assert not heavy & set(seen["imported"])
    assert not [name for name in seen["imported"] if name.startswith("airflow.providers.") and ".hooks" in name]
    engine = {name.split(".")[1] for name in seen["imported"] if name.startswith("seamline.")}
    assert engine == {"config", "connections", "deadline", "destinations", "errors", "limits", "sources"}


def test_a_broken_project_is_an_import_error_and_hides_no_other(workspace, in_airflow, monkeypatch):
    for name in ("good", "broken"):
        workspace.seamline("init", f"dags/{name}")
    workspace.write("dags/broken/seamline.yaml", "name: broken\nshedule: daily\n")
    workspace.write("dags/example.py", DAG_FILE.read_bytes())
    monkeypatch.delenv("SEAMLINE_PROJECT")
    seen, _ = in_airflow("""
        from airflow.dag_processing.dagbag import DagBag
        bag = DagBag()
        answer(dict(dags=sorted(bag.dag_ids), errors=bag.import_errors))
    """)
    assert seen["dags"] == [f"seamline_{name}{end}" for name in ("good", "retailer") for end in ("", "_maintenance")]
    [(file, error)] = seen["errors"].items()
    assert "broken" in file
    assert "seamline.yaml:2: shedule: this is not a known key. Did you mean `schedule`?" in error


def test_the_package_is_a_provider_and_a_plugin_that_loads_once(in_airflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__PLUGINS_FOLDER", str(REPOSITORY / "plugins"))
    seen, _ = in_airflow("""
        from airflow import plugins_manager
        from airflow.providers_manager import ProvidersManager
        plugins = [plugin["name"] for plugin in plugins_manager.get_plugin_info()]
        answer([list(ProvidersManager().providers), plugins, plugins_manager.get_import_errors()])
    """)
    providers, plugins, errors = seen
    assert "seamline" in providers
    assert plugins.count("seamline") == 1
    assert errors == {}
