"""A European hotel group whose true people are known: what its three systems send on each night."""

import csv
import io
import json
import random
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from anyascii import anyascii

from tests.support.loopback import in_thread

NIGHTS = [date(2025, 3, 1), date(2025, 3, 2), date(2025, 3, 3)]
TOKEN = "loyal-and-secret"
HEADER = "Gast-Nr.;Vorname;Nachname;Geburtsdatum;E-Mail;Telefon;Straße;PLZ;Ort;Land;Newsletter;Guthaben;Geändert am"
# The calling code, how a mobile number starts, its further digits, given names, surnames, streets and towns.
_COUNTRIES = {
    "DE": (49, "171", 7, "Jürgen Käthe Jörg Anna Lukas Sören Björn Grete Günther Lena Matthias Ulrike",
           "Müller Weiß Schröder Krüger Böhm Groß Jäger Fuchs Köhler Schäfer Vogel Brandt",
           ["Hauptstraße {}", "Mühlenweg {}", "Am Schloßpark {}"], ["80331 München", "01067 Dresden", "50667 Köln"]),
    "FR": (33, "61", 7, "François Hélène Zoé Benoît Chloé Jérôme Anaïs Noël Maëlle Thérèse Loïc Agnès",
           "Lefèvre Bézier Lemaître Rivière Ménard Faure Chrétien Bœuf Giraud Prévost Carré Roux",
           ["{} rue de l'Église", "{} allée des Chênes"], ["06000 Nice", "45000 Orléans", "75011 Paris"]),
    "ES": (34, "61", 7, "José María Íñigo Begoña Jesús Lucía Ramón Inés Álvaro Rocío Andrés Nuria",
           "Muñoz Peña García Ibáñez Jiménez Castaño Sáez Ordóñez Marín Ríos Gómez Vidal",
           ["Calle Alcalá {}", "Avenida de España {}"], ["08001 Barcelona", "29001 Málaga", "11001 Cádiz"]),
}  # fmt: skip


@dataclass
class Guest:
    """A true person. Each hotel that they stay at gives them another guest number."""

    given_name: str
    surname: str
    born: date
    email: str
    phone: str
    national_phone: str
    street: str
    town: str
    country: str
    numbers: list = field(default_factory=list)
    member_id: str | None = None
    opts_out_on: date | None = None
    spent: Decimal = Decimal(0)

    @property
    def records(self):
        return {("guests", number) for number in self.numbers} | (
            {("members", self.member_id)} if self.member_id else set()
        )


class Hotel:
    def __init__(self, size):
        self._random = random.Random(7)
        self.people = [self._guest(n) for n in range(size)]
        self._rows = {night: [] for night in NIGHTS}
        self._bookings = {night: [] for night in NIGHTS}
        for n, guest in enumerate(self.people):
            for _ in range(self._random.choice([1, 1, 2, 3])):
                self._stay(guest, NIGHTS[0] if n % 5 else NIGHTS[1])
            if n % 3 == 0:
                guest.member_id = f"M{n:05}"
            if n % 7 == 0:
                guest.opts_out_on = NIGHTS[2]
                self._rows[NIGHTS[2]].append(self._row(guest, guest.numbers[0], NIGHTS[2], "nein"))
            elif n % 11 == 0:
                self._stay(guest, NIGHTS[2])

    def _guest(self, n):
        pick, country = self._random.choice, self._random.choice(list(_COUNTRIES))
        code, start, digits, given_names, surnames, streets, towns = _COUNTRIES[country]
        given_name, surname = pick(given_names.split()), pick(surnames.split())
        number = f"{start}{self._random.randrange(2 * 10 ** (digits - 1), 10**digits)}"
        return Guest(
            given_name,
            surname,
            born=date(1945, 1, 1) + timedelta(self._random.randrange(21_000)),
            email=anyascii(f"{given_name}.{surname}{n}@post.example").lower(),
            phone=f"+{code}{number}",
            national_phone=f"{'' if country == 'ES' else '0'}{number[:3]} {number[3:]}",
            street=pick(streets).format(self._random.randrange(1, 200)),
            town=pick(towns),
            country=country,
        )

    def _stay(self, guest, night):
        number = f"{sum(map(len, self._bookings.values())) + 1:07}"
        self._rows[night].append(self._row(guest, number, night, "ja"))
        guest.numbers.append(number)
        total = Decimal(self._random.randrange(8_000, 150_000)) / 100
        guest.spent += total
        booked = datetime.combine(night, time(0, 30))
        self._bookings[night].append(
            {"booking_id": f"B{number}", "guest_no": number, "booked_at": booked, "total": total}
        )

    def _row(self, guest, number, night, newsletter):
        """Receptionists shout, leave out accents and emails, and write phones in any way."""
        pick, is_first = self._random.choice, number in guest.numbers[:1] or not guest.numbers
        spell = str if is_first else pick([str, anyascii, str.upper])
        return [
            number,
            spell(guest.given_name),
            spell(guest.surname),
            f"{guest.born:%d.%m.%Y}",
            guest.email if is_first else pick([guest.email.title(), ""]),
            pick([guest.phone, guest.phone.replace("+", "00"), guest.national_phone]),
            guest.street,
            *guest.town.split(),
            guest.country,
            newsletter,
            pick(["0,00", "12,50", "1.234,56"]),
            f"{night:%d.%m.%Y} 00:15",
        ]

    def guests(self, night):
        """The front desk's file, as a German Excel saves it."""
        text = io.StringIO()
        csv.writer(text, delimiter=";").writerows([HEADER.split(";"), *self._rows[night]])
        return text.getvalue().encode("cp1252")

    def bookings(self, night):
        parquet = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(self._bookings[night]), parquet)
        return parquet.getvalue()

    def members(self):
        return [
            {
                "id": guest.member_id,
                "name": {"first": guest.given_name, "last": guest.surname},
                "email": guest.email,
                "mobile": guest.phone,
                "tier": "gold" if guest.spent > 1000 else "blue",
            }
            for guest in self.people
            if guest.member_id
        ]

    @contextmanager
    def loyalty_api(self):
        """Gives the URL of the members, which come 25 to a page."""
        members = self.members()

        class Pages(BaseHTTPRequestHandler):
            def do_GET(self):
                page = int(parse_qs(urlsplit(self.path).query).get("page", ["1"])[0])
                reply = {"data": members[(page - 1) * 25 : page * 25], "meta": {"page": page, "total": len(members)}}
                is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
                body = json.dumps(reply if is_known else {"error": "unauthorized"}).encode()
                self.send_response(200 if is_known else 401)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), Pages)) as server:
            yield f"http://127.0.0.1:{server.server_port}/v1/members"
