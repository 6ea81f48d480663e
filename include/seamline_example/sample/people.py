"""The truth: households of people, some of whom are easy to mistake for each other."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import accumulate, count

from anyascii import anyascii

from seamline_example.sample import words


@dataclass(frozen=True)
class Address:
    number: int
    street: str
    street_type: str
    unit: str
    city: str
    state: str
    postal: str


@dataclass(frozen=True)
class Person:
    id: int
    given: str
    surname: str
    gender: str
    born: date
    emails: list[str]
    phones: list[str]
    addresses: list[Address]
    """Like the emails and phones: the current one first, then old or shared ones."""
    suffix: str = ""


class _Skewed:
    """Picks from a list whose early entries are the common ones."""

    def __init__(self, rng: random.Random, values: Sequence[str], flatness: int) -> None:
        self._rng, self._values = rng, values
        self._weights = list(accumulate(1 / (rank + flatness) for rank in range(len(values))))

    def __call__(self) -> str:
        return self._rng.choices(self._values, cum_weights=self._weights)[0]


class Population:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._ids = count(1)
        self._used: set[str] = set()
        compounds = [start + ending for start in words.STARTS for ending in words.ENDINGS]
        rng.shuffle(compounds)
        self._given = {"F": _Skewed(rng, words.WOMEN, 15), "M": _Skewed(rng, words.MEN, 15)}
        self._surname = _Skewed(rng, words.SURNAMES + compounds, 25)
        self._street = _Skewed(rng, ["Main", "Park", "Church", "Lake", "2nd", *compounds[::-1]], 5)
        self._towns = [(town, rng.choice(words.REGIONS), rng.randrange(990)) for town in compounds[:250]]

    def __iter__(self) -> Iterator[Person]:
        while True:
            yield from self._household()

    def _household(self) -> list[Person]:
        rng, home = self._rng, self._address()
        head = self._person(
            self._surname(), rng.choice("FM"), date(1945, 1, 1) + timedelta(rng.randrange(20_000)), home
        )
        members = [head]
        if rng.random() < 0.35:
            surname = head.surname if rng.random() < 0.75 else self._surname()
            born = head.born + timedelta(rng.randint(-1500, 1500))
            members.append(
                self._person(surname, rng.choices("FM", (9, 1) if head.gender == "M" else (1, 9))[0], born, home)
            )
        if head.born.year < 1975 and rng.random() < 0.2:
            child = self._person(head.surname, rng.choice("FM"), head.born + timedelta(rng.randint(8000, 11_500)), home)
            if head.gender == child.gender == "M" and rng.random() < 0.2:
                members[0], child = replace(head, suffix="Sr"), replace(child, given=head.given, suffix="Jr")
            members.append(child)
        if len(members) > 1 and rng.random() < 0.35:
            landline = self._phone(home)
            for member in members:
                member.phones.append(landline)
        if len(members) > 1 and rng.random() < 0.2:
            members[1].emails.append(head.emails[0])
        return members

    def _person(self, surname: str, gender: str, born: date, home: Address) -> Person:
        rng, given = self._rng, self._given[gender]()
        emails = [self._email(given, surname, born) for _ in range(1 + (rng.random() < 0.25))]
        addresses = [home, self._address()] if rng.random() < 0.15 else [home]
        return Person(next(self._ids), given, surname, gender, born, emails, [self._phone(home)], addresses)

    def _address(self) -> Address:
        rng = self._rng
        town, (state, zip_start, _), district = rng.choice(self._towns)
        unit = f"{rng.randint(1, 12)}{rng.choice('ABCD')}" if rng.random() < 0.2 else ""
        street_type = rng.choice(list(words.STREET_TYPES))
        postal = f"{zip_start}{district + rng.randrange(3):03}"
        return Address(int(10 ** rng.uniform(1, 3.7)), self._street(), street_type, unit, town, state, postal)

    def _email(self, given: str, surname: str, born: date) -> str:
        first, last = (re.sub("[^a-z]", "", anyascii(name).lower()) for name in (given, surname))
        number = self._rng.randrange(1, 9999)
        names = (f"{first}.{last}", f"{first[0]}{last}{born:%y}", f"{first}{number}", f"{last}{first[0]}{number}")
        email = f"{self._rng.choice(names)}@{self._rng.choice(words.MAIL_DOMAINS)}"
        return email if self._is_unused(email) else self._email(given, surname, born)

    def _phone(self, home: Address) -> str:
        area_codes = next(codes for state, _, codes in words.REGIONS if state == home.state)
        phone = f"{self._rng.choice(area_codes)}555{self._rng.randrange(10_000):04}"
        return phone if self._is_unused(phone) else self._phone(home)

    def _is_unused(self, value: str) -> bool:
        is_unused = value not in self._used
        self._used.add(value)
        return is_unused
