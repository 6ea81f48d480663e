"""Stitch from day to day: stored ids, the incremental run, and what is published."""

import random
import shutil

import polars as pl
import pytest

from seamline.errors import ConfigError, DataError, TransientError
from seamline.lake.blocklist import blocked_cells
from seamline.stitch import state
from seamline.stitch.snapshot import read_snapshot
from seamline.stitch.step import stitch
from tests.support.people import Crowd, Shop, clusters

CROWD = Crowd(7)
ANN, BOB, CAT = (CROWD.person(given_name=name) for name in ("Ann", "Bob", "Cat"))


def records(**people):
    return [person | {"id": key} for key, person in people.items()]


@pytest.fixture
def shop(workspace):
    return Shop(workspace, account="fk-account")


def test_unchanged_input_commits_nothing(shop, workspace):
    shop.stitch(records(a=ANN, b=ANN, c=BOB))
    versions = workspace.versions()
    assert stitch(workspace.context()).counts == {"records": 3, "people": 2}
    assert workspace.versions() == versions


def test_an_id_outlives_its_founder_and_a_lower_key(shop):
    first = shop.stitch(records(m=ANN, n=ANN, x=BOB, y=CAT))
    assert shop.changes() == sorted(("new", None, person) for person in set(first.values()))
    second = shop.stitch(records(a=ANN, n=ANN, x=BOB, y=CAT))
    assert (second["a"], second["n"], second["x"]) == (first["m"], first["m"], first["x"])
    assert shop.changes() == []


def test_a_founder_that_is_split_off_gets_a_new_id(shop):
    first = shop.stitch(records(a=ANN, b=ANN, c=ANN))
    second = shop.stitch(records(a=BOB, b=ANN, c=ANN))
    assert second["b"] == first["b"] != second["a"]
    assert shop.changes() == [("split", first["a"], second["a"])]


def test_a_merged_id_resolves_to_its_successor_and_is_never_used_again(shop, workspace):
    first = shop.stitch(records(a=ANN, b=BOB, c=BOB))
    assert shop.stitch(records(a=BOB, b=BOB, c=BOB))["a"] == first["b"]
    assert shop.changes() == [("merged", first["a"], first["b"])]
    assert first["b"] in workspace.seamline("person", first["a"]).out
    assert shop.stitch(records(a=ANN, b=BOB, c=BOB))["a"] not in first.values()


def test_an_id_retires_with_its_last_record(shop, workspace):
    first = shop.stitch(records(a=ANN, b=BOB))
    shop.stitch(records(b=BOB))
    assert shop.changes() == [("retired", first["a"], None)]
    workspace.seamline("person", first["a"], code=1)
    assert shop.stitch(records(a=ANN, b=BOB))["a"] == first["a"]


def test_ids_depend_on_the_lakes_secret_and_nothing_else(shop, workspace):
    first = shop.stitch(records(a=ANN, b=BOB))
    descriptor = (workspace.root / "lake/lake.json").read_bytes()
    workspace.delete_lake()
    assert not set(shop.stitch().values()) & set(first.values())
    workspace.delete_lake()
    workspace.write("lake/lake.json", descriptor)
    assert shop.stitch() == first


def test_heavy_churn_waits_to_be_accepted(shop, workspace):
    crowd = Crowd()
    rows = [crowd.person(id=f"r{number}") for number in range(2200)]
    first = shop.stitch(rows)
    assert shop.stitch([row | {"account": f"pair{number // 2}"} for number, row in enumerate(rows)], code=1) == first
    assert "1,100 of 2,200 records" in shop.result.err
    assert len(list(workspace.root.glob("lake/state/identities/*/snapshot"))) == 1
    workspace.seamline("accept", "identities")
    assert len(set(shop.stitch().values())) == 1100


def test_a_run_that_was_overtaken_does_not_take_the_other_tables_back(shop, workspace):
    shop.stitch(records(a=ANN))
    lake = workspace.context().lake
    overtaken = lake.table("identities")
    shop.stitch(records(a=ANN, b=BOB))
    versions = workspace.versions()
    with pytest.raises(TransientError, match="another run changed the table `identities`"):
        state.catch_up(lake, overtaken)
    assert workspace.versions() == versions


def test_a_crash_between_commits_heals(shop, workspace, monkeypatch):
    shop.stitch(records(a=ANN))
    shop.load(records(a=ANN, b=BOB | {"account": "B"}))
    with monkeypatch.context() as patch:
        patch.setattr(state, "catch_up", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            stitch(workspace.context(str(shop.day)))
    assert len(workspace.rows("households")) == 1
    ids = shop.stitch()
    assert shop.changes() == [("new", None, ids["b"])]
    assert len(workspace.rows("households")) == len(workspace.rows("identity_changes")) == 2
    assert workspace.rows("person_keys", "namespace", "value", "person_id") == [("account", "b", ids["b"])]


@pytest.mark.parametrize("seed", range(2))
def test_incremental_days_equal_a_full_run_under_the_same_model(workspace, seed):
    shop, rng, crowd = Shop(workspace, account="fk-account", member="sk-member"), random.Random(seed), Crowd(seed)
    crowd.fill(1500)
    regular = crowd.add(crowd.person(), 195, missing=0.1, slips=0.05)
    keys = ({"account": f"a{rng.randrange(150)}"}, {"member": f"m{rng.randrange(3)}"}, *[{}] * 12)
    rows = [row | rng.choice(keys) for row in crowd.rows]
    shop.stitch(rows)
    for day in range(4):
        for _ in range(6):
            rows.pop(rng.randrange(len(rows)))
            rows.append(rng.choice(rows) | {"id": f"n{rng.random()}", "email": None} | rng.choice(keys))
            rows.append(regular | {"id": f"n{rng.random()}"})  # Its blocks grow past their cap.
            edited = rng.randrange(len(rows))
            rows[edited] = rng.choice(rows) | {"id": rows[edited]["id"]}
        # One number passes the limit for junk on the second day, and falls below it again on the fourth.
        rows[:12] = [
            row | {"phone": "9375550142" if place < (6, 10, 12, 4)[day] else None}
            for place, row in enumerate(rows[:12])
        ]
        shop.load(rows)
        counts = stitch(workspace.context()).counts
        assert counts["changed"] < 50
        assert not counts["refitted"]
    incremental, links = shop.ids(), read_snapshot(workspace.context().lake.table("identities")).resolution.links
    shop.configure("{nicknames: {unused: name}}")  # A change of settings redoes every record, and keeps the model.
    assert not stitch(workspace.context()).counts["refitted"]
    assert shop.ids() == incremental
    assert (
        read_snapshot(workspace.context().lake.table("identities")).resolution.links.pairs.tolist()
        == links.pairs.tolist()
    )


def test_the_model_is_refitted_after_drift_or_on_request(shop, workspace):
    rows = Crowd().fill(300).rows
    refits = []
    for count in (400, 425, 450):
        shop.load(rows[:count])
        outcome = stitch(workspace.context())
        refits.append((outcome.counts["refitted"], outcome.summary.partition("refitted the model, because ")[2][:8]))
    assert refits == [(1, ""), (0, ""), (1, "over 10%")]
    versions = workspace.versions()
    assert "refitted the model, because that was asked for" in workspace.seamline("refit").err
    assert workspace.versions()["identities"] == versions["identities"] + 1
    del shop.tags["gender"]
    shop.configure()
    shop.stitch(rows[:450])
    assert "refitted the model, because the tags" in shop.result.out + shop.result.err


def test_a_known_cluster_survives_unrelated_growth(shop):
    known = records(a=ANN, b=ANN | {"email": None, "birthdate": None}, c=ANN | {"address": None, "phone": None})
    first = shop.stitch(known)
    assert len(set(first.values())) == 1
    assert shop.stitch(known + Crowd().fill(3000).rows).items() >= first.items()


def test_a_lost_snapshot_costs_no_ids(shop, workspace):
    first = shop.stitch(records(a=ANN, b=BOB))
    shutil.rmtree(next(workspace.root.glob("lake/state/identities/*/snapshot")))
    assert shop.stitch(records(a=ANN, b=BOB, c=CAT)).items() >= first.items()


def test_ids_survive_a_compaction_that_reorders_identities(shop, workspace):
    first = shop.stitch(records(a=ANN, b=BOB, c=CAT))
    identities = workspace.context().lake.table("identities")
    change = identities.change(identities.schema)
    change.write([identities.scan().collect().reverse().to_arrow()])
    identities.rearrange(identities.parts, change.added)
    assert shop.stitch(records(a=ANN, b=BOB, c=CAT, d=CAT)) == first | {"d": first["c"]}


def test_overrides(shop):
    shop.configure("{same_person: [[people:a, people:c]], different_people: [[people:a, people:b, people:gone]]}")
    ids = shop.stitch(records(a=ANN | {"account": "1"}, b=ANN | {"account": "1"}, c=BOB))
    assert ids["a"] == ids["c"] != ids["b"]
    assert "entry 1 of `stitch.different_people` names `people:gone`, which no stitched" in shop.result.err
    shop.configure("{same_person: [[people:a, people:b]], different_people: [[people:b, people:a]]}")
    shop.stitch(code=2)


def test_the_project_can_let_a_foreign_key_outrank_a_separation_key(workspace):
    shop = Shop(workspace, account="fk-account", member="sk-member")
    assert (
        len(
            set(
                shop.stitch(
                    records(a=ANN | {"account": "1", "member": "x"}, b=ANN | {"account": "1", "member": "y"})
                ).values()
            )
        )
        == 2
    )
    assert workspace.rows("person_keys") == []
    shop.configure("{strongest_key: foreign}")
    assert len(set(shop.stitch().values())) == 1


def test_custom_nicknames(shop):
    def people(*names):
        contacts = {"email": None, "phone": None, "birthdate": None}
        return len(set(shop.stitch([ANN | contacts | {"given_name": name} for name in names]).values()))

    assert (people("Francisco", "Chisco"), people("Margaret", "Peggy")) == (2, 1)
    shop.configure("{nicknames: {Francisco: chisco}, not_nicknames: {margaret: peggy}}")
    assert (people("Francisco", "Chisco"), people("Margaret", "Peggy")) == (1, 2)


def test_junk_is_blanked_and_reported(shop, workspace):
    crowd = Crowd().fill(200)
    store = {"address": "1 Mall Road", "postal": "45402", "email": "till@shop.example", "birthdate": "1970-01-01"}
    shoppers = [crowd.person(id=f"s{number}", **store) for number in range(40)]
    shop.configure("{blocklist: {phone: '(937) 555-0142'}}")
    ids = shop.stitch([*crowd.rows, *shoppers, ANN | {"id": "a", "phone": "+19375550142", "email": "none@none.com"}])
    assert len({ids[row["id"]] for row in shoppers}) == 40
    expected = [(row["id"], column) for row in shoppers for column in ("address", "email", "birthdate")]
    cells = blocked_cells(workspace.context().lake.table("identities"))
    assert set(cells.select("record_key", "column").rows()) == {*expected, ("a", "phone"), ("a", "email")}
    assert "till@shop.example" in workspace.seamline("quality").out
    assert "till@" not in shop.result.err


def test_households(shop, workspace):
    moved_out, homeless = BOB | {"surname": ANN["surname"]}, {"full_name": "x", "email": "solo@a.example"}
    lodger = CROWD.relative(ANN, surname="Other")
    ids = shop.stitch(records(a=ANN, b=CROWD.relative(ANN), c=lodger, d=moved_out, e=homeless))
    homes = dict(workspace.rows("households", "person_id", "household_id"))
    frame = pl.DataFrame({"id": list(ids), "person_id": [homes[person] for person in ids.values()]})
    assert clusters(frame) == [["a", "b"], ["c"], ["d"], ["e"]]


class TestTables:
    PROJECT = """
        name: shop
        couriers: {drops: {url: drops}}
        feeds:
          web: {courier: drops, files: w.csv, key: id, columns: {id: string, name: {tag: full-name},
                born: {tag: birthdate}, zip: {tag: postal}, tel: {tag: phone}}}
        tables:
          till: {key: [store, number], tags: {who: full-name, dob: birthdate, code: postal, cell: phone}}
    """

    @pytest.fixture
    def put(self, workspace):
        workspace.configure(self.PROJECT)
        workspace.write("sql/domain/till.sql", "SELECT 1")

        def put(name, /, **columns):
            rows = pl.DataFrame(columns).to_arrow()
            change = workspace.context().lake.table(name).change(rows.schema)
            change.write([rows])
            change.commit()

        return put

    def test_absent_tables_give_empty_results(self, workspace, put):
        assert stitch(workspace.context()).counts["people"] == 0
        assert workspace.rows("identities") == workspace.rows("households") == []
        put("web", id=["1"], name=["Ann Lee"])
        assert stitch(workspace.context()).counts["people"] == 1

    def test_typed_columns_match_text(self, workspace, put):
        put("web", id=["1"], name=["Ann Lee"], born=["03/04/1980"], zip=["02134"], tel=["(617) 555-0142"])
        born = pl.Series(["1980-03-04"]).str.to_date()
        put("till", store=['a"b'], number=[7], who=["A Lee"], dob=born, code=[2134], cell=[6175550142])
        assert stitch(workspace.context()).counts["people"] == 1
        assert workspace.rows("identities", "source_table", "record_key") == [("till", '["a\\"b","7"]'), ("web", "1")]

    @pytest.mark.parametrize(("numbers", "message"), [([1, 1], "repeat"), ([1, None], "no `store`, `number`")])
    def test_bad_keys_are_refused(self, workspace, put, numbers, message):
        put("till", store=["a", "a"], number=numbers, who=["Ann Lee", "Bob Ray"])
        with pytest.raises(DataError, match=message):
            stitch(workspace.context())
        assert "identities" not in workspace.versions()

    def test_a_missing_key_column_is_refused(self, workspace, put):
        put("till", store=["a"], who=["Ann Lee"])
        with pytest.raises(ConfigError, match="no column `number`"):
            stitch(workspace.context())


def test_a_value_that_moves_to_another_column_or_goes_is_a_change(shop, workspace):
    shop.stitch(records(a={"given_name": "Lee"}, b=BOB, c=CAT))
    shop.load(records(a={"surname": "Lee"}, b=BOB | {"email": None}, c=CAT))
    assert stitch(workspace.context()).counts["changed"] == 2
