"""How sure Stitch says it is, and the close calls that it lists."""

import json

import polars as pl
import pytest

from tests.support.people import Crowd, Shop, stitched, table

CROWD = Crowd(21)
ANN, BOB, CAT = (CROWD.person(given_name=name) for name in ("Ann", "Bob", "Cat"))
JOHN = CROWD.person(given_name="John", gender="M")
JANE = CROWD.relative(JOHN, given_name="Jane", gender="F")
INITIAL = {name: JOHN[name] for name in ("surname", "address", "city", "postal")} | {"given_name": "J"}
PEOPLE = {"ann": ANN, "ann2": ANN, "bob": BOB | {"account": "B"}, "bob2": {"account": "B"}, "cat": CAT}
PEOPLE |= {"john": JOHN, "jane": JANE, "initial": INITIAL}
ROWS = [person | {"id": key} for key, person in PEOPLE.items()] + Crowd().fill(400).rows


@pytest.fixture
def shop(workspace):
    shop = Shop(workspace, account="fk-account")
    shop.stitch(ROWS)
    return shop


def read(workspace, name):
    return workspace.context().lake.table(name).scan().collect()


def paired_with(matches, key):
    pairs = matches.select("record_key", "other_record_key").rows()
    return {end for pair in pairs if key in pair for end in pair} - {key}


def test_each_record_has_a_confidence_and_a_reason(shop, workspace):
    rows = read(workspace, "identities").select("record_key", "confidence", "reason").rows()
    found = {key: rest for key, *rest in rows}
    assert (found["cat"], found["bob2"]) == ([1, None], [1, "a foreign key"])
    assert found["ann"][0] > 0.99
    assert found["ann"][1].startswith("same given name, surname")
    assert all(0.5 <= confidence <= 1 for _, confidence, _ in rows)


def test_close_calls_are_listed_by_priority(shop, workspace):
    matches, ids = read(workspace, "possible_matches"), shop.ids()
    assert paired_with(matches, "initial") == {"john", "jane"}
    assert matches["priority"].is_sorted(descending=True)
    sizes = dict(read(workspace, "identities")["person_id"].value_counts().rows())
    for row in matches.to_dicts():
        one, other = ids[row["record_key"]], ids[row["other_record_key"]]
        assert (row["person_id"], row["other_person_id"], row["joined"]) == (one, other, one == other)
        if one != other:
            assert row["priority"] == pytest.approx(row["probability"] * min(sizes[one], sizes[other]), abs=1e-3)
    first = json.loads(workspace.seamline("quality", "--json").out)["possible_matches"]
    assert [row["record"] for row in first] == [f"people:{key}" for key in matches["record_key"][:10]]
    assert "people:john may be the same person as people:initial" in workspace.seamline("person", ids["john"]).err


@pytest.mark.parametrize(
    "override",
    [
        "same_person: [[people:initial, people:john]]",
        "different_people: [[people:initial, people:john]]",
        "alone: [people:initial]",
    ],
)
def test_an_override_settles_a_pair(shop, workspace, override):
    shop.configure(f"{{{override}}}")
    shop.stitch()
    assert "john" not in paired_with(read(workspace, "possible_matches"), "initial")


def test_people_with_one_email_are_listed_unless_their_birthdates_differ(workspace):
    names = {"formal": "Giuseppe", "familiar": "Beppe"}
    rows = [JOHN | {"id": key, "given_name": name, "birthdate": None} for key, name in names.items()]
    rows += [ANN | {"id": "ann"}, CROWD.relative(ANN, "email", "gender", id="sister")]
    Shop(workspace).stitch(rows + Crowd().fill(400).rows)
    matches = read(workspace, "possible_matches").filter(joined=False)
    assert (paired_with(matches, "formal"), paired_with(matches, "ann")) == ({"familiar"}, set())


def test_sql_reads_the_table(shop, workspace):
    workspace.write("sql/database/review.sql", "SELECT other_person_id, reason FROM possible_matches WHERE NOT joined")
    workspace.run(str(shop.day))
    assert len(read(workspace, "review")) == len(read(workspace, "possible_matches").filter(joined=False)) > 0


def test_access_shows_nobody_else_and_erasure_removes_the_person(shop, workspace):
    ids = shop.ids()
    report = workspace.seamline("person", ids["john"], "--export").out
    assert json.loads(report)["tables"]["possible_matches"]
    assert ids["initial"] not in report
    assert '"initial"' not in report
    workspace.seamline("forget", "--id", ids["john"], "--yes")
    cells = {cell for row in read(workspace, "possible_matches").rows() for cell in row}
    assert not cells & {"john", ids["john"]}


def test_a_file_gives_the_same(shop, workspace):
    frame = table(ROWS).drop("true_id").with_columns(source=pl.lit("people"))
    options = ["--source", "source", "--tag", "account=fk-account", "--possible-matches", "matches.parquet"]
    found = stitched(workspace, frame, *options).select("id", "confidence", "reason")
    assert sorted(found.rows()) == sorted(
        read(workspace, "identities").select("record_key", "confidence", "reason").rows()
    )
    matches, expected = pl.read_parquet("matches.parquet"), read(workspace, "possible_matches")
    assert matches.columns[:6] == ["source", "id", "person_id", "other_source", "other_id", "other_person_id"]
    assert matches.drop("person_id", "other_person_id").rows() == expected.drop("person_id", "other_person_id").rows()
