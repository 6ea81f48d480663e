"""Finds the mistakes in consent tags that would lose a no or widen a yes. It imports no data library."""

from collections.abc import Iterator
from difflib import get_close_matches

from seamline.config.base import suggest
from seamline.config.consent import plain_word
from seamline.config.consent_columns import brands, consent_columns, time_labels
from seamline.config.problems import Problem
from seamline.config.project import Project, TaggedTable, tagged_columns
from seamline.config.tags import split_tag


def problems(project: Project) -> list[Problem]:
    return [
        Problem(message, ("feeds" if table.name in project.feeds else "tables", table.name))
        for table in project.tagged_tables
        for message in dict.fromkeys((*_brand_faults(project, table), *_time_faults(table), *_both_ways(table)))
    ]


def _brand_faults(project: Project, table: TaggedTable) -> Iterator[str]:
    columns, listed = consent_columns(table), project.consent.brands
    if columns and tagged_columns(table, "brand", "") and not listed:
        yield "a column is tagged `brand`. List the brands that it names under `consent.brands`."
    labelled = set(tagged_columns(table, "brand")) - set(tagged_columns(table, "brand", ""))
    for name in sorted(labelled - {column.name for column in columns}):
        yield f"`{name}` has a `brand-NAME` tag and no consent tag. Put it on the column that holds consent."
    for name, brand in ((column.name, column.brand) for column in columns if column.brand):
        if listed and brand not in listed:
            yield f"`{name}` is for the brand `{brand}`, which is not in `consent.brands`. {suggest(brand, listed)}"
        elif not listed and (alike := get_close_matches(brand, set(brands(project)) - {brand}, n=1, cutoff=0.75)):
            yield (
                f"`{name}` is for the brand `{brand}`, and another column for `{alike[0]}`. "
                "Correct the tag, or if they are two brands, list them under `consent.brands`."
            )


def _time_faults(table: TaggedTable) -> Iterator[str]:
    known = {label for column in consent_columns(table) for label in time_labels(column)}
    for name, tags in table.tags.items():
        for parts in map(split_tag, tags):
            if parts.base == "consent-dt" and parts.label and plain_word(parts.label) not in known:
                remedy = suggest(parts.label, filter(None, known)) if known else "Tag the column that it dates."
                yield f"`{name}` dates `{parts.label}`, but no consent tag here has that channel or brand. {remedy}"


def _both_ways(table: TaggedTable) -> Iterator[str]:
    columns = consent_columns(table)
    opt_ins = {(column.name, column.channel) for column in columns if column.is_opt_in}
    for column in columns:
        if not column.is_opt_in and (column.name, column.channel) in opt_ins:
            yield f"a true in `{column.name}` would both allow and refuse {column.channel}. Keep one of its tags."
