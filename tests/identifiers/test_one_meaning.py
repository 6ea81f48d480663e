"""Two spellings that Stitch takes for one email, phone or name are one to consent, erasure and search, and no others.

Each pair is made to be the same or not, so no parser of ours decides what is expected.
"""

import csv
import io
import random
import unicodedata

import phonenumbers
import pytest

from seamline.status.identity import search
from seamline.stitch.report.explain import explain
from seamline.stitch.report.lookup import Stitched

PAIRS = 24
PROJECT = """
name: shop
couriers: {office: {url: drops}}
feeds:
  people:
    courier: office
    files: "people_{{day}}.csv"
    required: false
    key: id
    columns:
      id: string
      name: {tag: full-name}
      email: {tag: email}
      phone: {tag: phone}
      country: {tag: country}
  stops:
    courier: office
    files: "stops_{{day}}.csv"
    key: id
    required: false
    columns:
      id: string
      email: {tag: email-opt/is-email-opted-out}
      phone: {tag: sms-opt/is-sms-opted-out}
      country: {tag: country}
  requests:
    courier: office
    files: "requests_{{day}}.csv"
    required: false
    key: id
    columns: {id: string, email: string, phone: string}
privacy: {requests: {feed: requests, email: email, phone: phone}}
"""
COLUMNS = {
    "people": ["id", "name", "email", "phone", "country"],
    "stops": ["id", "email", "phone", "country"],
    "requests": ["id", "email", "phone"],
}
TO_CYRILLIC = str.maketrans("bdgklmnprstvaiou", "бдгклмнпрстваиоу")


def word(dice):
    return "".join(dice.choice("bdgklmnprstv") + dice.choice("aiou") for _ in range(4))


def wide(text):
    return "".join(chr(ord(char) + 0xFEE0) if "!" <= char <= "~" else char for char in text)


def emails(dice, is_same):
    box, domain = word(dice), dice.choice(["gmail.com", "mail.example"])

    def spelled(box, domain):
        if domain == "gmail.com":
            box, domain = f"{box[:3]}{dice.choice(['', '.'])}{box[3:]}", dice.choice([domain, "googlemail.com"])
        address = f"{box}{dice.choice(['', '+shop'])}@{domain}"
        address = dice.choice([str, str.upper, str.title])(address)
        return dice.choice(["{}", " {} ", "mailto:{}", "Someone <{}>", "'{}", "\u200b{}", wide(address)]).format(
            address
        )

    others = [(f"{box}1", domain), (box, "post.example"), (f"{box[:-1]}é", domain), (f"{box[:3]}_{box[3:]}", domain)]
    others += [(f"{box[:3]}.{box[3:]}", domain)] if domain != "gmail.com" else []
    return {"email": spelled(box, domain)}, {"email": spelled(*((box, domain) if is_same else dice.choice(others)))}


def phones(dice, is_same):
    """Each number has a twin in another country, with the same national digits."""
    line = f"{dice.randrange(10_000):04}"
    twins = dice.choice([("+1207946", "+44207946"), ("+3361234", "+3161234"), ("+1989345", "+91989345")])
    one, other = (phonenumbers.parse(start + line) for start in dice.sample(twins, 2))

    def spelled(number, *, with_country):
        region = phonenumbers.region_code_for_number(number)
        texts = [phonenumbers.format_number(number, form) for form in (0, 1, 3)]
        texts += [phonenumbers.format_out_of_country_calling_number(number, "US"), f"00{texts[0][1:]}"]
        if is_national := (with_country or region == "US") and dice.random() < 0.5:
            texts = [
                phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL),
                str(number.national_number),
            ]
        text = dice.choice(texts)
        text = dice.choice([text, f"'{text}", f"{text} ext. 12", f" {text} ", wide(text)])
        return {"phone": text, "country": region if is_national and with_country else ""}

    return spelled(one, with_country=True), spelled(one if is_same else other, with_country=False)


def names(dice, is_same):
    given, surname = word(dice), word(dice)

    def spelled(given):
        accented = unicodedata.normalize(dice.choice(["NFC", "NFD"]), given.replace("a", "á").replace("u", "ü"))
        first = dice.choice([given, accented, given.translate(TO_CYRILLIC), f"{given[:4]}-{given[4:]}"]).title()
        last = dice.choice([surname, f"{surname[0]}'{surname[1:]}"]).title()
        name = dice.choice(
            [
                "{0} {1}",
                "{1}, {0}",
                "Frau {0} {1}",
                "Doña {0} {1}",
                "Dott.ssa {0} {1}",
                "Prof. Dr. {0} {1}",
                "{0}  {1}, PhD",
            ]
        )
        return {"name": dice.choice([str, str.upper])(name.format(first, last))}

    return spelled(given), spelled(given if is_same else word(dice))


class Trial:
    def __init__(self, workspace, make, seed):
        dice = random.Random(seed)
        self.workspace = workspace
        self.same = [number for number in range(PAIRS) if dice.random() < 0.6]
        self.first, self.second = zip(*(make(dice, number in self.same) for number in range(PAIRS)), strict=True)
        self.people = [{"name": f"{word(dice)} {word(dice)}", "email": f"{word(dice)}@own.example"} for _ in self.first]
        workspace.configure(PROJECT)

    def run(self, day, **feeds):
        for feed, rows in feeds.items():
            text = io.StringIO()
            writer = csv.DictWriter(text, COLUMNS[feed], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
            self.workspace.write(f"drops/{feed}_2025-01-0{day}.csv", text.getvalue().encode())
        self.workspace.run(f"2025-01-0{day}")

    def records(self, prefix, spellings):
        return [self.people[n] | spelling | {"id": f"{prefix}{n}"} for n, spelling in enumerate(spellings)]

    def found_by_search(self, kind):
        found = (search(self.workspace.context(), spelling[kind]).people for spelling in self.second)
        return [n for n, people in enumerate(found) if f"a{n}" in {r.key for each in people for r in each.records}]

    def absent(self, prefix):
        keys = {key for (key,) in self.workspace.rows("people", "id")}
        return [n for n in range(PAIRS) if f"{prefix}{n}" not in keys]


@pytest.mark.parametrize(
    ("make", "fields"), [(emails, ["email"]), (phones, ["phone"]), (names, ["given name", "surname"])]
)
def test_stitch_takes_the_same_ones_for_equal(workspace, make, fields):
    trial = Trial(workspace, make, 1)
    trial.run(1, people=trial.records("a", trial.first) + trial.records("b", trial.second))
    stitched = Stitched(workspace.context())

    def is_equal(n):
        compared = explain(stitched, stitched.row_of(f"people:a{n}"), stitched.row_of(f"people:b{n}")).fields
        levels = {row[0]: row[3] for row in compared.rows()}
        return all(levels[field].startswith("exact") for field in fields)

    assert [n for n in range(PAIRS) if is_equal(n)] == trial.same


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("make", "kind", "channel"), [(emails, "email", "email"), (phones, "phone", "sms")])
def test_so_do_consent_search_and_erasure(workspace, make, kind, channel, seed):
    trial = Trial(workspace, make, seed)
    trial.run(
        1,
        people=trial.records("a", trial.first),
        stops=[spelling | {"id": f"s{n}"} for n, spelling in enumerate(trial.second)],
    )
    opted_out = dict(workspace.rows("customer_360", "person_id", f"{channel}_opted_out"))
    people = dict(workspace.rows("identities", "record_key", "person_id"))
    assert [n for n in range(PAIRS) if opted_out[people[f"a{n}"]]] == trial.same
    assert trial.found_by_search(kind) == trial.same
    trial.run(2, requests=[spelling | {"id": n} for n, spelling in enumerate(trial.second)])
    assert trial.absent("a") == trial.same
    trial.run(3, people=trial.records("c", trial.first))
    assert trial.absent("c") == trial.same


@pytest.mark.parametrize("seed", [1, 2])
def test_so_do_search_and_erasure_for_names(workspace, seed):
    trial = Trial(workspace, names, seed)
    trial.run(1, people=trial.records("a", trial.first))
    assert trial.found_by_search("name") == trial.same
    trial.run(2, requests=[person | {"id": n} for n, person in enumerate(trial.people)])
    trial.run(3, people=trial.records("b", trial.second))
    assert trial.absent("b") == trial.same
