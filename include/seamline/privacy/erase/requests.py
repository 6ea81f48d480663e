"""Reads the requests that wait in the project's feed of them. One that has been carried out is no longer there."""

from dataclasses import dataclass

import polars as pl

from seamline.context import Context
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.matching import Request


@dataclass(frozen=True)
class Waiting:
    key: str
    place: str
    """Its file and row, by which a message can name it."""
    request: Request


def waiting_requests(context: Context) -> list[Waiting]:
    settings = context.project.privacy.requests
    if not settings or not (table := context.lake.table(settings.feed)).rows:
        return []

    def cell(column: str | None) -> pl.Expr:
        text = as_text(column, table.schema).str.strip_chars() if column else pl.lit(None, pl.String)
        return pl.when(text != "").then(text)

    marks = (cell(name).str.to_lowercase().is_in([each.lower() for each in own]) for name, own in settings.only.items())
    rows = table.scan().filter(pl.lit(True), *marks)
    found = rows.select(
        record_key(context.project.feeds[settings.feed].key, table.schema),
        place=pl.format("row {} of {}", "_row", "_file"),
        email=cell(settings.email),
        phone=cell(settings.phone),
        person=cell(settings.person_id),
    )
    return [
        Waiting(key, place, Request(email, phone, (person,) if person else ()))
        for key, place, email, phone, person in found.collect().iter_rows()
    ]
