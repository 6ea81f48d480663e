"""Gathers a subject's values as their records spell them, and finds which of them other people have too."""

import hashlib
import re
from collections.abc import Iterator

import polars as pl
from anyascii import anyascii

from seamline.identifiers.phone import canonical_phone, national_number
from seamline.privacy.filter import Roles
from seamline.privacy.filter.names import name_columns, names_of
from seamline.privacy.index import IdentifierIndex
from seamline.privacy.requests import CONTACTS, junk_among
from seamline.privacy.subject import Subject
from seamline.privacy.values import KEY, LISTED, NAME, SHARED, STREET, Value, Values, with_name_and_street

_SHORTEST = 6
"""Shorter texts turn up by chance."""
_WORD = r"[^\W\d_]+(?:['-][^\W\d_]+)*"


def written_values(index: IdentifierIndex, subject: Subject) -> Values:
    numbers = {person: str(number) for number, person in enumerate(set(subject.records.values()))}
    found = {
        *_without_others_phones(index, subject, set(_identifiers(index, subject))),
        *(Value("", KEY, each) for each in subject.ids),
    }
    for roles, rows in index.rows_of(subject.records):
        # A malformed line may have anything in any column.
        rows = rows.filter("_is_split") if "_is_split" in rows.columns else rows
        people = [numbers[subject.records[roles.table, key]] for key in rows["_key"]]
        found.update(Value(people[row], NAME, name) for row, name in _names(roles, rows))
        for column in (name for name in roles.streets if name in rows.columns):
            streets = zip(people, rows[column].fill_null(""), strict=True)
            found.update(Value(person, STREET, text) for person, text in streets if re.search(r"\d.*\s|\s.*\d", text))
    found = {each for each in found if len(each.written) >= _SHORTEST}
    found |= {each._replace(written=anyascii(each.written)) for each in found}
    return _with_sharing(index, subject, found)


def _identifiers(index: IdentifierIndex, subject: Subject) -> Iterator[Value]:
    project = index.context.project
    written = {(*contact, contact[1]) for contact in subject.identifiers if contact[0] in CONTACTS}
    written |= {(fact.kind, fact.value, fact.written) for fact in subject.facts}
    identifiers = {(kind, value) for kind, value, _ in written if not kind.startswith("record ")}
    junk = junk_among(identifiers, project)
    placeholders = junk_among(junk, project, with_listed=False)
    phones = [value for kind, value in identifiers if kind == "phone"]
    national = dict(zip(phones, national_number(pl.Series(phones, dtype=pl.String)), strict=True))
    # A record's key is often a foreign key too, which another record may have.
    shared_keys = {value for (kind, value), others in subject.others.items() if others and kind not in CONTACTS}
    for kind, value, text in (each for each in written if each[:2] not in placeholders):
        is_shared = subject.others.get((kind, value)) if kind in CONTACTS else value.lower() in shared_keys
        shared = LISTED if (kind, value) in junk else SHARED if is_shared else ""
        if kind not in CONTACTS:
            yield Value("", KEY, text, shared)
            continue
        yield from (Value("", kind, each, shared) for each in (text, value, national.get(value) or value))
        if kind == "email":
            yield Value("", "hashed email", hashlib.sha256(text.strip().lower().encode()).hexdigest(), shared)


def _without_others_phones(index: IdentifierIndex, subject: Subject, values: set[Value]) -> set[Value]:
    """Without its calling code, a London number can be the very number of a customer in Maine."""
    written = pl.Series([each.written for each in values if each.kind == "phone"], dtype=pl.String)
    at_home = dict(zip(written, canonical_phone(written, index.context.project.country), strict=True))
    own = {value for _, value in (*subject.identifiers, *(fact.identifier for fact in subject.facts))}
    holders = index.holders_of(("phone", number) for number in set(at_home.values()) - own if number)
    others = {fact.value for fact in holders if fact.record not in subject.records}
    return {each for each in values if each.kind != "phone" or at_home[each.written] not in others}


def _names(roles: Roles, rows: pl.DataFrame) -> Iterator[tuple[int, str]]:
    """Each row's name as a text may give it: whole, or as given name and surname in either order."""
    given, full, surnames = name_columns(roles, rows.columns)
    texts = pl.concat_str(
        pl.lit(""), *given[:1], *(surnames[:1] if given else full[:2]), separator=" ", ignore_nulls=True
    )
    written = rows.with_columns(_name=texts)["_name"]
    for row, (text, (_, first_word, whole)) in enumerate(zip(written, names_of(rows, roles).iter_rows(), strict=True)):
        words = re.findall(_WORD, text)
        starts = (
            at for at, word in enumerate(words) if re.sub(r"\W", "", anyascii(word).lower()).startswith(first_word)
        )
        if whole and len(first_word) > 1 and (at := next(starts, None)) is not None and len(words) > 1:
            first, last = words[at], words[-1] if at < len(words) - 1 else " ".join(words[:-1])
            yield from ((row, name) for name in (" ".join(words), f"{first} {last}", f"{last} {first}"))


def _with_sharing(index: IdentifierIndex, subject: Subject, values: set[Value]) -> Values:
    """Mark the names and streets that other records have. Where one has both, the two together prove nothing."""
    details = Values.of(each for each in values if each.kind in (NAME, STREET))
    shared, confusable = set[tuple[str, str]](), set[str]()
    for roles, rows in index.all_rows() if details else ():
        own = pl.Series([key for table, key in subject.records if table == roles.table], dtype=pl.String).implode()
        columns = {*roles.given_names, *roles.full_names, *roles.surnames, *roles.streets} & set(rows.columns)
        for batch in rows.filter(~pl.col("_key").is_in(own)).select(columns).rechunk().to_arrow().to_batches():
            hits = details.in_rows(batch, roles)
            shared.update(hits.select("person", "kind").iter_rows())
            confusable.update(hits.filter(with_name_and_street())["person"])
    marked = (each._replace(shared=SHARED) if (each.person, each.kind) in shared else each for each in values)
    return Values.of(each._replace(person="") if each.person in confusable else each for each in marked)
