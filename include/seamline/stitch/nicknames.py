"""Which given names stand for one another, in a form that kernels can look up."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from nicknames import with_names_csv_path

from seamline.identifiers.words import LETTERS, simplify
from seamline.kernels.compiled import Array
from seamline.kernels.hashing import HashIndex, hash_texts

NameLists = Mapping[str, Sequence[str]]


def nickname_table(added: NameLists, removed: NameLists) -> Array:
    """A hash table of every listed name, of the XOR of each name's hash with each of its nicknames', and of the
    negated XOR of every two nicknames of one name."""
    names, nicknames = _hashes([*built_in_nicknames(), *_pairs(added)])
    dropped = np.bitwise_xor(*_hashes(_pairs(removed)))
    kept = pl.DataFrame({"name": names, "nickname": nicknames}).filter(~np.isin(names ^ nicknames, dropped))
    siblings = kept.join(kept, on="name").select(pl.col("nickname") ^ pl.col("nickname_right")).to_series().to_numpy()
    pairs = (kept["name"] ^ kept["nickname"]).to_numpy()
    return HashIndex(np.concatenate([names, nicknames, pairs, ~np.setdiff1d(siblings, dropped)])).table


def built_in_nicknames() -> list[tuple[str, str]]:
    with with_names_csv_path() as path:
        return pl.read_csv(path, columns=["name1", "name2"]).rows()


def _pairs(lists: NameLists) -> list[tuple[str, str]]:
    return [(name, nickname) for name, nicknames in lists.items() for nickname in nicknames]


def _hashes(pairs: list[tuple[str, str]]) -> tuple[Array, Array]:
    hashes = hash_texts(simplify(pl.Series([name for pair in pairs for name in pair], dtype=pl.String), LETTERS))
    return hashes[::2], hashes[1::2]
