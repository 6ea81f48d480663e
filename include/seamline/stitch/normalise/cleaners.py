"""Cleans a batch of a table's rows into packed records: one text a record, its values in the layout's order."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import polars as pl

from seamline.config.placeholders import NON_VALUES
from seamline.identifiers.address import clean_address
from seamline.identifiers.date import clean_birthdate
from seamline.identifiers.email import clean_email
from seamline.identifiers.key import clean_key, clean_separation_key
from seamline.identifiers.name import clean_gender, clean_names
from seamline.identifiers.phone import clean_phone
from seamline.identifiers.text import SEPARATOR, blanks, mark_placeholders
from seamline.identifiers.words import LETTERS_AND_DIGITS, per_distinct, simplify
from seamline.stitch.layout import ADDRESS_KINDS, PERSONAL_KINDS, RecordLayout, Slot, TaggedColumns, Tags

_NAME_TAGS = ("given-name", "middle-name", "surname", "full-name", "generational-suffix")


def normalise(rows: pl.DataFrame, tags: Tags, layout: RecordLayout, country: str) -> pl.Series:
    """Pack each row, whose tagged columns are all text."""
    values: dict[Slot, list[pl.Series]] = defaultdict(list)
    for slot, cleaned in _clean(rows.fill_null(""), TaggedColumns(tags), country):
        values[slot].append(cleaned)
    in_order = [values[slot].pop(0) if values[slot] else blanks(len(rows)) for slot in layout.slots]
    frame = pl.DataFrame({str(position): column for position, column in enumerate(in_order)})
    return frame.select(pl.concat_str(pl.all(), separator=SEPARATOR)).to_series()


def source_columns(tags: Tags, layout: RecordLayout) -> list[list[str]]:
    """For each slot, the table's columns that fill it."""
    columns = TaggedColumns(tags)
    sources: dict[Slot, list[list[str]]] = defaultdict(list)
    for kind in PERSONAL_KINDS:
        sources[Slot(kind)].append(columns.of(kind, "full-name") if kind in _NAME_TAGS else columns.of(kind))
    for kind in ("email", "phone"):
        sources[Slot(kind)] = [[column] for column in columns.of(kind)]
    for kind in ADDRESS_KINDS:
        sources[Slot(kind)] = [[group[kind]] if kind in group else [] for group in columns.addresses()]
    for slot, names in columns.named().items():
        sources[slot] = [[column] for column in names]
    return [sources[slot].pop(0) if sources[slot] else [] for slot in layout.slots]


def _clean(rows: pl.DataFrame, columns: TaggedColumns, country: str) -> Iterator[tuple[Slot, pl.Series]]:
    def first_filled(names: list[str]) -> pl.Series:
        if len(names) < 2:
            return rows[names[0]] if names else blanks(len(rows))
        return rows.select(pl.coalesce(*(pl.col(name).replace("", None) for name in names), pl.lit(""))).to_series()

    def personal(tag: str, clean: Callable[[pl.Series], pl.Series]) -> tuple[Slot, pl.Series]:
        return Slot(tag), per_distinct(first_filled(columns.of(tag)), clean)

    names = clean_names(*(first_filled(columns.of(tag)) for tag in _NAME_TAGS))
    yield from zip(map(Slot, PERSONAL_KINDS), names, strict=False)
    yield personal("gender", clean_gender)
    yield personal("birthdate", lambda dates: clean_birthdate(dates, country))
    yield from ((Slot("email"), clean_email(rows[column])) for column in columns.of("email"))
    yield from ((Slot("phone"), clean_phone(rows[column], country)) for column in columns.of("phone"))
    for group in columns.addresses():
        parts = [rows[group[kind]] if kind in group else blanks(len(rows)) for kind in ADDRESS_KINDS[:-1]]
        yield from zip(map(Slot, ADDRESS_KINDS), clean_address(*parts), strict=False)
    for slot, sources in columns.named().items():
        if slot.kind in ("fk", "bk"):
            yield from ((slot, clean_key(rows[column])) for column in sources)
        else:
            yield slot, (clean_separation_key if slot.kind == "sk" else clean_attribute)(first_filled(sources))


def clean_attribute(values: pl.Series) -> pl.Series:
    text = simplify(values, LETTERS_AND_DIGITS)
    return mark_placeholders(text, text.is_in(NON_VALUES) | text.str.contains(r"^(?:0{4,}|9{6,})$"))
