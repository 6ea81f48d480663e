"""What the suppression list holds for each kind of identifier, and how a row's value is looked up in it.

Each entry is a kind and a value. Every identifier of an erased person is entered under its own kind, such as `email`
or `fk-customer`. Further entries, under the kinds below, say what a row that has it may be taken for.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import polars as pl

from seamline.config.words import NON_KEYS, ONLY_ZEROS
from seamline.identifiers import form_1
from seamline.identifiers.key import folded, is_mixed_case
from seamline.lake.erasures import Mask, Suppression

Entry = tuple[str, str]
ANY_NAME = "*"
_SHORTEST_MISSPELT = 5
_SHORT_FORM = 3


def alone(kind: str) -> str:
    """The kind of an email or a phone that nobody else had."""
    return f"{kind} alone"


def opted_out(kind: str) -> str:
    """The kind of a shared email or phone that an erased person had opted out."""
    return f"{kind} closed"


def named_in(kind: str, table: str) -> str:
    """The kind of a shared email or phone, with a name under which one feed's rows are an erased person's."""
    return f"{kind} named in {table}"


def with_entries(suppression: Suppression, entries: Iterable[Entry]) -> Suppression:
    frame = pl.DataFrame(list(entries), {"kind": pl.String, "value": pl.String}, orient="row")
    for (kind,), own in frame.group_by("kind"):
        suppression = suppression.adding(kind, own["value"])
    return suppression


def was_opted_out(suppression: Suppression, kind: str, contacts: pl.Series, home: str) -> Mask:
    """Whether each canonical email or phone was shared with an erased person who had opted out."""
    found = suppression.holds(opted_out(kind), contacts)
    if 1 in suppression.forms:
        found |= suppression.holds(opted_out(kind), form_1.contact(kind, contacts, home))
    return found


def key_entries(
    kind: str, spellings: Iterable[str], tables: Iterable[str] = (), *, by_case: bool = False
) -> list[Entry]:
    """The entries for an erased person's spellings of keys.

    Another spelling is the same key, unless both are in mixed case, or it comes in one of the `tables` that tell keys
    apart by case, or this key is known to go `by_case`.
    """
    written = pl.Series(list(spellings), dtype=pl.String).str.strip_chars()
    keys = folded(written)
    found = {kind: keys, f"{kind} as written": written, f"{kind} in mixed case": keys.filter(is_mixed_case(written))}
    found |= {f"{kind} in {table}": keys for table in tables}
    if by_case:
        found[f"{kind} by case"] = keys
    return [(name, value) for name, values in found.items() for value in values]


def has_key(suppression: Suppression, kind: str, spellings: pl.Series, table: str = "") -> Mask:
    """Whether each is an erased person's key."""
    found = suppression.holds(kind, keys := folded(spellings))
    if len(rows := np.flatnonzero(found)):
        written, keys = spellings[rows].str.strip_chars(), keys[rows]
        is_told_apart = suppression.holds(f"{kind} by case", keys) | suppression.holds(f"{kind} in {table}", keys)
        is_told_apart |= suppression.holds(f"{kind} in mixed case", keys) & is_mixed_case(written).to_numpy()
        found[rows] = suppression.holds(f"{kind} as written", written) | ~is_told_apart
    return found


def is_an_id(spellings: pl.Series) -> pl.Series:
    """Whether each text is a key that stands for somebody, unlike `guest` or a blank."""
    keys = folded(spellings)
    return (~keys.is_in(["", *NON_KEYS]) & ~keys.str.contains(ONLY_ZEROS)).fill_null(False)


def name_entries(kind: str, contact: str, names: set[str], *, exactly: bool = False) -> Iterator[Entry]:
    """The entries that tie an email or a phone to its erased holder's given names, or to anything like them."""
    if exactly:
        return ((f"{kind} named", f"{contact}={name}") for name in names)
    variants = _variants_of(names) | {""} if any(names) else {ANY_NAME}
    return ((f"{kind} named", f"{contact}~{variant}") for variant in variants)


def has_name(suppression: Suppression, kind: str, contacts: pl.Series, names: pl.DataFrame) -> Mask:
    """Whether each email or phone comes with its erased holder's given name, in any column of `names`.

    With another name, it is a housemate's or that of a number's next owner.
    """
    places, texts = [], []
    for place, (contact, own) in enumerate(zip(contacts, names.iter_rows(), strict=True)):
        for name in set(own) - {None}:
            ways = [f"{contact}={name}", *(f"{contact}~{each}" for each in (name, ANY_NAME, *_misspellings(name)))]
            places += [place] * len(ways)
            texts += ways
    found = np.zeros(len(contacts), np.bool_)
    found[np.array(places)[suppression.holds(f"{kind} named", pl.Series(texts))]] = True
    return found


def could_be(own: set[str], names: set[str]) -> bool:
    """Whether a record with these given names could be that of someone with `names`. No name could be anyone's."""
    if not any(own) or not any(names):
        return True
    variants = _variants_of(names)
    return any(name[0] in names or not variants.isdisjoint({name, *_misspellings(name)}) for name in own if name)


def _variants_of(names: set[str]) -> set[str]:
    """How someone with these names may be written: misspelt, by a nickname, cut short, or as an initial."""
    variants = set()
    for name in names - {""}:
        variants |= {*_misspellings(name), *_nicknames().get(name, ()), name[:_SHORT_FORM], name[0]}
    return variants


def _misspellings(name: str) -> set[str]:
    """Texts of which two names share one if they differ by a slip inside. The end counts: Mary is not Mark."""
    stem = name.removesuffix("h") if len(name) >= _SHORTEST_MISSPELT else name
    inner = range(1, len(stem) - 1) if len(stem) >= _SHORTEST_MISSPELT else ()
    return {stem, *(stem[:place] + stem[place + 1 :] for place in inner)}


@cache
def _nicknames() -> dict[str, set[str]]:
    from seamline.identifiers.name import built_in_nicknames

    variants = defaultdict(set)
    for name, nickname in built_in_nicknames():
        variants[name].add(nickname)
        variants[nickname].add(name)
    return variants
