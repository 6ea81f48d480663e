import json
import re
from datetime import date

import polars as pl
import pytest

from tests.support.people import Crowd, Shop

CROWD = Crowd(7)
ANN = CROWD.person(given_name="Ann", email="ann@a.example", phone="9375550142")
FILE = (
    "Id,First Name,Surname,ssn,passport,label\n1,Ann,Lee,111223333,,a\n2,Anne,Lee,111-22-3333,X1,a\n3,Bob,Ray,,X2,b\n"
)


class TestStitchFile:
    def test_tags_and_truth(self, workspace):
        workspace.write("in.csv", FILE)
        tags = ["--tag", "First Name=given-name", "--tag", "ssn=attribute", "--tag", "passport=attribute"]
        result = workspace.seamline("stitch", "in.csv", "--id", "Id", "--out", "out.parquet", "--truth", "label", *tags)
        assert result.out == "precision 1.0000, recall 1.0000, F1 1.0000\n"
        out = pl.read_parquet("out.parquet")
        assert (out.columns, out["Id"].to_list(), out["person_id"].n_unique()) == (
            ["Id", "person_id", "confidence", "reason"],
            ["1", "2", "3"],
            2,
        )

    def test_ids_need_be_unique_only_within_a_source(self, workspace):
        rows = ["web,1,ann", "till,1,bob", ",1,cat", " till ,2,ann", "a:b,c,dan", "a,b:c,eve"]
        lines = (f"{row},{row[-3:]}son,{row[-3:]}@mail.example\n" for row in rows)
        workspace.write("in.csv", "system,id,given_name,surname,email\n" + "".join(lines))
        workspace.seamline("stitch", "in.csv", "--id", "id", "--source", "system", "--out", "out.parquet")
        out = pl.read_parquet("out.parquet")
        assert (out.columns[:3], out["system"][1]) == (["system", "id", "person_id"], "till")
        assert out["person_id"].is_duplicated().to_list() == [True, False, False, True, False, False]

    def test_usual_headers_need_no_tags_and_the_command_says_what_it_used(self, workspace):
        rows = "1,Ann,Lee,Ann Lee,ann7@a.example,yes,x\n2,A,Lee,A Lee,ann7@a.example,no,y\n"
        workspace.write("in.csv", "id,Vorname,surname,Name,Customer E-Mail,Mobile,Town\n" + rows)
        result = workspace.seamline("stitch", "in.csv", "--id", "id", "--out", "out.parquet", "--tag", "Town=none")
        assert result.err.splitlines()[:3] == [
            "columns used: surname, Vorname as given-name, Customer E-Mail as email",
            "columns ignored: Name, Mobile, Town",
            "2 records, 1 person",
        ]

    def test_the_advice_on_an_encoding_can_be_followed(self, workspace):
        rows = "id;full_name;email\n1;Zoë Núñez;z7@a.example\n2;Zoe Nunez;z7@a.example\n"
        (workspace.root / "in.csv").write_bytes(rows.encode("cp1252"))
        command = ["stitch", "in.csv", "--id", "id", "--out", "out.parquet"]
        assert "--read encoding=" in workspace.seamline(*command, code=1).err
        workspace.seamline(*command, "--read", "encoding=cp1252")
        assert pl.read_parquet("out.parquet")["reason"].to_list() == ["same given name, surname, email"] * 2

    def test_no_pairs_give_no_score(self, workspace):
        workspace.write("in.csv", "id,email,label\n")
        result = workspace.seamline("stitch", "in.csv", "--id", "id", "--truth", "label")
        assert result.out == "precision n/a, recall n/a, F1 n/a\n"

    def test_a_file_with_only_a_header(self, workspace):
        workspace.write("in.csv", "id,email\n")
        workspace.seamline("stitch", "in.csv", "--id", "id", "--out", "out.parquet", "--possible-matches", "m.parquet")
        assert (pl.read_parquet("out.parquet").shape, pl.read_parquet("m.parquet").shape) == ((0, 4), (0, 8))

    @pytest.mark.parametrize(
        ("content", "options", "code", "message"),
        [
            ("key,email\n1,a@b.example\n", [], 2, "no column named `id`"),
            ("id,colour,email_opt_in\n1,red,y\n", [], 2, "no column describes a person"),
            ("id,email\n1,a@b.example\n", ["--tag", "email=emial"], 2, "Did you mean `email`?"),
            ("id,email\n1,a@b.example\n", ["--tag", "email"], 2, "names no column"),
            ("id,email\n1,a@b.example\n", ["--country", "UK"], 2, "not a country"),
            ("id,email\n1,a@b.example\n2,\n1,c@d.example\n", [], 1, "row 4 repeats the `id` of row 2"),
            ("id,First Name,Last Name,kontakt\n1,Ann,Lee,a@b.example\n", [], 2, "columns ignored: kontakt"),
            ("id,system,email\n1,a,a@b.example\n", ["--source", "sytem"], 2, "Did you mean `system`?"),
            ("id,email\n1,a@b.example\n", ["--source", "id"], 2, "the same column"),
            ("id,s,email\n1,a,a@b.example\n1,a ,c@d.example\n", ["--source", "s"], 1, "the `s`, `id` of row 2"),
            ("id,s,email\n" + "".join(f"1,{n},\n" for n in range(300)), ["--source", "s"], 1, "too many sources"),
            ("id,email\n1,a@b.example\n", ["--possible-matches", "./out.parquet"], 2, "the same file"),
            ("id,email\n,a@b.example\n", [], 1, "rows with no `id`"),
            ("id,email\n1,a@b.example\n2,c@d.example,extra\n", [], 1, "row 3 cannot be read"),
        ],
    )
    def test_bad_input(self, workspace, content, options, code, message):
        workspace.write("in.csv", content)
        result = workspace.seamline("stitch", "in.csv", "--id", "id", "--out", "out.parquet", *options, code=code)
        assert message in result.err
        assert ".example" not in result.err
        assert not (workspace.root / "out.parquet").exists()


@pytest.fixture
def shop(workspace):
    shop = Shop(workspace, account="fk-account", member="sk-member")
    people = {
        "ann": ANN | {"account": "A", "member": "1"},
        "typo": ANN | {"surname": ANN["surname"] + "x", "phone": "000-000-0000"},
        "keyed": {"account": "A"},
        "spouse": CROWD.relative(ANN, "phone", given_name="Hugo"),
        "other": ANN | {"member": "2", "email": None, "phone": None},
    }
    shop.stitch([person | {"id": key} for key, person in people.items()] + Crowd().fill(20).rows)
    return shop


def test_explain(shop, workspace):
    verdicts = {
        ("people:ann", "typo"): "their own values agree",
        ("ann", "keyed"): "share the foreign key fk-account",
        ("keyed", "typo"): "joined through people:ann",
        ("ann", "spouse"): "do not agree well enough",
        ("ann", "other"): "differ in sk-member",
    }
    for pair, verdict in verdicts.items():
        assert verdict in workspace.seamline("explain", *pair).out.splitlines()[0]
    lines = [" ".join(line.split()) for line in workspace.seamline("explain", "ann", "typo").out.splitlines()]
    assert any(line.startswith("surname") and "one edit +" in line for line in lines)
    assert "phone +19375550142 +10000000000 (junk) missing" in lines
    assert workspace.seamline("explain", "ann", "spouse").out.endswith(("is housemates.\n", "is partners.\n"))
    assert "has the second key. Write a record as TABLE:KEY" in workspace.seamline("explain", "ann", "x", code=2).err
    assert "has the first key" in workspace.seamline("explain", "nobody", "ann", code=2).err


def test_explain_after_a_change_of_country(shop, workspace):
    project = workspace.root / "seamline.yaml"
    project.write_text(project.read_text() + "\ncountry: CA\n")
    assert "`country`" in workspace.seamline("explain", "ann", "typo", code=1).err
    workspace.seamline("refit")
    assert workspace.seamline("explain", "ann", "typo").out.startswith("One person")


def test_a_blocklist_of_an_unknown_kind_names_the_kinds(workspace):
    Shop(workspace).configure("{blocklist: {full-name: [Walk In]}}")
    assert "Use one of: given-name, surname, birthdate, email" in workspace.seamline("check", code=2).err


def test_explain_names_no_partner_of_the_same_name(workspace):
    moved = ANN | {"id": "b", "address": "7 High Road", "phone": "2065559911", "birthdate": None}
    Shop(workspace).stitch([ANN | {"id": "a"}, moved, *Crowd().fill(100).rows])
    assert workspace.seamline("explain", "a", "b").out.endswith(("of one name.\n", "is parent and junior.\n"))


def test_explain_says_when_a_name_is_from_the_email(workspace):
    mary = CROWD.person(given_name="Mary", email=None)
    listed = {"id": "b", "email": f"mary.{mary['surname']}@mail.example", "postal": mary["postal"]}
    Shop(workspace).stitch([mary | {"id": "a"}, listed, *Crowd().fill(100).rows])
    assert "mary (from the email)" in workspace.seamline("explain", "a", "b").out


def test_an_equal_email_outranks_one_that_spells_the_name(workspace):
    emails = {"own": "odilevasseur@post.example", "other": "odilevasseur@inbox.example"}
    rows = [CROWD.person(id=key, given_name="Odile", surname="Vasseur", email=email) for key, email in emails.items()]
    Shop(workspace).stitch([*rows, {"id": "listed", "email": emails["own"]}, *Crowd().fill(1000).rows])
    own, other = (re.search(r"([\d.]+)%", workspace.seamline("explain", key, "listed").out)[1] for key in emails)
    assert float(own) > float(other)


def test_person(shop, workspace):
    def found(*arguments):
        lines = workspace.seamline("person", *arguments, "--format", "jsonl").out.splitlines()
        return {json.loads(line)["record_key"] for line in lines}

    assert found(shop.ids()["ann"]) == found("--email", " ANN@a.example") == {"ann", "typo", "keyed"}
    assert found("--phone", "+1 937-555-0142") == {"ann", "typo", "keyed", "spouse"}
    workspace.seamline("person", "--phone", "000-000-0000", code=1)
    workspace.seamline("person", code=2)


def test_quality(shop, workspace):
    report = json.loads(workspace.seamline("quality", "--json").out)
    people = len(set(shop.ids().values()))
    assert sum(band["people"] for band in report["cluster_sizes"]) == people
    assert report["overlap_between_sources"] == [{"people_in": "people", "also_in_people": people}]
    assert report["blocklisted_values"] == [
        {"tag": "phone", "value": "+10000000000", "reason": "placeholder", "records": 1}
    ]
    signs = {row["sign"]: row for row in report["signs_of_under_merging"]}
    home, ids = signs["one name and home in several people"], shop.ids()
    assert (home["cases"], {home["example"], home["other_example"]}) == (1, {ids["ann"], ids["other"]})


def test_looking_before_any_stitch(workspace):
    Shop(workspace)
    assert "nothing has been stitched yet" in workspace.seamline("quality", code=1).err


@pytest.mark.parametrize("already_stitched", [False, True])
def test_seeding_keeps_the_old_ids_and_reports_the_differences(workspace, already_stitched):
    shop, bob, cat, dan = Shop(workspace), CROWD.person(), CROWD.person(), CROWD.person()
    rows = [person | {"id": key} for key, person in zip("abcdef", (ANN, ANN, ANN, bob, cat, dan), strict=True)]
    shop.load(rows)
    before = shop.stitch() if already_stitched else None
    workspace.write("old.csv", "pk,old\na,A1\nb,A1\nc,A2\nd,B\ne,B\nf,D\n")
    result = workspace.seamline(
        "seed-ids", "old.csv", "--table", "people", "--key", "pk", "--id", "old", "--format", "csv"
    )
    ids = shop.stitch(rows[::-1])
    assert (ids["a"], ids["c"], ids["f"]) == ("A1", "A1", "D")
    assert [ids["d"], ids["e"]].count("B") == 1
    report = pl.read_csv(result.out.encode()).select("difference", "old_id", "records").rows()
    assert report == [("merged", "A1", 2), ("merged", "A2", 1), ("split", "B", 1), ("split", "B", 1)]
    for retired in ("A2", before["a"] if before else "A2"):
        assert "was merged into A1" in workspace.seamline("person", retired).err
    assert (
        "names no record"
        in workspace.seamline("seed-ids", "old.csv", "--table", "x", "--key", "pk", "--id", "old", code=1).err
    )


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_typed_and_empty_columns(workspace, rows):
    """Integer ids, a column with no type, a dictionary, a date, and numbers for text."""
    records = pl.DataFrame(
        {
            "id": [0, 1, 2],
            "given_name": pl.Series(["Ann", "Ann", "Bob"], dtype=pl.Categorical),
            "surname": ["Lee", "Lee", "Ray"],
            "birthdate": [date(1980, 3, 4), date(1980, 3, 4), None],
            "phone": [9375550142, 9375550142, None],
            "postal": [45402.0, 45402.0, None],
            "email": None,
            "address": pl.Series([None] * 3, dtype=pl.String),
            "fk_account": [0, 7, 0],
        }
    )
    records.head(rows).write_parquet(workspace.root / "in.parquet")
    workspace.seamline("stitch", "in.parquet", "--id", "id", "--out", "out.parquet")
    out = pl.read_parquet("out.parquet")
    assert out["id"].to_list() == [0, 1, 2][:rows]
    assert out["person_id"].is_first_distinct().to_list() == [True, False, True][:rows]


def test_records_with_no_values_stay_apart(workspace):
    workspace.write("in.csv", "id,full_name,email,phone,address,birthdate\n1,,,,,\n2,,,,,\n")
    workspace.seamline("stitch", "in.csv", "--id", "id", "--out", "out.parquet")
    assert pl.read_parquet("out.parquet")["person_id"].n_unique() == 2


class TestPhonesOfSeveralCountries:
    @pytest.fixture(autouse=True)
    def shop(self, workspace):
        phones = {
            "london": ("020 7946 0958", "GB"),
            "dialled": ("+44 20 7946 0958", None),
            "maine": ("207-946-0958", "US"),
            "local": ("946-0958", "US"),
            "unplaced": ("020 7946 0123", None),
            "listed": ("020 7946 0777", "United Kingdom"),
        }
        shop = Shop(workspace, country="country")
        shop.configure("{blocklist: {phone: '+44 20 7946 0777'}}")
        shop.stitch([CROWD.person(id=key, phone=phone, country=country) for key, (phone, country) in phones.items()])

    def test_only_the_whole_number_is_exact(self, workspace):
        for first, second, agreement in (
            ("london", "dialled", "exact"),
            ("london", "maine", "part"),
            ("maine", "local", "part"),
        ):
            lines = workspace.seamline("explain", first, second).out.splitlines()
            assert next(line for line in lines if line.startswith("phone")).split()[-2] == agreement

    def test_holders(self, workspace):
        def found(phone):
            lines = workspace.seamline("person", "--phone", phone, "--format", "jsonl").out.splitlines()
            return {json.loads(line)["record_key"] for line in lines}

        assert found("+44 (0)20 7946 0958") == {"london", "dialled"}
        assert found("(207) 946-0958") == {"maine"}
        assert found("+44 20 7946 0123") == {"unplaced"}
        workspace.seamline("person", "--phone", "+44 20 7946 0777", code=1)
