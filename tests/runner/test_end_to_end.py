"""The whole pipeline, from encrypted drops to exports."""

import gzip
import re
import shutil
import socket
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from seamline.stitch.report.quality import pairwise_accuracy
from seamline_cli.demo.example import make_drops, make_project, post_events, review_site, served

HISTORICAL = Path(__file__).parents[3] / "shared/stitch/data/historical_50k.parquet"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    days = make_project(folder)
    make_drops(folder, days, records=4000)
    return folder, [str(day) for day in days]


@pytest.fixture
def days(workspace, example):
    shutil.copytree(example[0], workspace.root, dirs_exist_ok=True)
    with review_site(workspace.root) as reviews:
        reviews.extend(served(workspace.root, example[1][0], "reviews"))
        workspace.run(example[1][0])
        yield example[1]


def exported(workspace):
    files = (path for path in (workspace.root / "out").rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def people(workspace):
    members = {}
    for table, key, person in workspace.rows("identities", "source_table", "record_key", "person_id"):
        members.setdefault(person, set()).add((table, key))
    return {frozenset(records): person for person, records in members.items()}


def test_a_day_run_twice_changes_nothing_and_the_next_keeps_its_ids(workspace, days):
    before, first = (workspace.versions(), exported(workspace)), people(workspace)
    workspace.run(days[0])
    assert (workspace.versions(), exported(workspace)) == before

    workspace.run(days[1])
    second = people(workspace)
    unchanged = first.keys() & second.keys()
    assert len(unchanged) > 0.9 * len(first)
    assert all(first[records] == second[records] for records in unchanged)
    everyone = pl.read_parquet(workspace.root / f"out/{days[1]}/everyone.parquet")
    assert sorted(everyone["person_id"]) == sorted(second.values())
    audience = pl.read_csv(workspace.root / f"out/{days[1]}/win_back_0000001.csv").join(everyone, on="person_id")
    assert audience.height > 0
    assert not audience["email_opted_out"].any()


@pytest.mark.server
def test_live_events_join_the_history_and_users_join_their_accounts(workspace, days):
    history, live = len(workspace.rows("events", "messageId")), served(workspace.root, days[1], "events")
    post_events(workspace.root, live + live[:5])
    assert "attribution: " in workspace.run(days[1], "--dry-run").out
    workspace.run(days[1])

    assert Counter(source for (source,) in workspace.rows("events", "source")) == {"import": history, "live": len(live)}
    assert len(workspace.rows("reviews")) == 450
    person = {
        (table, key): id for table, key, id in workspace.rows("identities", "source_table", "record_key", "person_id")
    }
    users = [user for (user,) in workspace.rows("event_users", "userId") if ("web_accounts", user) in person]
    assert len(users) > 50
    assert all(person["event_users", user] == person["web_accounts", user] for user in users)
    assert workspace.seamline("token", "list").out == ""


def test_the_example_still_runs_once_its_api_has_stopped(workspace, days):
    file = workspace.root / "seamline.yaml"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        file.write_text(re.sub(r":\d+/reviews", f":{closed.getsockname()[1]}/reviews", file.read_text()))
        assert "nothing was pulled" in workspace.run(days[1]).err
    assert len(workspace.rows("reviews")) == 450


@pytest.mark.parametrize(
    ("fault", "words"), [("wrong key", "encrypted to"), ("truncated", "cut short"), ("missing", "no file matches")]
)
def test_a_bad_drop_gives_one_message_and_leaves_every_table_as_it_was(workspace, days, other_pgp_key, fault, words):
    file = workspace.root / f"drops/stores/{days[1]}/orders.tsv.gz.pgp"
    good, before = file.read_bytes(), (workspace.versions(), exported(workspace))
    if fault == "missing":
        file.unlink()
    else:
        file.write_bytes(good[:-40] if fault == "truncated" else other_pgp_key.encrypt(gzip.compress(b"order_id\n1\n")))

    [error] = [line for line in workspace.run(days[1], code=1).err.splitlines() if line.startswith("error:")]
    assert "orders.tsv.gz.pgp" in error
    assert words in error
    assert (workspace.versions(), exported(workspace)) == before

    file.write_bytes(good)
    workspace.run(days[1], through="load")
    assert workspace.versions()["orders"] == before[0]["orders"] + 1


@pytest.mark.skipif(not HISTORICAL.exists(), reason="the public data set is not beside the repository")
def test_outside_data_goes_from_an_encrypted_csv_to_an_accurate_export(workspace, pgp_key, pgp_project):
    records = pl.read_parquet(HISTORICAL)
    workspace.write("drops/people.csv.pgp", pgp_key.encrypt(records.drop("true_id").write_csv().encode()))
    workspace.configure(f"""
        name: history
        country: GB
        couriers:
          archive: {{url: drops, pgp: {pgp_project}}}
        feeds:
          people:
            courier: archive
            files: people.csv.pgp
            key: [record_id]
            columns:
              record_id: string
              full_name: {{tag: full-name}}
              given_name: {{tag: given-name}}
              surname: {{tag: surname}}
              birthdate: {{tag: birthdate}}
              gender: {{tag: gender}}
              city: {{tag: city}}
              postal: {{tag: postal}}
              occupation: {{tag: attribute}}
        destinations:
          out: {{url: out}}
        exports:
          identities: {{table: identities, destination: out, path: identities.csv}}
    """)
    workspace.run()
    found = pl.read_csv(workspace.root / "out/identities.csv", infer_schema=False)
    labelled = records.join(found, left_on="record_id", right_on="record_key")
    assert labelled.height == records.height
    assert pairwise_accuracy(labelled["person_id"], labelled["true_id"]).f1 >= 0.90
