import csv
import subprocess
import sys

import pytest

from tests.support.feeds import DATED


def test_a_new_project_is_valid_and_runs_to_an_export(workspace):
    workspace.seamline("init", "2nd shop (test)")
    folder = workspace.root / "2nd shop (test)"
    assert "`2nd_shop_test` is valid" in workspace.seamline("check", "--project", folder).out
    workspace.seamline("--project", folder, "run", "--day", "2025-01-01")
    with (folder / "out/2025-01-01/everyone.csv").open(encoding="utf-8") as file:
        assert sorted(row["birthdate"] for row in csv.DictReader(file)) == ["1969-11-02", "1971-04-19", "1988-07-23"]


@pytest.mark.parametrize("command", ["init", "demo"])
def test_an_existing_project_is_never_overwritten(workspace, command):
    workspace.configure("name: mine")
    workspace.seamline(command, ".", code=2)
    assert [path.name for path in workspace.root.iterdir()] == ["seamline.yaml"]


@pytest.mark.parametrize(
    "options",
    [
        ["--day", "01/02/2025"],
        ["--through", "everything"],
        ["--from", "2025-01-01"],
        ["--from", "2025-01-02", "--to", "2025-01-01"],
        ["--day", "2025-01-01", "--from", "2025-01-01", "--to", "2025-01-02"],
    ],
)
def test_bad_usage_exits_2(feed, options):
    feed.configure(f"courier: office, files: {DATED}")
    assert "Traceback" not in feed.workspace.seamline("run", *options, code=2).err


def test_a_range_loads_both_ends_stitches_once_and_exports_only_if_asked(workspace):
    workspace.seamline("init", ".")
    project = (workspace.root / "seamline.yaml").read_text()
    workspace.configure(project.replace("files: customers.csv", f"files: {DATED}").replace("truncate ", "upsert "))
    header, *rows = (workspace.root / "drops/customers.csv").read_text().splitlines()
    for number in (1, 3):
        workspace.write(f"drops/2025-01-0{number}.csv", f"{header}\n{rows[number]}\n")

    days = ("run", "--from", "2025-01-01", "--to", "2025-01-03")
    told = workspace.seamline(*days, "--through", "export", code=1).err
    assert "error: 2025-01-02 wait: no file matches 2025-01-02.csv" in told
    assert "report: `customers` lacks files from `office` for 2025-01-02. The other days have loaded." in told
    assert (workspace.versions()["customers"], workspace.versions()["identities"]) == (1, 0)
    workspace.seamline(*days, "--skip-missing")
    assert workspace.versions()["identities"] == 0
    assert not (workspace.root / "out").exists()
    workspace.seamline(*days, "--skip-missing", "--through", "export")
    assert [path.name for path in (workspace.root / "out").iterdir()] == ["2025-01-03"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"airflow", "polars", "pyarrow", "pydantic"}),
        (["check"], {"airflow", "polars", "pyarrow"}),
        (["run", "--through", "load"], {"airflow", "numba", "pyspark"}),
        (["run"], {"airflow"}),
    ],
)
def test_commands_import_only_what_they_need(workspace, arguments, unwanted):
    workspace.seamline("init", ".")
    command = [sys.executable, "-X", "importtime", "-m", "seamline_cli", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not unwanted & {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_a_day_is_written_year_first(workspace):
    assert "Write it year first" in workspace.seamline("run", "--day", "01.03.2025", code=2).err
