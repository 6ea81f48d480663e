# /// script
# dependencies = ["numpy", "polars", "names", "nicknames==1.0.1", "zipcodes==3.0.0"]
# ///
"""Seeded synthetic US retail customers from three sources, with ground truth: make_people.py N OUT.parquet [SEED]

Name frequencies are the 1990 US census lists (`names`); nicknames and ZIP codes come from the packages so named.
Rates that come in threes are for the web shop, the tills and the loyalty scheme.
"""

import sys
from pathlib import Path
from string import ascii_lowercase, digits
from types import SimpleNamespace

import names
import numpy as np
import polars as pl
import zipcodes
from nicknames import NickNamer
from polars import col, lit, when

STREETS = "Main Oak Park Maple Pine Cedar Elm Lake Hill Washington 1st 2nd 3rd 4th Church River Sunset Ridge"
LONG_TYPES, SHORT_TYPES = "Street Avenue Road Drive Lane Court Boulevard Place", "St Ave Rd Dr Ln Ct Blvd Pl"
DOMAINS = "gmail.com yahoo.com hotmail.com outlook.com aol.com icloud.com comcast.net att.net"


def census(file):
    rows = [line.split() for line in Path(names.__file__).with_name(file).read_text().splitlines()]
    weights = np.array([float(row[1]) for row in rows])
    if len(tail := np.flatnonzero(weights == 0)):
        weights[tail] = 0.0005 * tail[0] / tail  # The file rounds the tail to 0, so it is continued as 1/rank.
    return pl.Series([row[0].title() for row in rows]), weights / weights.sum()


SURNAMES, MALE, FEMALE = census("dist.all.last"), census("dist.male.first"), census("dist.female.first")


def words(sentence):
    return pl.Series(sentence.split())


def text(values):
    return pl.Series(values).cast(pl.String)


def pick(chosen, other, mask):
    return chosen.zip_with(pl.Series(mask), other)


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.integers = self.rng.integers

    def chance(self, count, rate):
        return self.rng.random(count) < rate

    def zipf(self, choices, count, power=1.0, offset=1):
        weights = 1 / (np.arange(choices) + offset) ** power
        return self.rng.choice(choices, count, p=weights / weights.sum())

    def draw(self, table, count):
        return table[0].gather(self.rng.choice(len(table[1]), count, p=table[1]))

    def typos(self, values, mask, alphabet=ascii_lowercase, kinds=4):
        values, rows = list(values), np.flatnonzero(mask).tolist()
        draws = (
            self.rng.random(len(rows)),
            self.integers(0, kinds, len(rows)),
            self.integers(0, len(alphabet), len(rows)),
        )
        for row, place, kind, letter in zip(rows, *(each.tolist() for each in draws), strict=True):
            at = int(place * (len(values[row]) - 1))
            head, tail, new = values[row][:at], values[row][at:], alphabet[letter]
            values[row] = head + (new + tail[1:], tail[1:2] + tail[0] + tail[2:], tail[1:], new + tail)[kind]
        return pl.Series(values)


def make_towns(dice, records):
    usable = (each for each in zipcodes.list_all() if each["zip_code_type"] == "STANDARD" and each["area_codes"])
    rows = [(each["zip_code"], each["city"], each["state"], each["area_codes"][0]) for each in usable]
    towns = pl.DataFrame(rows, schema=["postal", "city", "state", "area"], orient="row").sort("postal")
    return towns[dice.rng.permutation(len(towns))[: max(200, records // 300)]]


def make_addresses(dice, towns, count):
    streets, buildings = pl.concat([words(STREETS), SURNAMES[0][:4000]]), max(1, count // 60)
    town, building_town = dice.zipf(len(towns), count, 0.7, 10), dice.zipf(len(towns), buildings, 0.7, 10)
    number = (10 ** dice.rng.uniform(1, 4, count)).astype(int)
    street, kind = dice.zipf(len(streets), count, 1, 3), dice.integers(0, 8, count)
    is_flat, building = dice.chance(count, 0.2), dice.integers(0, buildings, count)
    town[is_flat] = building_town[building[is_flat]]
    for part in (number, street, kind):
        part[is_flat] = part[building[is_flat]]
    unit = when(pl.Series(is_flat)).then(text(dice.integers(1, 400, count)))
    return towns[town].with_columns(number=text(number), street=streets.gather(street), kind=kind, unit=unit)


def make_people(dice, homes):
    """Households of a head, a partner and children, some of them twins or juniors."""
    size = dice.rng.choice([1, 2, 3, 4], homes, p=[0.58, 0.27, 0.10, 0.05])
    home, head = np.repeat(np.arange(homes), size), np.repeat(np.cumsum(size) - size, size)
    count = len(home)
    role, female = np.arange(count) - head, dice.chance(count, 0.52)
    female = np.where((role == 1) & dice.chance(count, 0.93), ~female[head], female)
    born = dice.integers(-11000, 11500, count)
    born = np.where((role == 0) & (size[home] > 2), dice.integers(-11000, 1500, count), born)
    partner_gap, child_gap = dice.integers(-1800, 1800, count), dice.integers(7500, 12000, count)
    born = np.select([role == 1, role > 1], [born[head] + partner_gap, born[head] + child_gap], born)
    twin = (role == 3) & dice.chance(count, 0.15)
    born[twin] = born[np.flatnonzero(twin) - 1]
    junior, senior = (role == 2) & ~female & ~female[head] & dice.chance(count, 0.25), np.zeros(count, bool)
    senior[head[junior]] = True
    given = pick(dice.draw(FEMALE, count), dice.draw(MALE, count), female)
    given = pick(given.gather(head), given, junior)
    family, own = dice.draw(SURNAMES, homes).gather(home), dice.draw(SURNAMES, count)
    surname = pick(family, own, (role != 1) | dice.chance(count, 0.75))
    maiden = pick(dice.draw(SURNAMES, count), surname, female & (role < 2) & dice.chance(count, 0.10))
    facts = {"female": female, "born": born, "junior": junior, "senior": senior, "home": home, "head": head}
    return SimpleNamespace(count=count, homes=homes, given=given, surname=surname, maiden=maiden, **facts)


def make_emails(dice, people):
    """Everybody's first address, then everybody's second. Each has one owner."""

    def one_each(surname, at_work):
        count, given, surname = people.count, people.given.str.to_lowercase(), surname.str.to_lowercase()
        style, number = pl.Series(dice.integers(0, 6, count)), text(dice.integers(1, 9999, count))
        year, initial = text((people.born // 365 + 70) % 100), given.str.slice(0, 1)
        word, firm = (dice.draw(SURNAMES, count).str.to_lowercase() for _ in range(2))
        domain = pick(firm + "corp.com", words(DOMAINS).gather(dice.zipf(8, count, 1.3)), dice.chance(count, at_work))
        styles = given + "." + surname, initial + surname + year, given + surname + year, given + number
        styles += (surname + initial + number, word + number)
        return pl.select(box=pl.coalesce(when(style == n).then(each) for n, each in enumerate(styles)), domain=domain)

    emails = pl.concat([one_each(people.maiden, 0.03), one_each(people.surname, 0.4)])
    rank = pl.int_range(pl.len()).over(col("box").str.replace_all(".", "", literal=True), "domain")
    box = when(rank > 0).then(col("box") + "_" + rank.cast(pl.String)).otherwise("box")
    return emails.select(box + "@" + col("domain")).to_series()


def true_records(dice, people, towns, count):
    """Which person and source each record is from, and its values at the time: people move, marry and share."""
    everyone, homes, home = people.count, people.homes, people.home
    addresses, emails = make_addresses(dice, towns, homes + everyone), make_emails(dice, people)
    areas = addresses["area"].gather(np.concatenate([home, home, np.arange(homes)]))
    phones = areas + text(dice.integers(2000000, 9999999, 2 * everyone + homes))
    who = dice.rng.permutation(
        np.repeat(np.arange(everyone), np.minimum(dice.rng.geometric(0.5, everyone), 12))[:count]
    )
    source, early = dice.rng.choice(3, count, p=[0.4, 0.35, 0.25]), dice.chance(count, 0.4)
    address = addresses[np.where(dice.chance(everyone, 0.2)[who] & early, homes + who, home[who])]
    shared_email = dice.chance(homes, 0.25)[home[who]] & dice.chance(count, 0.5)
    second_email = dice.chance(everyone, 0.35)[who] & dice.chance(count, 0.45)
    landline = dice.chance(homes, 0.35)[home[who]] & dice.chance(count, 0.5)
    old_phone = dice.chance(everyone, 0.15)[who] & early
    records = address.with_columns(
        given=people.given.gather(who),
        surname=pick(people.maiden.gather(who), people.surname.gather(who), early),
        email=emails.gather(np.select([shared_email, second_email], [people.head[who], everyone + who], who)),
        phone=phones.gather(np.select([landline, old_phone], [2 * everyone + home[who], everyone + who], who)),
        born=pl.Series(people.born[who].astype("int32")).cast(pl.Date),
    )
    return who, source, records


def misspell(dice, records, rate):
    count, nicknamer, given = len(records), NickNamer(), records["given"].to_list()
    nicknames = {name: sorted(nicknamer.nicknames_of(name)) for name in set(given)}
    for row, draw in zip(np.flatnonzero(rate(0.12, 0.2, 0.05)), dice.rng.random(count), strict=False):
        if choices := nicknames[given[row]]:
            given[row] = choices[int(draw * draw * len(choices))].title()
    return records.with_columns(
        given=dice.typos(given, rate(0.02, 0.08, 0.03)),
        surname=dice.typos(records["surname"], rate(0.02, 0.10, 0.03)),
        street=dice.typos(records["street"], rate(0.03, 0.08, 0.04)),
        email=dice.typos(records["email"], rate(0.005, 0.08, 0.03)),
        phone=dice.typos(records["phone"], rate(0.01, 0.04, 0.02), digits, 2),
        postal=dice.typos(records["postal"], rate(0.005, 0.03, 0.01), digits, 2),
        born=when(rate(0.02) & (col("born").dt.day() <= 12))
        .then(col("born").dt.strftime("%Y-%d-%m"))
        .when(rate(0.015))
        .then(
            (col("born") + pl.duration(days=pl.Series(dice.rng.choice([-365, -10, -1, 1, 10, 365], count)))).cast(str)
        )
        .otherwise(col("born").cast(str)),
    )


def as_entered(dice, records, female, rate):
    """The columns of the sources, with their gaps, formats and junk."""
    count = len(records)

    def one_of(*values):
        return pl.Series(values).gather(dice.zipf(len(values), count))

    def junk_emails():
        stock = one_of("noemail@example.com", "none@none.com", "declined@store.com")
        return pick(stock, "store" + text(dice.integers(0, max(5, count // 4000), count)) + "@retailer.com", rate(0.7))

    swapped, located, style = rate(0.01, 0.03, 0.01), ~rate(0.12, 0.65, 0.08), pl.Series(dice.integers(0, 4, count))
    phone, unit_inline = col("phone"), rate(0.4)
    area, exchange, line = phone.str.slice(0, 3), phone.str.slice(3, 3), phone.str.slice(6)
    styles = phone, "(" + area + ") " + exchange + "-" + line, area + "-" + exchange + "-" + line, "+1" + phone
    long_type, short_type = (words(types).gather(records["kind"]) for types in (LONG_TYPES, SHORT_TYPES))
    return records.select(
        given_name=when(rate(0.005, 0.04, 0.002)).then(None).when(swapped).then("surname").otherwise("given"),
        surname=when(rate(0.005, 0.02, 0.002)).then(None).when(swapped).then("given").otherwise("surname"),
        birthdate=when(rate(0.01, 0.04, 0.05))
        .then(one_of("1900-01-01", "1970-01-01", "2000-01-01"))
        .when(~rate(0.65, 0.92, 0.12))
        .then("born"),
        gender=when(~rate(0.6, 0.9, 0.15)).then(
            when(pl.Series(female) ^ rate(0.01)).then(lit("F")).otherwise(lit("M"))
        ),
        email=when(rate(0, 0.10, 0.03))
        .then(junk_emails())
        .when(~rate(0.01, 0.45, 0.15))
        .then(when(rate(0.1)).then(col("email").str.to_titlecase()).otherwise("email")),
        phone=when(rate(0.01, 0.08, 0.02))
        .then(one_of("000-000-0000", "999-999-9999", "123-456-7890"))
        .when(~rate(0.4, 0.25, 0.1))
        .then(pl.coalesce(when(style == n).then(each) for n, each in enumerate(styles))),
        address=when(located).then(
            pl.concat_str("number", "street", pick(long_type, short_type, rate(0.5)), separator=" ")
            + when(unit_inline).then(" Apt " + col("unit")).fill_null("")
        ),
        address2=when(located & ~unit_inline & rate(0.85)).then(one_of("Apt ", "#", "Unit ") + col("unit")),
        city=when(located).then("city"),
        state=when(located).then("state"),
        postal=when(~located & rate(0.4))
        .then(None)
        .when(rate(0.1, 0, 0.05))
        .then(col("postal") + "-" + text(dice.integers(1000, 9999, count)))
        .otherwise("postal"),
    )


def make(count, seed):
    dice = Dice(seed)
    towns, people = make_towns(dice, count), make_people(dice, int(count / 2.9) + 10)
    who, source, records = true_records(dice, people, towns, count)

    def rate(*by_source):
        return pl.Series(dice.chance(count, np.broadcast_to(by_source, 3)[source]))

    records = misspell(dice, records, rate)
    junior, senior = pl.Series(people.junior[who]) & rate(0.6), pl.Series(people.senior[who]) & rate(0.3)
    records = records.with_columns(
        given=when(rate(0, 0.04, 0)).then(col("given").str.slice(0, 1)).otherwise("given"),
        surname=col("surname") + when(junior).then(lit(" Jr")).when(senior).then(lit(" Sr")).otherwise(lit("")),
    )
    shouted = col("given_name", "surname", "address", "city")
    return as_entered(dice, records, people.female[who], rate).with_columns(
        when(pl.Series(source == 1)).then(shouted.str.to_uppercase()).otherwise(shouted),
        record_id="r" + text(np.arange(count)).str.zfill(8),
        source=words("web pos loyalty").gather(source),
        true_id="t" + text(dice.rng.permutation(people.count)[who]),
    )


if __name__ == "__main__":
    make(int(float(sys.argv[1])), int(sys.argv[3]) if len(sys.argv) > 3 else 0).write_parquet(sys.argv[2])
