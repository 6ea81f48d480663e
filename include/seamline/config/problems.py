"""What is wrong in a project, and pydantic's errors put in words that say what to write instead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic_core import ErrorDetails

from seamline.config.base import Model, keys_of, suggest
from seamline.config.project import Project
from seamline.config.registry import Registry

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


def explain(errors: list[ErrorDetails], document: Any) -> list[Problem]:
    """Pydantic's errors in the `document`, as problems."""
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
            if "[key]" in error["loc"]:
                return f"`{error['input']}` is not a key here. Use one of: {', '.join(choices)}."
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


def _keys_allowed(document: Any, keys: Keys, annotation: Any = Project) -> list[str]:
    """The keys that the section at `keys` may have, where `document` is of the type `annotation`."""
    arguments = get_args(annotation)
    if arguments and isinstance(plugins := arguments[-1], Registry):
        arguments = (plugins.load(plugins.select(document)).settings,) if document else (*plugins.models().values(),)
    if isinstance(annotation, type) and issubclass(annotation, Model):
        fields = keys_of(annotation)
        if not keys:
            return list(fields)
        return _keys_allowed(_inside(document, keys[0]), keys[1:], fields.get(str(keys[0])))
    if get_origin(annotation) in (dict, list, tuple):
        document, keys = _inside(document, keys[0]) if keys else None, keys[1:]
    return [key for argument in arguments for key in _keys_allowed(document, keys, argument)]


def _inside(node: Any, key: str | int) -> Any:
    return node.get(key) if isinstance(node, dict) else None
