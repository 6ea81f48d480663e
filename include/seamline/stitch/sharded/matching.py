"""Proposes pairs, trains on a sample of them and scores them.

A block meets on the shard of its key, and a pair is scored on the shard of its second record.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from seamline.kernels.compiled import slices
from seamline.kernels.pairs import distinct, is_among, mapped, pack, renumbered, unpack
from seamline.stitch.match.block import BlockingKeys, BlockingRule, Blocks, abridge, candidates, drain
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Links, Model, Weights
from seamline.stitch.match.training import sampled, train
from seamline.stitch.sharded.inputs import prepare
from seamline.stitch.sharded.shard import Shards, StitchShard, each_kind, first_row, of_kinds, restore

_BATCH_PAIRS = 500_000


def send_keys(rules: Sequence[BlockingRule], shard: StitchShard) -> None:
    """Send each blocking key to its shard. Of a large block about two hundred are sent, and the rest chained here."""
    keys = BlockingKeys.of(prepare(shard), rules)
    abridged = (abridge(rule, keys.entries(rule) + first_row(shard)) for rule in rules)
    entries, added, withdrawn = zip(*abridged, strict=True)
    for name, pairs in (("added", added), ("withdrawn", withdrawn)):
        shard.keep(name, pl.DataFrame({"pair": np.concatenate(pairs)}))
    keyed = of_kinds(pl.DataFrame({"entry": own}) for own in entries)
    shard.send("keys", keyed, shard.setup.shard_of_hash(keyed["entry"].to_numpy().view(np.uint64)))


def take_census(rules: Sequence[BlockingRule], shard: StitchShard) -> None:
    keyed = shard.receive("keys").drop("sender")
    shard.keep("keys", keyed)
    shard.notes["census"] = [blocks.census.tolist() for blocks in _blocks(rules, keyed)]


def propose(rules: Sequence[BlockingRule], caps: Mapping[str, int], shard: StitchShard) -> None:
    pairs = drain([blocks.pairs(caps[str(blocks.rule)]) for blocks in _blocks(rules, shard.kept("keys"))])
    shard.send("pairs", pl.DataFrame({"pair": pairs}), shard.setup.shard_of_row(unpack(pairs)[0]))


def keep_candidates(shard: StitchShard) -> None:
    """Keep the distinct pairs that were proposed as `candidates`, in order."""
    pairs, support = candidates(
        drain([rows["pair"].to_numpy() for rows in (shard.receive("pairs"), shard.kept("added"))])
    )
    np.subtract.at(support, np.searchsorted(pairs, shard.kept("withdrawn")["pair"]), 1)
    proposed = pl.DataFrame({"pair": pairs, "support": support}).filter(pl.col("support") > 0)
    shard.keep("candidates", proposed)


def _blocks(rules: Sequence[BlockingRule], keyed: pl.DataFrame) -> list[Blocks]:
    entries = (own["entry"].to_numpy(writable=True) for own in each_kind(keyed, len(rules)))
    return list(map(Blocks, rules, entries))


def fit(shards: Shards, frequencies: Frequencies) -> Weights:
    """Train in this process, on the very sample that the embedded engine takes."""
    shards.run(partial(_pick_records, frequencies.sources), _pick_pairs, _keep_sample)
    setup, sample, rows = shards.setup, shards.kept("sample"), shards.kept("sampled")
    compare = comparer(restore(rows, setup.layout), frequencies, setup.settings)
    return train(compare, renumbered(sample["pair"].to_numpy(), rows["row"].to_numpy()), frequencies.sources)


def send_pairs(shard: StitchShard) -> None:
    """Send each candidate pair, and its first record, to the shard of its second record."""
    setup, proposed = shard.setup, shard.kept("candidates")
    left, right = unpack(proposed["pair"].to_numpy())
    homes = setup.shard_of_row(right)
    shard.send("candidates", proposed, homes)
    to, rows = unpack(distinct(pack(homes, left)[homes != shard.number]))
    shard.send("partners", shard.kept("prepared")[rows - first_row(shard)], to)


def score(model: Model, shard: StitchShard) -> None:
    """Score the candidates, and write the snapshot's links."""
    setup, proposed = shard.setup, shard.receive("candidates")
    # Both are in order already: a pair's first row is in no later shard than its second.
    known = pl.concat([shard.receive("partners").drop("sender"), shard.kept("prepared")], rechunk=True)
    found = []
    for batch in slices(len(proposed), _BATCH_PAIRS):
        pairs, support = (proposed[name][batch].to_numpy() for name in ("pair", "support"))
        rows, positions = np.unique(np.stack(unpack(pairs)), return_inverse=True)
        records = restore(known[np.searchsorted(known["row"].to_numpy(), rows)], setup.layout)
        compare = comparer(records, model.frequencies, setup.settings)
        links = Links.among(pack(*positions), support, compare, model.weights)
        found.append(links._replace(pairs=mapped(links.pairs, rows)))
    links = Links.concatenate(found)
    setup.snapshot.write(shard.store, "links", shard.number, links.to_frame())
    shard.notes["links"] = len(links.pairs)


def _pick_records(sizes: Mapping[int, int], shard: StitchShard) -> None:
    prepared = shard.kept("prepared")
    shard.broadcast("picked", prepared.filter(sampled(restore(prepared, shard.setup.layout), sizes)).select("row"))


def _pick_pairs(shard: StitchShard) -> None:
    picked, proposed = np.sort(shard.receive("picked")["row"].to_numpy()), shard.kept("candidates")
    left, right = unpack(proposed["pair"].to_numpy())
    is_picked = is_among(left, picked) | is_among(right, picked)
    shard.keep("sample", proposed.filter(is_picked))
    rows = distinct(np.concatenate([left[is_picked], right[is_picked], picked if shard.number == 0 else picked[:0]]))
    shard.send("wanted", pl.DataFrame({"row": rows}), shard.setup.shard_of_row(rows))


def _keep_sample(shard: StitchShard) -> None:
    shard.keep("sampled", shard.kept("prepared").filter(pl.col("row").is_in(shard.receive("wanted")["row"].implode())))
