"""A number for each person that changes with anything that their row of the customer 360 is made from."""

from collections.abc import Iterator, Sequence

import polars as pl
import xxhash

from seamline.engine import Rows
from seamline.lake.blocklist import BLOCKED_CELLS_SCHEMA, blocked_parts
from seamline.lake.origins import origins_of
from seamline.profiles.records import PERSON, Source, Sources

WHO, DIGEST = "_who", "_digest"
_RECORD = "_record"


def who(person_id: str) -> pl.Expr:
    """Should two people's hashes be equal, a change to either rebuilds both."""
    return pl.col(person_id).hash().alias(WHO)


def digests(sources: Sources, facts: Sequence[Rows], recipe: str) -> pl.DataFrame:
    """WHO and DIGEST for everybody in `identities`. `facts` have PERSON, and `recipe` is all that is not data.

    A digest is a sum of hashes, so the order in which rows are stored does not matter.
    """
    terms = [_record_terms(sources).with_columns(_is_member=True)]
    for number, rows in enumerate(facts):
        known = rows.select(who(PERSON), _mixed(pl.all(), pl.lit(number)), _is_member=False)
        terms.append(known.collect().lazy().unique())
    sums = pl.concat(terms).group_by(WHO).agg(pl.sum(DIGEST), pl.col("_is_member").any()).filter("_is_member")
    salt = pl.lit(xxhash.xxh3_64_intdigest(recipe.encode()), pl.UInt64)
    return sums.select(WHO, pl.col(DIGEST).xor(salt)).collect()


def _record_terms(sources: Sources) -> pl.LazyFrame:
    """A hash for the origin of each record's row, or its lack of one, and for each of its junk cells."""
    record = _record(pl.col("source_table"), pl.col("record_key"))
    junk = sources.engine.read_parts(blocked_parts(sources.identities), BLOCKED_CELLS_SCHEMA.to_frame())
    marks = [junk.select(record, pl.col("column").hash().alias(DIGEST)).collect()]
    marks += (frame for source in sources.stitched for frame in _origins(sources, source))
    members = sources.members.select(who("person_id"), record).collect()
    return members.lazy().join(pl.concat(marks).lazy(), _RECORD, "left").select(WHO, _mixed(WHO, _RECORD, DIGEST))


def _origins(sources: Sources, source: Source) -> Iterator[pl.DataFrame]:
    table = sources.snapshot[source.name]
    origins, keys = origins_of(table), sources.engine.read(table, source.tagged.key).empty
    for part in table.parts:
        records = sources.engine.read_parts([part], keys).select(_record(pl.lit(source.name), source.key))
        yield records.collect().with_columns(pl.Series(DIGEST, origins(part)))


def _record(table: pl.Expr, key: pl.Expr) -> pl.Expr:
    return (key.hash(1) ^ table.hash(2)).alias(_RECORD)


def _mixed(*values: str | pl.Expr) -> pl.Expr:
    return pl.struct(*values).hash().alias(DIGEST)
