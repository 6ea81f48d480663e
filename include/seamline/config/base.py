"""The base model and the value types that the project file's sections share."""

import ast
import difflib
import inspect
import re
import textwrap
from collections.abc import Iterable, Mapping
from datetime import time, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler, ValidationInfo
from pydantic.json_schema import WithJsonSchema
from pydantic_core import CoreSchema


class Model(BaseModel):
    """A section of the project file. An attribute's docstring becomes its description in the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler, /) -> dict[str, Any]:
        schema = handler(core)
        for key, text in descriptions(cls).items():
            handler.resolve_ref_schema(schema)["properties"][key]["description"] = text
        return schema


def descriptions(model: type[Model]) -> dict[str, str]:
    """The docstrings of a model's keys, by each key's name in the project file.

    Pydantic could read them, but it would do so at every import and slow `seamline check` by an eighth.
    """
    found = {name: field.description for name, field in model.model_fields.items() if field.description}
    for owner in reversed(model.__mro__[: model.__mro__.index(Model)]):
        try:
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        except OSError:  # A plugin may be installed without its source.
            continue
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return {field.alias or name: found[name] for name, field in model.model_fields.items() if name in found}


def keys_of(model: type[Model]) -> dict[str, Any]:
    """A model's keys as the project file spells them, each with its annotation."""
    return {field.alias or name: field.rebuild_annotation() for name, field in model.model_fields.items()}


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a word that is not one of the choices."""
    known = sorted(choices)
    if close := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(known)}." if known else "Declare it first."


def declare(info: ValidationInfo, kind: str, section: Any) -> None:
    """Note a raw section's names for `refers_to`, so that references are checked even if the section is faulty."""
    if info.context is not None:
        info.context[kind] = [str(name) for name in section] if isinstance(section, Mapping | list) else []


class UndeclaredError(ValueError):
    """A reference to a name that the project does not have."""

    def __init__(self, kind: str, name: str, known: Iterable[str]) -> None:
        super().__init__(f"there is no {kind} named `{name}`. {suggest(name, known)}")
        self.kind, self.name = kind, name


def refers_to(kind: str) -> AfterValidator:
    """Marks a name that must have been declared: a `courier`, `feed`, `column`, `destination` or `table`."""

    def check(name: str, info: ValidationInfo) -> str:
        known = (info.context or {}).get(kind)
        if known is not None and name not in known:
            raise UndeclaredError(kind, name, known)
        return name

    return AfterValidator(check)


def matching(pattern: str, problem: str) -> AfterValidator:
    """Marks text that must match the pattern. `problem` may quote it as {text}, unless it could be a secret."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem.format(text=text))
        return text

    return AfterValidator(check)


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_DAYS = 36_500


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not re.fullmatch(r"0|(\d+ ?[smhd] ?)+", str(value)):
        raise ValueError(f"`{value}` is not a duration. Write it like 30s, 15m, 3h or 2d.")
    seconds = sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+) ?([smhd])", str(value)))
    if seconds > _MOST_DAYS * _SECONDS["d"]:
        raise ValueError(f"`{value}` is over a hundred years. Write at most {_MOST_DAYS}d.")
    return timedelta(seconds=seconds)


def _clock_time(value: Any) -> time:
    if isinstance(value, time):
        return value
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(value))):
        raise ValueError(f'`{value}` is not a time of day. Write it on the 24-hour clock, like "06:00" or "18:30".')
    return time(int(match[1]), int(match[2]))


def _share(value: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?%|0", str(value))
    if not match or float(match[1] or 0) > 100:
        raise ValueError(f"`{value}` is not a percentage up to 100%. Write it with its sign, like 1% or 0.5%.")
    return float(match[1] or 0) / 100


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        close = difflib.get_close_matches(name, available_timezones(), n=1)
        remedy = f"Did you mean `{close[0]}`?" if close else "Use an IANA name, like Europe/Paris."
        raise ValueError(f"`{name}` is not a time zone. {remedy}") from None
    return name


def root_of(info: ValidationInfo) -> Path:
    root: Path = (info.context or {}).get("root", Path.cwd())
    return root


def under(root: Path, path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold `\\0`. Put it in single quotes, where a backslash is text.")
    try:
        return root / path.expanduser()
    except RuntimeError:
        raise ValueError(f"`{path.parts[0]}` is nobody's home folder. Write ~/ for your own, or ./ first.") from None


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def one_or_more(item: Any = str) -> BeforeValidator:
    """Lets a list of one be written as its only item."""
    return BeforeValidator(_as_list, json_schema_input_type=item | list[item])


_NOT_A_NAME = "`{text}` is not a valid name. Start with a letter, then use letters, digits and underscores."
_NOT_A_CONNECTION = "this must be the name of an Airflow connection. Hosts and passwords belong in that."
Name = Annotated[str, matching(r"[A-Za-z][A-Za-z0-9_]*", _NOT_A_NAME)]
ConnectionName = Annotated[str, matching(r"[\w.-]+", _NOT_A_CONNECTION)]
Texts = Annotated[tuple[str, ...], one_or_more()]
TableNames = Annotated[tuple[Annotated[str, refers_to("table")], ...], one_or_more()]
FeedNames = Annotated[tuple[Annotated[str, refers_to("feed")], ...], one_or_more()]
Duration = Annotated[timedelta, BeforeValidator(_duration), WithJsonSchema({"type": ["string", "integer"]})]
ClockTime = Annotated[time, BeforeValidator(_clock_time), WithJsonSchema({"type": "string"})]
Share = Annotated[float, BeforeValidator(_share), WithJsonSchema({"type": ["string", "integer"]})]
"""Written as a percentage, held as a fraction."""
TimeZone = Annotated[str, AfterValidator(_time_zone)]
ProjectPath = Annotated[Path, AfterValidator(lambda path, info: under(root_of(info), path))]
"""Written relative to the project's folder, held absolute."""
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
Weekdays = Annotated[tuple[Weekday, ...], one_or_more(Weekday)]
