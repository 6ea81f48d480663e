import os
import subprocess
import sys
from threading import Barrier

import pytest

from seamline.runner import walk


@pytest.fixture
def two_feeds(workspace):
    def configure(courier="", second=""):
        workspace.configure(f"""
            name: test
            couriers:
              office: {{url: drops, {courier}}}
            feeds:
              first: {{courier: office, files: "{{{{day}}}}_a.csv", key: id, columns: {{id: string}}}}
              second: {{courier: office, files: "{{{{day}}}}_b.csv", key: id, columns: {{id: string}}, {second}}}
        """)

    for name in ("01_a", "01_b", "02_a", "02_b"):
        workspace.write(f"drops/2025-01-{name}.csv", "id\n1\n")
    return configure


def test_a_fault_in_the_configuration_is_told_once_for_all_feeds_and_days(workspace, two_feeds):
    two_feeds(courier="pgp: {key_file: absent.asc}")
    assert workspace.seamline("run", "--from", "2025-01-01", "--to", "2025-01-02", code=2).err.count("error:") == 1


def test_feeds_are_parsed_and_loaded_side_by_side_and_told_in_order(workspace, two_feeds, monkeypatch):
    both, run_step = Barrier(2, timeout=300), walk.run_step

    def together(context, step):
        if step.kind in ("parse", "load"):
            both.wait()
        return run_step(context, step)

    monkeypatch.setattr(walk, "run_step", together)
    two_feeds()
    assert [line.partition(":")[0] for line in workspace.run().out.splitlines()] == ["load first", "load second"]
    assert workspace.rows("first", "id") == workspace.rows("second", "id") == [("1",)]


_INTERRUPTED = """
import os, pathlib, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
from seamline.runner import walk
from seamline_cli.common import open_project

def endless(context, step, run_step=walk.run_step):
    if step.kind != "parse":
        return run_step(context, step)
    if step.name == "second":
        os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()

walk.run_step = endless
try:
    list(walk.run_day(open_project(pathlib.Path(), walk.date(2025, 1, 1)), "load"))
except KeyboardInterrupt:
    os._exit(130)
"""


def test_ctrl_c_does_not_wait_for_steps_that_run_side_by_side(workspace, two_feeds):
    two_feeds()
    assert subprocess.run([sys.executable, "-c", _INTERRUPTED], cwd=workspace.root, timeout=300).returncode == 130


def test_a_file_that_its_control_file_refutes_leaves_every_table_as_it_was(workspace, two_feeds):
    two_feeds(second="control: b.ctl")
    workspace.write("drops/b.ctl", "2")
    assert "states 2 rows" in workspace.run(code=1).err
    assert workspace.versions() == {}


def test_a_file_whose_name_is_not_utf8_is_named(feed):
    feed.configure("courier: office, files: '*.csv'")
    feed.drop(os.fsdecode(b"caf\xe9.csv"), "1,a")
    assert "caf\ufffd.csv: the file's name is not UTF-8" in feed.run(1, code=1).err
