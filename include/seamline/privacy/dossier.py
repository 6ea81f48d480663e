"""Gathers what identifies some people, and decides how each identifier may be used to recognise them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from seamline.consent.opt_outs import consent
from seamline.engine import open_engine
from seamline.lake.erasures import Suppression
from seamline.privacy.filter import values
from seamline.privacy.filter.roles import PERSON
from seamline.privacy.matching import CONTACTS, Match, junk_among
from seamline.privacy.names import could_be, forms_of
from seamline.privacy.register import Fact, Identifier, Record, Register
from seamline.profiles.records import Sources
from seamline.profiles.schema import CHANNELS, channels, sources
from seamline.sql.lineage import Lineage
from seamline.sql.snapshot import Snapshot
from seamline.stitch.state import IDENTITIES

_LARGEST_HOUSEHOLD = 8
"""A contact that more people have is a shop's or an office's, where a given name tells nobody apart."""


@dataclass
class Dossier:
    records: dict[Record, str] = field(default_factory=dict)
    """Each with its person."""
    ids: set[str] = field(default_factory=set)
    """Their person ids, and those that were merged into them."""
    names: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By person."""
    identifiers: defaultdict[Identifier, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Each with those of these people who have had it; none, if only a request has."""
    others: defaultdict[Identifier, list[Fact]] = field(default_factory=lambda: defaultdict(list))
    """Everyone else's hold on those."""

    def names_with(self, identifier: Identifier) -> set[str]:
        return {name for person in self.identifiers[identifier] for name in self.names[person]}


def gather(register: Register, matches: Sequence[Match]) -> Dossier:
    people = {person for match in matches for person in match.people}
    records = register.records_of(people)
    dossier = Dossier(ids=set(records.values()))
    records |= {(table, key): each for each in people - dossier.ids for table, _, key in [each.partition(":")]}
    dossier.ids |= {old for old in register.successors if register.current_id(old) in dossier.ids}
    for match in matches:
        for contact in match.contacts:
            dossier.identifiers[contact].update(match.people)
    while records:
        _add(dossier, register, records)
        records = dict(_unstitched_records(dossier))
    return dossier


def _add(dossier: Dossier, register: Register, records: dict[Record, str]) -> None:
    dossier.records |= records
    facts = register.facts_of(records)
    for fact in facts:
        if fact.is_firm:
            dossier.names[records[fact.record]].add(fact.name)
    ids = [fact for fact in facts if not fact.kind.startswith("record ")]
    junk = junk_among({fact.identifier for fact in ids}, register.context.project)
    for fact in ids:
        if fact.identifier not in junk:
            dossier.identifiers[fact.identifier].add(records[fact.record])
    dossier.others.clear()
    for fact in register.holders_of(dossier.identifiers):
        if fact.record not in dossier.records:
            dossier.others[fact.identifier].append(fact)


def _unstitched_records(dossier: Dossier) -> Iterator[tuple[Record, str]]:
    """A closed account has no person id, and is still in history. It is theirs if it can be nobody else's."""
    for identifier, facts in dossier.others.items():
        names, rivals = dossier.names_with(identifier), {fact.name for fact in facts if fact.person}
        for fact in facts if dossier.identifiers[identifier] else ():
            is_plain = fact.name in names - rivals - {""} or (not rivals and could_be(fact.name, names))
            if not fact.person and is_plain:
                yield fact.record, min(dossier.identifiers[identifier])


def hashed(dossier: Dossier, register: Register) -> Suppression:
    """The hashes that recognise these people, and nobody else."""
    pairs = [(f"record {table}", key) for table, key in dossier.records]
    pairs += [(PERSON, each.lower()) for each in dossier.ids]
    for identifier in dossier.identifiers:
        (kind, value), others, names = identifier, dossier.others.get(identifier, []), dossier.names_with(identifier)
        if kind not in CONTACTS:
            pairs += [identifier] * (not others)
        elif not others:
            pairs += [identifier, (values.alone(kind), value)]
            forms = forms_of(names) | {""} if any(names) else {values.ANY_NAME}
            pairs += [(values.named(kind), values.with_name(value, form)) for form in forms]
        elif len({fact.holder for fact in others}) <= _LARGEST_HOUSEHOLD:
            pairs.append(identifier)
            telling = (name for name in names - {fact.name for fact in others} if len(name) > 1)
            pairs += [(values.named(kind), values.with_name(value, name, exactly=True)) for name in telling]
    pairs += _closed_contacts(dossier, register)
    suppression = Suppression(register.context.lake.secret)
    for (kind,), own in pl.DataFrame(pairs, {"kind": pl.String, "value": pl.String}, orient="row").group_by("kind"):
        suppression = suppression.adding(kind, own["value"])
    return suppression


def _closed_contacts(dossier: Dossier, register: Register) -> Iterator[Identifier]:
    """Their opt-out also closed the addresses that they share, which must not open when they go."""
    project, lake = register.context.project, register.context.lake
    for channel in channels(project):
        shared = [identifier for identifier in dossier.others if identifier[0] == CHANNELS[channel]]
        if shared and all(lake.table(name).exists for name in (IDENTITIES, *sources(project))):
            with open_engine(register.context) as engine:
                refusing = consent(Sources(Snapshot(lake, Lineage(project)), engine), channel, lambda _: None).refusing
                theirs = set(refusing.filter(pl.first().is_in(list(dossier.ids))).collect().to_series())
            closed = (identifier for identifier in shared if dossier.identifiers[identifier] & theirs)
            yield from ((values.closed(kind), value) for kind, value in closed)
