"""Web and app events in Segment's shape: where they come from, and the tables that are made from them."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from seamline.config.base import Duration, Model, Share, Texts, one_or_more
from seamline.config.columns import Column
from seamline.config.event_tables import USER_ID, event_columns
from seamline.config.feeds import Feed, Input
from seamline.config.tags import Tag, is_profile_tag, split_tag

Channel = Literal["ad", "search", "social", "email", "referral", "internal"]
_SEGMENT_TRAITS = {
    "email": "email",
    "phone": "phone",
    "first_name": "given-name",
    "last_name": "surname",
    "name": "full-name",
    "birthday": "birthdate",
    "gender": "gender",
    "address_street": "address",
    "address_city": "city",
    "address_state": "state",
    "address_postal_code": "postal",
}
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """A name as Segment's warehouses spell it: `orderId` and `Order ID` are `order_id`."""
    return re.sub(r"[\W_]+", "_", _WORD_START.sub("_", name)).strip("_").lower() or name


def _foreign_key(tag: str) -> str:
    if split_tag(tag).base != "fk":
        raise ValueError(f"`{tag}` is not a foreign key. Write a tag like fk-account, and give other tables the same.")
    return tag


def _trait(name: str) -> str:
    column = snake_case(name)
    if not re.fullmatch(r"[a-z][a-z0-9_]*", column) or column in ("user_id", "userid", "last_seen", "person_id"):
        raise ValueError(f"`{name}` cannot name a column of `event_users`. Tag another trait.")
    return column


def _host(host: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*(\.\*)?", host):
        raise ValueError(f"`{host}` is not a host. Write it like news.example.com, or example.* for every country.")
    return host.lower().removeprefix("www.")


Names = Annotated[tuple[Annotated[str, AfterValidator(snake_case)], ...], one_or_more()]
Hosts = Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], one_or_more()]


class EventInput(Input):
    load: Literal["append"] = "append"
    """Events are only ever added; those with one messageId collapse."""
    type: Literal["page", "identify", "track", "screen"] | None = None
    """What the rows of a flat warehouse table are. Leave it out for events in Segment's nested shape."""

    @model_validator(mode="after")
    def _check_event_settings(self) -> Self:
        if self.delete:
            raise ValueError("events have no delete markers. Remove `delete`.")
        if self.read.header is False and not self.read.names:
            raise ValueError("a warehouse table's columns are told by name. List them in `read.names`.")
        return self


class EventFeed(Feed):
    """The feed that an `events` section stands for."""

    inputs: tuple[EventInput, ...] = ()

    @property
    def sources(self) -> tuple[EventInput, ...]:
        return self.inputs


class Events(Model):
    inputs: tuple[EventInput, ...] = Field(min_length=1)
    """Streams, files of events and warehouse tables."""
    user_id_tag: Annotated[str, AfterValidator(_foreign_key)] = "fk-user"
    """The foreign key that userId is. Records of other tables with this tag and the same value are the same person."""
    traits: dict[Annotated[str, AfterValidator(_trait)], Annotated[tuple[Tag, ...], one_or_more()]] = {}
    """The tags of further traits, like {mobile: phone}. An empty list takes the tag off one of Segment's own."""
    ignore_ids: Texts = ()
    """User and anonymous ids that stand for nobody, besides placeholders such as `undefined`."""
    referrers: dict[Channel, Hosts] = {}
    """Further hosts, each with its subdomains, like {internal: [checkout.example], social: [forum.example]}."""
    conversions: Names = ("order_completed",)
    """The track events that are credited to touches. `Order Completed` and `order_completed` are the same."""
    revenue: Names = ("revenue", "total", "value")
    """The properties that can hold a conversion's revenue. The first that it has is taken."""
    window: Annotated[Duration, Field(gt=timedelta())] = timedelta(days=90)
    """How long before a conversion a touch can be and still get credit."""
    half_life: Annotated[Duration, Field(gt=timedelta())] = timedelta(days=7)
    """In the time-decay model, a touch this much older gets half as much."""
    max_bad_rows: Share = Field(default="1%", validate_default=True)
    """More bad events than this in any one file, and nothing loads."""

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        self.feed.check_inputs(info)
        if not any(is_profile_tag(tag) for tags in self.trait_tags.values() for tag in tags):
            raise ValueError("no trait describes a person, so users cannot be stitched. Tag one, like {email: email}.")
        return self

    @property
    def trait_tags(self) -> dict[str, tuple[str, ...]]:
        tags = {name: (tag,) for name, tag in _SEGMENT_TRAITS.items()} | self.traits
        return {name: each for name, each in tags.items() if each}

    @property
    def feed(self) -> EventFeed:
        return EventFeed.model_construct(
            self.model_fields_set & {"inputs", "max_bad_rows"},
            inputs=self.inputs,
            columns=event_columns() | {USER_ID: Column(tag=(self.user_id_tag,))},
            load="append",
            key=("messageId",),
            updated=("_detail",),
            max_bad_rows=self.max_bad_rows,
            timezone="UTC",
        )
