"""Proposes pairs. A block meets on the shard of its key, and a pair ends on the shard of its first row."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from seamline.kernels.compiled import Array
from seamline.kernels.pairs import unpack
from seamline.stitch.match.block import BlockingKeys, BlockingRule, Blocks, abridge, candidates, drain
from seamline.stitch.sharded.counts import prepare
from seamline.stitch.sharded.exchange import Shard, each_kind, of_kinds


def send_keys(rules: Sequence[BlockingRule], shard: Shard) -> None:
    """However many records share a key, a shard sends about two hundred, and chains the others itself."""
    keys = BlockingKeys.of(prepare(shard), rules)
    entries, added, withdrawn = zip(
        *(abridge(rule, keys.entries(rule) + shard.first_row) for rule in rules), strict=True
    )
    for name, pairs in (("added", added), ("withdrawn", withdrawn)):
        shard.keep(name, pl.DataFrame({"pair": np.concatenate(pairs)}))
    keyed = of_kinds(pl.DataFrame({"entry": own}) for own in entries)
    shard.send("keys", keyed, shard.setup.shard_of_hash(keyed["entry"].to_numpy().view(np.uint64)))


def take_census(rules: Sequence[BlockingRule], shard: Shard) -> None:
    keyed = shard.receive("keys").drop("sender")
    shard.keep("keys", keyed)
    shard.notes["census"] = [blocks.census.tolist() for blocks in _blocks(rules, keyed)]


def propose(rules: Sequence[BlockingRule], caps: Mapping[str, int], shard: Shard) -> None:
    pairs = drain([blocks.pairs(caps[str(blocks.rule)]) for blocks in _blocks(rules, shard.kept("keys"))])
    shard.send("pairs", pl.DataFrame({"pair": pairs}), shard.setup.shard_of_row(unpack(pairs)[0]))


def gather(shard: Shard) -> None:
    """Keeps the `candidates`, in order."""
    pairs, support = candidates(drain([_pairs(shard.receive("pairs")), _pairs(shard.kept("added"))]))
    np.subtract.at(support, np.searchsorted(pairs, _pairs(shard.kept("withdrawn"))), 1)
    proposed = pl.DataFrame({"pair": pairs, "support": support}).filter(pl.col("support") > 0)
    shard.keep("candidates", proposed)
    shard.notes["candidates"] = len(proposed)


def _blocks(rules: Sequence[BlockingRule], keyed: pl.DataFrame) -> list[Blocks]:
    entries = (own["entry"].to_numpy(writable=True) for own in each_kind(keyed, len(rules)))
    return list(map(Blocks, rules, entries))


def _pairs(rows: pl.DataFrame) -> Array:
    return rows["pair"].to_numpy()
