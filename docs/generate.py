"""Writes the project file's reference page and JSON Schema from its models: generate.py FOLDER"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from seamline.config.base import Model
from seamline.config.project import Project
from seamline_cli.scaffold import json_schema

INTRODUCTION = """# The project file

A project is a folder with `seamline.yaml` and, optionally, `sql/domain/`, `sql/database/` and `sql/segments/`. Relative
paths start at that folder. `seamline check` reports every problem with its line. For completion in an editor, use
[the JSON Schema](seamline.schema.json), which `seamline init` and `seamline schema` also write.

Durations are written like `30s`, `15m`, `3h` or `2d`. A list of one can be written as its only item.
"""


def sections(model: type[Model], path: str, seen: dict[type[Model], str]) -> Iterator[str]:
    seen[model] = path
    rows, below = [], []
    for name, field in model.model_fields.items():
        key, meaning = field.alias or name, " ".join((field.description or "").split())
        for inner, suffix in models_in(field.annotation):
            if inner in seen:
                meaning += f" Its keys are those of `{seen[inner]}`."
            else:
                below += sections(inner, f"{path}.{key}{suffix}".lstrip("."), seen)
        meaning = meaning.replace("|", "\\|").strip()
        rows.append(f"| `{key}` | {default_of(field)} | {meaning} |")
    heading = f"`{path}`" if path else "Top level"
    heading += f": {kind} courier" if (kind := vars(model).get("kind")) and path == "couriers.NAME" else ""
    yield "\n".join([f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])
    yield from below


def models_in(annotation: Any, suffix: str = "") -> Iterator[tuple[type[Model], str]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation, suffix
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
        return f"`{value.days}d`" if value.days else f"`{value.seconds}s`"
    if isinstance(value, tuple):
        return f"`[{', '.join(map(str, value))}]`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "project-file.md").write_text("\n".join([INTRODUCTION, *sections(Project, "", {})]), encoding="utf-8")
    (folder / "seamline.schema.json").write_text(json_schema(), encoding="utf-8")
