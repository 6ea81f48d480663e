"""Gives each cluster an id: that of the earlier person it overlaps most, or else a new one."""

import hashlib
from binascii import hexlify, unhexlify
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from seamline.kernels.compiled import Array, slices
from seamline.kernels.texts import Texts
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.erased import has_key
from seamline.privacy.filter.roles import PERSON, SHARED_PERSON
from seamline.stitch.normalise.inputs import NOT_KNOWN, CleanedRecords, identities_of

CHANGES_SCHEMA = pl.Schema({"change": pl.String, "old_id": pl.String, "new_id": pl.String, "records": pl.Int64})
_ID_LENGTH = 32
_BATCH_IDS = 32_768
_LABEL, _OLD = pl.col("label"), pl.col("old_id")


@dataclass(frozen=True)
class EarlierIds:
    """The ids that an earlier run, or another system, gave."""

    by_row: pl.Series
    """Null for a record that had none."""
    departed: pl.Series
    """The id of each record that has gone since."""
    returning: Array | None = None
    """If any record had left and has come back, whether each row has. `by_row` has its person's id."""

    @classmethod
    def at(cls, rows: Array, ids: pl.Series, cleaned: CleanedRecords) -> Self:
        """The ids of records that had them, given today's row of each, or NOT_KNOWN if it has gone."""
        # NOT_KNOWN indexes the extra, last place.
        positions = np.full(len(cleaned.identities) + 1, len(ids), np.uint32)
        positions[rows] = np.arange(len(ids))
        return cls(ids.clone().extend_constant(None, 1).rechunk()[positions[:-1]], ids.filter(rows == NOT_KNOWN))

    def with_returning(self, records: pl.DataFrame) -> Self:
        """These ids, and the `person_id` of each `row` that has come back."""
        if records.is_empty():
            return self
        records, returning = records.sort("row"), np.zeros(len(self.by_row), np.bool_)
        returning[records["row"].to_numpy()] = True
        by_row = self.by_row.clone().scatter(records["row"], records["person_id"])
        return replace(self, by_row=by_row, returning=returning)

    def is_returning(self, rows: Array) -> Array:
        return np.zeros(len(rows), np.bool_) if self.returning is None else self.returning.take(rows)


def todays_rows(members: pl.DataFrame, cleaned: CleanedRecords) -> Array:
    """Today's row of each of these rows of `identities`, or NOT_KNOWN."""
    tables, keys, batches = members["source_table"], members["record_key"], slices(len(members), _BATCH_IDS)
    return np.concatenate([cleaned.rows_of(identities_of(tables[some], keys[some])) for some in batches])


@dataclass(frozen=True)
class Assignment:
    person_ids: pl.Series
    """Each row's id."""
    changes: pl.DataFrame
    unsettled: Array
    """The rows whose ids were in question."""


def keyed_ids(secret: bytes, purpose: str, seeds: Array, attempt: int = 0) -> pl.Series:
    """32 hexadecimal digits for each 64-bit seed. A block cipher makes them distinct, and opaque without the secret."""

    def ids_of(some: Array) -> pl.Series:
        blocks = np.full((len(some), 2), attempt, "<u8")
        blocks[:, 0] = some
        digits = hexlify(encryptor.update(blocks.tobytes()))
        return Texts(np.arange(len(some) + 1) * _ID_LENGTH, np.frombuffer(digits, np.uint8)).to_series()

    encryptor = _cipher(secret, purpose).encryptor()
    return pl.concat([ids_of(seeds[batch]) for batch in slices(len(seeds), _BATCH_IDS)], rechunk=True)


def founders_of(secret: bytes, ids: pl.Series) -> pl.DataFrame:
    """Each `person_id` that could be this lake's, and the `identity` of the only record that it could be made from."""
    ids = ids.filter(ids.str.contains(f"^[0-9a-f]{{{_ID_LENGTH}}}$"))
    blocks = _cipher(secret, "person").decryptor().update(unhexlify(ids.str.join().item()))
    return pl.DataFrame({"person_id": ids, "identity": np.frombuffer(blocks, "<u8")[::2]})


def _cipher(secret: bytes, purpose: str) -> Cipher[modes.ECB]:
    return Cipher(algorithms.AES(hashlib.sha256(secret + purpose.encode()).digest()), modes.ECB())


def assign_ids(
    identities: Array,
    labels: Array,
    secret: bytes,
    earlier: Sequence[EarlierIds] = (),
    retired: Sequence[pl.Series] = (),
    redone: Array | None = None,
    erased: Suppression | None = None,
) -> Assignment:
    """Give each cluster an id. Of several sets of earlier ids, the first has the first claim.

    A retired or erased id is never made again. With `redone`, all other rows are known to keep their people and ids.
    """
    rows = _in_question(redone, earlier[0]) if redone is not None and len(earlier) == 1 else np.arange(len(labels))
    overlaps = [_overlaps(labels[rows], ids.by_row[rows], ids.is_returning(rows)) for ids in earlier]
    heirs = pl.Schema({"label": pl.Int32, "old_id": pl.String}).to_frame()
    for claims in overlaps:
        open_claims = claims.join(heirs, on="label", how="anti").join(heirs, on="old_id", how="anti")
        heirs = pl.concat([heirs, _match(open_claims).select(heirs.columns)])

    records = np.bincount(labels[rows])
    records[heirs["label"].to_numpy()] = 0
    founders = np.flatnonzero(records > 0).astype(np.int32)
    used = [*(ids.by_row for ids in earlier), *(ids.departed for ids in earlier), *retired]
    new_ids = _new_ids(identities[founders], secret, used, erased or Suppression(secret))
    founded = pl.DataFrame({"label": founders, "new_id": new_ids, "records": records[founders]})
    decided = pl.concat([heirs.rename({"old_id": "new_id"}), founded.drop("records")])
    person_ids = _by_row(labels[rows], decided)
    if len(rows) < len(labels):
        person_ids = earlier[0].by_row.alias("person_id").scatter(rows, person_ids)

    changes = [CHANGES_SCHEMA.to_frame()]
    for ids, claims in zip(earlier, overlaps, strict=True):
        founded = founded.join(claims, on="label", how="anti")
        flows = claims.with_columns(new_id=person_ids[claims["label"]])
        changes += [_moves(flows), _returns(flows), retirements(ids)]
    changes.append(founded.with_columns(change=pl.lit("new")))
    return Assignment(person_ids, pl.concat(changes, how="diagonal_relaxed").select(CHANGES_SCHEMA.names()), rows)


def _in_question(redone: Array, earlier: EarlierIds) -> Array:
    """The redone rows, and the others that have an id to which a returning record lays claim."""
    if earlier.returning is None:
        return redone
    is_claimed = earlier.by_row.is_in(earlier.by_row.filter(earlier.returning).implode())
    return np.union1d(redone, is_claimed.arg_true().to_numpy().astype(redone.dtype))


def _new_ids(seeds: Array, secret: bytes, used: list[pl.Series], erased: Suppression) -> pl.Series:
    """An id that has never been used for each seed, which is the smallest identity among a cluster's records."""

    def taken_among(ids: pl.Series) -> pl.Series:
        # An erased id is in no table, and a record of that person which no erasure could find may still come.
        was_erased = ids.filter(is_erased_id(erased, ids))
        return pl.concat([was_erased, *(each.filter(each.is_in(ids.implode())) for each in used)])

    ids, attempt = keyed_ids(secret, "person", seeds), 0
    # The record that an id was made from may be split off, or its key be reused, and must not get that id again.
    while used and len(taken := taken_among(ids)):
        attempt += 1
        again = ids.is_in(taken.implode()).arg_true()
        ids = ids.scatter(again, keyed_ids(secret, "person", seeds[again.to_numpy()], attempt))
    return ids


def is_erased_id(erased: Suppression, ids: pl.Series) -> Array:
    """Whether each was an erased person's id, even one that stays with records which the erasure spared."""
    return has_key(erased, PERSON, ids) | has_key(erased, SHARED_PERSON, ids)


def _by_row(labels: Array, decided: pl.DataFrame) -> pl.Series:
    """The id decided for each row's cluster."""
    positions = np.empty(labels.max(initial=0) + 1, np.uint32)
    positions[decided["label"].to_numpy()] = np.arange(len(decided))
    return decided["new_id"].rechunk()[positions.take(labels)].alias("person_id")


def _overlaps(labels: Array, earlier_ids: pl.Series, is_returning: Array) -> pl.DataFrame:
    """How many `records` each cluster shares with each earlier person, and how many of them are `returning`."""
    members = pl.DataFrame({"label": labels, "old_id": earlier_ids, "returning": is_returning})
    return members.drop_nulls().group_by("label", "old_id").agg(pl.sum("returning"), records=pl.len())


def _match(overlaps: pl.DataFrame) -> pl.DataFrame:
    """Pair clusters with earlier ids one to one, greatest overlap first. An id in use goes before one that returns."""
    has_stayed = pl.col("records") > pl.col("returning")
    remaining = overlaps.sort(has_stayed, "records", "old_id", "label", descending=[True, True, False, False])
    matches = [remaining.clear()]
    while len(remaining):
        matches.append(remaining.filter(_LABEL.is_first_distinct() & _OLD.is_first_distinct()))
        remaining = remaining.join(matches[-1], on="label", how="anti", maintain_order="left")
        remaining = remaining.join(matches[-1], on="old_id", how="anti", maintain_order="left")
    return pl.concat(matches)


def _moves(flows: pl.DataFrame) -> pl.DataFrame:
    """The `merged` and `split` changes. An id that nobody inherits is merged into where most of its records went."""
    survives = (pl.col("new_id") == _OLD).any().over("old_id")
    change = pl.when(_OLD.is_first_distinct() & ~survives).then(pl.lit("merged")).otherwise(pl.lit("split"))
    moved = flows.filter(pl.col("new_id") != _OLD)
    ranked = flows.join(moved, on="old_id", how="semi").sort("records", "new_id", descending=[True, False])
    return ranked.with_columns(change=change).filter(pl.col("new_id") != _OLD)


def _returns(flows: pl.DataFrame) -> pl.DataFrame:
    """The `returned` changes: the records that have come back to the id that they had."""
    returned = flows.filter(pl.col("new_id") == _OLD, pl.col("returning") > 0)
    return returned.with_columns(change=pl.lit("returned"), records="returning")


def retirements(earlier: EarlierIds) -> pl.DataFrame:
    """The ids whose every record has gone."""
    remaining = earlier.by_row.filter(earlier.by_row.is_in(earlier.departed.implode()))
    ended = earlier.departed.filter(~earlier.departed.is_in(remaining.implode()))
    return ended.alias("old_id").value_counts(name="records").with_columns(change=pl.lit("retired"))
