"""Answers a person's request to see what the lake holds of them, and shows them nobody else."""

import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import polars as pl
import pyarrow as pa

from seamline.lake import Part
from seamline.lake.history import Kind
from seamline.privacy.dossier import Dossier
from seamline.privacy.erase.preview import preview
from seamline.privacy.filter import values
from seamline.privacy.holdings import Holding, holdings
from seamline.privacy.matching import Match
from seamline.privacy.register import Register

WITHHELD = "[withheld]"
Row = dict[str, Any]


def access_report(register: Register, match: Match) -> dict[str, Any]:
    """Their rows in every table, the earlier versions of those, their rejected rows, and who was sent them."""
    found = preview(register, [match])
    veil = _Veil(register, found.dossier)
    report: dict[str, Any] = {"person_id": next(iter(found.dossier.ids.intersection(match.people)), None)}
    sections: dict[str, dict[str, list[Row]]] = {"tables": {}, "earlier_versions": {}, "rejected_rows": {}}

    def theirs(table: Holding, parts: list[Part], kind: Kind = "rows") -> list[Row]:
        pairs = zip(table.read(parts), table.sift(found.suppression, parts, kind), strict=True)
        return _rows(batch.filter(sifted.is_theirs) for batch, sifted in pairs)

    for table in (each for each in holdings(register.context) if each.name in found.receipt.tables):
        current = theirs(table, table.table.parts)
        places = {(row.get("_delivery"), row.get("_row")) for row in current}
        history = theirs(table, table.history("rows")) + theirs(table, table.history("deletes"), "deletes")
        earlier = [row for row in history if (row["_delivery"], row["_row"]) not in places]
        rejects = theirs(table, table.history("rejects"), "rejects")
        for section, rows in zip(sections.values(), (current, earlier, rejects), strict=True):
            if rows:
                section[table.name] = [veil.over_row(table, row) for row in rows]
    sent = [asdict(each) for each in found.receipt.recipients if each.is_certain]
    return (
        report
        | sections
        | {"sent_to": [{key: each[key] for key in ("destination", "export", "days")} for each in sent]}
    )


def _rows(batches: Iterable[pa.RecordBatch]) -> list[Row]:
    return [row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy")]


class _Veil:
    """Hides other people in their rows: a gift's recipient, or the members that a query lists for a household."""

    def __init__(self, register: Register, dossier: Dossier) -> None:
        self._own_emails = {value for kind, value in dossier.identifiers if kind == "email"}
        housemates = {fact.person for facts in dossier.others.values() for fact in facts if fact.person}
        housemates = (housemates | _household_of(register, dossier.ids)) - dossier.ids
        facts = register.facts_of(register.records_of(housemates))
        names = {fact.name for fact in facts} - {name for own in dossier.names.values() for name in own}
        phones = {fact.value for fact in facts if fact.kind == "phone" and fact.identifier not in dossier.identifiers}
        words = [rf"\b{re.escape(word)}\b" for word in (*names, *housemates) if len(word) > 1]
        words += [r"\W*".join(phone) for phone in phones]
        self._housemates = re.compile("|".join(words) or "(?!)", re.IGNORECASE)

    def over_row(self, table: Holding, row: Row) -> Row:
        """What a record's own columns say, it says of them."""
        tagged = (each.tags for each in table.context.project.tagged_tables if each.name == table.name)
        own = {name for tags in tagged for name in tags} if table.roles.is_stitched else set()
        shown = {name: value for name, value in row.items() if not name.startswith("_") or name in ("_day", "_file")}
        veiled = {name: value if name in own else self._over(value) for name, value in shown.items()}
        return veiled | {name: WITHHELD for name in table.roles.references if shown.get(name) is not None}

    def _over(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._over(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._over(item) for item in value]
        if not isinstance(value, str):
            return value
        found = values.emails_in(pl.Series([value])).rows(named=True) if re.search("@|%40", value) else []
        others = {each["text"] for each in found if each["value"] not in self._own_emails}
        parts = re.split(f"({values.EMAIL})", value)
        parts[::2] = (self._housemates.sub(WITHHELD, text) for text in parts[::2])
        return "".join(WITHHELD if part in others else part for part in parts)


def _household_of(register: Register, people: set[str]) -> set[str]:
    households = register.context.lake.table("households")
    if not households.exists:
        return set()
    own = households.scan().filter(pl.col("person_id").is_in(list(people))).select("household_id")
    return set(households.scan().join(own, on="household_id", how="semi").collect()["person_id"])
