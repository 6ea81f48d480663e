"""Finds whom a request means. Where that could be several people, it means nobody."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from seamline.config.project import Project
from seamline.identifiers.email import clean_email
from seamline.identifiers.key import clean_key
from seamline.identifiers.phone import clean_phone
from seamline.identifiers.text import PLACEHOLDER
from seamline.lake.erasures import Suppression
from seamline.privacy.filter import values
from seamline.privacy.filter.roles import PERSON
from seamline.privacy.names import could_be
from seamline.privacy.register import Fact, Identifier, Register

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
    """If there is a doubt, those whom it may mean."""
    contacts: list[Identifier] = field(default_factory=list)
    """Those that the request gave."""
    doubt: str = ""
    """Why it cannot be carried out. It holds no customer's value."""
    is_done: bool = False
    """Whether it names only what was erased before."""


def match_requests(register: Register, erased: Suppression, requests: Sequence[Request]) -> list[Match]:
    matcher = _Matcher(register, erased, requests)
    return [matcher.match(request) for request in requests]


def junk_among(identifiers: Iterable[Identifier], project: Project) -> set[Identifier]:
    """Placeholders, and what the project lists as nobody's."""
    by_kind = defaultdict(list)
    for kind, value in identifiers:
        by_kind[kind].append(value)
    junk = set()
    for kind, own in by_kind.items():
        listed = [*{str(tag): each for tag, each in project.stitch.blocklist.items()}.get(kind.partition("-")[0], ())]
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
    """Looks everything up once, however many requests there are."""

    def __init__(self, register: Register, erased: Suppression, requests: Sequence[Request]) -> None:
        project = register.context.project
        self._contacts: dict[Identifier, Identifier] = {}
        """By the spelling in a request, those that are valid."""
        self._erased: dict[Identifier, bool] = {}
        """Those that an erased person had, and whether alone."""
        for kind in CONTACTS:
            written = pl.Series(list({getattr(request, kind) for request in requests} - {None}), dtype=pl.String)
            found = values.emails_in(written) if kind == "email" else values.phones_in(written, project.country)
            found = found.filter("is_whole").drop_nulls()
            self._contacts |= {(kind, written[at]): (kind, value) for at, value in found["place", "value"].rows()}
            known = found["value"].filter(erased.holds(kind, found["value"]))
            alone = erased.holds(values.alone(kind), known)
            self._erased |= {(kind, value): bool(each) for value, each in zip(known, alone, strict=True)}
        self._junk = junk_among(self._contacts.values(), project)
        self._holders = defaultdict(list)
        for fact in register.holders_of(set(self._contacts.values()) - self._junk):
            self._holders[fact.identifier].append(fact)
        self._people = _people_named({each for request in requests for each in request.ids}, register, erased)

    def match(self, request: Request) -> Match:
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
        if len(people) > 1:
            return Match(people, usable, f"{len(people):,} people match")
        # Or a request that is made twice would go on to erase the housemate.
        if people and all(contact in self._erased for contact in usable if self._holders[contact]):
            return Match(people, usable, "one person matches, and so did another who has been erased")
        return Match(people, usable, is_done=not people and all(self._erased.get(each) for each in usable))

    def _by_id(self, ids: Sequence[str], contacts: list[Identifier], holders: list[set[str]]) -> Match:
        if not self._people.keys() >= set(ids):
            return Match(doubt="nobody has that id")
        people = sorted(filter(None, {self._people[each] for each in ids}))
        if people and any(each.isdisjoint(people) for each in holders):
            return Match(sorted(set(people).union(*holders)), contacts, "the id and the contact are different people's")
        return Match(people, contacts if people else [], is_done=not people)


def _people_named(ids: set[str], register: Register, erased: Suppression) -> dict[str, str | None]:
    """Who each id that is known stands for; None if they have been erased."""
    current = {each: register.current_id(each.strip()) for each in ids}
    living = set(register.records_of(filter(None, current.values())).values())
    people: dict[str, str | None] = {each: person for each, person in current.items() if person in living}
    records = {(table, key): each for each in ids - people.keys() for table, _, key in [each.partition(":")] if key}
    people |= {records[fact.record]: fact.holder for fact in register.facts_of(records)}
    rest = pl.Series(list(ids - people.keys()), dtype=pl.String)
    people |= dict.fromkeys(rest.filter(erased.holds(PERSON, rest.str.strip_chars().str.to_lowercase())))
    for (table, key), each in records.items():
        if erased.holds(f"record {table}", pl.Series([key])).all():
            people[each] = None
    return people


def _distinct(facts: list[Fact]) -> set[str]:
    """A record with no person id is somebody else only if its given name says so."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    for fact in sorted(facts, key=lambda fact: (not fact.person, not fact.name)):
        if fact.person or fact.holder in names or not any(could_be(fact.name, each) for each in names.values()):
            names[fact.holder].add(fact.name)
    return set(names)
