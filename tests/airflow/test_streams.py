import pytest

from tests.support.streams import served, token_for


@pytest.mark.server
def test_a_dag_run_loads_what_a_running_server_has_taken(workspace, in_airflow):
    workspace.configure("""
        name: streamed
        couriers: {tills: {stream: data}}
        feeds: {sales: {courier: tills, load: append, columns: {id: integer}}}
    """)
    dag_file = workspace.write(
        "dags/project.py",
        f"""
        from seamline_airflow.factory import make_dags  # An Airflow Dag
        dag, *others = make_dags("{workspace.root}", default_args={{"retries": 0}})
        """,
    )
    with served(workspace.root) as server:
        server.post("/stream/v0/data/tills", token_for(workspace, "tills"), json={"id": 7}).raise_for_status()
        (roots, states), _ = in_airflow(f"""
            roots = runpy.run_path("{dag_file}")["dag"].roots
            answer([[task.task_type for task in roots], run("{dag_file}", "2025-01-01T02:00Z")])
        """)
    assert (roots, set(states.values())) == (["StreamFetchOperator"], {"success 1"})
    assert workspace.rows("sales") == [{"id": 7}]
