"""How each system writes a person down, with its own gaps, habits and mistakes."""

import random
from datetime import date, datetime, time, timedelta
from typing import Any

from anyascii import anyascii
from nicknames import NickNamer

from seamline_example.sample.people import Address, Person
from seamline_example.sample.words import STREET_TYPES

Record = dict[str, Any]


class Clerk:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._nicknames = NickNamer()

    def till(self, person: Person, number: int, day: date, age: int) -> Record:
        """Typed in a hurry, in capitals, with made-up answers where the customer declined."""
        home, has_street = self._pick(person.addresses), self._chance(0.45)
        given, surname = self._given(person, 0.15, 0.05), self._typo(person.surname, 0.06) + self._suffix(person)
        if self._chance(0.02):
            given, surname = surname, given
        email = self._typo(self._pick(person.emails), 0.05)
        born = "00/00/0000" if self._chance(0.02) else "01/01/1900" if self._chance(0.1) else f"{person.born:%m/%d/%Y}"
        return {
            "customer_id": f"C{number:07}",
            "first_name": anyascii(given).upper(),
            "last_name": anyascii(surname).upper(),
            "email": "noemail@shop.example" if self._chance(0.08) else self._maybe(email, 0.6),
            "phone": "000-000-0000" if self._chance(0.05) else self._maybe(self._phone(person), 0.8),
            "street": self._street(home, with_unit=True).upper() if has_street else None,
            "city": home.city.upper() if has_street else None,
            "state": home.state if has_street else None,
            "zip": home.postal if has_street else self._maybe(home.postal, 0.7),
            "born": self._maybe(born, 0.15),
            "updated_at": f"{self._moment(day, age):%Y-%m-%d %H:%M:%S}",
        }

    def web(self, person: Person, number: int, day: date, age: int) -> Record:
        """Typed by the customer, who gives an address only to have something delivered."""
        home, email = self._pick(person.addresses), self._pick(person.emails)
        name = f"{self._given(person, 0.15, 0.01)} {self._typo(person.surname, 0.01)}{self._suffix(person)}"
        address = {
            "address": self._street(home, with_unit=True),
            "city": home.city,
            "state": home.state,
            "postcode": f"{home.postal}-{self._rng.randint(1000, 9999)}" if self._chance(0.1) else home.postal,
        }
        return {
            "account_id": number,
            "op": "I",
            "name": name.lower() if self._chance(0.1) else name,
            "email": email.capitalize() if self._chance(0.1) else email,
            "mobile": self._maybe(self._phone(person), 0.55),
            **(address if self._chance(0.85) else dict.fromkeys(address)),
            "unsubscribed": "yes" if self._chance(0.12) else "no",
            "changed_at": f"{self._moment(day, age):%Y-%m-%dT%H:%M:%S}Z",
        }

    def loyalty(self, person: Person, number: int, day: date, age: int) -> Record:
        """Copied from a form: the fullest, though some never tell their birthday."""
        home = self._pick(person.addresses)
        return {
            "member_id": f"{number:09}",
            "given_name": self._given(person, 0.04, 0.02),
            "family_name": self._typo(person.surname, 0.02) + self._suffix(person),
            "gender": self._maybe(person.gender, 0.85),
            "birthdate": date(1970, 1, 1) if self._chance(0.03) else self._maybe(person.born, 0.88),
            "email": self._maybe(self._typo(self._pick(person.emails), 0.02), 0.85),
            "phone": self._maybe(self._phone(person), 0.9),
            "address1": self._street(home, with_unit=False),
            "address2": f"Unit {home.unit}" if home.unit else None,
            "city": home.city,
            "state": home.state,
            "postal": home.postal,
            "points": self._rng.randrange(age * 5 + 1),
        }

    def order(self, customer_id: str, number: int, day: date, age: int) -> Record:
        is_return = self._chance(0.04)
        return {
            "order_id": f"O{number:08}",
            "customer_id": customer_id,
            "ordered_at": f"{self._moment(day, age):%Y-%m-%d %H:%M:%S}",
            "total": f"{self._rng.lognormvariate(3.8, 0.8) * (-1 if is_return else 1):.2f}",
            "is_return": "Y" if is_return else "N",
        }

    def _chance(self, share: float) -> bool:
        return self._rng.random() < share

    def _maybe(self, value: Any, share: float) -> Any:
        return value if self._chance(share) else None

    def _pick(self, values: list[Any]) -> Any:
        return values[0] if self._chance(0.4) else self._rng.choice(values)

    def _moment(self, day: date, age: int) -> datetime:
        """During opening hours, up to `age` days before the day."""
        opening = datetime.combine(day - timedelta(self._rng.randint(1, age)), time(9))
        return opening + timedelta(seconds=self._rng.randrange(10 * 3600))

    def _typo(self, text: str, share: float) -> str:
        if not self._chance(share):
            return text
        at, letter = self._rng.randrange(len(text) - 1), self._rng.choice("aeiourstnl")
        head, this, following, tail = text[:at], text[at], text[at + 1], text[at + 2 :]
        return head + self._rng.choice((following, following + this, letter + following)) + tail

    def _given(self, person: Person, nickname_share: float, typo_share: float) -> str:
        nicknames = sorted(self._nicknames.nicknames_of(person.given)) if self._chance(nickname_share) else []
        return self._rng.choice(nicknames).title() if nicknames else self._typo(person.given, typo_share)

    def _suffix(self, person: Person) -> str:
        return f" {person.suffix}" if person.suffix and self._chance(0.7) else ""

    def _phone(self, person: Person) -> str:
        digits = self._pick(person.phones)
        layout = self._rng.choice(("({}) {}-{}", "{}-{}-{}", "{}{}{}", "+1 {} {} {}"))
        return layout.format(digits[:3], digits[3:6], digits[6:])

    def _street(self, home: Address, *, with_unit: bool) -> str:
        street_type = home.street_type if self._chance(0.5) else STREET_TYPES[home.street_type]
        unit = f"{self._rng.choice((' Apt ', ', #', ' Unit '))}{home.unit}" if home.unit and with_unit else ""
        return f"{home.number} {self._typo(home.street, 0.04)} {street_type}{unit}"
