"""Answers a person's request to see what the lake holds of them, and shows them nobody else."""

import re
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date
from typing import Any

import polars as pl
import pyarrow as pa
from anyascii import anyascii

from seamline.config.consent import STATEMENT_COLUMNS, STATEMENTS
from seamline.consent.schema import SEVERAL
from seamline.identifiers.email import EMAIL_IN_TEXT
from seamline.identifiers.finding import emails_in, phones_in
from seamline.identifiers.phone import national_number
from seamline.lake import Part
from seamline.lake.history import Kind
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.preview import Preview
from seamline.privacy.requests import Match
from seamline.privacy.subject import Subject
from seamline.privacy.tables import LakeTable, lake_table, lake_tables
from seamline.privacy.values import FILE_COLUMNS, Values

WITHHELD = "[withheld]"
_SHOWN_OF_A_REJECT = ("day", "file", "row", "column", "reason", "text")
Row = dict[str, Any]


def access_report(index: IdentifierIndex, match: Match, found: Preview) -> dict[str, Any]:
    """Their rows in every table, the earlier versions of those, their rejected rows, and who was sent them.

    Rows that may be a second person's are left out, and only counted as `undecided`.
    """
    redactor = _Redactor(index, found.subject, found.values)
    report: dict[str, Any] = {"person_id": next(iter(found.subject.ids.intersection(match.people)), None)}
    sections: dict[str, dict[str, list[Row]]] = {"tables": {}, "earlier_versions": {}, "rejected_rows": {}}

    rejected: set[tuple[date, str, int]] = set()

    def theirs(table: LakeTable, parts: list[Part], kind: Kind = "rows") -> list[Row]:
        pairs = zip(table.read(parts), table.filtered(found.suppression, parts, kind), strict=True)
        return _rows(batch.filter(filtered.is_theirs) for batch, filtered in pairs)

    for table in (each for each in lake_tables(index.context) if each.name in found.receipt.tables):
        current = theirs(table, table.table.parts)
        places = {(row.get("_delivery"), row.get("_row")) for row in current}
        history = theirs(table, table.history("rows")) + theirs(table, table.history("deletes"), "deletes")
        earlier = [row for row in history if (row["_delivery"], row["_row"]) not in places]
        rejects = theirs(table, table.history("rejects"), "rejects")
        rejects = [{name: row[name] for name in _SHOWN_OF_A_REJECT} for row in rejects]
        rejected.update((row["day"], row["file"], row["row"]) for row in rejects)
        for section, rows in zip(sections.values(), (current, earlier, rejects), strict=True):
            if rows:
                section[table.name] = [redactor.row(table, row) for row in rows]
    sections["tables"].pop(STATEMENTS, None)
    if statements := _statements(index, found.subject, rejected):
        sections["tables"][STATEMENTS] = [
            redactor.row(lake_table(index.context, STATEMENTS), row) for row in statements
        ]
    sent = [asdict(each) for each in found.receipt.recipients if each.is_certain]
    if found.receipt.unanswered:
        report["undecided"] = len(found.receipt.unanswered)
    return (
        report
        | sections
        | {"sent_to": [{key: each[key] for key in ("destination", "export", "days")} for each in sent]}
    )


def _statements(index: IdentifierIndex, subject: Subject, rejected: set[tuple[date, str, int]]) -> list[Row]:
    """The consent statements that they made, the oldest first. `rejected` has the places of their rejected rows.

    A no also counts for whoever shares an address with its row, or was once joined to its record. It is not theirs.
    """
    project, table = index.context.project, index.context.lake.table(STATEMENTS)
    if STATEMENTS not in project.consent_tables or not table.rows:
        return []
    keys, ids = [key for _, key in subject.records], pl.col("person_ids")
    is_near = ids.list.eval(pl.element().is_in(list(subject.ids))).list.any() | pl.col("record_key").is_in(keys)
    rows = table.scan().filter(pl.col("_counts"), is_near | pl.col("_is_rejected")).collect()
    phones = {value for kind, value in subject.identifiers if kind == "phone"}
    found = []
    for row in rows.sort("said_at", "day", maintain_order=True).iter_rows(named=True):
        people = set(row["person_ids"])
        if row["_is_rejected"]:
            is_theirs = (row["day"], row["file"], row["row"]) in rejected
        elif row["_series"] in index.tables:
            is_theirs = (row["_series"], row["record_key"]) in subject.records or set() < people <= subject.ids
        else:
            is_theirs = bool(people & subject.ids)
        if is_theirs and row["phone"] and people - subject.ids:  # A row of a list may have a housemate's number.
            numbers = pl.Series(row["phone"].split(SEVERAL))
            read = phones_in(numbers, project.country, pl.Series([row["_country"]] * len(numbers), dtype=pl.String))
            own = {text for text, value in read.select("text", "value").iter_rows() if value in phones}
            row["phone"] = SEVERAL.join(each if each in own else WITHHELD for each in numbers)
        shown = {name: row[name] for name in STATEMENT_COLUMNS if name != "person_ids"}
        if is_theirs and shown not in found:
            found.append(shown)
    return found


def _rows(batches: Iterable[pa.RecordBatch]) -> list[Row]:
    return [row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy")]


class _Redactor:
    """Hides other people in their rows: a gift's recipient, or the members that a query lists for a household."""

    def __init__(self, index: IdentifierIndex, subject: Subject, values: Values) -> None:
        self._values = values
        self._own_emails = {value for kind, value in subject.identifiers if kind == "email"}
        housemates = {fact.person for facts in subject.others.values() for fact in facts if fact.person}
        housemates = (housemates | _household_of(index, subject.ids)) - subject.ids
        facts = index.facts_of(index.records_of(housemates).keys() - subject.records.keys())
        facts += (fact for own in subject.others.values() for fact in own if not fact.person)
        names = {name for fact in facts for name in fact.names}.difference(*subject.names.values())
        self._names = {name for name in names if len(name) > 1}
        phones = {fact.value for fact in facts if fact.kind == "phone" and fact.identifier not in subject.identifiers}
        patterns = [rf"\b{re.escape(person)}\b" for person in housemates]
        patterns += [r"\W*".join(number) for number in national_number(pl.Series(list(phones), dtype=pl.String))]
        self._ids_and_phones = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def row(self, table: LakeTable, row: Row) -> Row:
        """The row as they may see it. A record's tagged columns are about them, so those are shown whole."""
        tagged = (each.tags for each in table.context.project.tagged_tables if each.name == table.name)
        own = {name for tags in tagged for name in tags} if table.roles.is_stitched else set()
        shown = {name: value for name, value in row.items() if not name.startswith("_") or name in ("_day", "_file")}
        redacted = {name: value if name in own else self._value(value, name) for name, value in shown.items()}
        return redacted | {name: WITHHELD for name in table.roles.references if shown.get(name) is not None}

    def _value(self, value: Any, column: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if not isinstance(value, str):
            return value
        found = emails_in(pl.Series([value])).rows(named=True) if re.search("@|%40", value) else []
        others = {each["text"] for each in found if each["value"] not in self._own_emails}
        if column in FILE_COLUMNS and others:  # In `notes_ann@mail.example.csv`, the email seems to be a longer one.
            hits = self._values.in_texts(list(others)).filter(kind="email")
            others -= {text for text in hits["cell"] if len(re.findall("@|%40", text)) == 1}
        parts = re.split(f"({EMAIL_IN_TEXT})", value)
        parts[::2] = map(self._without_housemates, parts[::2])
        return "".join(WITHHELD if part in others else part for part in parts)

    def _without_housemates(self, text: str) -> str:
        text = self._ids_and_phones.sub(WITHHELD, text)
        return re.sub(r"\w+", lambda word: WITHHELD if anyascii(word[0]).lower() in self._names else word[0], text)


def _household_of(index: IdentifierIndex, people: set[str]) -> set[str]:
    households = index.context.lake.table("households")
    if not households.exists:
        return set()
    own = households.scan().filter(pl.col("person_id").is_in(list(people))).select("household_id")
    return set(households.scan().join(own, on="household_id", how="semi").collect()["person_id"])
