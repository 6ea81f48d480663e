"""No secret and no customer's value is in a log, an error, an XCom, a record of a run, an alert or a command line."""

import logging
import sqlite3
import subprocess
import traceback
from contextlib import closing, suppress

import pytest

from seamline.errors import SeamlineError
from seamline_airflow.connections.lookup import _import_airflow
from seamline_cli.main import main
from tests.airflow.conftest import airflow_database, in_airflow  # noqa: F401
from tests.secrets import planted
from tests.secrets.planted import BAD_FILES, BAD_LATER, GOOD, SECRETS
from tests.support.proxy import http_proxy
from tests.support.recorder import recording
from tests.support.servers import AZURE_ACCOUNT, AZURE_KEY, SFTP_PASSWORD


@pytest.fixture
def said(workspace, monkeypatch, caplog, capfd):
    """Runs a command with --debug. Gives all that it printed, logged, raised and passed to other programs."""
    _import_airflow()  # Now, because it sets the levels of logs.
    errors, commands = [], []
    make_error, start_program = SeamlineError.__init__, subprocess.Popen.__init__

    def note_error(error, *arguments, **options):
        errors.append(error)
        make_error(error, *arguments, **options)

    def note_command(process, command, *arguments, **options):
        commands.append(str(command))
        start_program(process, command, *arguments, **options)

    def run(*arguments):
        with monkeypatch.context() as patch, caplog.at_level(logging.INFO), suppress(SystemExit, SeamlineError):
            patch.setattr(SeamlineError, "__init__", note_error)
            patch.setattr(subprocess.Popen, "__init__", note_command)
            main([*map(str, arguments), "--debug"])
        chains = ["".join(traceback.format_exception(error)) for error in errors]
        text = "\n".join([*capfd.readouterr(), caplog.text, *commands, *chains, records_of_runs(workspace)])
        for seen in (errors, commands, caplog):
            seen.clear()
        return text

    return run


def records_of_runs(workspace):
    files = (file for name in ("runs", "holds", "couriers") for file in workspace.root.glob(f"lake/{name}/**/*.json"))
    return "\n".join(file.read_text() for file in files)


@pytest.fixture
def api():
    with recording() as server:
        server.answer = planted.answer
        yield server


@pytest.fixture
def leaks(workspace, api, pgp_project, pgp_key, sftp_server, s3_server, s3_url, set_connection):
    """Plants the project. Its bucket refuses the files of the last day."""
    with http_proxy(s3_server.port, lambda request: "403" if BAD_LATER in request.path else None) as port:
        for name, fields in planted.connections(api.url, pgp_key).items():
            set_connection(name, fields)
        set_connection("sftp", sftp_server.connection | {"password": SFTP_PASSWORD})
        aws = s3_server.connection | {"password": SECRETS["aws"]}
        set_connection("s3", aws, aws_session_token=SECRETS["session"], endpoint_url=f"http://127.0.0.1:{port}")
        workspace.configure(planted.PROJECT.format(root=workspace.root, api=api.url, bucket=s3_url))
        workspace.write("sql/segments/codes.sql", planted.QUERY)
        for path, content in planted.drops(pgp_key):
            workspace.write(path, content)
        yield lambda text: planted.leaks(text, pgp_key.private, sftp_server.connection["extra"]["private_key"])


FAILURES = {
    BAD_FILES: ["answered 400", "parse: 2025-01-02.csv.gz.pgp", "parse: 2025-01-02.json.pgp"],
    BAD_LATER: ["a value that cannot be cast", "answered 400", "access was refused"],
}


@pytest.mark.server
def test_the_command(said, leaks):
    text = said("run", "--day", GOOD)
    assert ("error: " in text, "export coded: sent 2 rows" in text, "'--decrypt'" in text) == (False, True, True), text
    for day, failures in FAILURES.items():
        text += (output := said("run", "--day", day))
        assert [failure for failure in failures if failure not in output] == [], output
    for command in ("check", "status", "accept", "keys status", "courier history", "maintain"):
        text += said(*command.split())
    assert leaks(text) == []
    assert leaks(said("sql", "SELECT name FROM people")), "the search itself is broken"


@pytest.mark.server
def test_the_dag(workspace, api, leaks, in_airflow):  # noqa: F811
    dag = f'make_dags("{workspace.root}", default_args={{"retries": 0}})[0]'
    file = workspace.write(
        "dags/a.py", f"from seamline_airflow.factory import make_dags  # An Airflow Dag\ndag = {dag}"
    )
    states, log = in_airflow(f"""
        sys.addaudithook(lambda event, details: event == "subprocess.Popen" and print("started", details[1]))
        answer([run("{file}", day + "T02:00Z") for day in {[GOOD, *FAILURES]}])
    """)
    assert [any("failed" in state for state in day.values()) for day in states] == [False, True, True], states
    assert [failure for failures in FAILURES.values() for failure in failures if failure not in log] == []
    with closing(sqlite3.connect(workspace.root / "airflow/airflow.db")) as database:
        stored = "\n".join(database.iterdump())
    assert [table for table in ("xcom", "rtif") if f'INSERT INTO "{table}' not in stored] == []
    alerts = "\n".join(request.body.decode() for request in api.posted if request.path.startswith("/alerts/"))
    assert "answered 400" in alerts
    logs = [path.read_text() for path in workspace.root.glob("airflow/logs/**/*.log")]
    assert leaks("\n".join([log, *logs, stored, alerts, records_of_runs(workspace)])) == []


def test_files_that_cannot_be_read(workspace, said):
    files = planted.spoiled_files()
    feeds = ""
    for number, (name, content) in enumerate(files.items()):
        workspace.write(f"drops/{name}", content)
        feeds += f"  feed{number}: {{courier: office, files: {name}, key: id, columns: {{id: integer, at: date}}}}\n"
    workspace.configure(f"name: acme\ncouriers: {{office: {{url: drops}}}}\nfeeds:\n{feeds}")
    text = said("run", "--day", GOOD)
    assert [name for name in files if f"error: parse: {name}" not in text] == []
    assert planted.leaks(text) == []


@pytest.mark.server
def test_credentials_that_are_wrong_or_malformed(
    workspace, said, set_connection, monkeypatch, sftp_server, pgp_key, closed_port
):
    wrong, key = SECRETS["wrong"], sftp_server.connection["extra"]["private_key"]
    connections = {
        "refused": sftp_server.connection
        | {"password": wrong, "extra": {"host_key": sftp_server.connection["extra"]["host_key"]}},
        "cut": sftp_server.connection | {"extra": {"private_key": key[:-60]}},
        "azure": {"conn_type": "wasb", "extra": {"connection_string": f"AccountKey={wrong}"}},
        "locked": {"conn_type": "generic", "password": wrong, "extra": {"key": pgp_key.private}},
        "db": {"conn_type": "postgres", "host": "127.0.0.1", "port": closed_port, "password": SECRETS["database"]},
        "lines": {"conn_type": "http", "password": f"{SECRETS['bearer']}\n{wrong}"},
    }
    for name, fields in connections.items():
        set_connection(name, fields)
    monkeypatch.setenv("AIRFLOW_CONN_TORN", f'{{"conn_type": "sftp", "password": "{wrong}')
    monkeypatch.setenv("AIRFLOW_CONN_URI", f"sftp://user:{wrong}/x@127.0.0.1:{closed_port}")
    workspace.write("drops/a.csv", pgp_key.encrypt(b"id\n1\n"))
    drops = [f'url: "sftp://{name}@/in"' for name in ("refused", "cut", "torn", "uri")]
    drops += ['url: "abfs://azure@in"', "url: drops, pgp: {connection: locked}", f'url: "sftp://me:{wrong}@host/in"']
    nobody = f"127.0.0.1:{closed_port}"
    pulls = ["database: db, table: t", f"url: http://{nobody}, retries: 0, auth: {{type: bearer, connection: lines}}"]
    pulls += [f'url: "http://me:{wrong}@{nobody}/?sig={SECRETS["signature"]}", retries: 0']
    for courier in drops + pulls:
        feed = f"courier: c, key: id, columns: {{id: string}}{', files: a.csv' * (courier in drops)}"
        workspace.configure(f"name: acme\ncouriers: {{c: {{{courier}}}}}\nfeeds: {{f: {{{feed}}}}}")
        text = said("run", "--day", GOOD)
        assert "Error: " in text, courier
        assert planted.leaks(text, key, pgp_key.private) == []


@pytest.mark.server
@pytest.mark.parametrize("refused", ["_delta_log/", ".parquet"], ids=["commit", "scan"])
def test_a_lake_behind_a_signed_url(workspace, said, azure_server, azure_container, set_connection, refused):
    """delta-rs and polars quote the URL of a request that fails."""
    from azure.storage.blob import generate_container_sas

    container = azure_container.container_name
    sas = generate_container_sas(
        AZURE_ACCOUNT, container, account_key=AZURE_KEY, permission="racwdl", expiry="2999-01-01"
    )
    signature = sas.partition("sig=")[2].partition("&")[0]

    def fate(request):
        is_from_rust = request.headers["user-agent"].startswith(("object_store", "polars"))
        return "403" if refused in request.path and is_from_rust else None

    with http_proxy(azure_server.port, fate) as port:
        address = f"BlobEndpoint=http://127.0.0.1:{port}/{AZURE_ACCOUNT};SharedAccessSignature={sas}"
        set_connection("azure", {"conn_type": "wasb"}, connection_string=address)
        workspace.write("drops/a.csv", f"id,email\n1,{planted.EMAIL}\n")
        workspace.configure(f"""
            name: acme
            lake: abfs://azure@{container}/lake
            couriers: {{c: {{url: drops}}}}
            feeds: {{people: {{courier: c, files: a.csv, key: id, columns: {{id: string, email: {{tag: email}}}}}}}}
        """)
        text = said("run", "--day", GOOD)
    assert "access to the lake was refused (HTTP 403)" in text
    assert max(signature.split("%"), key=len)[2:] not in text
    assert planted.leaks(text) == []
