"""What is hashed and what is not. The right values come from hashlib and the phonenumbers library."""

import csv
import hashlib
import random
import tarfile
from pathlib import Path

import phonenumbers
import pyarrow as pa
import pytest

from tests.export import make_hashed_lake


def sha(text):
    return text and hashlib.sha256(text.encode()).hexdigest()


def hashes(exporter, how, values):
    """What is sent for each value, and the step's outcome."""
    table = pa.table({"id": range(len(values)), "v": pa.array(values, pa.string())})
    outcome = exporter.send(table, path="people.csv", hash={"v": how})
    return [row["v"] or None for row in csv.DictReader(exporter.lines())], outcome


def e164(text, country):
    number = phonenumbers.parse(text, country)
    is_valid = phonenumbers.is_valid_number(number)
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if is_valid else None


@pytest.mark.parametrize(
    ("how", "written", "normalised"),
    [
        ("email", " Ann.Lee+shop@Gmail.com ", "ann.lee+shop@gmail.com"),
        ("email", "'ann@mail.example", "ann@mail.example"),
        ("email", "Ann Lee <mailto:ann@mail.example>", "ann@mail.example"),
        ("google_email", "Ann.Lee+shop@GoogleMail.com", "annlee@googlemail.com"),
        ("google_email", "Ann.Lee+shop@mail.example", "ann.lee+shop@mail.example"),
        ("phone", "'(206) 555-0101", "+12065550101"),
        ("phone_digits", "+44 (0)20 7946 0958", "442079460958"),
        ("text", " Nan ", "nan"),
        ("compact", "N.A.", "na"),
        ("exact", " Ann ", " Ann "),
    ],
)
def test_a_value_is_normalised_as_its_vendor_asks(exporter, how, written, normalised):
    sent, outcome = hashes(exporter, how, [written])
    assert (sent, outcome.warnings) == ([sha(normalised)], [])


@pytest.mark.parametrize(
    ("how", "more_junk"),
    [
        ("email", ["ask at the till", "a@mail.example; b@mail.example", "noemail@shop.example"]),
        ("google_email", ["ann@gmail", "none@gmail.com"]),
        ("phone", ["+10302345678", "555-0101", "222-222-2222"]),
        ("phone_digits", ["+10302345678", "0"]),
        ("text", []),
        ("compact", ["..."]),
        ("exact", []),
    ],
)
def test_junk_is_not_hashed_nor_a_hash_hashed_again_and_both_are_counted(exporter, how, more_junk):
    junk, known = ["NULL", "\\N", " n/a", *more_junk], sha("ann@mail.example")
    sent, outcome = hashes(exporter, how, [known, f" {known.upper()}", None, "", " ", *junk])
    assert sent == [known, known, *[None] * (3 + len(junk))]
    for counts in (outcome.counts, exporter.manifest()):
        assert (counts["junk.v"], counts["already_hashed.v"]) == (len(junk), 2)
    assert outcome.warnings == [
        f"`v` has {len(junk)} junk or impossible values, not hashed and not sent",
        "`v` has 2 SHA-256 hashes, not hashed again",
    ]


def test_a_number_is_hashed_only_if_it_can_exist(exporter):
    chance, written = random.Random(1), [f"({area}) 555-0{area}" for area in range(100, 1000)]
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number(region)
        start = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.INTERNATIONAL)[:-3]
        written += [f"{start}{chance.choice(digits)}" for digits in (("071", "908"), ("07", "90"), ("0713", "9081"))]
    expected = [e164(text, "US") for text in written]
    assert 500 < expected.count(None) < len(expected) - 500
    assert hashes(exporter, "phone", written)[0] == list(map(sha, expected))


def test_rows_whose_hashed_key_is_junk_are_left_out(exporter):
    rows = pa.table({"mail": ["null", "n/a", "ann@mail.example"], "points": [1, 2, 3]})
    outcome = exporter.send(rows, path="{{day}}.csv", hash={"mail": "email"}, send="changes", key="mail")
    assert exporter.lines("2025-01-01.csv")[1:] == [f"{sha('ann@mail.example')},3,added"]
    assert outcome.warnings == ["left out 2 rows with an empty key"]


SHOP = """
name: acme
couriers: {drops: {url: drops}}
feeds:
  shop:
    courier: drops
    files: shop.csv
    key: id
    columns: {id: string, mail: {tag: email}, tel: {tag: phone}, work: string, land: {tag: country}}
  app: {courier: drops, files: app.csv, key: id, columns: {id: string, cell: {tag: phone}, home: {tag: country}}}
destinations: {crm: {url: out}}
exports:
  ads: {table: seg, destination: crm, path: ads.csv, columns: p, hash: {p: phone}}
"""
# Each of the foreign ones could also be a number in the United States.
DATED_SHOP = SHOP.replace("ads.csv", '"{{day}}.csv"')
IN_SHOP = [("9820457316", "IN"), ("2079460958", "GB"), ("2065550101", "")]
IN_APP = [("6196311500", "IN")]


@pytest.fixture
def shop(workspace):
    workspace.configure(SHOP)
    rows = [f"{n},u{n}@mail.example,{phone},{phone},{country}" for n, (phone, country) in enumerate(IN_SHOP)]
    workspace.write("drops/shop.csv", "\n".join(["id,mail,tel,work,land", *rows]))
    workspace.write("drops/app.csv", "\n".join(["id,cell,home", *(f"0,{p},{country}" for p, country in IN_APP)]))
    workspace.write("sql/database/middle.sql", "SELECT id, tel AS number, land AS place FROM shop")
    return workspace


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("SELECT tel AS p, land AS _country FROM shop", IN_SHOP),
        ("SELECT work AS p, land FROM shop", IN_SHOP),
        ("SELECT land = 'GB' AS british, trim(tel) AS p, lower(land) AS country FROM shop", IN_SHOP),
        ("WITH m AS (SELECT * FROM middle) SELECT number AS p, place AS x FROM m", IN_SHOP),
        ("SELECT home, tel AS p, land FROM shop LEFT JOIN app USING (id)", IN_SHOP),
        ("SELECT tel AS p, land FROM shop UNION ALL SELECT cell, home FROM app", IN_SHOP + IN_APP),
        ("SELECT phone AS p FROM customer_360", IN_SHOP + IN_APP),
    ],
)
def test_a_querys_phone_is_of_its_own_rows_country(shop, query, numbers):
    shop.write("sql/segments/seg.sql", query)
    shop.run()
    expected = [sha(e164(phone, country or "US")) for phone, country in numbers]
    assert sorted((shop.root / "out/ads.csv").read_text().split()[1:]) == sorted(expected)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT tel AS p FROM shop",
        "SELECT number AS p FROM middle",
        "SELECT tel AS p, land = 'GB' AS british FROM shop",
        "SELECT tel AS p, home AS country FROM shop JOIN app USING (id)",
    ],
)
def test_a_query_that_leaves_the_country_out_is_refused(shop, query):
    shop.write("sql/segments/seg.sql", query)
    assert "exports.ads.hash: `seg` selects `p` without `shop.land`" in shop.seamline("check", code=2).err
    shop.run(code=2)
    assert not (shop.root / "out").exists()


def test_another_name_for_the_country_sends_no_changes(shop):
    shop.configure(DATED_SHOP.replace("hash: {p: phone}", "hash: {p: phone}, send: changes"))
    for day, alias in (("2025-01-01", "land"), ("2025-01-02", "_country")):
        shop.write("sql/segments/seg.sql", f"SELECT tel AS p, land AS {alias} FROM shop")
        shop.run(day)
    assert (shop.root / "out/2025-01-02.csv").read_text() == "p,change_type\n"


def test_a_domain_table_that_tags_the_phone_needs_the_country_too(shop):
    shop.configure(SHOP + "tables: {seg: {key: id, tags: {p: phone}}}")
    shop.write("sql/domain/seg.sql", "SELECT id, tel AS p FROM shop")
    assert "without `shop.land`" in shop.seamline("check", code=2).err


@pytest.mark.server
def test_a_cluster_sends_and_counts_the_same(shop, spark_cluster):
    changes = "hash: {p: phone}, send: changes}\n  all: {table: seg, destination: crm, path: a.csv, hash: {p: phone}}"
    shop.configure(DATED_SHOP.replace("hash: {p: phone}}", changes) + f"engine: {spark_cluster.url}")
    more = f"UNION ALL SELECT '+10302345678', 'US' UNION ALL SELECT '{sha('+12065550199')}', 'US'"
    shop.write("sql/segments/seg.sql", f"SELECT tel AS p, land AS _country FROM shop {more}")
    warnings = shop.run().err
    assert warnings.count("`p` has 1 junk") == warnings.count("`p` has 1 SHA-256 hash") == 2
    expected = {sha("+12065550199"), '""', *(sha(e164(phone, country or "US")) for phone, country in IN_SHOP)}
    assert set((shop.root / "out/a.csv").read_text().split()[1:]) == expected


class TestAfterVersion010:
    """Its baselines hold rows whose hashes it sent by its own rules."""

    @pytest.fixture
    def lake(self, workspace):
        with tarfile.open(Path(make_hashed_lake.__file__).with_name(make_hashed_lake.ARCHIVE)) as archive:
            archive.extractall(workspace.root, filter="data")
        return workspace

    def sent(self, lake, day, export):
        lines = (lake.root / f"out/2025-01-0{day}/{export}.csv").read_text().splitlines()[1:]
        return sorted(tuple(line.split(",")) for line in lines)

    def test_only_rows_whose_hashes_differ_are_sent_and_only_once(self, lake):
        lake.run("2025-01-02")
        assert self.sent(lake, 2, "by_key") == [
            ("hashed", sha("eve@mail.example"), sha("+16175550105"), "changed"),
            ("impossible", sha("cy@mail.example"), "", "changed"),
            ("junk", "", sha("+14155550104"), "changed"),
        ]
        assert self.sent(lake, 2, "segment") == sorted(
            [
                (sha("+19820457316"), "removed"),
                (sha("+919820457316"), "added"),
                (sha("+10302345678"), "removed"),
                ("", "added"),
            ]
        )
        lake.run("2025-01-03")
        assert self.sent(lake, 3, "by_key") == self.sent(lake, 3, "segment") == []

    def test_an_erased_person_is_removed_by_the_hash_that_was_sent(self, lake):
        lake.seamline("forget", "--email", "cy@mail.example", "--yes")
        lake.run("2025-01-02")
        assert (sha("+10302345678"), "removed") in self.sent(lake, 2, "segment")
        assert [row[0] for row in self.sent(lake, 2, "by_key")] == ["hashed", "impossible", "junk"]
        assert self.sent(lake, 2, "by_key")[1] == ("impossible", "", "", "removed")
