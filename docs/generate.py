"""Writes the references of the project file and the commands, and the JSON Schema: generate.py FOLDER"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from seamline.config.base import Model, descriptions
from seamline.config.project import Project
from seamline.config.registry import Registry
from seamline_cli.main import make_app
from seamline_cli.scaffold import json_schema

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
INTRODUCTION = """# The project file

A project is a folder with `seamline.yaml` and, optionally, `sql/domain/`, `sql/database/` and `sql/segments/`. Relative
paths start at that folder. `seamline check` reports every problem with its line. For completion in an editor, use
[the JSON Schema](seamline.schema.json), which `seamline init` and `seamline schema` also write.

Durations are written like `30s`, `15m`, `3h` or `2d`. A list of one can be written as its only item.

`${NAME}` anywhere in a value takes the text of that environment variable, as in `lake: "${DATA}/lake"`. It also
works for numbers and for `true` and `false`, but cannot add keys or make a list. Inside `{ }` or `[ ]`, put the value
in quotes. A variable that is unset or empty is an error, so set it for every Airflow process as well as in your shell.
Write `$${` for the text `${` itself. Passwords and tokens belong in connections, not in variables.
"""
COMMANDS = """# Commands

Run them in the project's folder, or name it with `--project DIR` or `SEAMLINE_PROJECT`. Results go to stdout, and
progress and errors to stderr. `--debug` shows a failure's traceback, which may quote customer data.

| Exit code | Means |
|---|---|
| 0 | Success |
| 1 | A failed run, or bad data |
| 2 | Bad configuration or usage |
"""


def sections(model: type[Model], path: str, seen: dict[type[Model], str], kind: str = "") -> Iterator[str]:
    seen[model] = path
    rows, below = [], []
    meanings = descriptions(model)
    for name, field in model.model_fields.items():
        key = field.alias or name
        meaning = " ".join(meanings.get(key, "").split())
        for inner, suffix, inner_kind in models_in(field.annotation):
            if inner in seen:
                meaning += f" Its keys are those of `{seen[inner]}`."
            else:
                below += sections(inner, f"{path}.{key}{suffix}".lstrip("."), seen, inner_kind)
        meaning = meaning.replace("|", "\\|").strip()
        rows.append(f"| `{key}` | {default_of(field)} | {meaning} |")
    heading = f"`{path}`" if path else "Top level"
    if kind:
        heading += f": {kind} {path.partition('.')[0].removesuffix('s')}"
    yield "\n".join([f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])
    yield from below


def models_in(annotation: Any, suffix: str = "") -> Iterator[tuple[type[Model], str, str]]:
    """The models in a key's type, each with what it adds to the key's path and, for a plugin's, its kind."""
    if plugins := next((each for each in get_args(annotation) if isinstance(each, Registry)), None):
        yield from ((model, suffix, kind) for kind, model in plugins.models().items())
        return
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation, suffix, ""
    suffix += {dict: ".NAME", tuple: "[]", list: "[]"}.get(get_origin(annotation), "")
    for argument in get_args(annotation):
        yield from models_in(argument, suffix)


def default_of(field: FieldInfo) -> str:
    value = field.default
    if field.is_required():
        return "required"
    if field.default_factory or value is None or value in ((), {}, ""):
        return ""
    if hasattr(value, "total_seconds"):
        seconds = int(value.total_seconds())
        size, unit = next(each for each in _UNITS if seconds % each[0] == 0)
        return f"`{seconds // size}{unit}`" if seconds else "`0`"
    if isinstance(value, tuple):
        return f"`[{', '.join(map(str, value))}]`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def commands(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from commands(inner, f"{name} {word}")
        return
    rows = [option_row(each) for each in command.params if "--project" not in each.opts]
    table = ["| Takes | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []
    yield "\n".join([f"## `{name}`", "", " ".join(command.help.split()), "", *table])


def option_row(option: Any) -> str:
    if option.param_type_name == "argument":
        written = (option.metavar or option.name).upper().strip("[]")
    else:
        annotation = option.type_descriptor.annotation
        choices = "|".join(map(str, get_args(annotation))) if get_origin(annotation) is Literal else ""
        value = "" if option.is_flag else choices or option.metavar or option.name.upper()
        written = f"{' / '.join([*option.opts, *option.secondary_opts])} {value}".strip()
    default = "required" if option.required else "" if option.default in (None, False, "") else f"`{option.default}`"
    cells = (f"`{written}`", default, option.help or "")
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "project-file.md").write_text("\n".join([INTRODUCTION, *sections(Project, "", {})]), encoding="utf-8")
    reference = commands(typer.main.get_command(make_app()), "seamline")
    (folder / "commands.md").write_text("\n".join([COMMANDS, *reference]), encoding="utf-8")
    (folder / "seamline.schema.json").write_text(json_schema(), encoding="utf-8")
