"""A feed's columns."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from seamline.config.base import Model, Texts, one_or_more, suggest
from seamline.config.consent import Words
from seamline.config.joda import Token, tokens
from seamline.config.tags import CONSENT_TAGS, Tag

_PLAIN_TYPES = ("string", "integer", "float", "boolean", "date", "datetime")
_OTHER_NAMES = {
    "string": ("str", "text", "varchar", "nvarchar", "char", "json", "uuid"),
    "integer": ("int", "int32", "int64", "long", "bigint", "smallint"),
    "float": ("double", "real", "float64"),
    "decimal(12,2)": ("decimal", "numeric", "number", "money"),
    "boolean": ("bool", "bit"),
    "datetime": ("timestamp", "timestamptz"),
}
_DECIMAL = re.compile(r"decimal\((\d+),(\d+)\)")
NUMBER_KINDS = ("integer", "float", "decimal")
MAX_DIGITS = 38
COUNTED_FORMATS = ("epoch_seconds", "epoch_millis", "epoch_micros", "excel")
"""Formats that give a moment as one number."""


def _type(written: str) -> str:
    name = written.lower().replace(" ", "")
    if match := _DECIMAL.fullmatch(name):
        if not (1 <= int(match[1]) <= MAX_DIGITS and int(match[2]) <= int(match[1])):
            raise ValueError(
                f"`{written}` cannot be stored. Give 1 to {MAX_DIGITS} digits in all, "
                "then how many of them follow the point, like decimal(12,2)."
            )
    elif name not in _PLAIN_TYPES:
        meant = [ours for ours, others in _OTHER_NAMES.items() if name.partition("(")[0] in others]
        remedy = f"Did you mean `{meant[0]}`?" if meant else suggest(name, (*_PLAIN_TYPES, "decimal(12,2)"))
        raise ValueError(f"`{written}` is not a type. {remedy}")
    return name


def _format(pattern: str) -> str:
    if pattern in COUNTED_FORMATS:
        return pattern
    if "%" in pattern or re.match("epoch|unix", pattern, re.IGNORECASE):
        raise ValueError(
            f"`{pattern}` is not a format. Write a Joda pattern, like dd/MM/yyyy, or {', '.join(COUNTED_FORMATS)}."
        )
    letters = [text[0].replace("Y", "y") for text, is_field in tokens(pattern) if is_field]
    fields = set(letters)
    if len(fields) < len(letters) or not (fields >= {"y", "M", "d"} or fields & {"y", "M", "d", "D"} == {"y", "D"}):
        raise ValueError(
            f"`{pattern}` must give the year, month and day once each. "
            "Write yyyy for the year, MM for the month, dd for the day and mm for minutes."
        )
    if Token("ZZZ", is_field=True) in tokens(pattern):
        raise ValueError(f"`{pattern}` asks for a zone's name. Write Z for an offset, or set the feed's `timezone`.")
    if ("h" in fields) != ("a" in fields) or fields >= {"h", "H"}:
        raise ValueError(f"`{pattern}` leaves the hour open. Write HH for 0-23, or hh for 1-12 with `a` for AM or PM.")
    return pattern


class Column(Model):
    type: Annotated[str, AfterValidator(_type)] = "string"
    """string, integer, float, decimal(p,s), boolean, date or datetime."""
    tag: Annotated[tuple[Tag, ...], one_or_more()] = ()
    """What the column means: one tag or a list."""
    header: Texts = ()
    """What files call this column, if not by its name: one header or a list. Case and spacing are ignored."""
    required: bool = False
    """Refuse a file that lacks this column, and reject a row in which it is empty."""
    may_be_absent: bool = False
    """Files may lack this column even when they have undeclared ones, which otherwise looks like a renamed header."""
    nulls: Texts = ()
    """Words that stand for no value, like [NA, "NULL"]. By default only an empty cell does."""
    trim: bool = False
    """Remove spaces round a string. Other types always ignore them."""
    format: Annotated[str, AfterValidator(_format)] | None = None
    """How dates are written: a Joda pattern such as dd/MM/yyyy, epoch_seconds, epoch_millis, epoch_micros or excel."""
    decimal_mark: Literal[".", ","] | None = None
    """The mark before a number's fraction; the other one groups thousands. By default, each file's values settle it."""
    round: bool = False
    """Round numbers, and cut dates and times, that are finer than the type, instead of rejecting their rows."""
    means: Words = {}
    """In a consent column, what words mean, like {no: nothing}. It goes before `consent.words`."""

    @property
    def kind(self) -> str:
        """The type without its digits."""
        return self.type.partition("(")[0]

    @property
    def digits(self) -> tuple[int, int]:
        """A decimal's precision and scale."""
        match = _DECIMAL.fullmatch(self.type)
        assert match, f"{self.type} has no digits"
        return int(match[1]), int(match[2])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.required and self.may_be_absent:
            raise ValueError("this is both `required` and `may_be_absent`. Remove one of them.")
        if self.means and CONSENT_TAGS.keys().isdisjoint(self.tag):
            raise ValueError("`means` is for a column with a consent tag. Add the tag, or remove `means`.")
        if "yes" in self.means.values() and all(
            CONSENT_TAGS[tag][1] != "yes" for tag in self.tag if tag in CONSENT_TAGS
        ):
            raise ValueError(
                "under `means`, `yes` is consent to be contacted, and this column records refusals. "
                "Write `no` for a word that opts out, and `not_opted_out` for one that does not or that takes it back."
            )
        suited = {
            "format": ("date", "datetime"),
            "decimal_mark": NUMBER_KINDS,
            "round": (*NUMBER_KINDS, "date", "datetime"),
        }
        for setting, kinds in suited.items():
            if getattr(self, setting) and self.kind not in kinds:
                raise ValueError(
                    f"`{setting}` does nothing for the type {self.kind}. "
                    f"Remove it, or set `type` to {' or '.join(kinds)}."
                )
        return self


def _expand(value: Any) -> Any:
    if isinstance(value, str):
        return {"type": value}
    if not isinstance(value, dict):
        return value
    # Inside braces, YAML cuts decimal(12,2) at its comma and takes `2)` for a key.
    scale = next((key for key in value if re.fullmatch(r"\d+ ?\)", str(key))), None)
    if scale and "type" in value:
        return {key: item for key, item in value.items() if key != scale} | {"type": f"{value['type']},{scale}"}
    return value


ColumnOrType = Annotated[Column, BeforeValidator(_expand, json_schema_input_type=Column | str)]
