# /// script
# dependencies = ["anyascii", "faker", "phonenumberslite", "polars"]
# ///
"""Seeded synthetic customers from ten countries, with ground truth: make_world.py N OUT.parquet [SEED]

Shaped unlike make_people.py's on purpose: other scripts, romanised and unaccented spellings, national and
international phone numbers, day-first dates, and one source with only a full name and a one-line address.
"""

import random
import sys
from datetime import date, timedelta

import phonenumbers
import polars as pl
from anyascii import anyascii
from faker import Faker

LOCALES = ("de_DE", "fr_FR", "en_GB", "es_ES", "pt_BR", "pl_PL", "ru_RU", "el_GR", "zh_CN", "ja_JP")
FAMILY_NAME_FIRST = {"zh_CN": "", "ja_JP": " "}
PHONE_FORMATS = (phonenumbers.PhoneNumberFormat.E164, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
COLUMNS = "given_name surname full_name gender birthdate email phone address city postal true_id"


def phone(rng, locale):
    number = phonenumbers.example_number_for_type(locale[-2:], phonenumbers.PhoneNumberType.MOBILE)
    number.national_number = number.national_number // 10**7 * 10**7 + rng.randrange(10**7)
    return number


def email(rng, fake, given, surname):
    given, surname = ("".join(filter(str.isalpha, anyascii(name).lower())) for name in (given, surname))
    mailbox = rng.choice([f"{given}.{surname}", given[:1] + surname, given, fake.user_name()])
    return f"{mailbox}{rng.randrange(1000)}@{fake.free_email_domain()}"


def household(rng, fake, locale, towns):
    def home():
        return {"address": fake.street_address().replace("\n", ", "), **rng.choice(towns)}

    shared, surname, landline = home(), fake.last_name(), phone(rng, locale)
    born = date(1945, 1, 1) + timedelta(rng.randrange(18_000))
    for role in range(rng.choices([1, 2, 3, 4], [55, 28, 11, 6])[0]):
        gender = "MF"[role % 2] if role < 2 and rng.random() < 0.6 else rng.choice("MF")
        given = fake.first_name_male() if gender == "M" else fake.first_name_female()
        if not (role == 3 and rng.random() < 0.2):  # Otherwise a twin.
            born += timedelta(rng.randrange(7000, 11_000) if role == 2 else rng.randrange(-1500, 1500))
        own_surname = fake.last_name() if role == 1 and rng.random() < 0.4 else surname
        yield {
            "names": (given, own_surname),
            "gender": gender,
            "born": born,
            "emails": [email(rng, fake, given, own_surname) for _ in range(rng.choice([1, 1, 2]))],
            "phones": [phone(rng, locale)] * 2 + [landline] * rng.choice([0, 1]),
            "homes": [shared] * 2 + [home()] * (rng.random() < 0.2),
        }


def slip(rng, text, rate):
    if rng.random() >= rate or len(text) < 4:
        return text
    at = rng.randrange(len(text) - 1)
    return text[:at] + rng.choice(["", text[at] * 2, rng.choice(text)]) + text[at + 1 :]


def record(rng, person, locale):
    source, spell = rng.choice(["web", "till", "list"]), anyascii if rng.random() < 0.25 else str
    given, surname = (spell(slip(rng, name, 0.05)) for name in person["names"])
    home, number = rng.choice(person["homes"]), rng.choice(person["phones"])
    phone_format = rng.choice(PHONE_FORMATS) if source == "web" else phonenumbers.PhoneNumberFormat.NATIONAL
    row = {
        "gender": person["gender"],
        "birthdate": person["born"].strftime("%Y-%m-%d" if source == "web" else "%d.%m.%Y"),
        "email": slip(rng, rng.choice(person["emails"]), 0.03),
        "phone": phonenumbers.format_number(number, phone_format),
    }
    row = {column: value for column, value in row.items() if rng.random() < 0.55}
    address = spell(slip(rng, home["address"], 0.05))
    if source == "list":
        gap = FAMILY_NAME_FIRST.get(locale) if spell is str else None
        name = f"{given} {surname}" if gap is None else f"{surname}{gap}{given}"
        return row | {"full_name": name, "address": f"{address}, {home['postal']} {spell(home['city'])}"}
    located = {"address": address, "city": spell(home["city"]), "postal": home["postal"]}
    return row | {"given_name": given, "surname": surname} | (located if rng.random() < 0.7 else {})


def make(count, seed):
    rng, fakes = random.Random(seed), {locale: Faker(locale) for locale in LOCALES}
    Faker.seed(seed)
    towns = {
        locale: [{"city": fake.city(), "postal": fake.postcode()} for _ in range(count // 1000 + 20)]
        for locale, fake in fakes.items()
    }
    rows = []
    while len(rows) < count:
        locale = rng.choice(LOCALES)
        for person in household(rng, fakes[locale], locale, towns[locale]):
            true_id = f"t{len(rows)}"
            rows += [record(rng, person, locale) | {"true_id": true_id} for _ in range(rng.choice([1, 1, 1, 2, 3, 4]))]
    rng.shuffle(rows)
    people = pl.DataFrame(rows[:count], dict.fromkeys(COLUMNS.split(), pl.String))
    return people.with_row_index("record_id").cast(pl.String)


if __name__ == "__main__":
    make(int(float(sys.argv[1])), int(sys.argv[3]) if len(sys.argv) > 3 else 0).write_parquet(sys.argv[2])
