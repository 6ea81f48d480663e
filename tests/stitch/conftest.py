from contextlib import ExitStack, contextmanager

import pytest

from seamline.engine import EmbeddedEngine
from seamline.stitch.sharded import run
from tests.support.engines import Engines


@pytest.fixture
def engines(workspace, monkeypatch):
    @contextmanager
    def in_this_process(context):
        with ExitStack() as stack:
            yield EmbeddedEngine(context.lake.store, stack)

    monkeypatch.setattr(run, "open_engine", in_this_process)
    monkeypatch.setattr(run, "SHARD_RECORDS", 1000)
    return Engines(workspace, "sc://127.0.0.1:1")


@pytest.fixture
def tiny(engines, monkeypatch):
    monkeypatch.setattr(run, "SHARD_RECORDS", 2)
    return engines
