"""Dedupes on a cluster, in three stages. Only keys are shuffled, and only counts come back.

1. Each shard dedupes a few parts among themselves, and sends each winner to the shard of its key.
2. The final dedupe compares those winners by the same rules, and sends each loser back.
3. Each shard keeps a bit for each of its rows in the scratch folder, for the task that later writes them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from seamline.engine import Engine
from seamline.engine.parts import packed
from seamline.engine.shuffle import Shard, read_kept, run_stages
from seamline.lake.parts import fresh_name
from seamline.load.dedupe.keys import Mask
from seamline.load.dedupe.partial import Candidate, PartialDedupe, Rules, spans_of, strike_out
from seamline.stores import Store

ROWS_A_SHARD = 2_000_000


@dataclass(frozen=True)
class _Setup:
    rules: Rules
    candidates: list[list[Candidate]]
    """Each shard's."""
    name: str = field(default_factory=fresh_name)
    """Of the files that say which rows are alive."""


def dedupe_on_cluster(engine: Engine, rules: Rules, candidates: Sequence[Candidate]) -> Counter[int]:
    setup = _Setup(rules, list(packed(candidates, lambda candidate: candidate.part.rows, ROWS_A_SHARD)))
    count = len(setup.candidates)
    stages = (_partial, _final, _apply_losses) if count > 1 and rules.key else (_partial_alone,)
    losers: Counter[int] = Counter()
    for shard, notes in enumerate(run_stages(engine, count, setup, *stages)):
        losers.update(dict(notes["losers"]))
        own = setup.candidates[shard]
        for candidate, span, survivors in zip(own, spans_of(own), notes["survivors"], strict=True):
            candidate.survivors = survivors
            candidate.alive = partial(_read_alive, engine.scratch, setup.name, shard, span)
    return losers


def _partial_alone(shard: Shard[_Setup]) -> None:
    dedupe = PartialDedupe(shard.store, shard.setup.rules, shard.setup.candidates[shard.number])
    losers = dedupe.run()
    _report(shard, dedupe.alive, losers)


def _partial(shard: Shard[_Setup]) -> None:
    dedupe = PartialDedupe(shard.store, shard.setup.rules, shard.setup.candidates[shard.number])
    shard.notes["losers"] = list(dedupe.run().items())
    shard.keep(f"{shard.setup.name}-partial", pl.DataFrame({"alive": dedupe.alive}))
    winners = pl.concat(dedupe.keys(shard.count))
    shard.send("winners", winners.drop("_bucket"), winners["_bucket"])


def _final(shard: Shard[_Setup]) -> None:
    rules = shard.setup.rules
    winners = shard.receive("winners", sender="_sender")  # A feed may have a column called `sender`.
    losers = rules.losers(winners.filter(winners.select(rules.key).is_duplicated()))
    shard.send("losers", losers.select("_delivery", "_position"), losers["_sender"])


def _apply_losses(shard: Shard[_Setup]) -> None:
    alive = shard.kept(f"{shard.setup.name}-partial")["alive"].to_numpy(writable=True)
    _report(shard, alive, Counter(dict(shard.notes["losers"])) + strike_out(alive, shard.receive("losers")))


def _report(shard: Shard[_Setup], alive: Mask, losers: Counter[int]) -> None:
    spans = spans_of(shard.setup.candidates[shard.number])
    shard.keep(shard.setup.name, pl.DataFrame({"alive": alive}))
    shard.notes = {"losers": list(losers.items()), "survivors": [int(np.count_nonzero(alive[span])) for span in spans]}


def _read_alive(scratch: str, name: str, shard: int, span: slice, store: Store) -> Mask:
    return read_kept(store, scratch, name, shard)["alive"][span].to_numpy()
