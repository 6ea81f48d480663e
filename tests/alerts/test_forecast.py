from datetime import UTC, date, datetime, timedelta

import pytest

from seamline.lake.runs import StepRecord
from seamline_airflow.alerts.forecast import Forecast

DAY = date(2025, 3, 10)
USUAL_MINUTES = {"wait.office.orders": 180, "fetch.office.orders": 10, "load.orders": 60, "export.orders": 20}


def at(hour, minute=0):
    return datetime(2025, 3, 10, hour, minute, tzinfo=UTC)


@pytest.fixture
def ends(workspace):
    workspace.configure("""
        name: acme
        couriers: {office: {url: drops}, weekly: {url: drops, schedule: "0 0 * * 0"}}
        feeds:
          orders: {courier: office, files: orders.csv, key: [id], columns: {id: string}}
          stores: {courier: weekly, files: stores.csv, key: [id], columns: {id: string}}
        destinations: {crm: {url: out}}
        exports: {orders: {table: orders, destination: crm, path: orders.csv}}
    """)
    context = workspace.context(str(DAY))
    for back, slowness in ((1, 1), (2, 9), (3, 1)):
        for step, minutes in (USUAL_MINUTES | {"load.stores": 600}).items():
            context.lake.runs.write(DAY - timedelta(days=back), StepRecord(step, True, "", 60 * minutes * slowness, ""))

    def forecast(now, *records):
        for step, succeeded, finished in records:
            context.lake.runs.write(DAY, StepRecord(step, succeeded, finished.isoformat(), 1, ""))
        return max(Forecast(context).unfinished(at(2), now).values(), default=None)

    return forecast


def test_a_late_file_pushes_the_usual_work_back(ends):
    assert ends(at(5)) == at(6, 30)


def test_a_running_step_is_credited_with_its_time_so_far(ends):
    assert ends(at(5, 50), ("parse.orders", True, at(5))) == at(6, 20)


def test_a_step_that_overruns_pushes_the_rest_back(ends):
    assert ends(at(7), ("parse.orders", True, at(5))) == at(7, 20)


def test_a_failed_step_must_start_again(ends):
    assert ends(at(5, 50), ("parse.orders", True, at(5)), ("load.orders", False, at(5, 40))) == at(7, 10)


def test_a_day_that_another_run_finished_has_nothing_left(ends):
    assert ends(at(5), ("export.orders", True, at(4)), ("report", True, at(4))) is None


@pytest.mark.parametrize(
    ("schedule", "day", "expected"),
    [
        ("0 2 * * *", "2025-03-08", "2025-03-08 11:00"),
        ("0 2 * * *", "2025-03-09", "2025-03-09 10:00"),
        ("0 22 * * *", "2025-03-08", "2025-03-09 10:00"),
    ],
)
def test_the_deadline_follows_the_clock_and_the_scheduled_start(workspace, schedule, day, expected):
    workspace.configure(f'name: acme\ntimezone: America/New_York\nschedule: "{schedule}"\ndeadline: 06:00')
    assert f"{workspace.context().project.deadline_of(date.fromisoformat(day)):%F %R}" == expected
