"""Invented people and their records, from which make_situations.py builds its cases."""

import random
from dataclasses import dataclass, replace
from datetime import date, timedelta

import phonenumbers
from anyascii import anyascii
from faker import Faker
from languages import LANGUAGES, choices

NAME, HOME = ("given_name", "surname"), ("address", "address2", "city", "state", "postal")
VALUES = (*NAME, "birthdate", "gender", "email", "phone", *HOME)
# The columns that each source fills.
SOURCES = {
    "web": (*NAME, "email", "phone", *HOME),
    "crm": (*NAME, "email", "phone", *HOME),
    "marketplace": (*NAME, "email", "phone", *HOME),
    "loyalty": VALUES,
    "pos": (*NAME, "phone", "postal"),
    "newsletter": ("email",),
    "sms": ("phone",),
}


@dataclass(frozen=True)
class Person:
    true_id: str | None
    given_name: str
    surname: str
    gender: str
    birthdate: str
    email: str
    phone: str
    home: dict

    def but(self, **changes):
        return replace(self, **changes)

    def named(self, name):
        given, surname = name.split("|")
        return self.but(given_name=given, surname=surname)


def letters(name):
    return "".join(filter(str.isalpha, anyascii(name).lower()))


class World:
    """Invents people in the current case's language, and collects their records."""

    def __init__(self, seed):
        self.rng, self.rows, self.taken, self.groups = random.Random(seed), [], set(), {}
        Faker.seed(seed)
        self.fakers = {each.locale: Faker(each.locale) for each in LANGUAGES}
        self.towns = {
            locale: [{"city": fake.city(), "postal": fake.postcode()} for _ in range(30)]
            for locale, fake in self.fakers.items()
        }

    def start(self, situation, number):
        self.situation, self.number, self.night = situation, number, 0
        self.language = self.rng.choice(LANGUAGES)

    def speak(self, *locales):
        self.language = self.rng.choice([each for each in LANGUAGES if each.locale in locales])

    def shared(self, cases, make):
        """One value, and one language, for each run of this many cases."""
        key = self.situation, self.number // cases
        if key not in self.groups:
            self.groups[key] = make(), self.language
        value, self.language = self.groups[key]
        return value

    @property
    def fake(self):
        return self.fakers[self.language.locale]

    def pick(self, words):
        return self.rng.choice(choices(words))

    def unused(self, make):
        while (value := make()) in self.taken:
            pass
        self.taken.add(value)
        return value

    def code(self, length):
        return "".join(self.rng.choices("bcdfghjkmnpqrstvwxz0123456789", k=length))

    def rare_surname(self):
        return self.pick(self.language.stems) + self.pick(", , el, en, er, in, or") + self.pick(self.language.endings)

    def given_name(self, gender):
        return self.fake.first_name_male() if gender == "M" else self.fake.first_name_female()

    def phone(self):
        number = phonenumbers.example_number_for_type(self.language.locale[-2:], phonenumbers.PhoneNumberType.MOBILE)
        prefix = number.national_number // 10**6 * 10**6
        number.national_number = self.unused(lambda: prefix + self.rng.randrange(10**6))
        assert phonenumbers.is_valid_number(number)
        return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)

    def own_mailbox(self, given, surname):
        """An address that spells out its owner's name, as untidily as people do."""
        styles = "{g}.{s}, {s}.{g}, {g}_{s}{n}, {g}{s}, {g}-{s}{n}, {s}{g}{n}, {g}.{s}.privat"
        return self._mailbox(styles, given, surname)

    def email(self, given, surname):
        styles = "{g}.{s}{n}, {g:.1}.{s}, {s}{g:.1}{n}, {g}{n}, {g:.3}{s:.4}{n}, {s}{n}, {word}{n}, {word}_{g}"
        return self._mailbox(styles, given, surname)

    def _mailbox(self, styles, given, surname):
        def make():
            parts = {"g": letters(given), "s": letters(surname), "word": letters(self.fake.word())}
            return (
                self.pick(styles).format(n=self.rng.randrange(1, 2000), **parts) + "@" + self.fake.free_email_domain()
            )

        return self.unused(make)

    def domain(self):
        return self.unused(lambda: f"{letters(self.rare_surname())}.{self.language.locale[-2:].lower()}")

    def town(self):
        return self.rng.choice(self.towns[self.language.locale])

    def home(self, town=None):
        street, number = self.fake.street_name(), self.rng.randrange(1, 180)
        address = f"{number} {street}" if self.language.locale == "fr_FR" else f"{street} {number}"
        town = town or self.town()
        return {"address": address, "city": town["city"], "postal": town["postal"]}

    def person(self, gender=None, *, given_name=None, surname=None, rare=False, **facts):
        """Somebody new. Unless a surname is given, nobody else in a situation has their name."""
        gender = gender or self.rng.choice("MF")

        def name():
            drawn = self.rare_surname() if rare or self.rng.random() < 0.6 else self.fake.last_name()
            return given_name or self.given_name(gender), surname or drawn

        given_name, surname = name() if surname else self.unused(name)
        born = date(1946, 1, 2) + timedelta(self.rng.randrange(21_000))
        contacts = self.email(given_name, surname), self.phone(), self.home()
        true_id = self.unused(lambda: "s" + self.code(8))
        return Person(true_id, given_name, surname, gender, str(born), *contacts).but(**facts)

    def couple(self):
        he = self.person("M", rare=True)
        return he, self.person("F", surname=he.surname, home=he.home)

    def add(self, person, source="web", *, year=None, plus=(), without=()):
        """A record with the source's usual columns, `plus` some and `without` others."""
        values = vars(person) | person.home
        row = {name: values.get(name) for name in (*SOURCES[source], *plus) if name not in without}
        day = date(year or 2022 + min(self.night, 2), 1, 1) + timedelta(self.rng.randrange(365))
        where = {"situation": self.situation, "case": f"{self.situation}/{self.number}", "night": self.night}
        self.rows.append(row | where | {"source": source, "update_dt": str(day), "true_id": person.true_id})
        self.night += 1
