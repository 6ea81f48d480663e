"""Stitch's quality report, and people with their records and links."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

import polars as pl

from seamline.config.project import tagged_columns
from seamline.context import Context
from seamline.identifiers.name import has_name
from seamline.identifiers.text import first_filled
from seamline.lake.parts import time_of
from seamline.lake.record_key import record_key
from seamline.stitch.report.explain import Link, links_among
from seamline.stitch.report.lookup import PossibleMatch, Stitched, published_identities
from seamline.stitch.state import read_quality
from seamline.stitch.step import stitched_tables

MOST_PEOPLE = 25
_MOST_RECORDS = 200
_MOST_LINKS = 250
_CUSTOMERS_OWN = {"value", "person_id", "example", "other_example", "record", "other_record"}
"""The report's columns that hold a customer's value or point at one. A record's key may be an email."""
_MOST_NAMED = 5000
"""How many of a table's records a search by name finds at most."""
_NAMES = ("given-name", "middle-name", "surname", "full-name")
_NAME_TAGS = (("given-name", "surname"), ("full-name",))


@dataclass(frozen=True)
class Quality:
    stitched: datetime
    counts: dict[str, int]
    report: dict[str, list[dict[str, Any]]]
    refit_cause: str
    """Why the run fitted the model again, if it did."""


@dataclass(frozen=True)
class Record:
    table: str
    key: str
    values: dict[str, str]
    """Its values that are not empty, by tag."""
    confidence: float | None = None
    reason: str | None = None

    @property
    def reference(self) -> str:
        return f"{self.table}:{self.key}"

    @property
    def name(self) -> str:
        return next(filter(None, (" ".join(filter(None, map(self.first, tags))) for tags in _NAME_TAGS)), "")

    def first(self, tag: str) -> str:
        """The first value with this tag, which several columns may have."""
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
    """The links among the records, if one person was found."""
    possible_matches: list[PossibleMatch]
    """Who else that one person may be."""


def quality(context: Context, *, with_values: bool) -> Quality:
    identities = published_identities(context.lake)
    hidden = set() if with_values else _CUSTOMERS_OWN
    report = {
        section: [{column: cell for column, cell in row.items() if column not in hidden} for row in rows]
        for section, rows in read_quality(identities).items()
    }
    state = identities.state
    return Quality(time_of(int(identities.stamp)), state["counts"], report, state.get("refit_cause", ""))


def search(context: Context, term: str) -> Search:
    """Find people by email, phone, person id (also a retired one), record or name."""
    stitched = Stitched(context)
    ids = _matching(context, stitched, term.strip()) if term.strip() else []
    found = stitched.source_rows(ids[:MOST_PEOPLE]).partition_by("person_id") if ids else []
    people = [Person(rows["person_id"][0], len(rows), _records(rows.head(_MOST_RECORDS))) for rows in found]
    references = [record.reference for record in people[0].records] if len(people) == 1 else []
    if not references:
        return Search(people, len(ids) > MOST_PEOPLE, [], [])
    return Search(people, False, links_among(stitched, references, _MOST_LINKS), stitched.possible_matches(ids))


def _matching(context: Context, stitched: Stitched, term: str) -> list[str]:
    """A number may be one record's key and another's phone, so every reading of the term counts."""
    found = [current] if (current := stitched.current_id(term)) else []
    found += _with_key(context, term)
    if not current:
        found += stitched.holders_of("email", term)
        found += [] if "@" in term else stitched.holders_of("phone", term)
    return list(dict.fromkeys(found or _named(context, term)))


def _with_key(context: Context, term: str) -> list[str]:
    """The owner of the record TABLE:KEY, or of any with this key."""
    table, _, key = term.partition(":")
    return _owners(context, (pl.col("record_key") == term) | _is_among(table, [key]))


def _named(context: Context, term: str) -> list[str]:
    """The owners of records with this name, or with every word of it."""
    wanted = pl.lit(False)
    for tagged in stitched_tables(context.project):
        table, keys = context.lake.table(tagged.name), list[str]()
        columns = [[name for name in tagged_columns(tagged, tag) if name in table.schema.names] for tag in _NAMES]
        for batch in table.batches(list({*tagged.key, *chain(*columns)})):
            rows = pl.DataFrame(batch).with_columns(record_key(tagged.key, table.schema).alias("_key"))
            rows = rows.with_columns(pl.col(list({*chain(*columns)})).cast(pl.String))
            given, middle, surname, full = (first_filled(rows, each) for each in columns)
            keys.extend(rows["_key"].filter(has_name(given, middle, surname, full, term)))
            if len(keys) >= _MOST_NAMED:
                break
        wanted |= _is_among(tagged.name, keys[:_MOST_NAMED])
    return _owners(context, wanted)


def _is_among(table: str, keys: list[str]) -> pl.Expr:
    return (pl.col("source_table") == table) & pl.col("record_key").is_in(keys)


def _owners(context: Context, of_records: pl.Expr) -> list[str]:
    owners = published_identities(context.lake).scan().filter(of_records).select("person_id")
    return sorted(owners.collect(engine="streaming").to_series())


def _records(rows: pl.DataFrame) -> list[Record]:
    def record(row: dict[str, Any]) -> Record:
        table, key, confidence, reason = (
            row.pop(name, None) for name in ("source_table", "record_key", "confidence", "reason")
        )
        return Record(table, key, {tag: value for tag, value in row.items() if value}, confidence, reason)

    return list(map(record, rows.drop("person_id").to_dicts()))
