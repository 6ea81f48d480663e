"""Stitch's quality report, and people with their records and links."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from seamline.context import Context
from seamline.lake.parts import time_of
from seamline.lake.record_key import record_key
from seamline.stitch.report.explain import Link, links_among
from seamline.stitch.report.lookup import Stitched, published_identities
from seamline.stitch.state import read_quality
from seamline.stitch.step import stitched_tables

MOST_PEOPLE = 25
_MOST_RECORDS = 200
_MOST_LINKS = 250
_CUSTOMERS_OWN = {"value", "person_id", "example", "record", "other_record"}
"""The report's columns that hold a customer's value or point at one. A record's key may be an email."""
_MOST_NAMED = 5000
"""Of each table's records."""
_NAMES = {"given-name", "middle-name", "surname", "full-name"}
_NAME_TAGS = (("given-name", "surname"), ("full-name",))


@dataclass(frozen=True)
class Quality:
    stitched: datetime
    counts: dict[str, int]
    report: dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Record:
    table: str
    key: str
    values: dict[str, str]
    """By tag; none is empty."""

    @property
    def reference(self) -> str:
        return f"{self.table}:{self.key}"

    @property
    def name(self) -> str:
        return next(filter(None, (" ".join(filter(None, map(self.first, tags))) for tags in _NAME_TAGS)), "")

    def first(self, tag: str) -> str:
        """Of a tag that several columns have."""
        return next((value for label, value in self.values.items() if label.partition(" ")[0] == tag), "")

    def besides(self, *tags: str) -> list[str]:
        """The values that `first` does not give for these tags, each with its own."""
        given = {(tag, self.first(tag)) for tag in tags}
        rest = (each for each in self.values.items() if (each[0].partition(" ")[0], each[1]) not in given)
        return [f"{label}: {value}" for label, value in rest]


@dataclass(frozen=True)
class Person:
    id: str
    total_records: int
    records: list[Record]

    def commonest(self, tag: str) -> str:
        values = [value for each in self.records if (value := each.name if tag == "name" else each.first(tag))]
        return max(values, key=values.count, default="")


@dataclass(frozen=True)
class Search:
    people: list[Person]
    has_more: bool
    links: list[Link]
    """If one person was found."""


def quality(context: Context, *, with_values: bool) -> Quality:
    identities = published_identities(context.lake)
    hidden = set() if with_values else _CUSTOMERS_OWN
    report = {
        section: [{column: cell for column, cell in row.items() if column not in hidden} for row in rows]
        for section, rows in read_quality(identities).items()
    }
    return Quality(time_of(int(identities.stamp)), identities.state["counts"], report)


def search(context: Context, term: str) -> Search:
    """By email, phone, person id (also a retired one), record or name."""
    stitched = Stitched(context)
    ids = _matching(context, stitched, term.strip()) if term.strip() else []
    found = stitched.source_rows(ids[:MOST_PEOPLE]).partition_by("person_id") if ids else []
    people = [Person(rows["person_id"][0], len(rows), _records(rows.head(_MOST_RECORDS))) for rows in found]
    references = [record.reference for record in people[0].records] if len(people) == 1 else []
    return Search(people, len(ids) > MOST_PEOPLE, links_among(stitched, references, _MOST_LINKS) if references else [])


def _matching(context: Context, stitched: Stitched, term: str) -> list[str]:
    """A number may be one record's key and another's phone, so every reading of the term counts."""
    found = [current] if (current := stitched.current_id(term)) else []
    found += _with_key(context, term)
    if "@" in term:
        found += stitched.holders_of("email", term)
    elif re.fullmatch(r"\+?[\d\s().-]{6,}", term):
        found += stitched.holders_of("phone", term)
    return list(dict.fromkeys(found or _named(context, term)))


def _with_key(context: Context, term: str) -> list[str]:
    """The owner of the record TABLE:KEY, or of any with this key."""
    table, _, key = term.partition(":")
    return _owners(context, (pl.col("record_key") == term) | _is_among(table, [key]))


def _named(context: Context, term: str) -> list[str]:
    """The owners of records whose names have every word of the term."""
    wanted = pl.lit(False)
    for tagged in stitched_tables(context.project):
        table = context.lake.table(tagged.name)
        columns = [name for name in table.schema.names if _NAMES.intersection(tagged.tags.get(name, ()))]
        if columns:
            name = pl.concat_str(columns, separator=" ", ignore_nulls=True)
            has_words = (name.str.contains(rf"(?i)(^|\W){pl.escape_regex(word)}(\W|$)") for word in term.split())
            keys = table.scan().filter(*has_words).select(record_key(tagged.key, table.schema)).head(_MOST_NAMED)
            wanted |= _is_among(tagged.name, keys.collect(engine="streaming").to_series().to_list())
    return _owners(context, wanted)


def _is_among(table: str, keys: list[str]) -> pl.Expr:
    return (pl.col("source_table") == table) & pl.col("record_key").is_in(keys)


def _owners(context: Context, of_records: pl.Expr) -> list[str]:
    owners = published_identities(context.lake).scan().filter(of_records).select("person_id")
    return sorted(owners.collect(engine="streaming").to_series())


def _records(rows: pl.DataFrame) -> list[Record]:
    return [
        Record(row.pop("source_table"), row.pop("record_key"), {tag: value for tag, value in row.items() if value})
        for row in rows.drop("person_id").to_dicts()
    ]
