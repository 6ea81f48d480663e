"""Kernels against plain Python that is obviously right."""

import os
import random
import shutil
import subprocess
import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from seamline.kernels import compiled
from seamline.kernels.hashing import hash_rows, hash_texts
from seamline.kernels.pairs import pack
from seamline.kernels.strings import MANY_EDITS, edits
from seamline.stitch.cluster.constraints import components
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.quality import pairwise_accuracy, under_merging


def alignment_distance(a, b):
    cost = {(i, j): i + j for i in range(len(a) + 1) for j in range(len(b) + 1)}
    for i, j in product(range(1, len(a) + 1), range(1, len(b) + 1)):
        cost[i, j] = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, cost[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
        if i > 1 and j > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
            cost[i, j] = min(cost[i, j], cost[i - 2, j - 2] + 1)
    return cost[len(a), len(b)]


def test_edits():
    count, rng = compiled.kernel(lambda a, b: edits(a, b)), random.Random(0)
    for _ in range(5000):
        a, b = (bytes(rng.choices(b"abc", k=rng.randrange(7))) for _ in range(2))
        assert count(np.frombuffer(a, np.uint8), np.frombuffer(b, np.uint8)) == min(
            alignment_distance(a, b), MANY_EDITS
        )


def test_components():
    edges = np.random.default_rng(0).integers(0, 200, (2, 150))
    sets = {row: {row} for row in range(200)}
    for a, b in edges.T:
        sets |= dict.fromkeys(joined := sets[a] | sets[b], joined)
    assert components(200, pack(*edges)).tolist() == [min(sets[row]) for row in range(200)]


def test_accuracy():
    predicted, truth = np.random.default_rng(0).integers(0, 9, (2, 60))
    found, true = ({(a, b) for a, b in combinations(range(60), 2) if x[a] == x[b]} for x in (predicted, truth))
    score = pairwise_accuracy(pl.Series(predicted), pl.Series(truth))
    assert (score.precision, score.recall) == (len(found & true) / len(found), len(found & true) / len(true))
    assert score.f1 == pytest.approx(2 / (1 / score.precision + 1 / score.recall))


def test_hashes_never_change_since_ids_are_made_from_them():
    assert hash_texts(pl.Series(["people:1", "", None])).tolist() == [15002273510025743372, 0, 0]


def test_a_fingerprint_depends_on_every_byte_and_not_on_its_neighbours():
    texts = [
        "",
        *("a" * before + odd + "a" * after for before in range(20) for odd in "\0b" for after in range(20)),
    ]
    together = hash_rows([pa.chunked_array([texts[:7], texts[7:]])], len(texts)).tolist()
    assert len(set(together)) == len(texts)
    assert together == [hash_rows([pa.chunked_array([[text]])], 1)[0] for text in texts]
    hidden = pa.StringArray.from_buffers(1, *pa.array(["left over"]).buffers()[1:], pa.py_buffer(b"\0"))
    assert hash_rows([pa.chunked_array([hidden])], 1)[0] == together[0]


def test_contacts_that_share_half_a_hash_are_not_under_merged():
    layout = RecordLayout.fitting([{"mail": ["email"]}])
    keys = pl.Series([1 << 32 | 7, 2 << 32 | 7, 2 << 32 | 7, 2 << 32 | 8, 9, 9, 9], dtype=pl.UInt64)
    cases = under_merging(layout, [pl.DataFrame({"key": keys, "label": [0, 1, 1, 2, 3, 4, 5]})])
    assert cases["key"].to_list() == [9]


@pytest.mark.parametrize("has_user_cache", [True, False])
def test_an_install_that_cannot_be_written_to(tmp_path, has_user_cache):
    package = tmp_path / "site/seamline"
    shutil.copytree(Path(compiled.__file__).parents[1], package, ignore=shutil.ignore_patterns("__pycache__"))
    # Files stand where the folders would go, which stops even a superuser.
    (package / "kernels/__pycache__").touch()
    (tmp_path / "cache").mkdir() if has_user_cache else (tmp_path / "cache").touch()
    script = """
import polars as pl
from seamline.kernels import hashing
hashing.hash_texts(pl.Series(["a"]))
print(len(hashing._hash_each.stats.cache_hits))
"""
    env = os.environ | {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    hits = [int(subprocess.check_output([sys.executable, "-c", script], env=env)) for _ in range(1 + has_user_cache)]
    assert hits == ([0, 1] if has_user_cache else [0])
