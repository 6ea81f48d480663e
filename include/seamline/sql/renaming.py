"""Gives a table another name in the project's SQL files, and leaves the rest of their text as it is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from sqlglot import exp

from seamline.config.consent import ANSWERS, STATEMENTS
from seamline.config.exports import PEOPLE
from seamline.config.loader import report
from seamline.config.problems import Problem
from seamline.config.project import SQL_FOLDERS, sql_files
from seamline.config.sections import FieldGroup
from seamline.sql.query import Query, QueryError, lake_tables

_BOM = "\ufeff"
_NAMES_A_TABLE = re.compile(r"(other_)?source_table|(\w+_)?source")


def edited_queries(root: Path, old: str, new: str) -> dict[Path, bytes]:
    """The new content of each file that names the table. Raises, naming the lines, if any cannot be edited."""
    word, files, problems = re.compile(rf"\b{re.escape(old)}\b", re.IGNORECASE), {}, []
    for path in (path for folder in SQL_FOLDERS for path in sql_files(root, folder) if path.is_file()):
        whole = path.read_bytes().decode(errors="surrogateescape")
        if not word.search(text := whole.removeprefix(_BOM)):
            continue
        if (edited := _edited(text, word, old, new)) is None:
            remedy = f"Where `{old}` is the feed, write `{new}`, and run it again."
            message = f"`seamline rename` cannot edit this safely. {remedy}"
            lines = (number for number, line in enumerate(text.splitlines(), 1) if word.search(line))
            problems += [Problem(message, file=path, line=number) for number in lines]
        elif edited != text:
            files[path] = (whole.removesuffix(text) + edited).encode(errors="surrogateescape")
    if problems:
        raise report(root, problems)
    return files


def _edited(text: str, word: re.Pattern[str], old: str, new: str) -> str | None:
    with suppress(QueryError):
        query = Query(text)
        names = list(_names(query, old.lower())) if old.lower() in query.tables else []
        if names and new.lower() != old.lower() and _is_taken(query, old.lower(), new.lower()):
            return None
        for node in sorted([*names, *_texts(query, old)], key=lambda node: -node.meta["start"]):
            start, end = node.meta["start"], node.meta["end"] + 1
            text = text[:start] + word.sub(new, text[start:end]) + text[end:]
        if Query(text).tables.keys() == {new.lower() if name == old.lower() else name for name in query.tables}:
            return text
    return None


def _names(query: Query, table: str) -> Iterator[exp.Expr]:
    """The table's name wherever it stands for rows. An alias or a WITH entry of that name changes with it."""
    for node in query.tree.walk():
        name = node.this if isinstance(node, exp.Table | exp.TableAlias) else None
        if isinstance(node, exp.Column) and node.table:
            name = node.parts[0]
        if isinstance(name, exp.Identifier) and name.name.lower() == table:
            yield name


def _is_taken(query: Query, old: str, new: str) -> bool:
    """Whether the query already calls something else by the new name."""
    own = [table for table in lake_tables(query.tree) if table.name.lower() in (old, new)]
    aliases = (alias for alias in query.tree.find_all(exp.TableAlias) if alias.name.lower() == new)
    return any(all(alias.parent is not table for table in own) for alias in aliases)


def _texts(query: Query, table: str) -> Iterator[exp.Expr]:
    """The table's name as text, where it is compared with a column that Seamline fills with tables' names."""
    for literal in query.tree.find_all(exp.Literal):
        if not (literal.is_string and literal.name == table and "start" in literal.meta):
            continue
        test = literal.parent
        if isinstance(test, exp.If) and literal.arg_key == "this":  # CASE source_table WHEN 'name'
            test = test.parent
        elif not isinstance(test, exp.Predicate):
            continue
        for column in test.iter_expressions() if test else ():
            found = isinstance(column, exp.Column) and _NAMES_A_TABLE.fullmatch(column.name.lower())
            if found and (found[0].endswith("source_table") or _is_built_in(query, found[0])):
                yield literal
                break


def _is_built_in(query: Query, column: str) -> bool:
    """Whether it is the `source` of a consent table, or a column of the customer 360 such as `email_source`."""
    if column == "source":
        return not query.tables.keys().isdisjoint({STATEMENTS, ANSWERS})
    return PEOPLE in query.tables and any(f"_{group}_" in f"_{column}" for group in get_args(FieldGroup))
