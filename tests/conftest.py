import os

import pytest

from tests.support.feeds import FeedProject
from tests.support.workspace import Workspace

pytest_plugins = ["tests.support.servers", "tests.support.keys", "tests.support.postgres", "tests.support.spark"]

# No client that a test makes may look for real credentials or leave this machine.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    NO_GCE_CHECK="true",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
)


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
