"""Who is, and who is not, one person."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from seamline.stitch.report.quality import pairwise_accuracy
from tests.support.people import Crowd, clusters, stitched, table

PUBLIC_SETS = Path(__file__).parents[3] / "shared/stitch/data"
NO_PUBLIC_SETS = pytest.mark.skipif(not PUBLIC_SETS.exists(), reason="the public labelled sets are not here")
HOME = {"address": "12 Elm Street", "city": "Dayton", "postal": "45402"}
JOHN = {"given_name": "John", "surname": "Kowalski", **HOME}


def accuracy(result):
    return pairwise_accuracy(result["person_id"], result["true_id"])


def among_others(workspace, rows, others, *options):
    """How the rows cluster, by their positions, in a project with this many other customers."""
    own = [{"id": str(position)} | row for position, row in enumerate(rows)]
    result = stitched(workspace, table(own + Crowd().fill(others).rows), *options)
    return clusters(result.head(len(rows)).with_columns(pl.col("id").cast(int)))


@NO_PUBLIC_SETS
@pytest.mark.parametrize(
    ("name", "attributes", "least"),
    [
        ("fake_1000", [], 0.96),
        ("febrl3", ["soc_sec_id"], 0.999),
        ("historical_50k", ["occupation"], 0.94),
        ("lahman", [], 0.985),
        ("senzing_truthset", ["ssn", "passport", "drivers_license", "national_id"], 0.92),
    ],
)
def test_public_labelled_sets(workspace, name, attributes, least):
    frame = pl.read_parquet(PUBLIC_SETS / f"{name}.parquet").rename({"record_id": "id"})
    assert accuracy(stitched(workspace, frame, *(f"--tag={column}=attribute" for column in attributes))).f1 >= least


SAME = {
    "nickname": [JOHN | {"given_name": "Robert"}, JOHN | {"given_name": "Bob"}],
    **{
        f"two spellings: {names[0]}": [JOHN | {"given_name": name} for name in names]
        for names in (("Eric", "Erik"), ("Steven", "Stephen"), ("Katherine", "Catherine"))
    },
    "second given name": [JOHN | {"given_name": "Dave"}, JOHN | {"given_name": "David Bruce"}],
    "named house": [
        {"full_name": "Nia Pugh", "address": "Rose Cottage, Mill Lane", "postal": "LL55 4EU"},
        {"full_name": "Nia Pugh", "address": "Rose Cottage, Mill Lane, LL55 4EU"},
    ],
    "default birthdate": [JOHN | {"birthdate": born} for born in ("1980-01-01", "1980-06-17")],
    "only an email": [JOHN | {"email": "surfer9@a.example"}, {"email": "Surfer9@a.example"}],
    "only a phone": [JOHN | {"phone": "9375550142"}, {"phone": "(937) 555-0142"}],
    "swapped names": [JOHN, JOHN | {"given_name": "Kowalski", "surname": "John"}],
    "full name": [JOHN, {"full_name": "Dr. John A. Kowalski", **HOME}, {"full_name": "KOWALSKI, JOHN", **HOME}],
    "accents": [HOME | {"given_name": "Zoë", "surname": "Núñez"}, HOME | {"given_name": "ZOE", "surname": "Nunez"}],
    "cyrillic": [HOME | {"full_name": "Иван Петров"}, HOME | {"given_name": "Ivan", "surname": "Petrov"}],
    "chinese": [HOME | {"full_name": "张伟"}, HOME | {"given_name": "Wei", "surname": "Zhang"}],
    "one-line address": [JOHN, {"full_name": "John Kowalski", "address": "12 Elm St., Dayton, OH 45402-1234"}],
    "french phone": [
        {"given_name": "Léa", "surname": "Marchand", "phone": "06 12 34 56 79"},
        {"given_name": "L.", "surname": "Marchand", "phone": "+33 (0)6 12 34 56 79"},
    ],
    "british postcode": [
        {"full_name": "Nia Pugh", "address": "Flat 2, 7 High Road", "postal": "CF10 1AA"},
        {"full_name": "Nia Pugh", "address": "7 High Rd", "address2": "Apt 2", "postal": "cf101aa"},
    ],
    "date formats": [
        {"full_name": "Ada Okafor", "birthdate": date}
        for date in ("1980-03-25", "3/25/80", "25.03.1980", "25 Mar 1980")
    ],
    "married name": [
        {"given_name": "Anna", "surname": surname, "birthdate": "1985-06-07", "email": email}
        for surname, email in (("Berg", "Anna <anna77+shop@post.example>"), ("Lindqvist", "ANNA77@post.example"))
    ],
    **{
        f"a sale to {given}": [
            JOHN | {"email": "biker@a.example"},
            {"given_name": given, "surname": surname, "email": "biker@a.example"},
        ]
        for given, surname in (("Consumidor", "Final"), ("Retail", "Customer"), ("Onbekend", "Onbekend"))
    },
    "second email": [
        {"full_name": "Tom Reyes", "email": "surfer9@a.example", "email_2": "accounts4@b.example"},
        {"full_name": "T Reyes", "email": "accounts4@b.example"},
    ],
    "through a third record": [
        {"given_name": "Uma", "email": "uma.k9@a.example"},
        {"full_name": "Uma Kapoor", "email": "uma.k9@a.example", "phone": "415 555 2671"},
        {"full_name": "U. Kapoor", "phone": "+1 (415) 555-2671 ext. 12"},
    ],
}
APART = {
    "spouses": [JOHN, JOHN | {"given_name": "Jane"}],
    "spouses sharing everything": [
        JOHN | {"given_name": name, "email": "kowalskis@a.example", "phone": "9375550142"} for name in ("John", "Mary")
    ],
    "twins": [
        JOHN | {"given_name": name, "birthdate": "1999-04-05", "phone": "9375550142"} for name in ("Emma", "Ava")
    ],
    **{
        f"twins signed up by a parent: {names[0]}": [
            JOHN | {"given_name": name, "birthdate": "1999-04-05", "phone": "9375550142", "email": "mum@a.example"}
            for name in names
        ]
        for names in (("Liam", "Noah"), ("Emma", "Ella"), ("Mary", "Mark"))
    },
    "twins with like names": [
        JOHN | {"given_name": name, "gender": gender, "birthdate": "1999-04-05", "email": email}
        for name, gender, email in (("Daniel", "M", "dk@a.example"), ("Daniela", "F", "star55@b.example"))
    ],
    "junior and senior": [JOHN | {"surname": f"Kowalski {suffix}", "phone": "9375550142"} for suffix in ("Jr.", "Sr")],
    "father and son": [JOHN | {"birthdate": born, "phone": "9375550142"} for born in ("1961-02-03", "1990-11-24")],
    "father and son sharing everything": [
        JOHN | {"birthdate": born, "phone": "9375550142", "email": "kowalskis@a.example"}
        for born in ("1961-02-03", "1990-11-24")
    ],
    "housemates": [JOHN | {"phone": "9375550142"}, HOME | {"full_name": "Peter Adeyemi", "phone": "9375550142"}],
    "namesakes": [
        JOHN | {"email": "jk@a.example", "phone": "9375550142"},
        {"full_name": "John Kowalski", "email": "biker@b.example", "phone": "2065559911", "postal": "98101"},
    ],
    "only a name": [{"full_name": "Zebulon Quartermaine", "email": None}] * 3,
    "a name and nothing else in common": [
        {"full_name": "Zebulon Quartermaine", "email": "surfer9@a.example"},
        {"full_name": "Zebulon Quartermaine", "phone": "9375550142"},
    ],
    "cash sales": [{"full_name": name, "postal": "45402"} for name in ("Laufkunde", "Klant Balie") * 2],
    "an email that names the partner": [
        JOHN | {"phone": "9375550142"},
        {"email": "mary.kowalski@a.example", "phone": "9375550142"},
    ],
    "placeholders": [
        {"surname": name, "email": "noemail@shop.example", "phone": "000-000-0000", "birthdate": "1900-01-01"}
        for name in ("Ito", "Ito", None)
    ],
    "nothing at all": [{"email": None}] * 2,
}
SIZES = pytest.mark.parametrize("others", [0, 8, 250], ids=["alone", "tiny", "crowd"])


@SIZES
@pytest.mark.parametrize("case", SAME)
def test_one_person(workspace, case, others):
    assert len(among_others(workspace, SAME[case], others)) == 1


@SIZES
@pytest.mark.parametrize("case", APART)
def test_different_people(workspace, case, others):
    assert len(among_others(workspace, APART[case], others)) == len(APART[case])


@SIZES
@pytest.mark.parametrize(
    "rows",
    [
        [JOHN, JOHN | {"given_name": "Jane"}, JOHN | {"given_name": "J"}],
        [JOHN | {"surname": "Kowalski Jr"}, JOHN | {"surname": "Kowalski Sr"}, JOHN],
    ],
)
def test_a_record_that_fits_two_people_joins_neither(workspace, rows, others):
    assert among_others(workspace, rows, others) == [[0], [1], [2]]


@SIZES
@pytest.mark.parametrize("joint", ["John & Mary", "John and Mary", "John und Mary", "John y Mary", "John/Mary"])
def test_a_joint_name_does_not_join_the_couple(workspace, joint, others):
    john, mary = JOHN | {"email": "biker@a.example"}, JOHN | {"given_name": "Mary", "phone": "9375550142"}
    found = among_others(workspace, [john, mary, john | mary | {"given_name": joint}], others)
    assert not any({0, 1} <= set(each) for each in found)


@SIZES
def test_a_gift_order_does_not_join_giver_and_recipient(workspace, others):
    giver = {"full_name": "Ada Okafor", "email": "surfer9@a.example", "address": "7 High Road", "postal": "98101"}
    found = among_others(workspace, [giver, giver, JOHN, JOHN, JOHN | {"email": giver["email"]}], others)
    assert [[row for row in each if row != 4] for each in found if each != [4]] == [[0, 1], [2, 3]]


def listed(email):
    return {"source": "list", "email": email}


def at_the_till(person):
    return {name: person[name] for name in ("given_name", "surname", "phone", "postal")} | {"source": "till"}


def among_sources(workspace, case):
    """Each way in which the rows of `case(crowd)` cluster, over twenty such cases.

    They lie among a customer file with few duplicates, its till and its mailing list. Surnames go with towns there.
    """
    crowd, others = Crowd(2), []
    families = [(crowd.word(), crowd.random.choice(crowd.towns[:20])) for _ in range(300)]
    for number in range(3000):
        surname, (city, postal) = crowd.random.choice(families)
        person = crowd.person(source="crm", surname=surname, city=city, postal=f"{postal[:3]}{number % 97:02}")
        others += [person] + [listed(person["email"])] * (number % 2)
        if number % 15 == 0:
            others.append(person | {"email": "{given_name}.{surname}@c.example".format(**person), "phone": None})
        others += [at_the_till(person) | {"email": person["email"] if number % 5 else None}] * (number % 3)
    cases = [
        {"id": f"{number} {position}", "source": "crm", "case": number, "position": position} | row
        for number in range(20)
        for position, row in enumerate(case(crowd))
    ]
    result = stitched(workspace, table(cases + others), "--source=source").head(len(cases))
    found = [clusters(one.cast({"position": int}), "position") for one in result.partition_by("case")]
    return [each for place, each in enumerate(found) if each not in found[:place]]


@pytest.mark.parametrize("mailbox", ["{given_name}{surname}", "{given_name}.{surname}", "{given_name[0]}{surname}7"])
@pytest.mark.parametrize("domains", [("post.example", "inbox.example"), ("mail.example.at", "mail.example.ch")])
def test_a_mailbox_that_spells_the_name_is_only_a_name(workspace, mailbox, domains):
    def namesakes(crowd):
        one = crowd.person(surname=crowd.word() + crowd.word())
        emails = [f"{mailbox.format(**one)}@{domain}" for domain in domains]
        other = {name: one[name] for name in ("given_name", "surname")}
        return [one | {"email": emails[0]}, *map(listed, emails), other | {"email": emails[1]}]

    assert among_sources(workspace, lambda crowd: namesakes(crowd)[:3]) == [[[0, 1], [2]]]
    assert among_sources(workspace, namesakes) == [[[0, 1], [2, 3]]]


def test_namesakes_whose_phones_are_a_digit_apart_are_told_apart_by_birthdate(workspace):
    def namesakes(crowd):
        one = crowd.person(surname=crowd.word() + crowd.word(), given_name=crowd.word(), email=None, postal=None)
        phone = one["phone"][:-1] + str((int(one["phone"][-1]) + 1) % 10)
        born = f"19{crowd.random.randrange(10, 40)}-12-31"
        return [one | {"birthdate": born}, one | {"phone": phone, "address": None, "city": None}]

    assert among_sources(workspace, namesakes) == [[[0], [1]]]


def test_a_list_of_emails_does_not_join_father_and_son(workspace):
    def family(crowd):
        father = crowd.person(
            given_name=crowd.word(), gender="M", birthdate=f"19{crowd.random.randrange(40, 60)}-02-13"
        )
        email = "{given_name}.{surname}@b.example".format(**father)
        son = father | {"birthdate": f"19{crowd.random.randrange(70, 99)}-11-24", "email": email}
        return [father, son, listed(father["email"]), listed(email)]

    assert among_sources(workspace, family) == [[[0, 2], [1, 3]]]


def test_one_name_and_email_join_whatever_the_address_and_phone(workspace):
    def sent_elsewhere(crowd):
        buyer, friend = crowd.person(), crowd.person()
        elsewhere = {name: friend[name] for name in ("address", "city", "postal", "phone")}
        return [buyer, at_the_till(buyer) | elsewhere | {"email": buyer["email"]}]

    assert among_sources(workspace, sent_elsewhere) == [[[0, 1]]]


@pytest.mark.parametrize("source", ["crm", "till"])
def test_a_gift_order_does_not_take_the_buyers_subscription(workspace, source):
    def gift(crowd):
        buyer, friend = crowd.person(gender="F"), crowd.person(gender="M")
        return [buyer, listed(buyer["email"]), friend, friend | {"email": buyer["email"], "source": source}]

    assert among_sources(workspace, gift) == [[[0, 1], [2, 3]]]


@pytest.mark.parametrize("name", [("Myynti", None), ("Satis", "Perakende"), ("Nezinomas", "Nezinomas")])
def test_a_placeholder_is_known_by_how_it_is_used(workspace, name):
    crowd, nobody = Crowd(5), {"given_name": name[0], "surname": name[1]}
    strangers = [nobody | {"postal": f"4540{number // 2}"} for number in range(12)]
    customer = crowd.person()
    found = among_others(workspace, [customer, nobody | {"email": customer["email"]}, *strangers], 1000)
    assert found == [[0, 1], *([row] for row in range(2, 14))]


def test_given_names_alone_are_not_placeholders(workspace):
    frame = Crowd().fill(1000).frame().select("id", "true_id", "given_name", "email", "phone")
    assert accuracy(stitched(workspace, frame)).precision > 0.99


def test_an_email_that_nameless_sales_have_in_many_places_joins_nobody(workspace):
    sales = [{"email": "nincs@a.example", "postal": f"454{number:02}"} for number in range(12)]
    assert len(among_others(workspace, sales, 250)) == len(sales)


def test_a_role_is_known_by_how_it_is_used(workspace):
    crowd = Crowd(5)
    names = {"given_name": "Zentraler", "surname": "Rechnungseingang", "gender": "F", "birthdate": None}
    firms = [crowd.person(**names, city="Dayton", postal="45402") for _ in range(30)]
    assert len(among_others(workspace, firms, 1000)) == len(firms)


@pytest.mark.parametrize(("year", "people"), [(2025, 1), (2016, 2)])
def test_a_phone_may_have_changed_hands_over_the_years(workspace, year, people):
    rows = [JOHN | {"update_dt": f"{year}-03-01"}, {"update_dt": "2025-06-01"}]
    customers = Crowd().fill(3000).frame().unique("true_id", maintain_order=True).drop("id").to_dicts()
    result = stitched(workspace, table([row | {"phone": "9375550142"} for row in rows] + customers))
    assert result["person_id"].head(2).n_unique() == people


@pytest.mark.parametrize("options", [[], ["--source=source"]])
def test_a_list_of_emails_joins_a_customer_file_that_has_no_duplicates(workspace, options):
    crowd = Crowd()
    customers = [crowd.person(source="crm") for _ in range(5000)]
    listed = [{"source": "newsletter", "email": each["email"], "true_id": each["true_id"]} for each in customers[:500]]
    score = accuracy(stitched(workspace, table(customers + listed), *options))
    assert (score.precision, score.recall) == (pytest.approx(1, abs=0.01), 1)


def test_census_records_join_without_an_email_or_a_phone(workspace):
    frame = Crowd().fill(3000).frame().drop("email", "phone")
    assert accuracy(stitched(workspace, frame)).f1 > 0.97


def test_families_stay_apart_even_when_they_are_much_of_the_data(workspace):
    crowd = Crowd().fill(500)
    for _ in range(100):
        father = crowd.person(gender="M")
        twin = crowd.relative(father, "phone")
        family = [father, crowd.relative(father, "phone", "email", gender="F"), twin]
        family += [crowd.relative(twin, "phone", "birthdate"), crowd.relative(father, "given_name", "gender", "phone")]
        for person in {(each["given_name"], each["birthdate"]): each for each in family}.values():
            crowd.add(person, 2, slips=0.03)
    score = accuracy(stitched(workspace, crowd.frame()))
    assert score.precision > 0.99
    assert score.recall > 0.95


def test_a_small_project_of_nothing_but_twins_keeps_them_apart(workspace):
    crowd = Crowd()
    for names in [("Olivia", "Sophia"), ("Jacob", "Matthew"), ("Faith", "Hope"), ("Logan", "Daniel")] * 5:
        twin = crowd.person()
        for name in names:
            crowd.add(crowd.relative(twin, "phone", "email", "birthdate", "gender", given_name=name), 1, slips=0)
    assert accuracy(stitched(workspace, crowd.frame())).predicted == 0


def test_distinct_people_are_not_merged(workspace):
    frame = Crowd().fill(8000).frame().unique("true_id", maintain_order=True)
    assert accuracy(stitched(workspace, frame)).predicted <= 3


@pytest.mark.parametrize("mailbox", ["{given}{number}", "{given}.{surname}{number}", "{surname}{given[0]}{number}"])
def test_emails_made_from_names_do_not_join_namesakes(workspace, mailbox):
    crowd, rows = Crowd(), []
    surnames = [crowd.word() for _ in range(80)]
    for number in range(4000):
        given, surname = crowd.person()["given_name"], crowd.random.choice(surnames)
        email = mailbox.format(given=given, surname=surname, number=number) + "@mail.example"
        rows.append({"given_name": given, "surname": surname, "email": email})
    assert stitched(workspace, table(rows))["person_id"].n_unique() >= len(rows) - 2


@pytest.mark.parametrize("count", [5, 60, 1500])
@pytest.mark.parametrize("names", [("First{}", "Last{}"), ("Customer", "Number{}"), (None, None)])
def test_people_numbered_in_sequence_stay_apart(workspace, names, count):
    columns = {"given_name": names[0], "surname": names[1], "email": "user{}@a.example", "phone": "415555{:04}"}
    columns |= {"address": "{} Main Street", "postal": "94105"}
    rows = [{name: form.format(number) for name, form in columns.items() if form} for number in range(1, count + 1)]
    assert stitched(workspace, table(rows))["person_id"].n_unique() == count


@pytest.mark.parametrize(("records", "others"), [(200, 0), (200, 50), (200, 1000), (2000, 1000)])
def test_a_heavy_customer_stays_whole(workspace, records, others):
    crowd = Crowd().fill(others)
    regular = crowd.add(crowd.person(), records, missing=0.1, slips=0.03)
    partner = crowd.add(crowd.relative(regular, "phone"), 30, missing=0.1, slips=0.03)
    # A name and a postcode could be a neighbour's.
    result = stitched(workspace, crowd.frame()).filter(pl.coalesce("email", "phone", "birthdate", "address") != "")
    ids = [set(result.filter(true_id=person["true_id"])["person_id"]) for person in (regular, partner)]
    assert [len(each) for each in ids] == [1, 1]
    assert ids[0] != ids[1]


def test_a_project_of_twenty_records(workspace):
    assert accuracy(stitched(workspace, Crowd(3).fill(10).frame())).f1 == 1


@pytest.mark.parametrize("columns", [("email", "phone"), ("full_name", "email"), ("full_name", "birthdate", "postal")])
def test_few_columns(workspace, columns):
    crowd = Crowd()
    for _ in range(1000):
        crowd.add(crowd.person(), crowd.random.randint(1, 3), slips=0.03)
    frame = crowd.frame().with_columns(full_name=pl.col("given_name") + " " + pl.col("surname"))
    assert accuracy(stitched(workspace, frame.select("id", "true_id", *columns))).f1 > 0.97


def test_a_higher_threshold_merges_less(workspace):
    frame = Crowd().fill(1000).frame().drop("birthdate", "email", "address", "city", "postal")
    usual, strict = (accuracy(stitched(workspace, frame, *option)) for option in ([], ["--threshold", "0.99"]))
    assert strict.predicted < usual.predicted
    assert strict.precision >= usual.precision


def test_neither_row_order_nor_threads_change_anything(workspace):
    frame = Crowd().fill(2000).frame()
    expected = stitched(workspace, frame).select("id", "person_id", "confidence", "reason").sort("id")
    frame.sample(fraction=1, shuffle=True, seed=1).write_csv("shuffled.csv")
    command = [sys.executable, "-m", "seamline_cli", "stitch", "shuffled.csv", "--id", "id", "--out", "again.parquet"]
    subprocess.run(command, check=True, env=os.environ | {"POLARS_MAX_THREADS": "1"})
    assert pl.read_parquet("again.parquet").sort("id").equals(expected)


def companions(result):
    """For each record, a hash of which records it is with."""
    return result.with_row_index().select(pl.col("index").hash().sum().over("person_id")).to_series()


def test_other_keys_and_a_busy_customer_move_hardly_anybody(workspace):
    crowd = Crowd().fill(4000)
    frame = crowd.frame().drop("birthdate", "email")
    before = companions(stitched(workspace, frame))
    crowd.add(crowd.person(), 500)
    for changed in (frame.with_columns(pl.col("id").str.reverse()), crowd.frame().select(frame.columns)):
        assert (companions(stitched(workspace, changed).head(len(frame))) != before).mean() < 0.001


class TestKeys:
    ANN, BOB = {"full_name": "Ann Lee"}, {"full_name": "Bob Ray"}

    def test_a_foreign_key_joins_whatever_else_differs(self, workspace):
        rows = [self.ANN | {"fk_a": "C-1 "}, self.BOB | {"fk_a": "c-1"}, {"fk_a": "c1"}, {"fk_b": "c-1"}]
        assert among_others(workspace, rows, 8) == [[0, 1], [2], [3]]

    @pytest.mark.parametrize("value", ["undefined", "NULL", "0", " "])
    def test_a_placeholder_key_joins_nobody(self, workspace, value):
        assert among_others(workspace, [self.ANN | {"fk_a": value}, self.BOB | {"fk_a": value}], 8) == [[0], [1]]

    def test_an_over_shared_key_joins_nobody(self, workspace):
        crowd = Crowd(1)
        assert len(among_others(workspace, [crowd.person(fk_a="till-7") for _ in range(40)], 8)) == 40

    def test_a_separation_key_holds_for_the_whole_cluster(self, workspace):
        rows = [{"sk_user": user, "fk_device": "d1", **JOHN} for user in ("u1", "u2", None, "u1", "u2")]
        assert [[row for row in each if row != 2] for each in among_others(workspace, rows, 8)] == [[0, 3], [1, 4]]

    def test_a_flag_can_separate(self, workspace):
        assert among_others(workspace, [JOHN | {"sk_staff": flag} for flag in ("0", "1")], 8) == [[0], [1]]

    def test_a_blocking_key_brings_records_together(self, workspace):
        rows = [
            {"full_name": "Katherine Oyelaran", "email": "kat.oye1984@a.example", "bk_store": "7"},
            {"full_name": "Catherine Ayelarun", "email": "kat.oye1984@a.exmple", "bk_store": "7"},
        ]
        assert among_others(workspace, rows, 1000) == [[0, 1]]
        assert among_others(workspace, [row | {"bk_store": None} for row in rows], 1000) == [[0], [1]]
