"""A project of messy customers that is stitched by two engines from one state, to compare all that they publish."""

import json
import random
import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl

from seamline.engine import open_engine
from seamline.engine.stages import read_kept, run_stages
from seamline.lake.blocklist import blocked_cells
from seamline.lake.parts import read_part
from seamline.stitch.ids.departed import parts_of
from seamline.stitch.snapshot import read_snapshot
from seamline.stitch.state import SCHEMAS, read_quality
from seamline.stitch.step import stitch
from tests.support.people import COLUMNS, Crowd, table

TAGS = {column: column.replace("_", "-") for column in COLUMNS} | {"email_2": "email", "passport": "attribute"}
TAGS |= {"account": "fk-account", "old_account": "fk-account", "member": "sk-member"}
_FEEDS = ("web", "tills")


def messy(people=600, regular=900, chain=300, seed=0):
    """Customers, one of whom fills a block, with junk, swapped names, keys, and chains by evidence and by key."""
    crowd, rng = Crowd(seed).fill(people), random.Random(seed)
    for row in crowd.rows:
        row |= rng.choice(
            [
                {"email": "till@shop.example"},
                {"birthdate": "1970-01-01", "phone": "000-000-0000"},
                {"given_name": row["surname"], "surname": row["given_name"]},
                {"account": f"a{rng.randrange(people)}", "member": f"m{rng.randrange(3)}"},
                {"passport": f"P{row['true_id'][-7:]}", "address": "1 Depot Road", "postal": "10001"},
                *[{}] * 10,
            ]
        )
    crowd.add(crowd.person(), regular, missing=0.05, slips=0.02)
    emails = [f"{crowd.word()}{rng.randrange(10**6)}@chain.example" for _ in range(chain + 1)]
    for step in range(chain):
        crowd.add({"given_name": "Zelda", "surname": "Quill", "email": emails[step], "email_2": emails[step + 1]})
        crowd.add({"old_account": f"c{step}", "account": f"c{step + 1}"})
    return [row | {"feed": rng.choice(_FEEDS)} for row in crowd.rows]


def next_day(rows, changes, seed=0):
    """Some records come, some go, and some become another person's."""
    rng, rows = random.Random(seed), list(rows)
    for number in range(changes):
        rows.pop(rng.randrange(len(rows)))
        rows.append(rng.choice(rows) | {"id": f"n{seed}-{number}", "email": None})
        edited = rng.randrange(len(rows))
        rows[edited] = rng.choice(rows) | {name: rows[edited][name] for name in ("id", "feed")}
    return rows


class Engines:
    def __init__(self, workspace, cluster):
        self.workspace, self.cluster, self.day, self.settings = workspace, cluster, date(2025, 1, 1), {}
        self.lake = workspace.root / "lake"

    def use(self, engine):
        columns = {"id": "string", "seen": "datetime"} | {name: {"tag": tag} for name, tag in TAGS.items()}
        feed = {
            "courier": "drops",
            "load": "truncate",
            "key": "id",
            "updated": "seen",
            "columns": columns,
            "required": False,
        }
        feeds = {name: feed | {"files": name + "-{{day|format:'yyyy-MM-dd'}}.csv"} for name in _FEEDS}
        project = {"name": "shop", "couriers": {"drops": {"url": "drops"}}, "feeds": feeds}
        self.workspace.configure(json.dumps(project | {"stitch": self.settings, "engine": engine}))
        return self.workspace.context(str(self.day))

    def load(self, rows):
        self.day += timedelta(1)
        self.use("embedded")
        blank = dict.fromkeys(TAGS) | {"feed": _FEEDS[0]}
        frame = table([blank | row for row in rows]).with_columns(
            seen=pl.format("202{}-06-01", pl.col("id").str.tail(1))
        )
        for (name,), own in frame.group_by("feed"):
            self.workspace.write(f"drops/{name}-{self.day}.csv", own.select("id", "seen", *TAGS).write_csv())
        self.workspace.run(str(self.day), through="load")

    def stitch(self, rows=None, *, keep="cluster", **options):
        """Insist that both engines publish the same, go on with the lake that one of them left, and give its result."""
        if rows is not None:
            self.load(rows)
        before, results = self.lake.with_name("before"), []
        shutil.copytree(self.lake, before)
        for engine in ("embedded", self.cluster) if keep == "cluster" else (self.cluster, "embedded"):
            if results:
                shutil.rmtree(self.lake)
                before.rename(self.lake)
            context = self.use(engine)
            results.append(published(context, stitch(context, **options)))
        assert [name for name in results[0] if results[0][name] != results[1][name]] == []
        return results[1]


def published(context, outcome):
    identities = context.lake.table("identities")
    snapshot = read_snapshot(identities)
    model, links = snapshot.resolution.model, snapshot.resolution.links
    frames = {name: context.lake.table(name).scan().collect() for name in SCHEMAS}
    frames |= {"blocked": blocked_cells(identities), "junk": snapshot.junk, "counts": model.frequencies.to_frame()}
    departed = (batch for part in parts_of(identities) for batch in read_part(identities.store, part))
    return {
        "departed": {row for batch in departed for row in pl.DataFrame(batch).rows()},
        **{name: frame.sort(pl.all()).rows() for name, frame in frames.items()},
        "order": [frames[name].rows() for name in ("identities", "households", "possible_matches")],
        "outcome": outcome,
        "quality": read_quality(identities),
        "tolerance": identities.state["tolerance"],
        "model": (model.caps, model.frequencies.totals, model.weights.tables.rates.tobytes()),
        "links": np.column_stack(links).tolist(),
        "labels": snapshot.resolution.labels.tolist(),
        "cleaned": (snapshot.cleaned.packed.to_pylist(), snapshot.cleaned.fingerprints.tolist()),
    }


def check_stages(context, shards):
    """Send, reply, broadcast, keep and note, with a topic that carries no rows."""

    def ask(shard):
        numbers = pl.DataFrame({"n": range(10 * shard.number, 10 * shard.number + 10)})
        shard.send("asked", numbers, numbers["n"] % shard.count)
        shard.send("nothing", numbers.clear(), 0)
        shard.notes["setup"] = shard.setup

    def answer(shard):
        asked = shard.receive("asked")
        shard.notes |= {"asked": asked["n"].to_list(), "nothing": shard.receive("nothing").columns}
        shard.reply("doubled", asked.with_columns(n=2 * pl.col("n")))
        shard.broadcast("hello", pl.DataFrame({"from": [shard.number]}))

    def finish(shard):
        shard.keep("doubled", shard.receive("doubled").sort("n"))
        shard.notes["heard"] = shard.receive("hello")["from"].to_list()

    with open_engine(context) as engine:
        notes = run_stages(engine, shards, "shared", ask, answer, finish)
        kept = [read_kept(context.lake.store, engine.scratch, "doubled", shard)["n"] for shard in range(shards)]
    common = {"setup": "shared", "nothing": ["n", "sender"], "heard": list(range(shards))}
    assert notes == [common | {"asked": list(range(shard, 10 * shards, shards))} for shard in range(shards)]
    assert pl.concat(kept).to_list() == list(range(0, 20 * shards, 2))
    assert not list(context.lake.store.walk("scratch"))
