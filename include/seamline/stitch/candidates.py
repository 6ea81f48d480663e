"""Says which stitched people some rows would join, and how probably, without stitching them.

The rows are cleaned like records, and scored against the last run's snapshot under its model, a shard at a time.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from seamline.context import Context
from seamline.kernels.compiled import Array
from seamline.kernels.hashing import NO_VALUE
from seamline.kernels.texts import Texts
from seamline.stitch.fields import BIRTHDATE, GIVEN, SURNAME
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.frequencies import needed_by
from seamline.stitch.match.model import Model, are_enough, to_probability
from seamline.stitch.normalise.cleaners import Tags
from seamline.stitch.normalise.inputs import CleanedRecords, identities_of
from seamline.stitch.normalise.junk import blank_again, remove_evident_junk, tell_apart
from seamline.stitch.records import Records
from seamline.stitch.report.lookup import Stitched
from seamline.stitch.snapshot import read_case_sensitive
from seamline.stitch.state import IDENTITIES

CANDIDATES = pl.Schema({"row": pl.Int64, "person_id": pl.String, "probability": pl.Float64})
_LARGEST_BLOCK = 200
_LEAST_PROBABILITY = 0.05


def can_score(context: Context) -> bool:
    """Whether the last run left a snapshot and a model that can be read."""
    return context.lake.table(IDENTITIES).exists and Stitched(context).can_explain


def candidates(context: Context, tables: Sequence[tuple[Tags, pl.DataFrame]]) -> pl.DataFrame:
    """Each `row`, counted through all the frames, with each person that it may be, the likeliest first.

    A frame has a column of text for each of its tags, which are those of a stitched table. The probability is that of
    the row's best link to the person, and 1 for a foreign key. A name alone links nothing.
    """
    if not any(len(rows) for _, rows in tables) or not can_score(context):
        return CANDIDATES.to_frame()
    stitched, project = Stitched(context), context.project
    files, store, layout = stitched.snapshot, context.lake.store, stitched.layout
    by_case = read_case_sensitive(stitched.identities)

    def indexed(packed: pl.Series) -> Records:
        return tell_apart(Records.index(Texts.of(packed), layout), by_case)

    asked = pl.concat(layout.pack(rows.rechunk(), tags, project.country) for tags, rows in tables if len(rows))
    own = indexed(asked)
    remove_evident_junk(own, project.stitch.blocklist, project.country)
    wanted, found = _blocking_keys(own), []
    for shard, start in enumerate(files.starts):
        cleaned = CleanedRecords.of(files.read(store, "rows", shard), by_case)
        junk, theirs = pl.DataFrame(files.read(store, "junk", shard)), cleaned.records(layout)
        blank_again(theirs, junk, start + np.arange(len(theirs)))
        held = _blocking_keys(theirs, wanted["key"]).filter(pl.len().over("key") <= _LARGEST_BLOCK)
        pairs = wanted.join(held, on="key").group_by("row", "row_right").agg(pl.col("is_forced").any())
        if pairs.is_empty():
            continue
        near = np.unique(pairs["row_right"].to_numpy())
        both = indexed(pl.concat([pl.Series(cleaned.packed.take(near)), asked]))
        remove_evident_junk(both, project.stitch.blocklist, project.country)
        blank_again(both, junk, start + near)
        left, right = np.searchsorted(near, pairs["row_right"].to_numpy()), len(near) + pairs["row"].to_numpy()
        scored = pl.when("is_forced").then(1.0).otherwise(_probabilities(stitched, both, left, right))
        found.append(pairs.select("row", identity=cleaned.identities[near[left]], probability=scored))
    return _by_person(stitched, pl.concat(found)) if found else CANDIDATES.to_frame()


def _blocking_keys(records: Records, among: pl.Series | None = None) -> pl.DataFrame:
    """The keys by which each `row` is compared with others, and whether an equal one joins them whatever they hold."""

    def keys() -> Iterator[tuple[Array, bool]]:
        values, layout = records.cells.values, records.layout
        for number, (slot, places) in enumerate(layout.groups("email", "phone", "address", "attribute", "fk").items()):
            for place in places:
                yield (values[:, place] + np.uint64(number)) * (values[:, place] != NO_VALUE), slot.kind == "fk"
        names, others = (GIVEN, SURNAME), (BIRTHDATE, *layout.of_kind("postal"))
        for one, other in (names, *((name, other) for name in names for other in others)):
            yield (
                (values[:, one] + values[:, other]) * (np.minimum(values[:, one], values[:, other]) != NO_VALUE),
                False,
            )

    is_wanted = pl.col("key") != 0 if among is None else pl.col("key").is_in(among.implode())
    frames = (
        pl.DataFrame({"key": each}).with_row_index("row").with_columns(is_forced=forced) for each, forced in keys()
    )
    return pl.concat(frame.filter(is_wanted) for frame in frames)


def _probabilities(stitched: Stitched, records: Records, left: Array, right: Array) -> pl.Series:
    files, store = stitched.snapshot, stitched.identities.store
    is_held = needed_by(records)
    counts = pl.concat(pl.DataFrame(some).filter(is_held) for some in files.each(store, "counts"))
    model = Model.from_bytes(store.read_bytes(files.model), counts)
    model.frequencies.apply(records)
    evidence = comparer(records, model.frequencies, stitched.project.stitch)(left, right)
    odds = np.where(are_enough(evidence), model.weights.odds(evidence), -np.inf)
    return pl.Series(list(map(to_probability, odds)), dtype=pl.Float64)


def _by_person(stitched: Stitched, links: pl.DataFrame) -> pl.DataFrame:
    links, found = links.filter(pl.col("probability") >= _LEAST_PROBABILITY), [CANDIDATES.to_frame()]
    for batch in map(pl.DataFrame, stitched.identities.batches(["source_table", "record_key", "person_id"])):
        people = batch.select("person_id", identity=identities_of(batch["source_table"], batch["record_key"]))
        found.append(links.join(people, on="identity").select(CANDIDATES.names()).cast(CANDIDATES))
    best = pl.concat(found).group_by("row", "person_id").max()
    return best.sort("row", "probability", "person_id", descending=[False, True, False])
