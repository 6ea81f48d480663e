"""Finds erased people in the names of files, and in the messages that quote those, by their hashes alone.

A name does not show where a value starts or ends, as in `notes_ann@mail.example.csv`, so each run of words is tried.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import unquote

import polars as pl
from anyascii import anyascii

from seamline.identifiers.finding import emails_in
from seamline.privacy.filter.erased import Entry, alone
from seamline.privacy.filter.rows import ERASED, ErasureFilter

_IN_A_PATH = "in a path"
_WORD = re.compile(r"%[0-9a-fA-F]{2}|([^\W_]+)")
_MOST_WORDS = 10
_FEWEST_PHONE_DIGITS = 9
_MONTH_OR_DAY = re.compile(r"20\d\d[01]\d(?:[0-3]\d)?")


def path_entries(values: Iterable[str]) -> Iterator[Entry]:
    """The entries that recognise these values in a path, whatever stands between their words."""
    return ((_IN_A_PATH, _letters("".join(_WORD.findall(value)))) for value in values)


def redacted(erased: ErasureFilter, texts: Sequence[str]) -> list[str]:
    """Paths or messages without the values that only an erased person had."""
    names = {name for text in texts for name in text.split("/")}
    schema = {"name": pl.String, "start": pl.Int64, "end": pl.Int64, "written": pl.String, "letters": pl.String}
    runs = pl.DataFrame([(name, *run) for name in names for run in _runs(name)], schema, orient="row")
    is_theirs = erased.suppression.holds(_IN_A_PATH, runs["letters"])
    # Other spellings of their contacts, which are also all that an erasure by version 0.1.0 has left.
    emails = erased.known("email", emails_in(runs["written"]).filter("is_whole"))
    is_theirs[emails["place"].to_numpy()[erased.suppression.holds(alone("email"), emails["value"])]] = True
    if len(numbers := runs["letters"].str.contains(rf"^[0-9]{{{_FEWEST_PHONE_DIGITS},15}}$").arg_true()):
        for prefix in ("", "+"):
            is_theirs[numbers.to_numpy()] |= erased.is_their_phone(prefix + runs["letters"][numbers])
    spans = defaultdict(list)
    for name, start, end in runs.filter(is_theirs).select("name", "start", "end").iter_rows():
        spans[name].append((start, end))
    changed = {name: _without(name, own) for name, own in spans.items()}
    return ["/".join(changed.get(name, name) for name in text.split("/")) for text in texts]


def aliases_of(erased: ErasureFilter, paths: Sequence[str], known: Mapping[str, str]) -> dict[str, str]:
    """What to show for those of the paths that name an erased person. Some may have an alias already."""
    shown = redacted(erased, [known.get(path, path) for path in paths])
    return {path: alias for path, alias in zip(paths, shown, strict=True) if alias != path}


def _letters(words: str) -> str:
    return anyascii(words).lower()


def _runs(name: str) -> Iterator[tuple[int, int, str, str]]:
    """The start, end, text and letters of each run of words that may be a value."""
    words = [(*word.span(), _letters(word[1])) for word in _WORD.finditer(name) if word[1]]
    for first, (start, _, _) in enumerate(words):
        letters, before = "", name[max(start - 2, 0) : start]
        for count, (_, end, word) in enumerate(words[first : first + _MOST_WORDS]):
            letters, written = letters + word, unquote(name[start:end])
            if "@" in written and re.fullmatch(r"\w\.", before):  # ann@ is also the end of jo.ann@.
                break
            # A short key may equal a date, or a count or a row's number in a message.
            is_short = letters.isdigit() and len(letters) < _FEWEST_PHONE_DIGITS
            if not (is_short and (count or before.endswith(" ") or _MONTH_OR_DAY.fullmatch(letters))):
                yield start, end, written, letters


def _without(name: str, spans: list[tuple[int, int]]) -> str:
    """The name with a mark in place of each span. Those that overlap, like an email and the name in it, get one."""
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [name[done:start], ERASED]
        done = max(done, end)
    return "".join(parts) + name[done:]
