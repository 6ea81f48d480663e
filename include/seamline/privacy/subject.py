"""The subject of a request: what identifies some people, and how each identifier may be used to recognise them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from seamline.config.tags import CHANNELS
from seamline.consent.tables import refusing
from seamline.identifiers.key import case_sensitive
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.erased import Entry, alone, could_be, key_entries, name_entries, opted_out, with_entries
from seamline.privacy.filter.roles import PERSON, SHARED_PERSON
from seamline.privacy.index import Fact, Identifier, IdentifierIndex, Record
from seamline.privacy.receipts import Answer, Question
from seamline.privacy.requests import CONTACTS, Match, junk_among, misreadings
from seamline.stitch.ids.merged import current_ids, successors

_QUESTION_DIGITS = 8
_LARGEST_HOUSEHOLD = 8
"""A contact that more people have is a shop's or an office's, where a given name tells nobody apart."""


@dataclass
class Subject:
    """The people whom some requests mean."""

    secret: bytes = field(repr=False)
    answers: Mapping[str, Answer] = field(default_factory=dict)
    """What has been decided, by question."""
    records: dict[Record, str] = field(default_factory=dict)
    """Their records, each with its person."""
    ids: set[str] = field(default_factory=set)
    """Their person ids, and those that were merged into them."""
    shared_ids: set[str] = field(default_factory=set)
    """Those that also stand for a record which may be a second person's."""
    facts: list[Fact] = field(default_factory=list)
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
    entries: list[Entry] = field(default_factory=list)
    """Further entries for the suppression list."""
    doubtful: dict[Record, tuple[str, str]] = field(default_factory=dict)
    """The records that Stitch gave them on too little evidence, each with the person and the reason."""
    questions: list[Question] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)
    """Where each person's or contact's request is in the feed of requests."""

    def names_with(self, identifier: Identifier) -> set[str]:
        return {name for person in self.identifiers[identifier] for name in self.names[person]}

    def request_of(self, *holders: str) -> str:
        return next(filter(None, map(self.places.get, holders)), "")

    def answer_to(self, entry: Entry) -> Answer | None:
        return self.answers.get(self._question_id(entry)) if self.answers else None

    def ask(self, table: str, reason: str, entries: list[Entry], request: str, *, is_record: bool) -> None:
        """Add a question about the rows that these entries would take. The first entry tells it from others."""
        name, hashes = self._question_id(entries[0]), with_entries(Suppression(self.secret), entries).hashes.tolist()
        self.questions.append(Question(name, table, reason, hashes, is_record, request, self.answers.get(name)))

    def _question_id(self, entry: Entry) -> str:
        return f"{with_entries(Suppression(self.secret), [entry]).hashes[0]:016x}"[:_QUESTION_DIGITS]


def gather(index: IdentifierIndex, matches: Sequence[Match], answers: Mapping[str, Answer]) -> Subject:
    lake, people = index.context.lake, {person for match in matches for person in match.people}
    subject, records = Subject(lake.secret, answers), index.records_of(people)
    stitched = set(records.values())
    records |= {(table, key): each for each in people - stitched for table, _, key in [each.partition(":")]}
    for match in matches:
        subject.places |= dict.fromkeys([*match.people, *map(" ".join, match.contacts)], match.place)
        for contact in match.contacts:
            subject.identifiers[contact].update(match.people)
    for record, reason in _doubtful_records(index, matches, records):
        if subject.answer_to(_entry_of(record)) != "theirs":
            subject.doubtful[record] = records.pop(record), reason
    _add(subject, index, records)
    while records := dict(_unstitched_records(subject, index)):
        _add(subject, index, records)
    for record, (person, reason) in sorted(subject.doubtful.items()):
        if record not in subject.records:
            subject.ask(record[0], reason, [_entry_of(record)], subject.request_of(person), is_record=True)
    spared = {person for record, (person, _) in subject.doubtful.items() if record not in index.only_rejected}
    merged = current_ids(lake, successors(lake).collect()["old_id"].to_list())
    subject.ids, subject.shared_ids = (
        own | {old for old, current in merged.items() if current in own} for own in (stitched - spared, spared)
    )
    return subject


def _entry_of(record: Record) -> Entry:
    return f"record {record[0]}", record[1]


def _doubtful_records(
    index: IdentifierIndex, matches: Sequence[Match], records: Mapping[Record, str]
) -> list[tuple[Record, str]]:
    """The records that only a weak link ties to those that a request names, each with the reason."""
    weak, named = index.weak_records_of(records.values()), {record for match in matches for record in match.records}
    exact = {person for match in matches if match.is_exact for person in match.people}
    unsure = exact | {records[record] for record in weak}
    members, names = defaultdict[str, set[Record]](set), defaultdict[Record, set[str]](set)
    for record, person in records.items():
        if person in unsure:
            members[person].add(record)
    for fact in index.facts_of(named & set().union(*members.values())) if unsure else ():
        names[fact.record] |= fact.names
    found = []
    for person, own in members.items():
        asked, body = own & named, own - weak.keys()
        if person in exact:
            sure = asked
        elif asked & body or not asked:
            theirs = set().union(*(names[record] for record in asked & body))
            sure = body | {record for record in asked if could_be(names[record], theirs)}
        else:  # The request names only records that hang on the link, so it is the main body that may be another's.
            is_one = all(could_be(names[one], names[other]) for one in asked for other in asked)
            sure = asked if is_one else set()
        nearest = max((weak.get(record, 0) for record in asked), default=0)
        for record in own - sure:
            if record in index.contested:
                found.append((record, "a rejected row fits both them and another person"))
                continue
            what = "a rejected row would be" if record in index.only_rejected else "a record is"
            strength = f"a link of probability {link:.0%}" if (link := weak.get(record, nearest)) else "other records"
            found.append((record, f"{what} joined to them only by {strength}"))
    return found


def _add(subject: Subject, index: IdentifierIndex, records: dict[Record, str]) -> None:
    subject.records |= records
    facts = index.facts_of(records)
    subject.facts += facts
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
    if unsure := index.only_rejected & subject.doubtful.keys():
        holders += (fact for fact in index.facts_of(unsure) if fact.identifier in subject.identifiers)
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


def _unstitched_records(subject: Subject, index: IdentifierIndex) -> Iterator[tuple[Record, str]]:
    """Their records that have no person id, such as a closed account in history: those that can be nobody else's."""
    unsure = index.only_rejected & subject.doubtful.keys()
    for identifier, facts in subject.others.items():
        if not (people := subject.identifiers[identifier]):
            continue
        # A rejected row that Stitch would not surely join is judged as the filter would judge it.
        loose = {fact for fact in facts if not fact.person or fact.record in unsure}
        names, rivals = subject.names_with(identifier), {name for fact in set(facts) - loose for name in fact.names}
        for fact in loose:
            is_plain = fact.name in names - rivals - {""} or (not rivals and could_be(fact.names, names))
            is_plain |= fact.is_rejected and fact.kind not in CONTACTS and not rivals
            if is_plain and subject.answer_to(_entry_of(fact.record)) != "not theirs":
                yield fact.record, min(people)


def suppression_of(subject: Subject, index: IdentifierIndex, *, with_opt_outs: bool = True) -> Suppression:
    """The hashes that recognise these people, and nobody else."""
    entries = [*map(_entry_of, subject.records), *subject.entries]
    # Ids that were taken over from another system may go by case.
    entries += key_entries(PERSON, subject.ids, by_case=True) + key_entries(SHARED_PERSON, subject.shared_ids)
    for fact in subject.facts:
        if fact.kind in CONTACTS and fact.whole and fact.identifier in subject.identifiers:
            others = subject.others.get(fact.identifier, ())
            if len(others) <= _LARGEST_HOUSEHOLD and all(other.whole != fact.whole for other in others):
                entries += name_entries(fact.kind, fact.value, {fact.whole}, exactly=True)
    for identifier in subject.identifiers:
        entries += _entries(subject, identifier, index)
    entries += _opted_out_contacts(subject, index) if with_opt_outs else ()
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
        for channel, theirs in refusing(index.context, subject.ids | subject.shared_ids).items():
            closed = (each for each in shared if each[0] == CHANNELS[channel] and subject.identifiers[each] & theirs)
            yield from ((opted_out(kind), value) for kind, value in closed)
