"""Reads `seamline.yaml`, and reports every problem at once with its line and remedy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError

from seamline.config.base import Model, suggest
from seamline.config.courier_base import PullCourier
from seamline.config.couriers import model_of
from seamline.config.event_tables import EVENT_TABLES, EVENTS
from seamline.config.project import BUILT_IN_TABLES, SQL_FOLDERS, Project, sql_files
from seamline.errors import ConfigError
from seamline.limits import NESTING

PROJECT_FILE = "seamline.yaml"
_MOST_VALUES = 500_000
_SECRETS = ("password", "passphrase", "token", "secret", "api_key", "client_secret", "private_key")
Keys = Sequence[str | int]


@dataclass(frozen=True)
class Problem:
    """Something wrong in a project: under `keys` of the project file, or else in `file`."""

    message: str
    """The cause, then the remedy."""
    keys: Keys = ()
    file: Path | None = None
    line: int = 1


def load_project(folder: Path) -> Project:
    root = folder.resolve()
    document = _read_yaml(root / PROJECT_FILE)
    problems = list(_table_name_problems(root, document))
    try:
        project = Project.model_validate(_plain(document), context={"root": root})
    except ValidationError as error:
        problems += _explain(error.errors(), document)
    else:
        problems += _pull_problems(project)
        if requests := project.privacy.requests:
            problems += (Problem(fault, ("privacy", "requests", key)) for key, fault in requests.faults(project.feeds))
    if problems:
        raise report(root, problems)
    return project


def report(root: Path, problems: Sequence[Problem]) -> ConfigError:
    """One error that lists the problems in the order of their files and lines."""
    document = _read_yaml(root / PROJECT_FILE)
    lines = set()
    for problem in problems:
        file = problem.file.relative_to(root) if problem.file else Path(PROJECT_FILE)
        line = problem.line if problem.file else _line_of(document, problem.keys)
        key = ".".join(str(key) for key in problem.keys)
        lines.add((str(file), line, f"{key}: {problem.message}" if key else problem.message))
    listed = "\n".join(f"  {file}:{line}: {message}" for file, line, message in sorted(lines))
    return ConfigError(f"{len(lines)} problem{'s' * (len(lines) != 1)} in the project {root}\n{listed}")


def _read_yaml(path: Path) -> Any:
    try:
        document = YAML().load(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise ConfigError(
            f"there is no {PROJECT_FILE} in {path.parent}",
            "Name the project's folder with --project, or start one with `seamline init DIR`.",
        ) from None
    except MarkedYAMLError as error:
        raise ConfigError(
            f"this is not valid YAML: {error.problem}",
            "Check the indentation, and put quotes round values that hold `{`, `*` or `: `.",
            file=f"{path}:{error.problem_mark.line + 1}",
        ) from None
    except RecursionError:
        raise _too_large(path) from None
    except Exception as error:  # ruamel fails in many ways on odd tags, escapes and directives.
        raise ConfigError(f"this cannot be read: {error}", "Save it as UTF-8 YAML.", file=str(path)) from None
    if not _is_bounded(document):
        raise _too_large(path)
    return document


def _is_bounded(document: Any) -> bool:
    """An alias repeats a whole section, and can lie within it."""
    level, values = [document], 0
    for _ in range(NESTING):
        sections = [node for node in level if isinstance(node, dict | list)]
        values += sum(map(len, sections))
        if not sections or values > _MOST_VALUES:
            break
        level = [item for node in sections for item in (node.values() if isinstance(node, dict) else node)]
    return not sections


def _too_large(path: Path) -> ConfigError:
    cause = f"this holds over {_MOST_VALUES:,} values, or is nested over {NESTING} deep"
    return ConfigError(cause, "Check its brackets, and its aliases (`*name`).", file=str(path))


def _plain(node: Any) -> Any:
    """The document without ruamel's subclasses, which only the line numbers need."""
    if isinstance(node, dict):
        return {str(key): _plain(value) for key, value in node.items()}
    return [_plain(item) for item in node] if isinstance(node, list) else node


def _line_of(node: Any, keys: Keys) -> int:
    line = 0
    for key in keys:
        position = (getattr(getattr(node, "lc", None), "data", None) or {}).get(key)
        if position is None:
            break
        line, node = position[0], node[key]
    return line + 1


def _explain(errors: list[ErrorDetails], document: Any) -> list[Problem]:
    problems = []
    meant: set[Keys] = set()
    for error in sorted(errors, key=lambda error: error["type"] == "missing"):
        keys = tuple(key for key in error["loc"] if key != "[key]")
        if keys[-1:] == (0,) and error["type"] == "value_error":  # A list of one is often written as its item.
            keys = keys[:-1]
        if error["type"] == "extra_forbidden":
            remedy = _instead_of(str(keys[-1]), document, keys[:-1])
            meant.update((*keys[:-1], key) for key in re.findall("`(.*)`", remedy))
            problems.append(Problem(f"this is not a known key. {remedy}", keys))
        elif error["type"] != "missing":
            problems.append(Problem(_message(error), keys))
        elif keys not in meant:
            problems.append(Problem(f"the key `{keys[-1]}` is missing. Add it.", keys[:-1]))
    return problems


def _instead_of(key: str, document: Any, section: Keys) -> str:
    if key.lower() in _SECRETS:
        return "The project file holds no secrets: name an Airflow `connection` that has it."
    allowed = _keys_allowed(document, section)
    if not get_close_matches(key.lower(), allowed, cutoff=0.8):
        for inner in allowed:
            if key in _keys_allowed(document, (*section, inner)):
                return f"It belongs under `{inner}`."
    return suggest(key, allowed)


def _message(error: ErrorDetails) -> str:
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "literal_error":
            choices = re.findall("'(.*?)'", error["ctx"]["expected"])
            return f"`{error['input']}` is not allowed here. {suggest(str(error['input']), choices)}"
        case "model_type" | "dict_type" if isinstance(error["input"], list):
            return "this must hold `key: value` entries, like {a: b}, and not a list."
        case "model_type" | "dict_type":
            return "this must hold `key: value` entries. Check its indentation."
        case "tuple_type":
            return "this must be a list, like [a, b]."
        case "string_type":
            return "this must be text. Put it in quotes."
    return error["msg"].replace("Input should", "this must") + "."


def _keys_allowed(document: Any, keys: Keys) -> list[str]:
    if len(keys) > 1 and keys[0] == "couriers":
        return _keys_allowed_under(model_of(_plain(document)["couriers"][keys[1]]), keys[2:])
    return _keys_allowed_under(Project, keys)


def _keys_allowed_under(annotation: Any, keys: Keys) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        if not keys:
            return list(fields)
        return _keys_allowed_under(fields[str(keys[0])].annotation, keys[1:]) if keys[0] in fields else []
    inside = keys[1:] if get_origin(annotation) in (dict, list, tuple) else keys
    return [key for argument in get_args(annotation) for key in _keys_allowed_under(argument, inside)]


def _pull_problems(project: Project) -> Iterator[Problem]:
    for name, feed in project.feeds.items():
        for source in feed.sources:
            courier, named = project.couriers[source.courier], f"the courier `{source.courier}`"
            if not isinstance(courier, PullCourier):
                continue
            if courier.raw:
                yield Problem(f"{named} is `raw`, so it fills no table. Remove `raw`, or this feed.", ("feeds", name))
            elif courier.is_incremental and source.load == "truncate":
                yield Problem(f"{named} brings only changes, not the whole table. Use `load: upsert`.", ("feeds", name))
            elif courier.is_incremental and not feed.key:
                yield Problem(f"{named} is incremental, so it brings some rows twice. Add a `key`.", ("feeds", name))


def _table_name_problems(root: Path, document: Any) -> Iterator[Problem]:
    feeds = document.get("feeds") if isinstance(document, dict) else None
    named: list[tuple[str, Path | None]] = [(str(name), None) for name in feeds] if isinstance(feeds, dict) else []
    named += [(path.stem, path) for folder in SQL_FOLDERS for path in sql_files(root, folder)]
    taken = set(BUILT_IN_TABLES)
    if isinstance(document, dict) and document.get("events"):
        taken |= {EVENTS, *EVENT_TABLES}
    for name, file in named:
        keys = () if file else ("feeds", name)
        if name.lower() in taken:
            yield Problem(f"there is already a table named `{name.lower()}`. Choose another name.", keys, file)
        elif file and not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            yield Problem("the file's name is its table's name. Use letters, digits and underscores.", keys, file)
        taken.add(name.lower())
