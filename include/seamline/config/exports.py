"""The settings of an export. Those of a destination are in its own package."""

from datetime import date, timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, WithJsonSchema, field_validator, model_validator

from seamline.config.base import WEEKDAYS, Duration, FeedNames, Model, TableNames, Texts, Weekdays, refers_to, suggest
from seamline.config.consent import Brand, Channel
from seamline.config.export_paths import Format, PathLayout, Period, lay_out
from seamline.config.templates import variables

Normaliser = Literal["email", "google_email", "phone", "phone_digits", "text", "compact", "exact"]
Quoting = Literal["minimal", "all", "non_null", "non_numeric", "none"]

PHONE_NORMALISERS = ("phone", "phone_digits")
PEOPLE = "customer_360"
DELIMITERS = {"csv": ",", "tsv": "\t", "psv": "|"}
_TEXT_KEYS = ("delimiter", "header", "quoting", "line_end")
FILE_KEYS = ("path", "directory", "period", "format", "split", "success_file", *_TEXT_KEYS)


class Split(Model):
    rows: int | None = Field(default=None, ge=1)
    """The most rows in a part, not counting its header."""
    megabytes: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The greatest size of a part as delivered, in units of 1,000,000 bytes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.rows and not self.megabytes:
            raise ValueError("this needs a limit. Add `rows` or `megabytes`.")
        return self

    @property
    def size(self) -> int | None:
        return int(round(self.megabytes * 1_000_000, 3)) if self.megabytes else None


def _approval_wait(value: Any) -> Any:
    return {"true": "12h", "false": 0}.get(str(value).lower(), value)


Approval = Annotated[Duration, BeforeValidator(_approval_wait), WithJsonSchema({"type": ["boolean", "string"]})]


class Export(Model):
    tables: TableNames = Field(alias="table")
    """The table to send, or a list of them."""
    destination: Annotated[str, refers_to("destination")]
    """Where it goes."""
    target: dict[str, str] | str = {}
    """The table's name at the destination: a database table, or `{{target}}` in a path. For several, a mapping."""
    directory: str = ""
    """A template for the folder above `path`. One that ends in .tgz, .tar or .zip is an archive of the parts."""
    period: Period | None = None
    """Put the files in folders by date, down to the day, hour or minute."""
    format: Format | None = None
    """The format, where the path's ending does not say."""
    path: str | None = None
    """A template for the files' path under the destination. Its ending picks the format and compression."""
    split: Split | None = None
    """Limits on each part."""
    delimiter: str | None = None
    """What separates cells. By default, the format's own."""
    header: bool = True
    """Start each part with the columns' names."""
    quoting: Quoting = "minimal"
    """Which cells are put in quotes."""
    line_end: Literal["lf", "crlf"] = "lf"
    """What ends each row."""
    success_file: str | None = None
    """The name of an empty file written after the manifest, such as _SUCCESS or everyone.DONE."""
    columns: Texts = ()
    """The columns to send, in order. By default, all that do not start with `_`."""
    hash: dict[str, Normaliser] = {}
    """Columns to send as SHA-256 hashes, each with the way to normalise it first."""
    send: Literal["full", "changes"] = "full"
    """Every row, or what has changed since the last delivery. DynamoDB and Segment get changes by default."""
    key: Texts = ()
    """The columns that identify a row. By default the table's key, or else, for changes, the whole row."""
    parse_json: Texts = ()
    """For DynamoDB: columns of JSON text to write as nested values."""
    channel: Literal[Channel, "none"] | None = None
    """Send only the people who may be contacted on this channel. `none` says that nobody is contacted with it."""
    brand: Brand | None = None
    """The brand whose consent it needs. Without one, it needs that of every brand."""
    suppression: bool = False
    """The rows are sent so that these people are not contacted, so consent leaves nobody out."""
    days: Weekdays = WEEKDAYS
    """The weekdays to send on."""
    fresh: FeedNames | None = None
    """Feeds that must have loaded the run's day. By default, those that carry the channel's consent."""
    approval: Approval = timedelta()
    """Send nothing until someone approves it in Airflow's UI: true waits 12 hours for that, or give a duration."""

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str | None, info: ValidationInfo) -> str | None:
        others = [info.data[key] for key in ("directory", "period", "format") if key in info.data]
        if path is not None and len(others) == 3:
            lay_out(path, *others)
        return path

    @field_validator("target", mode="before")
    @classmethod
    def _check_target(cls, target: Any, info: ValidationInfo) -> Any:
        tables = info.data.get("tables")
        names = list(target.values()) if isinstance(target, dict) else [target]
        if not all(isinstance(name, str) and name.strip(".") and not {*name} & {*"/\\\0"} for name in names):
            raise ValueError("a target is a name with no slash in it. Write it as text.")
        if tables and isinstance(target, str) and len(tables) > 1:
            raise ValueError("several tables need a name each. Write it like {orders: sales}.")
        if tables and isinstance(target, dict) and (stray := [table for table in target if table not in tables]):
            raise ValueError(f"this export does not send `{stray[0]}`. {suggest(stray[0], tables)}")
        return target

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter is not None and (not delimiter or {*delimiter} & {*'"\r\n'}):
            raise ValueError("a delimiter cannot be empty, or hold a quote or a line end. Choose another.")
        return "\t" if delimiter == r"\t" else delimiter

    @field_validator("success_file")
    @classmethod
    def _check_success_file(cls, name: str | None) -> str | None:
        if name is not None and (not name.strip(".") or {*name} & {*"/\\{}"} or name.endswith(".manifest.json")):
            raise ValueError("this is a plain file name, written beside the manifest. Use one like _SUCCESS.")
        return name

    @field_validator("tables", "columns", "key", "parse_json")
    @classmethod
    def _check_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names or len(set(names)) < len(names):
            raise ValueError("this is empty or repeats a name. Give each name once.")
        if internal := [name for name in names if name.startswith("_")]:
            raise ValueError(f"`{internal[0]}` is internal and is never exported. Give it another name in a query.")
        return names

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.targets)) < len(self.tables):
            raise ValueError("two tables have the same target. Give each its own.")
        if self.brand and self.channel in (None, "none"):
            raise ValueError("`brand` picks whose consent a channel needs. Name the `channel`, or remove `brand`.")
        if self.path is None:
            return self
        used = variables(self.layout.template)
        if self.split and "file_number" not in used:
            raise ValueError("the parts of a split export need different names. Put {{file_number}} in `path`.")
        if len(self.tables) > 1 and not {"table", "target", "group_name"} & {*used}:
            raise ValueError("several tables need different paths. Put {{table}} in `path`.")
        if self.layout.format not in DELIMITERS and (stray := [k for k in _TEXT_KEYS if k in self.model_fields_set]):
            raise ValueError(f"`{stray[0]}` is for delimited text, and this export is {self.layout.format}. Remove it.")
        return self

    @cached_property
    def layout(self) -> PathLayout:
        assert self.path is not None, "only exports to files have a layout"
        return lay_out(self.path, self.directory, self.period, self.format)

    @property
    def consent_channel(self) -> Channel | None:
        """The channel whose consent decides who is sent."""
        return None if self.channel == "none" or self.suppression else self.channel

    @property
    def targets(self) -> list[str]:
        return [self.target_of(table) for table in self.tables]

    def target_of(self, table: str) -> str:
        return self.target if isinstance(self.target, str) else self.target.get(table, table)

    def is_due(self, day: date) -> bool:
        return WEEKDAYS[day.weekday()] in self.days
