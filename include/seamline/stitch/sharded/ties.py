"""The edges that are not links: `bonds` of foreign keys and overrides, and `kin` who had one id.

Records with a tie must be settled together. However many hold a value, a shard sends only its first.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.hashing import hash_texts
from seamline.kernels.pairs import pack
from seamline.lake import Part
from seamline.stitch.cluster.constraints import rows_named
from seamline.stitch.ids.assign import CHANGES_SCHEMA, EarlierIds, founders_of, retirements
from seamline.stitch.ids.merged import ENDS_AN_ID
from seamline.stitch.normalise.inputs import NOT_KNOWN
from seamline.stitch.sharded.enrol import claim, cleaned_of, share_of
from seamline.stitch.sharded.exchange import Shard, each_kind, of_kinds
from seamline.stitch.sharded.junk import records_of

_HOLDERS = pl.DataFrame(schema={"person_id": pl.String, "kind": pl.Int16, "row": pl.Int32})


def send_ties(claims: int, changes: Sequence[Part], shard: Shard) -> None:
    """`changes` are the parts of `identity_changes`."""
    _send_bonds(shard)
    setup, entries = shard.setup, shard.kept("entries")
    rows = pl.Series("row", shard.first_row + np.arange(len(entries), dtype=np.int32))
    held = [entries.select(person_id=claim(kind), kind=pl.lit(kind, pl.Int16), row=rows) for kind in range(claims)]
    edges, heads = _stars(pl.concat([_HOLDERS, *held]).drop_nulls(), "person_id", "kind")
    shard.keep("own kin", edges)
    ids = pl.concat([heads, shard.kept("departed")], how="diagonal")
    shard.send("holders", ids, setup.shard_of_hash(hash_texts(ids["person_id"])))

    # A new id must be one that nobody has had. Only one record could found each, so only its shard need know.
    ended = (
        pl.DataFrame(batch).filter(ENDS_AN_ID)["old_id"] for batch in share_of(shard, changes, ["change", "old_id"])
    )
    spent = founders_of(setup.secret, pl.concat([ids["person_id"], *ended]).unique())
    shard.send("spent", spent, setup.shard_of_hash(spent["identity"]))


def join_ties(claims: int, shard: Shard) -> None:
    """Keeps `bonds`, `kin`, the day's `retirements`, and the `spent` ids that each row must not be given."""
    holders = shard.receive("holders")
    bonds = pl.concat([shard.kept("own bonds"), _stars(shard.receive("bonded"), "kind", "value")[0]])
    kin = pl.concat([shard.kept("own kin"), _stars(holders.drop_nulls("row"), "person_id")[0]])
    shard.keep("bonds", bonds)
    shard.keep("kin", kin)
    shard.notes["ties"] = len(bonds) + len(kin)

    retired = [CHANGES_SCHEMA.to_frame()]
    for own in each_kind(holders, claims):
        ids, has_gone = own["person_id"], own["row"].is_null()
        retired.append(retirements(EarlierIds(ids.filter(~has_gone), ids.filter(has_gone))))
    shard.keep("retirements", pl.concat(retired, how="diagonal_relaxed"))
    rows = shard.kept("entries").select("identity").with_row_index("row")
    shard.keep("spent", shard.receive("spent").join(rows, on="identity").select("row", "person_id").unique())


def _send_bonds(shard: Shard) -> None:
    setup, held = shard.setup, [_overridden(shard)]
    if groups := setup.layout.groups("fk"):
        records = records_of(shard)
        for slots in groups.values():
            rows = np.tile(np.arange(len(records), dtype=np.int32), len(slots))
            held.append(pl.DataFrame({"value": records.values(slots), "row": rows}).filter(pl.col("value") != 0))
    edges, heads = _stars(of_kinds(held).with_columns(pl.col("row") + shard.first_row), "kind", "value")
    shard.keep("own bonds", edges)
    shard.send("bonded", heads, heads["value"] % setup.shards)


def _overridden(shard: Shard) -> pl.DataFrame:
    """Each row that `same_person` names, with the number of its group as a value."""
    groups = shard.setup.settings.same_person
    numbers = np.repeat(np.arange(len(groups), dtype=np.uint64), np.array(list(map(len, groups)), np.int64))
    rows: Array = rows_named([name for group in groups for name in group], cleaned_of(shard)) if groups else numbers
    return pl.DataFrame({"value": numbers, "row": rows.astype(np.int32)}).filter(pl.col("row") != NOT_KNOWN)


def _stars(holders: pl.DataFrame, *value: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Edges from the first holder of each value to the others, and those first holders."""
    firsts = holders.select(pl.col("row").min().over(value)).to_series()
    others = holders["row"] != firsts
    edges = pack(firsts.filter(others).to_numpy(), holders["row"].filter(others).to_numpy())
    return pl.DataFrame({"edge": edges}), holders.filter(~others)
