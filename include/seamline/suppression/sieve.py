"""Finds the rows of a batch that are an erased person's, and blanks that person's contacts in everyone else's."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from seamline.lake.erasures import Mask, Suppression
from seamline.lake.history import PROVENANCE
from seamline.lake.record_key import as_text, record_key
from seamline.suppression import values
from seamline.suppression.roles import DEVICE, Roles
from seamline.suppression.texts import Label, Rows, edited

ERASED = "[erased]"
"""Takes the place of an address in a longer text."""


class Sifted(NamedTuple):
    batch: pa.RecordBatch
    """Every row, with the mentions blanked."""
    is_theirs: Mask
    is_mentioning: Mask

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
        return Sifted(batch, has_their_key, sifted.is_theirs | sifted.is_mentioning)


class _Sifting:
    def __init__(self, sieve: Sieve, batch: pa.RecordBatch) -> None:
        self._suppression, self._roles, self._batch = sieve.suppression, sieve.roles, batch
        self._present = {field.name for field in batch.schema if not pa.types.is_nested(field.type)}
        self._is_theirs = np.zeros(len(batch), np.bool_)
        self._is_mentioning = np.zeros(len(batch), np.bool_)

    def run(self) -> Sifted:
        batch, roles = self._batch, self._roles
        if not len(batch):
            return Sifted(batch, self._is_theirs, self._is_mentioning)
        if roles.key and self._present.issuperset(roles.key):
            keys = pl.DataFrame(batch.select(list(roles.key))).select(record_key(roles.key, batch.schema))
            self._is_theirs |= self._suppression.holds(roles.key_kind, keys.to_series())
        for column, kind in roles.owners.items():
            self._is_theirs |= self._holds(column, kind)
        if roles.device and (on_their_device := self._holds(roles.device, DEVICE)).any():
            self._is_theirs |= on_their_device & ~self.has_owner
        columns = [
            self._without_mentions(field.name, column) for field, column in zip(batch.schema, batch, strict=True)
        ]
        if self._is_mentioning.any():
            batch = pa.record_batch(columns, schema=batch.schema)
        return Sifted(batch, self._is_theirs, self._is_mentioning)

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
            ids = pl.lit(self._plain(column, self._roles.owners[column]))
            found |= pl.select(values.is_an_id(ids)).to_series().to_numpy()
        return found

    def _without_mentions(self, name: str, column: pa.Array) -> pa.Array:
        if name in PROVENANCE.names:
            return column
        if kind := self._roles.references.get(name):
            is_named = self._holds(name, kind)
            self._note(name, np.flatnonzero(is_named))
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
        changed = None
        for kind, contacts in found.items():
            known = contacts.filter(self._suppression.holds(kind, contacts["value"]))
            if len(known) and len(theirs := self._judge(column, kind, known, rows[known["place"].to_numpy()])):
                changed = _blanked(texts if changed is None else changed, theirs)
        return changed

    def _judge(self, column: str, kind: str, contacts: pl.DataFrame, rows: Rows) -> pl.DataFrame:
        """Mark the rows that these contacts of erased people make theirs, and return those that nobody else had."""
        is_alone = self._suppression.holds(values.alone(kind), contacts["value"])
        self._note(column, rows[is_alone])
        if self._roles.is_stitched and column in self._roles.contacts:
            is_theirs = self._has_their_name(kind, contacts["value"], rows)
        else:
            is_unclaimed = ~self.has_owner[rows] | (column == self._roles.traits)
            is_theirs = is_alone & contacts["is_whole"].to_numpy() & is_unclaimed
        self._is_theirs[rows[is_theirs]] = True
        return contacts.filter(is_alone)

    def _has_their_name(self, kind: str, contacts: pl.Series, rows: Rows) -> Mask:
        """A record with another given name is a housemate's, or that of a number's next owner."""
        columns = [pl.lit(self._text(column)[rows]) for column in self._roles.names if column in self._present]
        pairs = contacts.to_frame().with_columns(name=values.given_name(columns)).rows()
        ways = (
            [values.with_name(contact, name) for contact, name in pairs],
            [values.with_name(contact, name, exactly=True) for contact, name in pairs],
            [values.with_name(contact, values.ANY_NAME) for contact, _ in pairs],
        )
        return np.asarray(np.any([self._suppression.holds(values.named(kind), pl.Series(way)) for way in ways], axis=0))


def _blanked(texts: pl.Series, contacts: pl.DataFrame) -> pl.Series:
    texts = texts.clone()
    parts = contacts.filter(~pl.col("is_whole")).group_by("place").agg("text")
    if len(parts):
        cells = [_without(texts[place], addresses) for place, addresses in parts.iter_rows()]
        texts.scatter(parts["place"], cells)
    return texts.scatter(contacts.filter("is_whole")["place"], None)


def _without(text: str | None, addresses: list[str]) -> str | None:
    """Whole addresses only: ann@ is also the end of joann@."""
    return text and re.sub(values.EMAIL, lambda found: ERASED if found[0] in addresses else found[0], text)
