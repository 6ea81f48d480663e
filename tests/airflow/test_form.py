import pytest

pytestmark = pytest.mark.server

PROJECT = """
    name: acme
    couriers:
      tills: {url: drops}
      web: {url: drops}
    feeds:
      people: {courier: tills, files: "people_{{day}}.csv", key: id, columns: {id: string, email: {tag: email}}}
      stock: {courier: web, files: "stock_{{day}}.csv", load: truncate, columns: {id: string}}
    destinations: {crm: {url: out}}
    exports:
      everyone: {table: people, destination: crm, path: "{{day}}/everyone.csv"}
      stock: {table: stock, destination: crm, path: "{{day}}/stock.csv", fresh: stock}
"""
EVENTS = """
        from airflow.models.asset import AssetEvent
        from airflow.utils.session import create_session
        def events():
            with create_session() as session:
                return [f"{event.asset.name} {event.extra['day']}" for event in session.query(AssetEvent)]
"""


@pytest.fixture
def dag_file(workspace):
    workspace.configure(PROJECT)
    return workspace.write(
        "dags/project.py",
        f"from seamline_airflow.factory import make_dags  # Airflow Dags\ndag, *others = make_dags('{workspace.root}')",
    )


def having(state, states):
    return {task for task, ending in states.items() if ending.startswith(state)}


def test_a_range_loads_every_day_reports_the_gaps_and_stitches_once(workspace, dag_file, in_airflow):
    for day in (1, 2, 4):
        workspace.write(f"drops/people_2025-01-0{day}.csv", f"id,email\n{day},person{day}@example.com\n")
    (gappy, first, excused, second, misspelt), log = in_airflow(f"""{EVENTS}
        days = {{"from": "2025-01-01", "to": "2025-01-04", "couriers": ["tills"]}}
        answer([
            run("{dag_file}", None, **days, through="export"),
            events(),
            run("{dag_file}", None, **days, skip_missing=True),
            events(),
            run("{dag_file}", None, form="2025-01-01"),
        ])
    """)
    assert having("success", gappy) == {"tills.load_people", "stitch", "refresh"}
    assert (gappy["report_missing"], having("upstream_failed", gappy)) == (
        "failed 1",
        {"export_everyone", "export_stock"},
    )
    assert "`people` lacks files from `tills` for 2025-01-03" in log
    assert having("success", excused) == {"tills.load_people", "stitch", "refresh", "report_missing"}
    assert len(workspace.rows("customer_360")) == 3
    assert workspace.versions()["identities"] == 0
    assert not (workspace.root / "out").exists()

    assert {"seamline/acme/people 2025-01-04", "seamline/acme/customer_360 2025-01-04"} <= set(first)
    assert second == first
    assert having("success", misspelt) == set()
    assert "Did you mean `from`?" in log


def test_the_form_goes_on_without_a_source_and_accepts_a_hold(workspace, dag_file, in_airflow):
    workspace.configure(PROJECT.replace("{tag: email}", "string"))
    for day in (1, 2, 3):
        workspace.write(f"drops/people_2025-01-0{day}.csv", f"id,email\n{day},\n")
    workspace.write("drops/stock_2025-01-01.csv", "id\n1\n")
    workspace.write("drops/stock_2025-01-03.csv", "id\n")
    workspace.run("2025-01-01", through="load")
    (late, held, accepted, maintained, heard), log = in_airflow(f"""{EVENTS}
        answer([
            run("{dag_file}", None, day="2025-01-02", skip_missing=True),
            run("{dag_file}", None, day="2025-01-03", couriers=["web"], through="load"),
            run("{dag_file}", None, day="2025-01-03", couriers=["web"], through="load", accept=["stock"]),
            runpy.run_path("{dag_file}")["others"][0].test().state,
            events(),
        ])
    """)
    assert having("failed", late) == {"export_stock"}
    assert [path.name for path in workspace.root.glob("out/*/*.csv")] == ["everyone.csv"]
    assert held["web.load_stock"] == "failed 1"
    assert "is empty (0 added" in log
    assert (accepted["web.load_stock"], workspace.rows("stock")) == ("success 1", [])
    assert maintained == "success"
    assert "unused file" in log
    # A table that a command has changed is announced by the next task that sees it.
    assert [event for event in heard if "stock" in event] == [f"seamline/acme/stock 2025-01-0{day}" for day in (2, 3)]


def test_couriers_owners_and_roles_shape_the_dags(workspace, dag_file, in_airflow):
    own = "web: {url: drops, schedule: '@hourly', owners: [web-team], roles: Web, cutoff: '06:00'}"
    workspace.configure(PROJECT.replace("web: {url: drops}", own) + "    owners: [ana, ben]\n    roles: DataOps\n")
    dags, _ = in_airflow("""
        from airflow.dag_processing.dagbag import DagBag
        answer({
            dag.dag_id: dict(
                schedule=dag.schedule and dag.timetable.expression,
                owner=dag.owner,
                roles={role: sorted(rights["DAGs"]) for role, rights in dag.access_control.items()},
                form={name: dag.params[name] for name in dag.params},
                docs={task.task_id: task.doc_md for task in dag.tasks},
                links={task.task_id: [link.name for link in task.operator_extra_links] for task in dag.tasks},
            )
            for dag in DagBag().dags.values()
        })
    """)
    daily, web, upkeep = (dags.pop(f"seamline_acme{end}") for end in ("", "_courier_web", "_maintenance"))
    assert dags == {}
    assert [dag["schedule"] for dag in (daily, web, upkeep)] == [None, "0 * * * *", "0 14 * * *"]
    assert not [task for task in daily["docs"] if task.startswith("web.")]
    assert list(web["docs"]) == [
        *(f"web.{kind}_stock" for kind in ("wait", "fetch", "parse", "load")),
        "report_missing",
    ]
    assert daily["owner"] == upkeep["owner"] == "ana, ben"
    assert "web-team" in web["owner"]
    assert daily["roles"] == {"DataOps": ["can_edit", "can_read"]}
    assert set(web["roles"]) == {"DataOps", "Web"}
    assert list(daily["form"]) == ["day", "from", "to", "couriers", "through", "skip_missing", "timeout", "accept"]
    assert (daily["form"]["couriers"], web["form"]["couriers"], upkeep["form"]) == (["tills"], ["web"], {})
    assert "`stock_{{day}}.csv`\n- **Cut-off:** 06:00, UTC" in web["docs"]["web.wait_stock"]
    assert daily["links"]["export_stock"] == ["The day", "Manifests"]
