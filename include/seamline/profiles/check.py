"""Finds what is wrong in the customer 360's settings and tags, without reading any data."""

from collections.abc import Iterator

from seamline.config.column_families import customer_360_columns, customer_360_inputs
from seamline.config.problems import Problem
from seamline.config.project import Project, namespaces, tagged_columns
from seamline.config.tags import CONSENT_TAGS
from seamline.sql.check import naming_mistakes


def problems(project: Project) -> list[Problem]:
    stitched = {table.name for table in project.tagged_tables if table.is_stitched}
    found = list(_priority_problems(project, stitched))
    for cause, _ in naming_mistakes(customer_360_columns(project)):
        found.append(Problem(f"{cause}. Change the label of the tag that gives that name.", ("customer_360",)))
    if stitched:
        found += _tables_of_nobody(project, stitched)
    return found


def _priority_problems(project: Project, stitched: set[str]) -> Iterator[Problem]:
    lists: dict[tuple[str, ...], tuple[str, ...]] = {("priority",): project.customer_360.priority}
    lists |= {("priority_for", group): tables for group, tables in project.customer_360.priority_for.items()}
    for keys, tables in lists.items():
        for table in set(tables) - stitched:
            message = f"`{table}` has no profile tags, so no field comes from it. Remove it from the list."
            yield Problem(message, ("customer_360", *keys))


def _tables_of_nobody(project: Project, stitched: set[str]) -> Iterator[Problem]:
    """Tables of orders or opt-outs whose rows name no person, and so would be ignored."""
    tagged = {table.name: table for table in project.tagged_tables}
    linked = {namespace for name in stitched for namespace in namespaces(tagged[name])}
    opt_out_tags = [tag for tag, (_, said) in CONSENT_TAGS.items() if said != "yes"]
    for name in sorted(set(customer_360_inputs(project)) - stitched):
        feed, own = project.feeds.get(name), namespaces(tagged[name])
        flags = [column for tag in opt_out_tags for column in tagged_columns(tagged[name], tag)]
        # A bare suppression list needs no key: its opt-out column holds the addresses.
        could_be_list = any(not feed or feed.columns[column].type in ("string", "integer") for column in flags)
        if not own & linked and (own or not could_be_list):
            message = "nothing says whose these rows are. Give a column an `fk-NAME` tag that a stitched table has too."
            yield Problem(message, ("feeds" if feed else "tables", name))
