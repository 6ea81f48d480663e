"""Trains on a sample and scores the candidates. A pair's first record is sent to the shard of its second."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array, slices
from seamline.kernels.pairs import distinct, pack, renumbered, unpack
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Model, rows_paired_at_random, sampling_step, train
from seamline.stitch.match.score import Links, Weights
from seamline.stitch.sharded.exchange import Runner, Shard, ShardSetup
from seamline.stitch.sharded.prepared import restore
from seamline.stores import Store

_BATCH_PAIRS = 500_000


def fit(
    runner: Runner, setup: ShardSetup, store: Store, frequencies: Frequencies, candidates: Sequence[int]
) -> Weights:
    """Train here, on the very sample that the embedded engine takes. `candidates` are counted by shard."""
    runner.run(setup, partial(_pick_sample, candidates), _keep_sample)
    sample, rows = (
        pl.concat(setup.kept(store, name, shard) for shard in range(setup.shards)) for name in ("sample", "sampled")
    )
    compare = comparer(restore(rows, setup.layout), frequencies, setup.settings)
    return train(compare, renumbered(sample["pair"].to_numpy(), rows["row"].to_numpy()), sum(candidates), setup.records)


def send_pairs(shard: Shard) -> None:
    setup, proposed = shard.setup, shard.kept("candidates")
    left, right = unpack(proposed["pair"].to_numpy())
    homes = setup.shard_of_row(right)
    shard.send("candidates", proposed, homes)
    to, rows = unpack(distinct(pack(homes, left)[homes != shard.number]))
    shard.send("partners", shard.kept("prepared")[rows - shard.first_row], to)


def score(model: Model, shard: Shard) -> None:
    """Writes the snapshot's links."""
    setup, proposed = shard.setup, shard.receive("candidates")
    # Both are in order already: a pair's first row is in no later shard than its second.
    known = pl.concat([shard.receive("partners").drop("sender"), shard.kept("prepared")], rechunk=True)
    found = []
    for batch in slices(len(proposed), _BATCH_PAIRS):
        pairs, support = (proposed[name][batch].to_numpy() for name in ("pair", "support"))
        rows, pairs = _only_paired(known, pairs)
        records = restore(rows, setup.layout)
        compare = comparer(records, model.frequencies, setup.settings)
        links = Links.among(pairs, support, compare, model.weights)
        found.append(links._replace(pairs=pack(*(rows["row"].to_numpy()[side] for side in unpack(links.pairs)))))
    links = Links.concatenate(found)
    setup.snapshot.write(shard.store, "links", shard.number, links.to_frame())
    shard.notes["links"] = len(links.pairs)


def links_of(shard: Shard) -> Links:
    return Links.of(shard.setup.snapshot.read(shard.store, "links", shard.number))


def _pick_sample(candidates: Sequence[int], shard: Shard) -> None:
    step = sampling_step(sum(candidates))
    sample = shard.kept("candidates").gather_every(step, -sum(candidates[: shard.number]) % step)
    shard.keep("sample", sample)
    rows = np.concatenate(unpack(sample["pair"].to_numpy()))
    shard.send("wanted", pl.DataFrame({"row": rows}), shard.setup.shard_of_row(rows))


def _keep_sample(shard: Shard) -> None:
    is_wanted = pl.col("row").is_in(shard.receive("wanted")["row"].implode())
    is_first = pl.col("row") < rows_paired_at_random(shard.setup.records)
    shard.keep("sampled", shard.kept("prepared").filter(is_wanted | is_first))


def _only_paired(known: pl.DataFrame, pairs: Array) -> tuple[pl.DataFrame, Array]:
    """The records of these pairs, and the pairs as positions among them."""
    left, right = unpack(renumbered(pairs, known["row"].to_numpy()))
    is_paired = np.zeros(len(known), np.bool_)
    is_paired[left] = is_paired[right] = True
    positions = np.cumsum(is_paired, dtype=np.int32) - 1
    return known.filter(is_paired), pack(positions[left], positions[right])
