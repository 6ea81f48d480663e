"""Finds the rows of a batch that are an erased person's, and blanks that person's contacts in everyone else's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from seamline.lake.erasures import Suppression
from seamline.lake.hashed_values import Mask
from seamline.lake.history import PROVENANCE
from seamline.lake.record_key import as_text, record_key
from seamline.privacy.filter import values
from seamline.privacy.filter.roles import DEVICE, PERSON, Roles, is_about, may_be_a_name, party_of
from seamline.privacy.filter.texts import Label, Rows, edited

ERASED = "[erased]"
"""Takes the place of a contact in a longer text."""
_PERSON_ID = r"^[0-9a-f]{32}$"
_JSON = r'^\s*[\[{]\s*["{]'


class Sifted(NamedTuple):
    batch: pa.RecordBatch
    """Every row, with the mentions blanked."""
    is_theirs: Mask
    is_mentioning: Mask
    has_their_address: Mask
    """Whether a row's own email is theirs, though its foreign key may say that it is somebody else's."""
    is_named: Mask
    """Whether a stitched record has both a contact and a given name of theirs."""

    @property
    def kept(self) -> pa.RecordBatch:
        return self.batch.filter(~self.is_theirs) if self.is_theirs.any() else self.batch

    @property
    def is_changed(self) -> bool:
        return bool(self.is_theirs.any() or self.is_mentioning.any())


@dataclass(frozen=True)
class Sieve:
    """For one table. It can be pickled, and shared between threads."""

    suppression: Suppression
    roles: Roles

    def sift(self, batch: pa.RecordBatch) -> Sifted:
        return _Sifting(self, batch).run()

    def is_in(self, texts: pl.Series) -> Mask:
        """Whether each text has an email that only an erased person had."""
        emails, found = values.emails_in(texts), np.zeros(len(texts), np.bool_)
        found[emails["place"].to_numpy()[self.suppression.holds(values.alone("email"), emails["value"])]] = True
        return found

    def leads_in(self, records: pa.RecordBatch) -> set[int]:
        """The hashes of the keys that these records of erased people have, and that are not yet known as theirs."""
        leads = Suppression(self.suppression.secret)
        for kind, ids in (each for each in _Sifting(self, records).ids() if each[0] != PERSON):
            is_an_id = pl.select(values.is_an_id(pl.lit(ids).str.to_lowercase())).to_series()
            leads = leads.adding(kind, ids.filter(is_an_id & ~pl.Series(self.suppression.holds(kind, ids))))
        return set(leads.hashes.tolist())

    def has_anothers_email(self, batch: pa.RecordBatch) -> Mask:
        return _Sifting(self, batch).has_anothers_email(np.arange(len(batch)))

    def has_owner(self, batch: pa.RecordBatch) -> Mask:
        """Whether each row says whose it is."""
        return _Sifting(self, batch).has_owner

    def sift_markers(self, markers: pa.RecordBatch) -> Sifted:
        """A delete marker of anyone else's key must go on deleting, so it only loses its other values."""
        sifted, roles = self.sift(markers), self.roles
        if not sifted.is_theirs.any():
            return sifted
        has_their_key = self.sift(markers.select(list(roles.key))).is_theirs
        needed = {*roles.key, *roles.updated, *PROVENANCE.names}
        others = pa.array(np.arange(len(markers)), mask=sifted.is_theirs)
        columns = [
            markers[name] if name in needed else sifted.batch[name].take(others) for name in markers.schema.names
        ]
        batch = pa.record_batch(columns, schema=markers.schema)
        return sifted._replace(
            batch=batch, is_theirs=has_their_key, is_mentioning=sifted.is_theirs | sifted.is_mentioning
        )


class _Sifting:
    def __init__(self, sieve: Sieve, batch: pa.RecordBatch) -> None:
        self._suppression, self._roles, self._batch = sieve.suppression, sieve.roles, batch
        self._present = {field.name for field in batch.schema if not pa.types.is_nested(field.type)}
        self._masks = np.zeros((4, len(batch)), np.bool_)
        self._is_theirs, self._is_mentioning, self._has_their_address, self._is_named = self._masks
        self._is_party: defaultdict[str, Mask] = defaultdict(lambda: np.zeros(len(batch), np.bool_))
        """The rows whose recipient, say, is an erased person."""

    def run(self) -> Sifted:
        batch, roles = self._batch, self._roles
        if not len(batch):
            return Sifted(batch, *self._masks)
        for kind, ids in self.ids():
            self._is_theirs |= self._suppression.holds(kind, ids)
        if roles.device and (on_their_device := self._holds(roles.device, DEVICE)).any():
            self._is_theirs |= on_their_device & ~self.has_owner
        columns = [
            self._without_mentions(field.name, column) for field, column in zip(batch.schema, batch, strict=True)
        ]
        if self._is_mentioning.any():
            batch = pa.record_batch(list(map(self._without_party, batch.schema.names, columns)), schema=batch.schema)
        return Sifted(batch, *self._masks)

    def ids(self) -> Iterator[tuple[str, pl.Series]]:
        """The rows' keys, and those that say whose they are, each with its kind."""
        batch, roles = self._batch, self._roles
        if roles.key and self._present.issuperset(roles.key):
            keys = pl.DataFrame(batch.select(list(roles.key))).select(record_key(roles.key, batch.schema))
            yield roles.key_kind, keys.to_series()
        yield from ((kind, self._plain(name, kind)) for name, kind in roles.owners.items() if name in self._present)

    def _without_party(self, name: str, column: pa.Array) -> pa.Array:
        party = party_of(name)
        if party and party in self._is_party and is_about(party, name) and name not in self._roles.key:
            return column.take(pa.array(np.arange(len(column)), mask=self._is_party[party]))
        return column

    def _text(self, column: str) -> pl.Series:
        return pl.DataFrame(self._batch.select([column])).select(as_text(column, self._batch.schema)).to_series()

    def _plain(self, column: str, kind: str) -> pl.Series:
        return pl.select(values.plain(kind, pl.lit(self._text(column)), self._roles.country)).to_series()

    def _holds(self, column: str, kind: str) -> Mask:
        if column not in self._present:
            return np.zeros(len(self._batch), np.bool_)
        return self._suppression.holds(kind, self._plain(column, kind))

    @cached_property
    def has_owner(self) -> Mask:
        found = np.full(len(self._batch), self._roles.is_stitched)
        for column in self._present.intersection(self._roles.owners):
            kind = self._roles.owners[column]
            ids = pl.lit(self._plain(column, kind))
            # A source may have a `person_id` of its own.
            is_id = ids.str.contains(_PERSON_ID).fill_null(False) if kind == PERSON else values.is_an_id(ids)
            found |= pl.select(is_id).to_series().to_numpy()
        return found

    def has_anothers_email(self, rows: Rows) -> Mask:
        """In a column that would say whose the row is."""
        found = np.zeros(len(rows), np.bool_)
        for column in (name for name in self._present if not party_of(name)):
            if (texts := pl.Series(self._batch[column].take(rows))).dtype == pl.String:
                emails = values.emails_in(texts)
                is_anothers = _is_a_value(texts, emails) & ~self._suppression.holds("email", emails["value"])
                found[emails["place"].to_numpy()[is_anothers]] = True
        return found

    def _without_mentions(self, name: str, column: pa.Array) -> pa.Array:
        if name in PROVENANCE.names:
            return column
        if kind := self._roles.references.get(name):
            is_named = self._holds(name, kind)
            self._note(name, np.flatnonzero(is_named))
            self._is_party[party_of(name)] |= is_named
            return pc.if_else(is_named, None, column)
        rows = np.arange(len(column))
        if pa.types.is_integer(column.type) and self._is_of_phones(name):
            digits = self._edit(name, pl.Series(column).cast(pl.String), rows, name)
            return column if digits is None else digits.to_arrow().cast(column.type)
        return edited(column, rows, name, partial(self._edit, name))

    def _note(self, column: str, rows: Rows) -> None:
        """A row cannot do without its key."""
        self._is_mentioning[rows] = True
        self._is_theirs[rows] |= column in self._roles.key

    def _is_of_phones(self, label: str) -> bool:
        return self._roles.contacts.get(label) == "phone" or bool(re.search(values.PHONE_LABEL, label))

    def _edit(self, column: str, texts: pl.Series, rows: Rows, label: Label) -> pl.Series | None:
        found = {"email": values.emails_in(texts)}
        labels = [label] if isinstance(label, str) else label.unique().drop_nulls().to_list()
        if of_phones := list(filter(self._is_of_phones, labels)):
            numbers = texts if isinstance(label, str) else texts.set(~label.is_in(of_phones), None)
            found["phone"] = values.phones_in(numbers, self._roles.country)
        elif column not in (*self._roles.key, *self._roles.owners):
            found["phone"] = values.phones_written_in(texts, self._roles.country)
        changed = None
        for kind, contacts in found.items():
            known = contacts.filter(self._suppression.holds(kind, contacts["value"]))
            if len(known) and len(theirs := self._judge(column, kind, known, texts, rows)):
                changed = _blanked(texts if changed is None else changed, theirs)
        return changed

    def _judge(self, column: str, kind: str, contacts: pl.DataFrame, texts: pl.Series, rows: Rows) -> pl.DataFrame:
        """Mark the rows that these contacts of erased people make theirs, and return those that nobody else had."""
        roles, rows = self._roles, rows[contacts["place"].to_numpy()]
        is_alone = self._suppression.holds(values.alone(kind), contacts["value"])
        self._note(column, rows[is_alone])
        if roles.is_stitched and column in roles.contacts:
            names = self._names(roles.names, rows)
            is_theirs = self._has_their_name(kind, contacts["value"], names)
            self._is_named[rows[is_theirs & (names.str.len_chars() > 1).to_numpy()]] = True
        else:
            is_theirs = is_alone & _is_a_value(texts, contacts)
            self._is_party[party_of(column)][rows[is_theirs]] = True
            if column != roles.traits:
                is_theirs &= self._is_their_own(column, kind, contacts, rows)
                self._has_their_address[rows[is_theirs]] |= kind == "email" and not party_of(column)
                is_theirs &= ~self.has_owner[rows]
        self._is_theirs[rows[is_theirs]] = True
        return contacts.filter(is_alone)

    def _is_their_own(self, column: str, kind: str, contacts: pl.DataFrame, rows: Rows) -> Mask:
        """A row with somebody else's email is that person's, if it has only a household's phone or a gift's address."""
        is_own = ~self.has_anothers_email(rows)
        if party_of(column):
            return is_own
        if kind == "email":
            return np.asarray(is_own | contacts["is_whole"].to_numpy())
        names = self._names(list(filter(may_be_a_name, self._batch.schema.names)), rows)
        return np.asarray(is_own | (self._has_their_name(kind, contacts["value"], names) & (names != "").to_numpy()))

    def _names(self, columns: Sequence[str], rows: Rows) -> pl.Series:
        texts = [pl.lit(self._text(column)[rows]) for column in columns if column in self._present]
        return pl.DataFrame({"row": rows}).with_columns(name=values.given_name(texts))["name"]

    def _has_their_name(self, kind: str, contacts: pl.Series, names: pl.Series) -> Mask:
        """A record with another given name is a housemate's, or that of a number's next owner."""
        ways = [
            (place, way)
            for place, (contact, name) in enumerate(zip(contacts, names, strict=True))
            for way in (
                values.with_name(contact, name, exactly=True),
                *(values.with_name(contact, each) for each in (name, values.ANY_NAME, *values.spellings_of(name))),
            )
        ]
        places, texts = zip(*ways, strict=True)
        found = np.zeros(len(contacts), np.bool_)
        found[np.array(places)[self._suppression.holds(values.named(kind), pl.Series(texts))]] = True
        return found


def _is_a_value(texts: pl.Series, contacts: pl.DataFrame) -> Mask:
    """Whether each is all of its cell, or all of a string in a cell of JSON."""
    cell = pl.lit(texts[contacts["place"]])
    is_quoted = cell.str.contains(_JSON) & cell.str.contains(pl.format('"{}"', "text"), literal=True)
    return contacts.select(pl.col("is_whole") | is_quoted).to_series().to_numpy()


def _blanked(texts: pl.Series, contacts: pl.DataFrame) -> pl.Series:
    texts = texts.clone()
    parts = contacts.filter(~pl.col("is_whole")).group_by("place").agg("text")
    if len(parts):
        cells = [_without(texts[place], addresses) for place, addresses in parts.iter_rows()]
        texts.scatter(parts["place"], cells)
    return texts.scatter(contacts.filter("is_whole")["place"], None)


def _without(text: str | None, contacts: list[str]) -> str | None:
    """Whole addresses only: ann@ is also the end of joann@."""
    phones = (rf"|{re.escape(each)}(?!\d)" for each in contacts if not re.search("@|%40", each))
    pattern = values.EMAIL + "".join(phones)
    return text and re.sub(pattern, lambda found: ERASED if found[0] in contacts else found[0], text)
