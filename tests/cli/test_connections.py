import os
import subprocess
import sys

import pytest

from tests.support.hotel import TOKEN, Hotel

pytestmark = pytest.mark.server
PROJECT = """
    name: test
    couriers:
      loyalty: {url: "%s", auth: {type: bearer, connection: loyalty}, paging: {type: page}}
    feeds:
      members: {courier: loyalty, read: {row_path: data}, key: id, columns: {id: string}}
"""


def test_the_command_uses_the_projects_own_airflow_unless_the_shell_names_another(workspace, tmp_path):
    secrets = workspace.write("connections.json", f'{{"loyalty": {{"conn_type": "http", "password": "{TOKEN}"}}}}')
    settings = f"""
        [secrets]
        backend = airflow.secrets.local_filesystem.LocalFilesystemBackend
        backend_kwargs = {{"connections_file_path": "{secrets}"}}
    """
    workspace.write("airflow/airflow.cfg", settings)
    workspace.write("airflow/airflow.db", b"")
    shell = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    command = [sys.executable, "-m", "seamline_cli", "run", "--through", "load"]

    with Hotel(3).loyalty_api() as url:
        workspace.configure(PROJECT % url)
        other = subprocess.run(command, env=shell | {"AIRFLOW_HOME": str(tmp_path)}, capture_output=True, text=True)
        subprocess.run(command, env=shell, check=True)

    assert "no Airflow connection named `loyalty`" in other.stderr
    assert workspace.rows("members", "id") == [("M00000",)]
