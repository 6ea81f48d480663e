"""Stitch over shards against the embedded engine. The shards run in this process; tests/spark runs them on Spark."""

from collections import Counter

import polars as pl
import pytest

from seamline.engine.stages import Shard, run_stages
from seamline.errors import ConfigError, DataError
from seamline.identifiers.email import clean_email
from seamline.lake.holds import HeldError
from seamline.stitch import step
from seamline.stitch.cluster import rounds
from seamline.stitch.match import training
from seamline.stitch.normalise import cleaners
from seamline.stitch.sharded import partitions, run, shard
from seamline.stitch.step import stitch
from tests.support.engines import messy, next_day
from tests.support.people import Crowd

CROWD = Crowd(7)
ANN, BOB, CAT = (CROWD.person(given_name=name) for name in ("Ann", "Bob", "Cat"))


def records(**people):
    return [person | {"id": f"{key}1"} for key, person in people.items()]


def ids(result):
    return {key[:-1]: person for _, key, person, *_ in result["identities"]}


def sizes(result):
    return sorted(Counter(person for _, _, person, *_ in result["identities"]).values(), reverse=True)


def test_days_on_either_engine(engines, monkeypatch):
    monkeypatch.setattr(partitions, "HOST_EDGES", 200)  # Components take several rounds.
    monkeypatch.setattr(training, "_SAMPLED_RECORDS", 500)
    monkeypatch.setattr(training, "_RANDOM_PAIRS", 1500)
    rows = messy()
    names = [f"{row['feed']}:{row['id']}" for row in rows]
    engines.settings = {
        "same_person": [[names[0], names[50], names[90], "web:absent"]],
        "different_people": [[names[-2], names[-4]]],
        "alone": [names[7], names[-9]],
        "blocklist": {"surname": [rows[20]["surname"]]},
    }
    first = engines.stitch(rows)
    assert {reason for *_, reason in first["junk"]} == {"placeholder", "listed", "over-shared"}
    assert sizes(first)[0] > 850
    assert len({row[-1] for row in first["possible_matches"]}) > 5
    refits = []
    for day, (changes, keep) in enumerate([(25, "embedded"), (25, "cluster"), (200, "cluster")]):
        rows = next_day(rows, changes, day)
        result = engines.stitch(rows, keep=keep)
        refits.append(result["outcome"].counts["refitted"])
    assert refits == [0, 0, 1]
    assert {change for _, change, *_ in result["identity_changes"]} == {"new", "merged", "split", "retired"}


def test_running_every_stage_twice_changes_nothing(engines, monkeypatch):
    monkeypatch.setattr(shard, "run_stages", lambda *given: run_stages(*given) and run_stages(*given))
    monkeypatch.setattr(partitions, "HOST_EDGES", 500)
    rows = messy(400, 50, 50)
    engines.stitch(rows)
    engines.stitch(next_day(rows, 10))


def test_a_skewed_block_is_not_sent_whole(engines, monkeypatch):
    largest, keep = [], Shard.keep

    def watching(shard, name, rows):
        if name == "keys":
            largest.append(rows.group_by("kind", pl.col("entry") // 2**32).len()["len"].max())
        keep(shard, name, rows)

    monkeypatch.setattr(Shard, "keep", watching)
    assert sizes(engines.stitch(messy(50, 1800, 0)))[0] > 1750
    assert max(largest) < 2 * 210


def test_a_giant_component_loses_its_weak_links_on_both_engines(engines, monkeypatch):
    monkeypatch.setattr(run, "SHARD_RECORDS", 400)
    rows = messy(300, 30, 40)
    whole = engines.stitch(rows, keep="embedded")
    monkeypatch.setattr(rounds, "LARGEST_COMPONENT", 2)
    broken = engines.stitch(refit=True)
    assert broken["links"] == whole["links"]
    assert len(sizes(broken)) > len(sizes(whole))
    assert sizes(broken)[0] >= 40  # Keys still hold.
    engines.stitch(next_day(rows, 8))


def test_more_records_than_a_task_can_hold_are_refused(engines, monkeypatch):
    monkeypatch.setattr(rounds, "LARGEST_COMPONENT", 10)
    monkeypatch.setattr(partitions, "LARGEST_PARTITION", 20)
    engines.load([ANN | {"account": "one"}] * 30)
    with pytest.raises(DataError, match=r"30 records are tied together.*blocklist"):
        stitch(engines.use(engines.cluster))
    assert not [path for path in engines.lake.glob("state/identities/**/*") if path.is_file()]


def test_an_id_is_never_given_again(tiny):
    first = ids(tiny.stitch(records(a=ANN, b=BOB, c=BOB, d=CAT, e=CAT, f=CAT), keep="embedded"))
    second = ids(tiny.stitch(records(b=BOB, c=CAT, d=CAT, e=CAT, f=CAT)))
    third = ids(tiny.stitch(records(a=ANN, b=CAT, c=CAT, d=CAT, e=CAT, f=CAT), keep="embedded"))
    fourth = ids(tiny.stitch(records(a=ANN, b=BOB, c=BOB, d=CAT, e=CAT, f=CAT)))
    assert first["d"] == second["d"] == third["b"] == fourth["d"]
    assert fourth["a"] == third["a"]
    assert fourth["a"] == first["a"]
    assert fourth["b"] not in first.values()


def test_seeded_ids(tiny):
    tiny.stitch(records(a=ANN, b=ANN, c=BOB, d=BOB, e=CAT))
    seed = pl.DataFrame({"source_table": "web", "record_key": ["a1", "b1", "c1", "z1"], "person_id": list("XYYZ")})
    assert {ids(tiny.stitch(seed=seed))[key] for key in "abcd"} == {"X", "Y"}
    with pytest.raises(DataError, match="names no record"):
        stitch(tiny.use(tiny.cluster), seed=seed.tail(1))


def test_a_run_for_erasing_keeps_the_model_less_what_has_gone(tiny):
    first = tiny.stitch(records(a=ANN, b=ANN | {"birthdate": None}, c=BOB, d=BOB | {"birthdate": None}))
    second = tiny.stitch(records(c=BOB, d=BOB | {"birthdate": None}), erasing=True)
    assert second["model"] == first["model"]
    assert 0 < len(second["counts"]) < len(first["counts"])


def test_churn_that_is_accepted_on_one_engine_is_accepted_on_the_other(engines, workspace):
    crowd = Crowd()
    rows = [crowd.person(id=f"r{number}") for number in range(2200)]
    engines.load(rows)
    stitch(engines.use("embedded"))
    engines.load([row | {"account": f"pair{number // 2}"} for number, row in enumerate(rows)])
    files = set(engines.lake.glob("tables/identities/*.parquet"))
    with pytest.raises(HeldError, match="1,100 of 2,200 records"):
        stitch(engines.use(engines.cluster))
    assert set(engines.lake.glob("tables/identities/*.parquet")) == files
    workspace.seamline("accept", "identities")
    assert len(sizes(engines.stitch())) == 1100


def test_contradicting_overrides(tiny):
    tiny.settings = dict.fromkeys(("same_person", "different_people"), (("web:a1", "web:c1"),))
    tiny.load(records(a=ANN, b=BOB, c=CAT))
    with pytest.raises(ConfigError, match="keeps apart"):
        stitch(tiny.use(tiny.cluster))


def test_looking_into_a_sharded_snapshot(engines, workspace):
    rows = messy(500, 20, 20)
    engines.load(rows)
    pairs = [(0, 1), (0, 200), (-2, -30), (-1, -31)]
    commands = [["explain", *(f"{rows[row]['feed']}:{rows[row]['id']}" for row in pair)] for pair in pairs]
    commands += [["person", "--email", rows[-2]["email"]], ["quality"]]
    printed = []
    for engine in (engines.cluster, "embedded"):
        stitch(engines.use(engine), refit=True)
        printed.append([workspace.seamline(*command).out for command in commands])
    assert printed[0] == printed[1]
    assert "joined through" in printed[0][3]


@pytest.mark.parametrize("rows", [0, 1, 5])
@pytest.mark.parametrize("tag", ["given-name", "email", "address"])
def test_hardly_any_data(tiny, workspace, rows, tag, monkeypatch):
    def use(engine):
        workspace.configure(f"""
            name: shop
            engine: {engine}
            couriers: {{drops: {{url: drops}}}}
            feeds:
              some: {{courier: drops, files: a.csv, key: [id, n], columns: {{id: date, n: integer, v: {{tag: {tag}}}}}}}
              none: {{courier: drops, files: b.csv, key: v, required: false, columns: {{v: {{tag: {tag}}}}}}}
        """)
        return workspace.context()

    monkeypatch.setattr(tiny, "use", use)
    use("embedded")
    workspace.write("drops/a.csv", "id,n,v\n" + "".join(f"2025-01-01,{n},{'ab'[: n % 3]}\n" for n in range(rows)))
    workspace.run(through="load")
    assert len(tiny.stitch()["identities"]) == rows
    tiny.stitch(erasing=True)


def test_a_repeated_key_is_refused(tiny, workspace):
    workspace.configure(f"""
        name: shop
        engine: {tiny.cluster}
        tables: {{made: {{key: id, tags: {{mail: email}}}}}}
    """)
    workspace.write("sql/domain/made.sql", "select 1 as id, 'a' as mail")
    rows = pl.DataFrame({"id": list("abacab"), "mail": "a@mail.example"}).to_arrow()
    change = workspace.context().lake.table("made").change(rows.schema)
    change.write([rows])
    change.commit()
    with pytest.raises(DataError, match="in `made`, 3 rows repeat another's `id`"):
        stitch(workspace.context())


def test_keys_that_differ_in_case(tiny):
    spelt = [("web", "m-77"), ("tills", "M-77"), ("web", "x1"), ("web", "X1"), ("tills", "X1")]
    spelt += [("web", "AbC"), ("tills", "aBC"), ("web", "DeF"), ("tills", "def")]
    rows = [CROWD.person(id=f"{number}1", feed=feed, account=key) for number, (feed, key) in enumerate(spelt)]
    assert sizes(tiny.stitch(rows)) == [2, 2, 2, 1, 1, 1]
    assert sizes(tiny.stitch(rows[:3] + rows[4:], keep="embedded")) == [2, 2, 2, 1, 1]


def test_a_change_of_method_redoes_every_record_under_the_stored_weights(engines, workspace, monkeypatch):
    rows = messy(300, 20, 20)
    first = engines.stitch(rows)
    monkeypatch.setattr(step, "_METHOD", "next")
    monkeypatch.setattr(cleaners, "clean_email", lambda values: clean_email(values).str.replace(".example", ".test"))
    names = [f"{row['feed']}:{row['id']}" for row in rows[:2]]
    assert "given name" in workspace.seamline("explain", *names).out
    assert rows[-2]["id"] in workspace.seamline("person", "--email", rows[-2]["email"]).out
    second = engines.stitch()
    assert second["cleaned"] != first["cleaned"]
    assert second["counts"] != first["counts"]
    assert (second["outcome"].counts["changed"], second["outcome"].counts["refitted"]) == (0, 0)
    assert second["model"] == first["model"]
    assert [row[:3] for row in second["identities"]] == [row[:3] for row in first["identities"]]
