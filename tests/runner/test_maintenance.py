import os
import time
from datetime import timedelta

import pytest

from seamline.config.plan import Step
from seamline.errors import TransientError
from seamline.lake.maintenance import vacuum
from seamline.runner.steps import run_step
from tests.support.feeds import DATED, day


def files(workspace, pattern):
    return sorted(path for path in (workspace.root / "lake").glob(pattern) if path.is_file())


def keep(feed, settings):
    project = feed.workspace.root / "seamline.yaml"
    project.write_text(f"{settings}\n{project.read_text()}")


@pytest.fixture
def nine_days(feed):
    feed.configure(f"courier: office, files: {DATED}")
    keep(feed, "retention: 15000d")
    for number in range(1, 10):
        feed.drop(f"{day(number)}.csv", f"{number},a", f"0,day {number}")
        feed.run(number)
    return feed


def test_small_files_are_joined_and_nothing_downstream_notices(nine_days):
    rows, before = nine_days.rows, nine_days.workspace.context().lake.table("items")
    assert "joined 9 small files, deleted 0 unused files" in nine_days.workspace.seamline("maintain").out
    after = nine_days.workspace.context().lake.table("items")
    assert (len(after.parts), after.stamp, nine_days.rows) == (1, before.stamp, rows)
    assert before.scan().collect().height == len(rows)


def test_old_versions_go_after_their_time_and_history_stays(nine_days):
    keep(nine_days, "old_versions: 0")
    history = files(nine_days.workspace, "history/**/*")
    nine_days.workspace.seamline("maintain")
    assert len(files(nine_days.workspace, "tables/items/*")) == 1
    assert len(list((nine_days.workspace.root / "lake/state/items").iterdir())) == 1
    assert files(nine_days.workspace, "history/**/*") == history
    nine_days.workspace.seamline("undo", f"{day(9)}.csv")
    assert nine_days.rows == ["0,day 8", *(f"{number},a" for number in range(1, 9))]


def test_what_failed_runs_left_goes_once_it_is_old(nine_days):
    names = ["tables/items/lost.parquet", "exports/all/.1a.partial", f"landed/items/{'0' * 32}"]
    strays = [nine_days.workspace.write(f"lake/{name}", "x") for name in names]
    nine_days.workspace.seamline("maintain")
    assert all(stray.exists() for stray in strays)
    strays.append(nine_days.workspace.write("lake/scratch/1/rows.arrow", "x"))
    for file in files(nine_days.workspace, "**/*"):
        os.utime(file, (0, 0))
    assert "deleted 4 unused files" in nine_days.workspace.seamline("maintain").out
    assert not any(stray.exists() for stray in strays)


def test_sweeping_beside_a_change_makes_it_fail_and_damages_nothing(nine_days):
    lake, rows = nine_days.workspace.context().lake, nine_days.rows
    table = lake.table("items")
    change = table.change(table.schema)
    change.write(table.batches())
    vacuum(lake, "items", timedelta())
    with pytest.raises(TransientError, match="another run"):
        change.commit()
    assert nine_days.rows == rows


def test_parsed_files_that_are_swept_are_parsed_again(nine_days):
    nine_days.drop(f"{day(10)}.csv", "10,a")
    context, history = nine_days.workspace.context(day(10)), files(nine_days.workspace, "history/**/*")
    for step in (Step("fetch", "items", "office"), Step("parse", "items")):
        run_step(context, step)
    vacuum(context.lake, "items", timedelta())
    assert files(nine_days.workspace, "history/**/*") == history
    run_step(context, Step("load", "items"))
    assert "10,a" in nine_days.rows


def test_a_removed_feed_stays_until_prune_is_confirmed(feed):
    workspace, other = feed.workspace, "{courier: office, files: all.csv, key: [id], columns: {id: string}}"
    project = "name: test\nold_versions: 0\ncouriers: {office: {url: drops}}\nfeeds:\n  kept: " + other
    workspace.configure(f"{project}\n  items: {other}")
    feed.drop("all.csv", "1,a")
    feed.run(1)
    assert "holds nothing" in workspace.seamline("prune").out
    held = [*files(workspace, "*/items/**/*")]
    workspace.configure(project)
    feed.run(2)
    workspace.seamline("maintain")
    result = workspace.seamline("prune")
    assert result.out.startswith("the feed `items`")
    assert "Add --yes" in result.err
    assert files(workspace, "*/items/**/*") == held

    workspace.seamline("prune", "--yes")
    assert not list((workspace.root / "lake").glob("*/items"))
    assert workspace.rows("kept", "id") == [("1",)]
    workspace.configure(f"{project}\n  items: {other}")
    feed.run(3)
    assert workspace.rows("items", "id") == [("1",)]


def test_prune_removes_the_history_of_a_feed_that_a_query_has_replaced(feed):
    workspace, other = feed.workspace, "{courier: office, files: all.csv, key: [id], columns: {id: string}}"
    project = "name: test\ncouriers: {office: {url: drops}}\nfeeds:\n  kept: " + other
    workspace.configure(f"{project}\n  items: {other}")
    feed.drop("all.csv", "1,a")
    feed.run(1)
    workspace.configure(project)
    workspace.write("sql/database/items.sql", "SELECT id FROM kept")
    workspace.run(day(2))
    workspace.seamline("prune", "--yes")
    assert not files(workspace, "history/items/**/*")
    assert workspace.rows("items", "id") == [("1",)]


@pytest.mark.parametrize("days_off", [(-30, -30, -30), (30, 0, -30), (-30, 30, 0), (0, -40, -30)])
def test_whatever_the_workers_clocks_said_it_deletes_what_it_reports_and_nothing_needed(feed, monkeypatch, days_off):
    feed.configure(f"courier: office, files: {DATED}")
    keep(feed, "retention: 15000d")
    real = time.time_ns
    for number, days in enumerate(days_off, 1):
        feed.drop(f"{day(number)}.csv", f"{number},a", f"0,day {number}")
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda days=days: real() + days * 86_400 * 10**9)
            feed.run(number)
    before = set(files(feed.workspace, "**/*"))
    said = feed.workspace.seamline("maintain").out
    after = set(files(feed.workspace, "**/*"))
    assert f"deleted {len(before - after)} unused file" in said
    assert "deleted 0 unused files" in feed.workspace.seamline("maintain").out
    assert set(files(feed.workspace, "**/*")) == after
    feed.workspace.seamline("verify")
    feed.workspace.seamline("undo", f"{day(3)}.csv")
    assert feed.rows == ["0,day 2", "1,a", "2,a"]


def test_a_first_load_whose_clock_is_behind_keeps_what_it_has_parsed(feed, monkeypatch):
    feed.configure(f"courier: office, files: {DATED}")
    feed.drop(f"{day(1)}.csv", "1,a")
    context, real = feed.workspace.context(), time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() - 30 * 86_400 * 10**9)
        for step in (Step("fetch", "items", "office"), Step("parse", "items")):
            run_step(context, step)
    [parsed] = files(feed.workspace, "history/**/*")
    feed.workspace.seamline("maintain")
    assert parsed.exists()
