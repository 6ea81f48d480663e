"""Tells, by given names alone, whether two records that share an identifier could be one person's."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from seamline.privacy.filter.values import spellings_of
from seamline.stitch.nicknames import built_in_nicknames

_SHORT_FORM = 3


def forms_of(names: Iterable[str]) -> set[str]:
    """How someone with these names may be written: misspelt, by a nickname, cut short, or as an initial."""
    forms = set()
    for name in set(names) - {""}:
        forms |= {*spellings_of(name), *_variants().get(name, ()), name[:_SHORT_FORM], name[0]}
    return forms


def could_be(name: str, names: set[str]) -> bool:
    """No name at all could be anyone's."""
    return not name or not any(names) or name[0] in names or not forms_of(names).isdisjoint({name, *spellings_of(name)})


@cache
def _variants() -> dict[str, set[str]]:
    variants = defaultdict(set)
    for name, nickname in built_in_nicknames():
        variants[name].add(nickname)
        variants[nickname].add(name)
    return variants
