"""Keys whose spellings differ only in case."""

import json
import string

import polars as pl
import pytest

from seamline.identifiers.key import could_be_one_key
from tests.support.people import Crowd, stitched, table

CROWD = Crowd(7)
SALESFORCE = [f"0035000000AbCd{last}" for last in string.ascii_letters + string.digits]


class Systems:
    """Two stitched feeds and one of orders, which all have a column `code`."""

    def __init__(self, workspace, tag="fk-customer", **settings):
        self.workspace = workspace
        feed = {"courier": "drops", "key": "id", "required": False}
        people = {"id": "string", "name": {"tag": "full-name"}, "mail": {"tag": "email"}, "code": {"tag": tag}}
        feeds = {name: feed | {"files": f"{name}.csv", "columns": people} for name in ("crm", "web")}
        feeds["orders"] = feed | {"files": "orders.csv", "columns": {"id": "string", "code": {"tag": "fk-customer"}}}
        project = {"name": "shop", "couriers": {"drops": {"url": "drops"}}, "feeds": feeds, "stitch": settings}
        workspace.configure(json.dumps(project))

    def run(self, crm, web=(), orders=(), person=None):
        """The codes of each person's records. Unless `person` is given, the records have nothing else in common."""
        for feed, codes in (("crm", crm), ("web", web)):
            people = [person or CROWD.person() for _ in codes]
            lines = [
                f"{feed} {code},{each['given_name']} {each['surname']},{each['email']},{code}\n"
                for code, each in zip(codes, people, strict=True)
            ]
            self.workspace.write(f"drops/{feed}.csv", "id,name,mail,code\n" + "".join(lines))
        self.workspace.write("drops/orders.csv", "id,code\n" + "".join(f"o {code},{code}\n" for code in orders))
        self.workspace.run(through="stitch")
        self.codes = {}
        for key, person_id in self.workspace.rows("identities", "record_key", "person_id"):
            self.codes.setdefault(person_id, []).append(key.split()[1])
        return sorted(map(sorted, self.codes.values()))

    def buyers(self):
        """By each order's code, the codes of its person."""
        printed = self.workspace.seamline("sql", "SELECT code, person_id FROM orders", "--format", "jsonl").out
        return {row["code"]: self.codes.get(row["person_id"]) for row in map(json.loads, printed.splitlines())}


@pytest.mark.parametrize(
    ("crm", "web", "people"),
    [
        (["m-77"], ["M-77"], [["M-77", "m-77"]]),
        (["AbCdE"], ["ABCDE"], [["ABCDE", "AbCdE"]]),
        (["AbCdE"], ["AbCde"], [["AbCdE"], ["AbCde"]]),
        (["m-77", "M-77"], ["M-77"], [["M-77", "M-77"], ["m-77"]]),
        (["AbCdE", "AbCde"], ["abcde"], [["AbCdE"], ["AbCde"], ["abcde"]]),
        (["m-77", "M-77", "n-1"], ["N-1"], [["M-77"], ["N-1", "n-1"], ["m-77"]]),
    ],
)
def test_which_spellings_are_one_foreign_key(workspace, crm, web, people):
    assert Systems(workspace).run(crm, web) == people


def test_salesforce_ids_in_a_project_and_in_a_file(workspace):
    assert Systems(workspace).run(SALESFORCE, SALESFORCE) == [[code, code] for code in sorted(SALESFORCE)]
    rows = table([CROWD.person(fk_contact=code) for code in SALESFORCE])
    assert stitched(workspace, rows)["person_id"].n_unique() == len(SALESFORCE)


def test_a_file_whose_spellings_are_plainly_different_people(workspace):
    """The other column has each person's id as two systems write it."""
    people = [CROWD.person(fk_contact=f"00350000000{last}") for last in "AaBbCcDd"]
    rows = [each | {"fk_member": f"{prefix}-{n}"} for n, each in enumerate(people) for prefix in "mM"]
    rows += [{"fk_member": f"{'mM'[n % 2]}-{n}"} for n in range(len(people))]
    rows = [row | {"id": f"r{n}", "fk_contact": row.get("fk_contact") if n % 2 else None} for n, row in enumerate(rows)]
    assert stitched(workspace, table(rows))["person_id"].value_counts()["count"].to_list() == [3] * len(people)


@pytest.mark.parametrize(("crm", "web", "people"), [(["u1"], ["U1"], 1), (["u1", "U1"], [], 2), (["aB"], ["Ab"], 2)])
def test_a_separation_key(workspace, crm, web, people):
    assert len(Systems(workspace, "sk-user").run(crm, web, person=CROWD.person())) == people


@pytest.mark.parametrize(("other", "agreement"), [("ABCDE-1", "exact"), ("AbCde1", "one edit")])
def test_a_loyalty_id(workspace, other, agreement):
    Systems(workspace, "loyalty-id").run(["AbCdE1"], [other])
    lines = workspace.seamline("explain", "crm:crm AbCdE1", f"web:web {other}").out.splitlines()
    assert agreement in next(line for line in lines if line.startswith("loyalty-id"))


def test_whose_an_order_is(workspace):
    systems = Systems(workspace)
    owners = {"c-2": "C-2", "AbCdE": "AbCdE", "abcde": "AbCdE", "xy": "xy", "XY": "XY", "Plain": "plain"}
    strays = ["AbCde", "Xy", "nobody"]
    systems.run(["C-2", "AbCdE", "xy", "XY", "plain"], orders=[*owners, *strays])
    assert systems.buyers() == {code: [owner] for code, owner in owners.items()} | dict.fromkeys(strays)
    assert set(workspace.rows("person_keys", "value", "spelling")) == {
        *(("c-2", None), ("plain", None), ("abcde", "AbCdE"), ("xy", "xy"), ("XY", "XY"))
    }


def test_an_order_under_a_junk_spelling_does_not_go_to_another_spellings_holder(workspace):
    systems = Systems(workspace, blocklist={"fk": ["AbCdE", "till"]})
    assert len(systems.run(["AbCdE", "AbCde", "TILL"], ["TILL"], orders=["AbCdE", "AbCde", "TILL"])) == 4
    assert systems.buyers() == {"AbCdE": None, "AbCde": ["AbCde"], "TILL": None}


def test_the_spellings_of_a_key_are_not_over_shared_together(workspace):
    codes = [f"{a}{b}{c}{d}" for a in "aA" for b in "bB" for c in "cC" for d in "dD"]
    assert Systems(workspace).run(codes, codes) == [[code, code] for code in sorted(codes)]


def test_two_spellings_alone():
    pairs = {("m-77", " M-77"): True, ("AbCdE", "abcde"): True, ("AbCdE", "AbCdE "): True, ("AbCdE", "AbCde"): False}
    pairs |= {("Éa", "éA"): False, ("a", "b"): False}
    one, other = map(pl.Series, zip(*pairs, strict=True))
    assert could_be_one_key(one, other).to_list() == list(pairs.values())
