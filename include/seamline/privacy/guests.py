"""Tells whose the rows are that have a subject's email or phone and no customer's key, such as guests' orders.

Only their names can tell. Rows under another name may be a second person's, and wait for a decision.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from seamline.identifiers.key import folded
from seamline.lake.erasures import Suppression
from seamline.lake.history import cells_of
from seamline.lake.record_key import as_text
from seamline.privacy.filter import ErasureFilter
from seamline.privacy.filter.erased import alone, could_be, named_in
from seamline.privacy.filter.roles import PERSON
from seamline.privacy.index import Fact, Identifier, IdentifierIndex
from seamline.privacy.lineage import FeedMeaning, meanings
from seamline.privacy.subject import Subject
from seamline.privacy.tables import LakeTable, lake_tables


class Guest(NamedTuple):
    """A feed's rows that have one contact under one given name, or under none."""

    table: str
    kind: str
    value: str
    name: str
    first_word: str

    @property
    def names(self) -> set[str]:
        return {self.name, self.first_word}

    @property
    def entry(self) -> tuple[str, str]:
        """What makes these rows an erased person's."""
        return named_in(self.kind, self.table), f"{self.value}={self.name}"


def guests_with(index: IdentifierIndex, suppression: Suppression) -> set[Guest]:
    """The guests that have any contact in the suppression list."""
    project, found = index.context.project, list[tuple[Guest, set[Identifier]]]()
    requests = project.privacy.requests and project.privacy.requests.feed
    for table in lake_tables(index.context):
        is_behind_records = bool(meanings(project).get(table.name, FeedMeaning()).profiles)
        is_about_records = table.roles.is_stitched or table.roles.device or is_behind_records
        if table.has_history and table.name != requests and not is_about_records:
            found += _sightings(table, suppression)
    keys = {key for _, own in found for key in own}
    customers = {fact.identifier for fact in index.holders_of(keys)} | {key for key in keys if key[0] == PERSON}
    return {guest for guest, own in found if customers.isdisjoint(own)}


def _sightings(feed: LakeTable, suppression: Suppression) -> Iterator[tuple[Guest, set[Identifier]]]:
    """Each row's guest, with the keys that may make it a customer's."""
    erased = ErasureFilter(suppression, feed.roles)
    for batch in _rows_and_rejects(feed):
        if (seen := erased.sightings(batch)).is_empty():
            continue
        rows = batch.take(seen["row"].to_numpy())
        owners = {name: kind for name, kind in feed.roles.owners.items() if name in rows.schema.names}
        keys = pl.DataFrame(rows).with_columns(folded(as_text(name, rows.schema)) for name in owners).to_dicts()
        for (_, *guest), row, is_owned in zip(seen.iter_rows(), keys, erased.has_owner(rows), strict=True):
            yield (
                Guest(feed.name, *guest),
                {(kind, row[name]) for name, kind in owners.items() if is_owned and row[name]},
            )


def _rows_and_rejects(feed: LakeTable) -> Iterator[pa.RecordBatch]:
    yield from feed.versions()
    for batch in feed.read(feed.history("rejects"), ["column", "text"]):
        yield cells_of(pl.DataFrame(batch).drop_nulls()["text"])


def add_guests(subject: Subject, guests: set[Guest], erased_before: Suppression) -> None:
    """Note in the subject which guests are they, which are other people, and which need a decision."""
    by_contact = defaultdict(list)
    for guest in sorted(guests):
        by_contact[guest.kind, guest.value].append(guest)
    for (kind, value), own in by_contact.items():
        contact = pl.Series([value])
        # Or a request that is made twice would go on to erase the guest who was spared.
        was_shared = erased_before.holds(kind, contact).all() and not erased_before.holds(alone(kind), contact).all()
        _add(subject, (kind, value), own, was_shared=bool(was_shared))


def _add(subject: Subject, contact: Identifier, guests: list[Guest], *, was_shared: bool) -> None:
    answers = {guest: subject.answer_to(guest.entry) for guest in guests}
    housemates = {name for fact in subject.others.get(contact, ()) for name in fact.names} - {""}
    is_shared, named = was_shared or bool(subject.others.get(contact)), [guest for guest in guests if guest.name]
    names = subject.names_with(contact) - {""}
    learnt = [guest for guest in named if answers[guest] == "theirs"]
    if not (names or is_shared or any(answers.values())) and all(_are_alike(a, b) for a in named for b in named):
        learnt = named
    if learnt:
        subject.identifiers[contact].add(holder := " ".join(contact))
        subject.names[holder].update(*(guest.names for guest in learnt))
        names |= subject.names[holder]

    def fits(guest: Guest, some: set[str]) -> bool:
        return bool(some) and could_be(guest.names, some)

    rivals = housemates.union(*(guest.names for guest in named if not fits(guest, names)))
    is_shared |= bool(rivals) or "not theirs" in answers.values()
    for guest in guests:
        is_plain = guest.name in names - rivals or (fits(guest, names) and not fits(guest, rivals))
        if answers[guest] == "theirs" or (not answers[guest] and (is_plain if guest.name else not is_shared)):
            subject.entries.append(guest.entry)
            continue
        fact = Fact(guest.table, guest.name, *contact, guest.value, guest.name, guest.first_word, "", True, False, None)
        subject.others[contact].append(fact)
        if not guest.name or fits(guest, names) or not fits(guest, housemates):
            reason = f"rows have the {guest.kind}, and " + _doubt(guest, fits(guest, names), bool(names))
            request = subject.request_of(*subject.identifiers[contact], " ".join(contact))
            subject.ask(guest.table, reason, [guest.entry, contact], request, is_record=False)


def _are_alike(one: Guest, other: Guest) -> bool:
    return could_be(one.names, other.names) or could_be(other.names, one.names)


def _doubt(guest: Guest, is_like_theirs: bool, is_their_name_known: bool) -> str:
    if not guest.name:
        return "no name in a column like `name` or `first_name`, to tell which of those who share it they belong to"
    if is_like_theirs:
        return "a name that also fits another person who has it"
    return (
        "another name than theirs" if is_their_name_known else "one of the several names that have been given with it"
    )
