"""Tells, by given names alone, whether two records that share an identifier could be one person's."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from seamline.stitch.nicknames import built_in_nicknames
from seamline.suppression.values import NAME_START


def starts_of(names: Iterable[str]) -> set[str]:
    """How someone with these names may be written: by any one's start, a nickname's, or an initial."""
    known = set(names) - {""}
    variants = known.union(*(_variants().get(name, ()) for name in known))
    return {name[:NAME_START] for name in variants} | {name[0] for name in known}


def could_be(name: str, names: set[str]) -> bool:
    """No name at all could be anyone's."""
    return not name or not any(names) or name[:NAME_START] in starts_of(names) or name[0] in names


@cache
def _variants() -> dict[str, set[str]]:
    variants = defaultdict(set)
    for name, nickname in built_in_nicknames():
        variants[name].add(nickname)
        variants[nickname].add(name)
    return variants
