"""Which given names stand for one another, in a form that kernels can look up."""

import csv
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from nicknames import with_names_csv_path

from seamline.stitch.compiled import Array
from seamline.stitch.hashing import HashIndex, hash_texts
from seamline.stitch.normalise.text import LETTERS, simplify

NameLists = Mapping[str, Sequence[str]]


def nickname_table(added: NameLists, removed: NameLists) -> Array:
    """A hash table of every listed name, and of each name's hash XOR each of its nicknames' hashes."""
    with with_names_csv_path() as path, path.open(encoding="utf-8") as file:
        built_in = [(row["name1"], row["name2"]) for row in csv.DictReader(file)]
    names, nicknames = _hashes([*built_in, *_pairs(added)])
    pairs = np.setdiff1d(names ^ nicknames, np.bitwise_xor(*_hashes(_pairs(removed))))
    return HashIndex(np.concatenate([names, nicknames, pairs])).table


def _pairs(lists: NameLists) -> list[tuple[str, str]]:
    return [(name, nickname) for name, nicknames in lists.items() for nickname in nicknames]


def _hashes(pairs: list[tuple[str, str]]) -> tuple[Array, Array]:
    hashes = hash_texts(simplify(pl.Series([name for pair in pairs for name in pair], dtype=pl.String), LETTERS))
    return hashes[::2], hashes[1::2]
