"""Seeded fictional customers, and ways to stitch them."""

import random
from datetime import date, timedelta

import polars as pl

_WOMEN = "Mary Linda Susan Karen Nancy Laura Emily Olivia Grace Hannah Priya Mei Fatima Rosa Chloe Ingrid Yuki Zoe"
_MEN = "James Robert David Thomas Daniel Mark Paul Kevin Brian George Omar Wei Carlos Ivan Felix Hugo Noah Raj"
_SYLLABLES = "ba ker son wil li ams gar ci mar tin ez lo pe ro dri tho mp wood field ber ner sch mid kov ash"
GIVEN, SYLLABLES = {"F": _WOMEN.split(), "M": _MEN.split()}, _SYLLABLES.split()
COLUMNS = ("given_name", "surname", "gender", "birthdate", "email", "phone", "address", "city", "postal")


class Crowd:
    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self.towns = [(self.word(), str(self.random.randrange(10_000, 99_999))) for _ in range(60)]
        self.rows = []

    def word(self):
        return "".join(self.random.choices(SYLLABLES, k=self.random.choice([2, 3]))).title()

    def person(self, **fixed):
        rng = self.random
        gender, (city, postal) = fixed.get("gender") or rng.choice("FM"), rng.choice(self.towns)
        return {
            "given_name": rng.choice(GIVEN[gender]),
            "surname": self.word(),
            "gender": gender,
            "birthdate": str(date(1940, 1, 1) + timedelta(rng.randrange(22_000))),
            "email": f"{self.word().lower()}{rng.randrange(10_000)}@mail.example",
            "phone": str(rng.randrange(2_000_000_000, 9_899_999_999)),
            "address": f"{rng.randrange(1, 3000)} {self.word()} Street",
            "city": city,
            "postal": postal,
            "true_id": f"t{rng.getrandbits(48)}",
        } | fixed

    def relative(self, person, *shared, **fixed):
        """Someone with another given name who lives with `person`, and shares these further columns."""
        gender = fixed.get("gender") or self.random.choice("FM")
        given = self.random.choice([name for name in GIVEN[gender] if name != person["given_name"]])
        home = {column: person[column] for column in ("surname", "address", "city", "postal", *shared)}
        return self.person(**{"gender": gender, "given_name": given} | home | fixed)

    def add(self, person, records=1, *, missing=0.0, slips=0.0):
        for _ in range(records):
            row = dict(person)
            for column in COLUMNS:
                if column not in ("given_name", "surname") and self.random.random() < missing:
                    row[column] = None
                elif row.get(column) and len(row[column]) > 4 and self.random.random() < slips:
                    at = self.random.randrange(1, len(row[column]))
                    row[column] = row[column][:at] + row[column][at + 1 :]
            self.rows.append(row | {"id": f"r{len(self.rows)}"})
        return person

    def fill(self, people):
        """Ordinary customers with up to three imperfect records each, a fifth of whom live with someone."""
        for _ in range(people):
            household = [self.person()]
            if self.random.random() < 0.2:
                household.append(self.relative(household[0], *self.random.choice([(), ("phone",), ("email",)])))
            for person in household:
                self.add(person, self.random.randint(1, 3), missing=0.2, slips=0.03)
        return self

    def frame(self):
        return table(self.rows)


def table(rows):
    """Rows as text, with ids r0, r1… unless they have their own."""
    rows = [{"id": f"r{number}"} | row for number, row in enumerate(rows)]
    return pl.DataFrame(rows, infer_schema_length=None).cast(pl.String)


def stitched(workspace, frame, *options):
    """The frame with the `person_id` that `seamline stitch` gives it."""
    frame.write_parquet(workspace.root / "in.parquet")
    workspace.seamline("stitch", "in.parquet", "--id", "id", "--out", "out.parquet", *options)
    return frame.join(pl.read_parquet(workspace.root / "out.parquet"), on="id", validate="1:1", maintain_order="left")


def clusters(frame, key="id"):
    return sorted(frame.group_by("person_id").agg(pl.col(key).sort())[key].to_list())


class Shop:
    """A project whose one feed, `people`, is replaced by each day's file."""

    def __init__(self, workspace, **tags):
        self.workspace = workspace
        self.tags = {column: column.replace("_", "-") for column in COLUMNS} | tags
        self.day = date(2025, 1, 1)
        self.configure()

    def configure(self, stitch="{}"):
        columns = ", ".join(f"{column}: {{tag: {tag}}}" for column, tag in self.tags.items())
        self.workspace.configure(f"""
            name: shop
            couriers: {{drops: {{url: drops}}}}
            feeds:
              people:
                courier: drops
                files: "{{{{day|format:'yyyy-MM-dd'}}}}.csv"
                load: truncate
                key: id
                columns: {{id: string, {columns}}}
            stitch: {stitch}
        """)

    def load(self, rows):
        self.day += timedelta(1)
        blank = dict.fromkeys(self.tags)
        self.workspace.write(
            f"drops/{self.day}.csv", table([blank | row for row in rows]).select("id", *self.tags).write_csv()
        )
        self.workspace.run(str(self.day), through="load")

    def stitch(self, rows=None, code=0):
        """Each record's person id after the next day's run."""
        if rows is not None:
            self.load(rows)
        self.result = self.workspace.run(str(self.day), through="stitch", code=code)
        return self.ids()

    def ids(self):
        return dict(self.workspace.rows("identities", "record_key", "person_id"))

    def changes(self):
        rows = self.workspace.rows("identity_changes", "day", "change", "old_id", "new_id")
        return [row[1:] for row in rows if row[0] == self.day]
