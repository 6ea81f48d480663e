"""What an export's path says: where its files go, their format, and how they are packed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import xxhash

from seamline.config.base import suggest
from seamline.config.templates import SAMPLE_DAY, Value, render, variables

Format = Literal["csv", "tsv", "psv", "json", "ndjson", "parquet", "avro"]
Period = Literal["day", "hour", "minute"]
Packing = Literal["gzip", "zip", "tar", "tgz"]

COLUMN = "column."
"""Starts the variables that partition a path, such as `column.state`."""

_FORMATS: dict[str, Format] = {**{name: name for name in get_args(Format)}, "jsonl": "ndjson", "txt": "csv"}
_PACKINGS: dict[str, Packing] = {"tar.gz": "tgz", "tgz": "tgz", "tar": "tar", "zip": "zip", "gz": "gzip"}
_ENDINGS = re.compile(r"(?s)(.*?)(?:\.(tar\.gz|tgz|tar|zip|gz))?(\.pgp|\.gpg)?", re.IGNORECASE)
_PERIODS = {"day": "yyyy/MM/dd", "hour": "yyyy/MM/dd/HH", "minute": "yyyy/MM/dd/HH/mm"}
_FOLDER_END = re.compile(r"/(?![^{}]*\}\})")

# Rivery's month and minute have the opposite case to Joda's.
_RIVERY_DATE_FIELDS = {"yyyy": "yyyy", "mm": "MM", "dd": "dd", "hh": "HH", "MM": "mm", "SS": "ss", "MS": "SSS"}
_RIVERY_VARIABLES = {
    "river_name": "export",
    "river_id": "export_id",
    "entity_source": "table",
    "entity_target": "target",
    **{
        prefix + field: f"now|format:'{pattern}'"
        for prefix in ("", "river_run_time::")
        for field, pattern in _RIVERY_DATE_FIELDS.items()
    },
}
_BRACES = re.compile(r"\{\{.*?\}\}|(?<!\{)\{([^{}]*)\}")


@dataclass(frozen=True)
class Endings:
    """A file's name, taken apart: `a.csv.gz.pgp` is (`a.csv`, gzip, True)."""

    stem: str
    packing: Packing | None
    encrypted: bool

    @classmethod
    def of(cls, name: str) -> "Endings":
        match = _ENDINGS.fullmatch(name)
        assert match
        return cls(match[1], _PACKINGS.get((match[2] or "").lower()), bool(match[3]))

    @property
    def format(self) -> Format | None:
        _, dot, ending = self.stem.rpartition(".")
        return _FORMATS.get(ending.lower()) if dot else None


@dataclass(frozen=True)
class PathLayout:
    """An export's whole path template, with the file's name filled in where the project file gives only a folder."""

    folders: tuple[str, ...]
    name: str
    format: Format

    @property
    def template(self) -> str:
        return "/".join((*self.folders, self.name))

    @property
    def partition_columns(self) -> list[str]:
        names = dict.fromkeys(variables(self.template))
        return [name.removeprefix(COLUMN) for name in names if name.startswith(COLUMN)]

    @property
    def bundle_depth(self) -> int | None:
        """Which of the folders is an archive that holds the parts."""
        archives = (depth for depth, folder in enumerate(self.folders) if _is_archive(folder))
        return next(archives, None)

    @property
    def archive(self) -> str:
        """The template of that archive's path, or nothing."""
        return "" if self.bundle_depth is None else "/".join(self.folders[: self.bundle_depth + 1])

    @property
    def outer(self) -> Endings:
        """The endings of the files that the destination receives."""
        return Endings.of(self.name if self.bundle_depth is None else self.folders[self.bundle_depth])

    @property
    def manifest_folder(self) -> str:
        """The template of the deepest folder that holds all of a table's parts."""
        shared = []
        for folder in self.folders[: self.bundle_depth]:
            if any(name == "file_number" or name.startswith(COLUMN) for name in variables(folder)):
                break
            shared.append(folder)
        return "/".join(shared)


def outline(template: str, values: Mapping[str, Value]) -> str:
    """A path with stand-ins for what differs from part to part: equal outlines overwrite each other."""
    columns = {name: SAMPLE_DAY for name in variables(template) if name.startswith(COLUMN)}
    return render(template, {**values, **columns, "file_number": "*"})


def path_values(project: str, export: str, table: str, target: str, now: datetime, delivery: int) -> dict[str, Value]:
    """The variables that are the same for all of a table's parts."""
    return {
        **dict.fromkeys(("now", "day"), now),
        **dict.fromkeys(("export", "campaign_name", "list_name"), export),
        "group_name": target,
        "export_id": xxhash.xxh3_128_hexdigest(f"{project}/{export}".encode())[:24],
        "table": table,
        "target": target,
        "delivery": str(delivery),
    }


def lay_out(path: str, directory: str, period: Period | None, stated: Format | None) -> PathLayout:
    """The layout that an export's settings give. Raises ValueError for a path that cannot work."""
    *folders, name = _FOLDER_END.split(from_rivery(f"{directory.rstrip('/')}/{path}" if directory else path))
    endings = Endings.of(name)
    if "." not in re.sub(r"\{\{.*?\}\}", "", name) and (not name or period or from_rivery(path) != path):
        folders += [name] if name else []
        name, kind = "{{target}}_{{file_number}}." + (stated or "csv"), stated or "csv"
    elif found := stated or endings.format or (None if "." in endings.stem or not endings.packing else "csv"):
        kind = found
    else:
        remedy = suggest(endings.stem.rpartition(".")[2], _FORMATS)
        raise ValueError(f"the path's ending does not name a format. {remedy} For another ending, add `format`.")
    if period:
        folders.append(f"{{{{now|format:'{_PERIODS[period]}'}}}}")
    layout = PathLayout(tuple(folders), name, kind)
    _check(layout)
    return layout


def _is_archive(name: str) -> bool:
    return Endings.of(name).packing in ("zip", "tar", "tgz")


def _check(layout: PathLayout) -> None:
    path = outline(layout.template, path_values("project", "export", "table", "target", SAMPLE_DAY, 1))
    if {"", ".", ".."} & set(path.split("/")) or "\\" in path or not path.isprintable():
        raise ValueError(
            "the path must lie under the destination's `url`. Remove any leading or doubled `/`, `.`, `..` and `\\`."
        )
    if not layout.archive:
        return
    if "file_number" in variables(layout.archive):
        raise ValueError("an archive holds all the parts, so `{{file_number}}` belongs in the path inside it.")
    if Endings.of(layout.name).encrypted:
        raise ValueError("the archive is encrypted, not the parts inside it. Remove their `.pgp` or `.gpg`.")


def from_rivery(template: str) -> str:
    """A template in Rivery's form, such as `{river_name}/{yyyy}{mm}`, rewritten in Seamline's."""
    return _BRACES.sub(_rewrite, template)


def _rewrite(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    name = match[1].strip()
    if name not in _RIVERY_VARIABLES:
        raise ValueError(
            f"`{match[0]}` is not one of Rivery's variables, and Seamline's own take two braces. "
            + suggest(name, _RIVERY_VARIABLES)
        )
    return "{{" + _RIVERY_VARIABLES[name] + "}}"
