"""Requests for erasure or access, and whom each means. One that could mean several people means nobody."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from seamline.config.project import Project
from seamline.context import Context
from seamline.identifiers.email import clean_email
from seamline.identifiers.finding import emails_in, phones_in
from seamline.identifiers.key import clean_key
from seamline.identifiers.phone import can_exist, clean_phone, without_country
from seamline.identifiers.text import PLACEHOLDER
from seamline.lake.erasures import Suppression
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.filter import ErasureFilter, Roles
from seamline.privacy.filter.erased import alone, could_be, has_key
from seamline.privacy.filter.roles import PERSON, SHARED_PERSON
from seamline.privacy.index import Fact, Identifier, IdentifierIndex, Record
from seamline.stitch.ids.merged import current_ids

CONTACTS = ("email", "phone")


@dataclass(frozen=True)
class Request:
    email: str | None = None
    phone: str | None = None
    ids: tuple[str, ...] = ()
    """Person ids or, for records that have none, TABLE:KEY."""


@dataclass
class Match:
    people: list[str] = field(default_factory=list)
    """Whom it means or, if there is a doubt, whom it may mean."""
    contacts: list[Identifier] = field(default_factory=list)
    """The email and the phone that the request gave."""
    doubt: str = ""
    """Why it cannot be carried out. It holds no customer's value."""
    is_done: bool = False
    """Whether it names only what was erased before."""
    records: set[Record] = field(default_factory=set)
    """The records that it names, or that have its contacts."""
    is_exact: bool = False
    """Whether it means only those records, and not all that are surely the same person's."""
    place: str = ""
    """Its file and row, if it came in the feed of requests."""


@dataclass(frozen=True)
class WaitingRequest:
    """A row of the project's feed of requests. One that has been carried out is no longer there."""

    key: str
    place: str
    """Its file and row, by which a message can name it."""
    request: Request
    file_and_row: str
    """As FILE:ROW, which stands for the key on the command line."""

    @property
    def name(self) -> str:
        """What a message gives for `--request`: the key, unless that may be a customer's value."""
        values = (self.request.email, self.request.phone, *self.request.ids)
        is_personal = "@" in self.key or any(each in self.key for each in values if each)
        return self.file_and_row if is_personal else self.key


def waiting_requests(context: Context) -> list[WaitingRequest]:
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
        file_and_row=pl.format("{}:{}", "_file", "_row"),
        email=cell(settings.email),
        phone=cell(settings.phone),
        person=cell(settings.person_id),
    )
    return [
        WaitingRequest(key, place, Request(email, phone, (person,) if person else ()), file_and_row)
        for key, place, file_and_row, email, phone, person in found.collect().iter_rows()
    ]


def match_requests(index: IdentifierIndex, erased: Suppression, requests: Sequence[Request]) -> list[Match]:
    matcher = _Matcher(index, erased, requests)
    return [matcher.match(request) for request in requests]


def misreadings(identifiers: Iterable[Identifier], project: Project) -> dict[Identifier, list[Identifier]]:
    """For each phone among these, the forms that it takes where it is written without its country."""
    numbers = pl.Series([value for kind, value in identifiers if kind == "phone"], dtype=pl.String)
    forms = zip(numbers, *without_country(numbers, project.country), strict=True)
    return {("phone", number): [("phone", form) for form in others if form] for number, *others in forms}


def junk_among(identifiers: Iterable[Identifier], project: Project, *, with_listed: bool = True) -> set[Identifier]:
    """Placeholders, and what the project lists as nobody's."""
    by_kind = defaultdict(list)
    for kind, value in identifiers:
        by_kind[kind].append(value)
    junk = set()
    for kind, own in by_kind.items():
        listed = [*{str(tag): each for tag, each in project.stitch.blocklist.items()}.get(kind.partition("-")[0], ())]
        listed = listed if with_listed else []
        listed += project.events.ignore_ids if project.events and kind not in CONTACTS else ()
        texts = pl.Series(own + listed, dtype=pl.String)
        if kind == "phone":
            cleaned = clean_phone(texts, project.country)
        else:
            cleaned = clean_email(texts) if kind == "email" else clean_key(texts)
        is_junk = cleaned.str.starts_with(PLACEHOLDER) | cleaned.is_in(cleaned[len(own) :].implode())
        junk |= {(kind, value) for value in texts.filter(is_junk)}
    return junk


class _Matcher:
    """Matches a batch of requests. It looks everything up once, however many requests there are."""

    def __init__(self, index: IdentifierIndex, erased: Suppression, requests: Sequence[Request]) -> None:
        project = index.context.project
        self._contacts: dict[Identifier, Identifier] = {}
        """By the spelling in a request, those that are valid."""
        self._erased: dict[Identifier, bool] = {}
        """Those that an erased person had, and whether alone."""
        for kind in CONTACTS:
            written = pl.Series(list({getattr(request, kind) for request in requests} - {None}), dtype=pl.String)
            found = emails_in(written) if kind == "email" else phones_in(written, project.country)
            found = found.filter("is_whole")
            contacts = {text: (kind, value) for text, value in found["text", "value"].rows()}
            self._contacts |= {(kind, written[at]): contacts[text] for at, text in found["place", "text"].rows()}
            known = ErasureFilter(erased, Roles("", project.country)).known(kind, found)
            was_alone = erased.holds(alone(kind), known["value"])
            self._erased |= {contacts[text]: bool(each) for text, each in zip(known["text"], was_alone, strict=True)}
        self._junk = junk_among(self._contacts.values(), project)
        wanted = set(self._contacts.values()) - self._junk
        misread = misreadings(wanted, project)
        self._holders = defaultdict(list)
        for fact in index.holders_of(wanted.union(*misread.values())):
            self._holders[fact.identifier].append(fact)
        for phone, forms in misread.items():
            self._holders[phone] = self._holders[phone] or [fact for form in forms for fact in self._holders[form]]
        numbers = pl.Series([value for _, value in misread], dtype=pl.String)
        self._impossible = {("phone", number) for number in numbers.filter(~can_exist(numbers))}
        self._people = _people_named({each for request in requests for each in request.ids}, index, erased)

        ids = pl.Series([each for request in requests for each in request.ids], dtype=pl.String)
        self._passed_on = set(ids.filter(has_key(erased, SHARED_PERSON, ids)))

    def match(self, request: Request) -> Match:
        found = self._whom(request)
        facts = (fact for contact in found.contacts for fact in self._holders[contact] if fact.holder in found.people)
        named = ((table, key) for each in request.ids for table, _, key in [each.partition(":")] if key)
        found.records = set(named) or {fact.record for fact in facts}
        return found

    def _whom(self, request: Request) -> Match:
        contacts = []
        for kind in CONTACTS:
            if (written := getattr(request, kind)) is not None:
                if (kind, written) not in self._contacts:
                    return Match(doubt=f"the {kind} is not a valid one")
                contacts.append(self._contacts[kind, written])
        usable = [contact for contact in contacts if contact not in self._junk]
        holders = [some for contact in usable if (some := _distinct(self._holders[contact]))]
        if request.ids:
            return self._by_id(request.ids, usable, holders)
        if not usable:
            return Match(doubt="a placeholder or a blocklisted value belongs to nobody" if contacts else "it is empty")
        people = sorted(set.intersection(*holders) or set.union(*holders)) if holders else []
        # Its holder may well be in the lake, under the whole number.
        if not people and self._impossible.issuperset(usable) and not any(each in self._erased for each in usable):
            return Match(doubt="the phone is nobody's, and is no number of the project's `country`: it may need its +")
        if len(people) > 1:
            return Match(people, usable, f"{len(people):,} people match")
        # Or a request that is made twice would go on to erase the housemate.
        if people and all(contact in self._erased for contact in usable if self._holders[contact]):
            return Match(people, usable, "one person matches, and so did another who has been erased")
        return Match(people, usable, is_done=not people and all(self._erased.get(each) for each in usable))

    def _by_id(self, ids: Sequence[str], contacts: list[Identifier], holders: list[set[str]]) -> Match:
        if not self._people.keys() >= set(ids):
            return Match(doubt="nobody has that id")
        if self._passed_on.intersection(ids):
            return Match(doubt="that id's person has been erased, and the records that were spared go by TABLE:KEY")
        people = sorted(filter(None, {self._people[each] for each in ids}))
        if people and any(each.isdisjoint(people) for each in holders):
            return Match(sorted(set(people).union(*holders)), contacts, "the id and the contact are different people's")
        return Match(people, contacts if people else [], is_done=not people)


def _people_named(ids: set[str], index: IdentifierIndex, erased: Suppression) -> dict[str, str | None]:
    """Who each id that is known stands for; None if they have been erased."""
    successors = current_ids(index.context.lake, [each.strip() for each in ids])
    current = {each: successors[each.strip()] for each in ids}
    living = set(index.records_of(filter(None, current.values())).values())
    people: dict[str, str | None] = {each: person for each, person in current.items() if person in living}
    records = {(table, key): each for each in ids - people.keys() for table, _, key in [each.partition(":")] if key}
    people |= {records[fact.record]: fact.holder for fact in index.facts_of(records)}
    rest = pl.Series(list(ids - people.keys()), dtype=pl.String)
    people |= dict.fromkeys(rest.filter(has_key(erased, PERSON, rest)))
    for (table, key), each in records.items():
        if erased.holds(f"record {table}", pl.Series([key])).all():
            people[each] = None
    return people


def _distinct(facts: list[Fact]) -> set[str]:
    """The different holders among these facts. A record with no person id is told apart only by its given name."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for fact in sorted(facts, key=lambda fact: (not fact.person, not fact.name)):
        if fact.person or fact.holder in names or not any(could_be(fact.names, each) for each in names.values()):
            names[fact.holder] |= fact.names
    return set(names)
