import os
import socket

import pytest

from tests.support.feeds import FeedProject
from tests.support.offline import OFFLINE
from tests.support.workspace import Workspace

pytest_plugins = ["tests.support.servers", "tests.support.keys", "tests.support.postgres", "tests.support.spark"]

os.environ.update(OFFLINE)


@pytest.fixture(scope="session", autouse=True)
def _private_airflow_home(tmp_path_factory):
    os.environ["AIRFLOW_HOME"] = str(tmp_path_factory.mktemp("airflow"))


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
