import os
import socket
import tempfile

import pytest

from tests.support.feeds import FeedProject
from tests.support.offline import OFFLINE
from tests.support.workspace import Workspace

pytest_plugins = ["tests.support.servers", "tests.support.keys", "tests.support.postgres", "tests.support.spark"]

os.environ.update(OFFLINE)


def pytest_sessionstart(session):
    """Import Airflow as the command does, before a test module can: it would log to the stdout that tests read."""
    from seamline_airflow.connections.lookup import connection_from

    home = tempfile.TemporaryDirectory(prefix="airflow-")
    session.config.add_cleanup(home.cleanup)
    os.environ["AIRFLOW_HOME"] = home.name
    connection_from("first", {"conn_type": "generic"})


@pytest.fixture
def workspace(tmp_path, monkeypatch, capfd):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("SEAMLINE_PROJECT", str(root))
    return Workspace(root, capfd)


@pytest.fixture
def feed(workspace):
    return FeedProject(workspace)


@pytest.fixture
def closed_port():
    """A port of the test's own on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
