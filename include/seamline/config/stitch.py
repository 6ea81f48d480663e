"""Stitch's settings. None is needed."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from seamline.config.base import Model, Texts


def split_reference(reference: str) -> tuple[str, str]:
    """The table and the key of a record that is written `TABLE:KEY`."""
    table, _, key = reference.partition(":")
    if not (table and key):
        raise ValueError("a record is written as its table and its key, like pos_customers:1042.")
    return table, key


def _reference(text: str) -> str:
    split_reference(text)
    return text


RecordGroup = Annotated[tuple[Annotated[str, AfterValidator(_reference)], ...], Field(min_length=2)]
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
    nicknames: dict[str, Texts] = {}
    """Further nicknames, like {francisco: [paco, pancho]}."""
    not_nicknames: dict[str, Texts] = {}
    """Built-in nicknames to drop, like {john: jack}."""
    blocklist: dict[BlockableTag, Texts] = {}
    """Values to ignore besides those that Stitch finds itself, like {email: [till@shop.example]}."""
