from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest

from seamline_airflow.request import day_of_run


def events(*extras):
    return [SimpleNamespace(extra=extra) for extra in extras]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ({"run_type": "scheduled", "logical_date": datetime(2025, 1, 2, 3, tzinfo=UTC)}, "2025-01-01"),
        ({"run_type": "scheduled", "logical_date": datetime(2024, 3, 10, 7, tzinfo=UTC)}, "2024-03-10"),
        ({"logical_date": datetime(2024, 11, 4, 4, 30, tzinfo=UTC)}, "2024-11-03"),  # The 25th hour of its day.
        ({}, "2025-06-30"),
        ({"conf": {"day": None, "to": None}}, "2025-06-30"),
        ({"conf": {"day": "2024-02-29"}, "logical_date": datetime(2025, 1, 2, tzinfo=UTC)}, "2024-02-29"),
        ({"conf": {"from": "2024-02-01", "to": "2024-02-07"}}, "2024-02-07"),
        (
            {
                "run_type": "backfill",
                "conf": {"day": "2024-02-29"},
                "logical_date": datetime(2025, 1, 2, 7, tzinfo=UTC),
            },
            "2025-01-02",
        ),
        ({"run_type": "asset_triggered", "consumed_asset_events": events({}, {"day": "Monday"})}, "2025-06-30"),
        (
            {
                "run_type": "asset_triggered",
                "consumed_asset_events": events({"day": "2025-03-02"}, {"day": "2025-03-01"}),
            },
            "2025-03-02",
        ),
    ],
)
def test_every_kind_of_run_has_a_day_in_the_projects_zone(run, expected):
    manual = {
        "run_type": "manual",
        "conf": None,
        "logical_date": None,
        "run_after": datetime(2025, 7, 1, 1, tzinfo=UTC),
    }
    assert day_of_run(SimpleNamespace(**manual | run), "America/New_York") == date.fromisoformat(expected)


@pytest.mark.server
def test_the_schedule_runs_each_day_of_a_year_once(workspace, in_airflow):
    """In these zones, one of the times is skipped in spring and one comes twice in autumn."""
    for zone in ("America/New_York", "Europe/Paris", "Europe/London"):
        for cron in ("0 2 * * *", "30 1 * * *"):
            project = f"name: acme\nschedule: {cron}\ntimezone: {zone}"
            workspace.write(f"projects/{zone.partition('/')[2]}{cron[0]}/seamline.yaml", project)
    days, _ = in_airflow("""
        from pathlib import Path
        from types import SimpleNamespace
        from unittest.mock import patch
        import pendulum
        from airflow.serialization.encoders import coerce_to_core_timetable
        from airflow.timetables.base import TimeRestriction
        from seamline_airflow.request import day_of_run
        from seamline_airflow.factory import make_dags

        def days_run(dag):
            timetable, now, last = coerce_to_core_timetable(dag.timetable), pendulum.datetime(2025, 1, 1, 12), None
            limits = TimeRestriction(dag.start_date, None, dag.catchup)
            with patch("airflow.timetables.trigger.utcnow", lambda: now):
                for _ in range(365):
                    info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=limits)
                    now, last = info.run_after.add(seconds=1), info.data_interval
                    run = SimpleNamespace(run_type="scheduled", conf={}, logical_date=info.logical_date)
                    yield day_of_run(run, str(dag.timetable.timezone)).toordinal()

        answer([list(days_run(make_dags(folder)[0])) for folder in Path("projects").iterdir()])
    """)
    assert days == [list(range(date(2025, 1, 1).toordinal(), date(2026, 1, 1).toordinal()))] * 6
