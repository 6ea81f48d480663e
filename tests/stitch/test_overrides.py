"""What a steward can tell Stitch, and what it says back."""

import json

import pytest

from tests.support.people import Crowd, Shop

CROWD = Crowd(11)
ANN, BOB, CAT = (CROWD.person(given_name=name) for name in ("Ann", "Bob", "Cat"))
OTHERS = Crowd().fill(150).rows


def records(**people):
    return [person | {"id": key} for key, person in people.items()] + OTHERS


def report(workspace):
    return json.loads(workspace.seamline("quality", "--json").out)


@pytest.fixture
def shop(workspace):
    return Shop(workspace, account="fk-account")


@pytest.mark.parametrize("alone", ["a", "b", "c", "d"])
def test_a_record_stands_alone_against_keys_and_values(shop, workspace, alone):
    shop.configure(f"{{alone: [people:{alone}]}}")
    keyed = {"account": "A1"}
    ids = shop.stitch(records(a=ANN | keyed, b=BOB | keyed, c=CAT | keyed, d=ANN | keyed))
    others = [key for key in "abcd" if key != alone]
    assert list(ids.values()).count(ids[alone]) == 1
    assert len({ids[key] for key in others}) == 1
    assert "`stitch.alone`" in workspace.seamline("explain", alone, others[0]).out


def test_overrides_that_contradict_each_other_are_named(shop):
    shop.stitch(records(a=ANN, b=BOB, c=CAT))
    same = [["people:r1", "people:r2"], ["people:a", "people:b"], ["people:b", "people:c"]]
    apart = [["people:r1", "people:a"], ["people:c", "people:a"]]
    shop.configure(json.dumps({"same_person": same, "different_people": apart}))
    shop.stitch(code=2)
    assert "entry 2 of `stitch.different_people`" in shop.result.err
    assert "entries 2, 3 of `stitch.same_person`" in shop.result.err
    shop.configure(json.dumps({"same_person": same, "different_people": apart[:1]}))
    assert len({shop.stitch()[key] for key in "abc"}) == 1


def test_a_record_cannot_be_both_alone_and_joined(shop, workspace):
    shop.configure("{alone: [people:a], same_person: [[people:a, people:b]]}")
    assert "`alone`" in workspace.seamline("check", code=2).err


@pytest.mark.parametrize("override", ["different_people: [[people:john, people:till]]", "alone: [people:john]"])
def test_splitting_a_pair_does_not_send_the_freed_record_to_a_stranger(shop, override):
    """The till record has an initial, John's birthdate and email, and the address and phone he shares with Jane."""
    john = CROWD.person(given_name="John", gender="M")
    jane = CROWD.relative(john, "phone", given_name="Jane", gender="F", email=None)
    till = john | {"given_name": "J", "gender": None}
    ids = shop.stitch(records(john=john, jane=jane | {"birthdate": None}, till=till))
    assert ids["john"] == ids["till"] != ids["jane"]
    shop.configure(f"{{{override}}}")
    ids = shop.stitch()
    assert len({ids["john"], ids["till"], ids["jane"]}) == 3


@pytest.mark.parametrize(
    ("mistyped", "hint"),
    [
        ("peple:M-1042", "Did you mean `people:M-1042`?"),
        ("people:m-1042", "Did you mean `people:M-1042`?"),
        ("people:M-1024", "Did you mean `people:M-1042`?"),
        ("people:77", "Did you mean `people:0077`?"),
        ("people:r1O", "Did you mean `people:r10`?"),
        ("people:r1x", "Correct it or remove it."),
        ("people:no (such", "Correct it or remove it."),
    ],
)
def test_a_mistyped_override_is_named(shop, mistyped, hint):
    shop.configure(json.dumps({"alone": ["people:r1", mistyped]}))
    shop.stitch(records(**{"M-1042": ANN, "0077": BOB}))
    assert f"entry 2 of `stitch.alone` names `{mistyped}`, which no stitched table has. {hint}" in shop.result.err


def test_a_mistyped_key_that_is_an_email_is_not_repeated(shop):
    shop.configure("{alone: ['people:an@a.example']}")
    shop.stitch(records(**{"ann@a.example": ANN}))
    assert "entry 1 of `stitch.alone` names a record of `people`" in shop.result.err
    assert "a.example" not in shop.result.err


def test_overrides_serve_as_labels(shop, workspace):
    dan, eve = CROWD.person(), CROWD.person()
    rows = records(a=ANN, a2=ANN, b=BOB, b2=BOB, c=CAT, d=dan, e=eve, e2=eve)
    overrides = {
        "same_person": [["people:a", "people:a2"], ["people:a", "people:c"], ["people:a", "people:gone"]],
        "different_people": [["people:b", "people:b2"], ["people:b", "people:d"], ["people:c", "people:d"]],
        "alone": ["people:d", "people:e"],
    }
    shop.configure(json.dumps(overrides))
    shop.stitch(rows)
    assert [tuple(row.values()) for row in report(workspace)["overrides"]] == [
        ("same_person", 2, 1),
        ("different_people", 3, 2),
        ("alone", 2, 1),
    ]


def test_an_unshared_email_in_two_people_is_a_sign_of_under_merging(shop, workspace):
    shop.configure("{alone: [people:list]}")
    family = {key: CROWD.relative(BOB, "email", given_name=key) for key in ("Hugo", "Rosa")}
    rows = records(ann=ANN, list={"email": ANN["email"].upper()}, bob=BOB, **family)
    ids = shop.stitch(rows[:5])
    assert report(workspace)["signs_of_under_merging"][-1] in [
        {"sign": "one email in two people, and in nobody else", "cases": 1, "example": one, "other_example": other}
        for one, other in ((ids["ann"], ids["list"]), (ids["list"], ids["ann"]))
    ]
