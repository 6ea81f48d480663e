"""Runs stages on Apache Spark: a task for each shard, and a shuffle of the mail between one stage and the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import cast

from seamline.context import Context
from seamline.engine.spark.client import DataFrame
from seamline.engine.spark.frames import Cluster, open_cluster
from seamline.stitch.sharded import tasks
from seamline.stitch.sharded.exchange import MAIL_SCHEMA, Notes, Runner, ShardSetup, Stage, notes_in


@contextmanager
def on_spark(context: Context) -> Iterator[Runner]:
    with open_cluster(context) as cluster:
        yield _SparkRunner(cluster)


@dataclass(frozen=True)
class _SparkRunner:
    cluster: Cluster

    @property
    def scratch(self) -> str:
        return self.cluster.scratch

    def run(self, setup: ShardSetup, *stages: Stage) -> Notes:
        cluster, lake = self.cluster, self.cluster.lake
        if setup.shards == 1:  # It writes only to itself, so there is nothing to shuffle.
            return cluster.gather([stages], partial(tasks.do_all, lake, setup))[0]
        mail = cluster.spread(range(setup.shards), partial(tasks.begin, lake, setup, stages[0]), MAIL_SCHEMA)
        for stage in stages[1:]:
            # By id, not by hash, which would put two shards in one task and none in another.
            delivered = cast(DataFrame, mail.repartitionById(setup.shards, "to"))
            mail = cluster.map(delivered, partial(tasks.carry_on, lake, setup, stage), MAIL_SCHEMA)
        return notes_in(cluster.stream(mail))
