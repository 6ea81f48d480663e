"""A record that comes back gets its person's id again, and nobody else does."""

import polars as pl
import pytest

from seamline.stitch.embedded import run as embedded
from seamline.stitch.ids import departed
from seamline.stitch.ids.merged import current_ids
from seamline.stitch.step import stitch
from tests.support.people import Crowd, Shop

CROWD = Crowd(7)
ANN, BOB, CAT = (CROWD.person(given_name=name) for name in ("Ann", "Bob", "Cat"))
OTHERS = [CROWD.person(id=f"other{number}") for number in range(80)]
"""Enough that a few changes leave the model as it is, and the run is an incremental one."""


@pytest.fixture
def shop(workspace):
    return Shop(workspace, account="fk-account")


def records(**people):
    return [person | {"id": key} for key, person in people.items()]


@pytest.fixture(params=["full", "incremental"])
def night(request, engines, monkeypatch):
    """Stitches these records on both engines, which must agree, and gives their ids and the night's changes."""
    monkeypatch.setattr("seamline.stitch.sharded.run.SHARD_RECORDS", 30)
    updates, update = [], embedded.update
    monkeypatch.setattr(embedded, "update", lambda *given: updates.append(1) or update(*given))

    def night(**people):
        rows = [person | {"id": f"{key}1"} for key, person in people.items()]
        result = engines.stitch([*rows, *OTHERS], keep="cluster" if request.param == "full" else "embedded")
        night.changes = sorted(row[1:4] for row in result["identity_changes"] if row[0] == engines.day)
        return {key[:-1]: person for _, key, person, *_ in result["identities"] if not key.startswith("other")}

    night.current = lambda person: current_ids(engines.use("embedded").lake, [person])[person]
    yield night
    assert bool(updates) == (request.param == "incremental")


def test_records_return_on_different_days(night):
    first = night(a=ANN, b=ANN)
    ann = first["a"]
    night()
    assert night.current(ann) is None
    night(c=CAT)
    assert night(b=ANN | {"email": "new@mail.example"}) == {"b": ann}
    assert ("returned", ann, ann) in night.changes
    assert night.current(ann) == ann
    assert night(a=ANN) == {"a": ann}
    assert night.changes == [("returned", ann, ann)]
    night()
    assert night.current(ann) is None


def test_a_record_returns_to_the_id_that_its_own_was_merged_into(night):
    joined = {"account": "one"}
    first = night(a=ANN, b=ANN, c=BOB | joined, d=BOB | joined)
    night(b=ANN | joined, c=BOB | joined, d=BOB | joined)
    night()
    assert night(a=ANN) == {"a": first["c"]}
    assert night.current(first["a"]) == first["c"]


def test_an_id_in_use_goes_before_one_that_returns(night):
    old = night(a=ANN, b=ANN)["a"]
    night()
    new = night(c=ANN)["c"]
    assert night(a=ANN, b=ANN, c=ANN) == dict.fromkeys("abc", new)
    assert night.changes == [("merged", old, new)]
    assert night.current(old) == new


def test_a_person_who_fell_apart_is_put_together_under_their_id(night):
    ends = {"a": ANN | {"account": "x"}, "c": BOB | {"account": "y"}}
    bridge = {"account": "x", "old_account": "y"}
    first = night(**ends, b=bridge)
    assert len(set(night(**ends).values())) == 2
    assert night(**ends, b=bridge) == first


def test_a_record_that_returns_apart_from_its_person_does_not_share_their_id(night):
    first = night(a=ANN | {"account": "x"}, b=BOB | {"account": "x"})
    night(a=ANN | {"account": "x"})
    last = night(a=ANN | {"account": "x"}, b=BOB)
    assert last["a"] == first["a"] != last["b"]
    assert night.changes == [("split", last["a"], last["b"])]


def test_a_key_that_is_reused_does_not_bring_the_id(night):
    first = night(a=ANN, b=BOB)
    night()
    spouse = BOB | {"given_name": "Carol", "birthdate": None}
    assert not set(night(a=CAT, b=spouse).values()) & set(first.values())
    night()
    assert night(a=ANN, b=BOB) == first


def test_a_feed_that_is_removed_and_put_back(workspace):
    feed = "{courier: drops, files: %s.csv, key: id, columns: {id: string, %s}}"
    web, till = feed % ("web", "mail: {tag: email}, name: {tag: full-name}"), feed % ("till", "tel: {tag: phone}")
    workspace.write("drops/web.csv", "id,mail,name\n1,ann@a.example,Ann Lee\n2,bob@b.example,Bob Ray\n")
    workspace.write("drops/till.csv", "id,tel\n1,937-555-0142\n")

    def ids(feeds):
        workspace.configure(f"{{name: shop, couriers: {{drops: {{url: drops}}}}, feeds: {{{feeds}}}}}")
        return {row[:2]: row[2] for row in workspace.rows("identities", "source_table", "record_key", "person_id")}

    both = f"web: {web}, till: {till}"
    workspace.configure(f"{{name: shop, couriers: {{drops: {{url: drops}}}}, feeds: {{{both}}}}}")
    workspace.run("2025-01-01", through="stitch")
    first = ids(f"till: {till}")
    stitch(workspace.context())
    assert list(ids(both)) == [("till", "1")]
    workspace.write("drops/web.csv", "id,mail,name\n1,ann@a.example,Ann Lee\n2,cat@c.example,Cat Fox\n")
    workspace.run("2025-01-02", through="stitch")
    assert {record for record, person in ids(both).items() if first[record] != person} == {("web", "2")}


def test_a_returned_id_can_be_looked_up_and_seeded(shop, workspace):
    first = shop.stitch(records(a=ANN, b=BOB))
    shop.stitch(records(b=BOB))
    shop.stitch(records(a=ANN, b=BOB, c=CAT))
    assert "1 returned" in shop.result.out + shop.result.err
    assert ANN["email"] in workspace.seamline("person", first["a"], "--format", "csv").out
    seed = pl.DataFrame({"source_table": "people", "record_key": ["a", "c"], "person_id": [first["a"], "C"]})
    stitch(workspace.context(), seed=seed)
    assert shop.ids() == first | {"c": "C"}


def listed(workspace):
    files = workspace.root.glob("lake/state/identities/*/departed/*")
    return pl.concat([departed.NO_DEPARTED, *map(pl.read_parquet, files)])


def test_the_list_holds_no_value_and_forgets_the_oldest(shop, workspace, monkeypatch):
    monkeypatch.setattr(departed, "_FEWEST_REMEMBERED", 0)
    people = [CROWD.person(id=f"key-{number}") for number in range(6)]
    given = [shop.stitch([person]) for person in people]
    assert len(listed(workspace)) == 3
    assert set(listed(workspace).select(pl.col(pl.String)).columns) == {"source_table", "person_id"}
    last = shop.stitch([people[0], people[4]])
    assert last["key-4"] == given[4]["key-4"]
    assert last["key-0"] != given[0]["key-0"]


@pytest.mark.parametrize("stays", [True, False])
def test_an_erased_persons_id_does_not_return(shop, workspace, stays):
    tie, guest = {"account": "one"}, {"given_name": "Zed", "phone": "9375550142"}
    first = shop.stitch(records(a=ANN | tie, b=guest | tie, c=BOB, d=CAT))
    shop.stitch(records(a=ANN | tie, d=CAT) if stays else records(d=CAT))
    result = workspace.seamline("forget", "--email", ANN["email"], "--yes")
    assert "state/identities" not in result.out + result.err
    assert listed(workspace)["person_id"].to_list() == [first["c"]]
    last = shop.stitch(records(a=ANN, b=guest, c=BOB, d=CAT))
    assert first["a"] not in last.values()
    assert last["c"] == first["c"]


def test_an_erasure_finds_a_departed_record_that_no_history_has(workspace):
    workspace.configure("""
        name: shop
        couriers: {drops: {url: drops}}
        feeds: {raw: {courier: drops, files: "{{day}}.csv", load: truncate, columns: {id: string, text: string}}}
        tables: {people: {key: id, tags: {email: email}}}
    """)
    workspace.write("sql/domain/people.sql", "SELECT id, concat(text, '@mail.example') AS email FROM raw")
    for day, rows in (("2025-01-01", "1,ann\n2,bob\n3,cat\n"), ("2025-01-02", "3,cat\n")):
        workspace.write(f"drops/{day}.csv", f"id,text\n{rows}")
        workspace.run(day, through="stitch")
    assert len(listed(workspace)) == 2
    workspace.seamline("forget", "--email", "ann@mail.example", "--yes")
    assert len(listed(workspace)) == 1
