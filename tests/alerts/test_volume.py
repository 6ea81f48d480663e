import json
import random
from datetime import date, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from seamline_airflow.alerts.inspections import unusual_volumes, usual_if_far
from tests.support.loopback import in_thread

MONDAY = date(2025, 3, 3)
WEEK = [10_000, 9_000, 9_500, 11_000, 14_000, 2_500, 800]


def flagged(counts, *, is_snapshot=False):
    """The numbers of the days that would have alerted."""
    rows = {MONDAY + timedelta(days=number): count for number, count in enumerate(counts)}
    return [n for n, day in enumerate(rows) if usual_if_far(rows, day, 2, is_snapshot=is_snapshot) is not None]


def noisy(counts, spread, seed=1):
    draw = random.Random(seed)
    return [round(count * draw.lognormvariate(0, spread)) for count in counts]


@pytest.mark.parametrize("seed", range(5))
def test_quiet_weekends_growth_and_a_large_first_load_are_usual(seed):
    counts = noisy([count * 1.003**day for day, count in enumerate(WEEK * 52)], 0.12, seed)
    assert flagged([2_000_000, *counts[1:]]) == []


@pytest.mark.parametrize(("day", "count"), [(29, 0), (29, 2_500), (29, 30_000), (34, 9_000), (8, 900)])
def test_a_day_far_from_its_weekday_alerts_and_no_other(day, count):
    counts = noisy(WEEK * 8, 0.05)
    counts[day] = count
    assert flagged(counts) == [day]


def test_a_new_level_becomes_the_usual():
    assert flagged([5_000] * 35 + [20_000] * 35) == [35, 36, 37]


def test_small_counts_vary_by_chance():
    draw = random.Random(1)
    assert flagged([draw.randrange(12) for _ in range(200)]) == []


def test_a_snapshot_is_judged_sooner_and_more_closely():
    assert flagged([1_000, 1_010, 1_020, 1_600, 1_030, 1_100], is_snapshot=True) == [3]


def test_a_feeds_snapshots_and_changes_are_judged_apart(workspace):
    workspace.configure("""
        name: acme
        couriers: {office: {url: drops}}
        feeds:
          members:
            inputs:
              - {courier: office, files: "full_{{day}}.csv", load: truncate, days: [sun]}
              - {courier: office, files: "delta_{{day}}.csv", days: [mon]}
            key: [id]
            columns: {id: integer}
    """)
    sizes = {"full_2025-03-02": 900, "delta_2025-03-03": 100, "full_2025-03-09": 910, "delta_2025-03-10": 110}
    sizes |= {"full_2025-03-16": 920, "delta_2025-03-17": 90, "full_2025-03-23": 930, "delta_2025-03-24": 940}
    said = []
    for name, size in sizes.items():
        workspace.write(f"drops/{name}.csv", "id\n" + "".join(f"{number}\n" for number in range(size)))
        workspace.run(name[-10:])
        said += [sentence for _, sentence in unusual_volumes(workspace.context(name[-10:]), "members")]
    assert said == [
        "the changes of `members` from `office` for 2025-03-24 came to 940 rows; the usual on a Monday is about 100."
    ]


@pytest.mark.parametrize(("schedule", "judged_on"), [("0 1 * * *", "2025-03-24"), ("0 * * * *", "2025-03-25")])
def test_an_api_that_has_gone_quiet_alerts_once_its_day_is_over(workspace, schedule, judged_on):
    workspace.write("site/rows.json", "[]")
    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="site"))) as site:
        workspace.configure(f"""
            name: acme
            couriers: {{site: {{url: "http://127.0.0.1:{site.server_port}/rows.json", schedule: "{schedule}"}}}}
            feeds: {{reviews: {{courier: site, key: [id], columns: {{id: integer}}}}}}
        """)
        for day, size in {"2025-03-03": 300, "2025-03-10": 310, "2025-03-17": 320, "2025-03-24": 0}.items():
            workspace.write("site/rows.json", json.dumps([{"id": number} for number in range(size)]))
            workspace.run(day)
    said = {day: list(unusual_volumes(workspace.context(day), "reviews")) for day in ("2025-03-24", "2025-03-25")}
    [(_, sentence)] = said.pop(judged_on)
    assert sentence.endswith("2025-03-24 came to 0 rows; the usual on a Monday is about 310.")
    assert list(said.values()) == [[]]
