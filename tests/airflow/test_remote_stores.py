import pytest

from tests.support.servers import store_at

PROJECT = """
name: acme
couriers:
  partner: {{url: "{url}", wait: 1h, poll: 1s, pgp: {{connection: pgp}}}}
feeds:
  people: {{courier: partner, files: people.csv.pgp, key: [id], columns: {{id: string}}}}
"""


@pytest.mark.server
def test_tasks_and_the_trigger_use_connections_from_airflows_database(
    workspace, in_airflow, sftp_url, sftp_server, pgp_key, tmp_path, monkeypatch
):
    store_at(sftp_url).write_bytes("late", pgp_key.encrypt(b"id\n1\n"))
    monkeypatch.delenv("AIRFLOW_CONN_SFTP")
    workspace.configure(PROJECT.format(url=sftp_url))
    dag = f"from seamline_airflow.factory import make_dags  # Airflow\ndag, *others = make_dags('{workspace.root}')"
    dag_file = workspace.write("dags/project.py", dag)
    pgp = {"conn_type": "generic", "password": pgp_key.passphrase, "extra": {"key": pgp_key.private}}
    states, log = in_airflow(f"""
        import logging, os, threading
        from airflow.models.connection import Connection
        from airflow.utils.session import create_session
        with create_session() as session:
            for name, fields in {{"sftp": {sftp_server.connection!r}, "pgp": {pgp!r}}}.items():
                session.add(Connection.from_json(json.dumps(fields), name))
        class DeliverOnceDeferred(logging.Handler):
            def emit(self, record):
                if "running trigger in line" in record.getMessage():
                    threading.Timer(2, os.rename, ["{tmp_path}/sftp/late", "{tmp_path}/sftp/people.csv.pgp"]).start()
        logging.getLogger("airflow.sdk.definitions.dag").addHandler(DeliverOnceDeferred())
        answer(run("{dag_file}", "2025-01-01T02:00Z"))
    """)
    assert "running trigger in line" in log
    assert set(states.values()) == {"success 1"}, log
    assert workspace.rows("people", "id") == [("1",)]
    assert "PRIVATE KEY" not in log
    assert pgp_key.passphrase not in log
