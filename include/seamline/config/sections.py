"""The project file's smaller sections: `alerts`, `engine`, `privacy`, `customer_360`, `stitch` and `tables`."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, model_validator

from seamline.config.base import ConnectionName, Model, Share, Texts, matching, one_or_more, refers_to, suggest
from seamline.config.feeds import Feed
from seamline.config.tags import Tag, is_profile_tag

AlertKind = Literal["failure", "missing-file", "rejects", "volume", "id-churn", "key-expiry", "deadline", "approval"]
ALERT_KINDS: tuple[AlertKind, ...] = get_args(AlertKind)
DEFAULT_PORT = 15002
FieldGroup = Literal["name", "address", "email", "phone", "birthdate", "gender", "company", "loyalty_id"]
Tables = Annotated[tuple[Annotated[str, refers_to("table")], ...], one_or_more()]
_NOT_AN_ADDRESS = "`{text}` is not an email address. Write several as a list: [a@example.com, b@example.com]."
Address = Annotated[str, matching(r"[^\s@,;<>]+@[^\s@,;<>]+", _NOT_AN_ADDRESS)]


class Channel(Model):
    email: Annotated[tuple[Address, ...], one_or_more()] = ()
    """The addresses to mail."""
    smtp: ConnectionName = "smtp_default"
    """The SMTP connection that mail is sent through."""
    slack: ConnectionName | None = None
    """The connection of a Slack incoming webhook."""
    webhook: ConnectionName | None = None
    """The HTTP connection that alerts are posted to, as JSON."""
    only: Annotated[tuple[AlertKind, ...], one_or_more(AlertKind), Field(min_length=1)] = ALERT_KINDS
    """The kinds of alert that it gets. By default, all."""

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if sum(map(bool, (self.email, self.slack, self.webhook))) != 1:
            raise ValueError("a channel is one of `email`, `slack` and `webhook`. Give each its own entry in `to`.")
        return self

    @property
    def connection(self) -> str:
        return self.slack or self.webhook or self.smtp


class Alerts(Model):
    to: Annotated[tuple[Channel, ...], one_or_more(Channel)] = ()
    """Where alerts are sent. Without any, they are only in the tasks' logs."""
    volume_factor: Annotated[float, Field(gt=1)] = 2
    """A feed's rows are far from the usual when they are this many times more, or fewer, and beyond its usual swing."""
    volume_ignores: Annotated[tuple[Annotated[str, refers_to("feed")], ...], one_or_more()] = ()
    """Feeds that have no usual volume."""


class ClusterConnection(Model):
    connection: ConnectionName
    """The Airflow connection that holds the Spark Connect server's host, port and token."""


def host_and_port(address: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"sc://([\w.-]+|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?/?", address, re.ASCII)
    port = int(found[2] or DEFAULT_PORT) if found else 0
    return (found[1], port) if found and 0 < port < 65536 else None


def _engine(value: Any, info: ValidationInfo) -> str | ClusterConnection:
    if isinstance(value, dict):
        return ClusterConnection.model_validate(value, context=info.context)
    if isinstance(value, str) and (value == "embedded" or host_and_port(value)):
        return value
    # The value is not quoted: it may hold a token.
    raise ValueError(
        "this must be `embedded`, sc://HOST:PORT or {connection: CONN}. A token and TLS belong in the connection."
    )


Engine = Annotated[
    str | ClusterConnection,
    PlainValidator(_engine, json_schema_input_type=Literal["embedded"] | str | ClusterConnection),
]


class Requests(Model):
    feed: Annotated[str, refers_to("feed")]
    """A feed with a `key` and no tags, each row of which asks for one person to be erased."""
    email: str | None = None
    """Its column of email addresses."""
    phone: str | None = None
    """Its column of phone numbers."""
    person_id: str | None = None
    """Its column of person ids."""
    only: dict[str, Texts] = {}
    """Where the feed has other requests too, the values that mark those to erase, like {type: delete}."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.email or self.phone or self.person_id):
            raise ValueError("nothing says whom to erase. Name a column as `email`, `phone` or `person_id`.")
        return self

    def faults(self, feeds: Mapping[str, Feed]) -> Iterator[tuple[str, str]]:
        """Why the feed cannot hold requests, each reason with the key that it is about."""
        feed = feeds[self.feed]
        if not feed.key:
            yield "feed", f"`{self.feed}` needs a `key`, so that a request that is sent again is known. Add one."
        if any(column.tag for column in feed.columns.values()):
            yield "feed", f"`{self.feed}` has tags, which would make records of its requests. Remove them."
        named = [("email", self.email), ("phone", self.phone), ("person_id", self.person_id)]
        for key, column in (*named, *(("only", column) for column in self.only)):
            if column and column not in feed.columns:
                yield key, f"`{self.feed}` has no column `{column}`. {suggest(column, feed.columns)}"


class Privacy(Model):
    requests: Requests | None = None
    """A feed of requests to be erased, which each run carries out after Stitch and before any export."""


class Profiles(Model):
    priority: Tables = ()
    """Stitched tables, most trusted first. It decides between equally complete records; unlisted tables come last."""
    priority_for: dict[FieldGroup, Tables] = {}
    """Tables that go ahead of `priority` for one group of fields, like {email: [web_accounts]}."""
    exchange_rates: dict[str, Annotated[Decimal, Field(gt=0)]] = {}
    """What one unit of each currency adds to `lifetime_value`, like {USD: 1, EUR: 1.08}."""


def split_reference(reference: str) -> tuple[str, str]:
    """The table and the key of a record that is written `TABLE:KEY`."""
    table, _, key = reference.partition(":")
    if not (table and key):
        raise ValueError("a record is written as its table and its key, like pos_customers:1042.")
    return table, key


def _reference(text: str) -> str:
    split_reference(text)
    return text


RecordReference = Annotated[str, AfterValidator(_reference)]
RecordGroup = Annotated[tuple[RecordReference, ...], Field(min_length=2)]
BlockableTag = Literal["given-name", "surname", "birthdate", "email", "phone", "address", "attribute", "fk"]


class Stitch(Model):
    threshold: float = Field(default=0.5, ge=0.1, lt=1)
    """How likely records must be to be one person before they join. Higher merges less, and misses more."""
    strongest_key: Literal["separation", "foreign"] = "separation"
    """Which wins when records share a foreign key and differ in a separation key."""
    same_person: tuple[RecordGroup, ...] = ()
    """Lists of records, each written TABLE:KEY, that are one person whatever their values say."""
    different_people: tuple[RecordGroup, ...] = ()
    """Lists of records, each written TABLE:KEY, of which no two are ever one person."""
    alone: Annotated[tuple[RecordReference, ...], one_or_more()] = ()
    """Records, each written TABLE:KEY, that are never joined to another, even by a key."""
    nicknames: dict[str, Texts] = {}
    """Further nicknames, like {francisco: [paco, pancho]}."""
    not_nicknames: dict[str, Texts] = {}
    """Built-in nicknames to drop, like {john: jack}."""
    blocklist: dict[BlockableTag, Texts] = {}
    """Values to ignore besides those that Stitch finds itself, like {email: [till@shop.example]}."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for number, group in enumerate(self.same_person, 1):
            if set(group) & set(self.alone):
                raise ValueError(f"entry {number} of `same_person` names a record that is in `alone`. Remove one.")
        return self


class Checks(Model):
    """A version that fails one of these is not published, and exports that depend on the table wait."""

    unique: Annotated[tuple[Texts, ...], one_or_more(Texts)] = ()
    """Columns in which no value repeats; an inner list is a combination. Rows with a NULL there are not compared."""
    not_null: Texts = ()
    """Columns that every row must fill."""
    min_rows: int | None = Field(default=None, ge=0)
    """The fewest rows that the table may have."""
    max_rows: int | None = Field(default=None, ge=0)
    """The most rows that the table may have."""
    max_change: Share | None = None
    """How far the row count may rise or fall from the last published version, like 20%."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_rows is not None and (self.min_rows or 0) > self.max_rows:
            raise ValueError("`min_rows` is more than `max_rows`, so no table could pass. Change one.")
        return self


class SqlTable(Model):
    key: Texts = ()
    """The columns that identify a row. They must be filled, and unique together."""
    tags: dict[str, Annotated[tuple[Tag, ...], one_or_more()]] = {}
    """What columns mean, as in a feed. For tables in sql/domain/."""
    checks: Checks = Field(default_factory=Checks)
    """What must be true of the table before it is published."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.key and any(is_profile_tag(tag) for tags in self.tags.values() for tag in tags):
            raise ValueError(
                "this needs a `key`, because it has profile tags and is stitched. Name the columns that identify a row."
            )
        return self

    @property
    def named_columns(self) -> dict[tuple[str, ...], tuple[str, ...]]:
        """The columns that these settings name, by the setting's keys."""
        return {
            ("key",): self.key,
            ("checks", "unique"): tuple(column for columns in self.checks.unique for column in columns),
            ("checks", "not_null"): self.checks.not_null,
            **{("tags", column): (column,) for column in self.tags},
        }
