"""A proposed feed, as YAML to paste into the project file."""

import io
import re
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import combinations
from typing import Any

import polars as pl
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from seamline.config.tags import is_profile_tag
from seamline.formats import header_key
from seamline.load.draft.columns import Proposal, SampledColumn, as_name, is_for_text, propose_tags, propose_types

_MONTH, _DAY, _LATE_DAY = "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", r"(?:1[3-9]|2\d|3[01])"
# Dots mean that the day comes first. With other marks, only a day that could not be a month tells.
_DATES = {
    rf"20\d\d([-_.]?){_MONTH}\1{_DAY}": ("yyyy", "MM", "dd"),
    rf"{_DAY}(\.){_MONTH}\.20\d\d": ("dd", "MM", "yyyy"),
    rf"{_LATE_DAY}([-_]?){_MONTH}\1(?:20\d\d)": ("dd", "MM", "yyyy"),
    rf"{_MONTH}([-_.]?){_LATE_DAY}\1(?:20\d\d)": ("MM", "dd", "yyyy"),
}
_UPDATED = re.compile(
    r"(date)?(last|zuletzt)?(updated?|modified|changed|gea(e)?ndert|aktualisiert|modifie|misajour|modificado|gewijzigd)"
    r"(at|on|date|datetime|time|timestamp|ts|dt|am|le|el|op)?"
)
_KEY_ENDINGS = ("id", "key", "uuid", "guid", "no", "nr", "num", "number", "line", "code", "ref", "sku")
_KEY_CANDIDATES = 6
_LINE_WORDS = {"line", "item", "product", "sku"}
# A file of changes repeats some of its keys. So do the lines of an order, but those must all be kept.
_DISTINCT_WHEN_UPDATED = 0.8


def draft_feed(
    columns: Sequence[SampledColumn],
    file_name: str,
    name: str | None,
    courier: str,
    read: Mapping[str, Any],
    today: date,
) -> str:
    proposals = propose_types(columns, today)
    tags = propose_tags(columns, {name: each.settings["type"] for name, each in proposals.items()})
    for column_name, tag in tags.items():
        if is_for_text(tag):
            proposals[column_name] = Proposal({"type": "string"})
        proposals[column_name].settings["tag"] = tag
    updated = next((each.name for each in columns if _is_updated(each, proposals[each.name])), None)
    has_lines = any(_LINE_WORDS.intersection(column.words) and _is_named_like_a_key(column) for column in columns)
    key = _key(columns, _DISTINCT_WHEN_UPDATED if updated and not has_lines else 1)

    feed = CommentedMap(courier=courier, files=_pattern(file_name))
    if read:
        feed["read"] = _flow(read)
    if key:
        feed.update({"key": key[0] if len(key) == 1 else _flow(key)} | ({"updated": updated} if updated else {}))
        feed.yaml_add_eol_comment("a guess: of rows that share it, only one is kept", "key", 0)
    else:
        feed["load"] = "append"
        feed.yaml_add_eol_comment("no column looks like a key; set `key` to upsert or to stitch", "load", 0)
    feed["columns"] = _columns(columns, proposals, has_key=bool(key))
    stem = re.sub(r"\d{2,}", " ", file_name.partition(".")[0])
    return _dump({"feeds": {name or as_name(stem, "feed"): feed}})


def _is_updated(column: SampledColumn, proposal: Proposal) -> bool:
    return proposal.settings["type"] in ("date", "datetime") and bool(_UPDATED.fullmatch("".join(column.words)))


def _key(columns: Sequence[SampledColumn], distinct_share: float) -> list[str]:
    """The first column, or else pair, that is named like an id, is never empty, and tells the rows apart."""
    full = [column for column in columns if len(column.filled) == len(column.text)]
    named = [column for column in full if _is_named_like_a_key(column)][:_KEY_CANDIDATES]
    frame = pl.DataFrame({column.name: column.text for column in named})
    for size, share in ((1, distinct_share), (2, 1)):
        for names in map(list, combinations(frame.columns, size)):
            if frame.n_unique(names) >= share * frame.height:
                return names
    return []


def _is_named_like_a_key(column: SampledColumn) -> bool:
    is_shared = re.search("phone|mobile|zip|post|country|currency", column.name)
    return not is_shared and (column.words[-1] in _KEY_ENDINGS or column.header.strip().endswith(("#", "ID")))


def _pattern(file_name: str) -> str:
    """The name with a placeholder for its date, and wildcards for a time or a part's number."""
    for spelling, fields in _DATES.items():
        if match := re.search(rf"(?<!\d){spelling}", file_name):
            before, after = map(_with_wildcards, (file_name[: match.start()], file_name[match.end() :]))
            return f"{before}{{{{day|format:'{match[1].join(fields)}'}}}}{after}"
    return _with_wildcards(file_name)


def _with_wildcards(name: str) -> str:
    return re.sub(r"\d{2,}", "*", name)


def _columns(columns: Sequence[SampledColumn], proposals: Mapping[str, Proposal], *, has_key: bool) -> CommentedMap:
    section = CommentedMap()
    for column in columns:
        settings, notes = dict(proposals[column.name].settings), list(proposals[column.name].notes)
        if not has_key and "tag" in settings and is_profile_tag(settings["tag"]):
            notes.append(f"with a key, add `tag: {settings.pop('tag')}`")
        if header_key(column.name) != header_key(column.header):
            settings["header"] = column.header
        section[column.name] = _flow(settings) if len(settings) > 1 else settings["type"]
        if notes:
            section.yaml_add_eol_comment("; ".join(notes), column.name, 0)
    return section


def _flow(items: Mapping[str, Any] | Sequence[str]) -> Any:
    """A YAML node that is written on one line."""
    node = CommentedMap(items) if isinstance(items, Mapping) else CommentedSeq(items)
    node.fa.set_flow_style()
    return node


def _dump(document: Mapping[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.dump(document, text)
    return text.getvalue()
