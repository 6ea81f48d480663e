"""Overrides as labels for the model, and warnings about those that name no record."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import polars as pl

from seamline.config.project import TaggedTable
from seamline.config.sections import Stitch, split_reference
from seamline.config.tags import is_profile_tag
from seamline.context import counted
from seamline.lake import Table
from seamline.stitch.cluster.constraints import named_records, override_groups, rows_named
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.normalise.inputs import NOT_KNOWN
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.excerpt import Excerpt, find_rows, grouped_with
from seamline.stitch.snapshot import SnapshotFiles
from seamline.stores import Store

_LARGEST_COMPONENT = 10_000
"""Of a larger component, only the people whom overrides name are clustered again."""
_MOST_WARNINGS = 10
_LOOK_ALIKE = str.maketrans("oil", "011")


def score_overrides(store: Store, files: SnapshotFiles, layout: RecordLayout, settings: Stitch) -> list[dict[str, Any]]:
    """For each kind of override, how many apply, and how many of those Stitch would have met with no overrides."""
    named = named_records(settings)
    if not named or not len(rows := find_rows(store, files, named)):
        return []
    rows = np.union1d(
        grouped_with(store, files, rows, "component", _LARGEST_COMPONENT), grouped_with(store, files, rows, "label")
    )
    groups = override_groups(settings)
    plain = settings.model_copy(update=dict.fromkeys(groups, ()))
    excerpt = Excerpt(store, files, rows, layout, plain, files.case_sensitive(store))
    labels = find_people(excerpt.links, excerpt.compare, excerpt.weights, plain, excerpt.cleaned).labels
    places, sizes = dict(zip(named, rows_named(named, excerpt.cleaned).tolist(), strict=True)), np.bincount(labels)

    def is_met(kind: str, group: Sequence[str]) -> bool | None:
        """None if too few of the records exist."""
        own = list({places[reference] for reference in group} - {NOT_KNOWN})
        if kind == "alone":
            return bool(sizes[labels[own[0]]] == 1) if own else None
        return len(set(labels[own])) == (1 if kind == "same_person" else len(own)) if len(own) > 1 else None

    verdicts = {kind: [is_met(kind, group) for group in own] for kind, own in groups.items() if own}
    return [
        {"override": kind, "in_force": len(own) - own.count(None), "right_without_it": own.count(True)}
        for kind, own in verdicts.items()
    ]


def absent_warnings(identities: Table, tables: Sequence[TaggedTable], settings: Stitch) -> list[str]:
    """A warning for each record that an override names and no table has, with the record that may have been meant."""
    keys = [split_reference(reference)[1] for reference in named_records(settings)]
    present = set(_references(identities, pl.col("record_key").is_in(keys)))
    absent = [
        (kind, number, reference)
        for kind, groups in override_groups(settings).items()
        for number, group in enumerate(groups, 1)
        for reference in group
        if reference not in present
    ]
    shown = absent[:_MOST_WARNINGS]
    near = "|".join(_one_slip_from(split_reference(reference)[1]) for *_, reference in shown)
    candidates = _references(identities, pl.col("record_key").str.contains(near)) if shown else []
    # A key such as an email is a customer's value, which no message may hold.
    personal = {table.name for table in tables if any(map(is_profile_tag, _key_tags(table)))}
    warnings = []
    for kind, number, reference in shown:
        table, key = split_reference(reference)
        meant = _nearest(reference, [each for each in candidates if re.match(_one_slip_from(key), _key_of(each))])
        name, hint = f"`{reference}`", f"Did you mean `{meant}`?" if meant else "Correct it or remove it."
        if "@" in key + meant or personal & {table, meant.partition(":")[0]}:
            name, hint = f"a record of `{table}`", "Correct it or remove it."
        warnings.append(f"entry {number} of `stitch.{kind}` names {name}, which no stitched table has. {hint}")
    if further := len(absent) - len(shown):
        warnings.append(f"overrides name {counted(further, 'further record')} that no stitched table has")
    return warnings


def _key_tags(table: TaggedTable) -> list[str]:
    return [tag for column in table.key for tag in table.tags.get(column, ())]


def _key_of(reference: str) -> str:
    return split_reference(reference)[1]


def _references(identities: Table, condition: pl.Expr) -> list[str]:
    found = identities.scan().filter(condition).select(pl.format("{}:{}", "source_table", "record_key"))
    return found.collect(engine="streaming").to_series().to_list()


def _one_slip_from(key: str) -> str:
    """A pattern for the keys that differ from this one in case, in leading zeros, or by one slip of the hand."""
    marks = list(pl.Series(list(key.strip()), dtype=pl.String).str.escape_regex())
    slips = [[*marks, "."], ["0*", *marks[len(key.strip()) - len(key.strip().lstrip("0")) :]]]
    for at in range(len(marks)):
        slips += [[*marks[:at], ".?", *marks[at + 1 :]], [*marks[:at], ".", *marks[at:]]]
        slips.append([*marks[:at], *marks[at : at + 2][::-1], *marks[at + 2 :]])
    return f"(?i:^(?:{'|'.join(map(''.join, slips))})$)"


def _nearest(reference: str, candidates: Sequence[str]) -> str:
    """The candidate that is most like the reference, unless another is as like it."""
    table, key = split_reference(reference.lower())

    def likeness(candidate: str) -> float:
        other_table, other_key = split_reference(candidate.lower())
        looks_equal = key.translate(_LOOK_ALIKE).lstrip("0") == other_key.translate(_LOOK_ALIKE).lstrip("0")
        return SequenceMatcher(None, table, other_table).ratio() + looks_equal / 2

    ranked = sorted(candidates, key=likeness, reverse=True)
    return ranked[0] if ranked and (len(ranked) == 1 or likeness(ranked[0]) > likeness(ranked[1])) else ""
