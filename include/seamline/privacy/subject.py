"""The subject of a request: what identifies some people, and how each identifier may be used to recognise them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from seamline.config.tags import CHANNELS
from seamline.consent.tables import refusing
from seamline.identifiers.key import case_sensitive
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.erased import Entry, alone, could_be, key_entries, name_entries, opted_out, with_entries
from seamline.privacy.filter.roles import PERSON
from seamline.privacy.index import Fact, Identifier, IdentifierIndex, Record
from seamline.privacy.requests import CONTACTS, Match, junk_among, misreadings
from seamline.stitch.ids.merged import current_ids, successors

_LARGEST_HOUSEHOLD = 8
"""A contact that more people have is a shop's or an office's, where a given name tells nobody apart."""


@dataclass
class Subject:
    """The people whom some requests mean."""

    records: dict[Record, str] = field(default_factory=dict)
    """Their records, each with its person."""
    ids: set[str] = field(default_factory=set)
    """Their person ids, and those that were merged into them."""
    names: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Each person's given names."""
    identifiers: defaultdict[Identifier, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Their identifiers, each with the people who have had it; none, if only a request has."""
    keys: defaultdict[Identifier, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    """How their records spell the foreign keys among those."""
    by_case: set[Identifier] = field(default_factory=set)
    """The keys of which another spelling is another key."""
    others: defaultdict[Identifier, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    """Other people's records that have those identifiers too."""

    def names_with(self, identifier: Identifier) -> set[str]:
        return {name for person in self.identifiers[identifier] for name in self.names[person]}


def gather(index: IdentifierIndex, matches: Sequence[Match]) -> Subject:
    people = {person for match in matches for person in match.people}
    records = index.records_of(people)
    subject = Subject(ids=set(records.values()))
    records |= {(table, key): each for each in people - subject.ids for table, _, key in [each.partition(":")]}
    lake = index.context.lake
    merged = current_ids(lake, successors(lake).collect()["old_id"].to_list())
    subject.ids |= {old for old, current in merged.items() if current in subject.ids}
    for match in matches:
        for contact in match.contacts:
            subject.identifiers[contact].update(match.people)
    _add(subject, index, records)
    while records := dict(_unstitched_records(subject)):
        _add(subject, index, records)
    return subject


def _add(subject: Subject, index: IdentifierIndex, records: dict[Record, str]) -> None:
    subject.records |= records
    facts = index.facts_of(records)
    for fact in facts:
        if fact.is_firm:
            subject.names[records[fact.record]] |= fact.names
    ids = [fact for fact in facts if not fact.kind.startswith("record ")]
    junk = junk_among({fact.identifier for fact in ids}, index.context.project)
    for fact in ids:
        if fact.identifier not in junk:
            subject.identifiers[fact.identifier].add(records[fact.record])
            if fact.kind not in CONTACTS:
                subject.keys[fact.identifier].append(fact)
    for phone, forms in misreadings(subject.identifiers, index.context.project).items():
        for form in forms:
            subject.identifiers[form] |= subject.identifiers[phone]
    holders = index.holders_of(subject.identifiers)
    keys = [(f"{fact.kind} {fact.value}", fact.written, fact.table) for fact in holders if fact.kind not in CONTACTS]
    by_case = set(
        case_sensitive(pl.DataFrame(keys, dict.fromkeys(("key", "spelling", "source"), pl.String), orient="row"))
    )
    subject.by_case = {identifier for identifier in subject.keys if " ".join(identifier) in by_case}
    subject.others.clear()
    for fact in holders:
        spellings = (own.written for own in subject.keys.get(fact.identifier, ()))
        if fact.record not in subject.records and (fact.identifier not in subject.by_case or fact.written in spellings):
            subject.others[fact.identifier].append(fact)


def _unstitched_records(subject: Subject) -> Iterator[tuple[Record, str]]:
    """Their records that have no person id, such as a closed account in history: those that can be nobody else's."""
    for identifier, facts in subject.others.items():
        if not (people := subject.identifiers[identifier]):
            continue
        names, rivals = subject.names_with(identifier), {name for fact in facts if fact.person for name in fact.names}
        for fact in facts:
            is_plain = fact.name in names - rivals - {""} or (not rivals and could_be(fact.names, names))
            if not fact.person and is_plain:
                yield fact.record, min(people)


def suppression_of(subject: Subject, index: IdentifierIndex) -> Suppression:
    """The hashes that recognise these people, and nobody else."""
    entries = [(f"record {table}", key) for table, key in subject.records]
    # Ids that were taken over from another system may go by case.
    entries += key_entries(PERSON, subject.ids, by_case=True)
    for identifier in subject.identifiers:
        entries += _entries(subject, identifier, index)
    entries += _opted_out_contacts(subject, index)
    return with_entries(Suppression(index.context.lake.secret), entries)


def _entries(subject: Subject, identifier: Identifier, index: IdentifierIndex) -> list[Entry]:
    (kind, value), others, names = identifier, subject.others.get(identifier, []), subject.names_with(identifier)
    if kind not in CONTACTS:
        own, by_case = subject.keys[identifier], identifier in subject.by_case
        spellings = {fact.written for fact in own} - {fact.written for fact in others}
        if others and not by_case:
            return []
        tables = [table for table, of_kind in index.case_sensitive_tables if of_kind == kind]
        return key_entries(kind, spellings, tables, by_case=by_case)
    if not others:
        return [identifier, (alone(kind), value), *name_entries(kind, value, names)]
    if len({fact.holder for fact in others}) > _LARGEST_HOUSEHOLD:
        return []
    telling = {name for name in names.difference(*(fact.names for fact in others)) if len(name) > 1}
    return [identifier, *name_entries(kind, value, telling, exactly=True)]


def _opted_out_contacts(subject: Subject, index: IdentifierIndex) -> Iterator[Entry]:
    """The addresses that they share and have opted out, which must stay opted out when they go."""
    if shared := [identifier for identifier in subject.others if identifier[0] in CONTACTS]:
        for channel, theirs in refusing(index.context, subject.ids).items():
            closed = (each for each in shared if each[0] == CHANNELS[channel] and subject.identifiers[each] & theirs)
            yield from ((opted_out(kind), value) for kind, value in closed)
