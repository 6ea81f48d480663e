"""Proposes tags from column names. A wrong tag joins strangers, so a name that could mean anything gets none."""

import re
from collections.abc import Mapping, Sequence

from seamline.config.columns import NUMBER_KINDS
from seamline.config.tags import USUAL_NAMES
from seamline.load.draft.sample import Sampled

_ORDER = {
    "txn-item/order-id": "(order|transaction|txn)(id|number|no)",
    "txn-item/order-datetime": "(order|ordered|transaction|txn|purchase|purchased)(at|date|datetime|time|timestamp)",
    "txn-item/product-id": "productid|sku",
    "txn-item/item-quantity": "(item)?(quantity|qty)",
    "txn-item/item-revenue": "(item|line|order)?(revenue|total|amount)",
    "txn-item/is-return": "isreturn",
    "txn-item/store-id": "storeid",
    "txn-item/currency": "currency(code)?",
}
_TYPES = {
    "birthdate": ("date",),
    "txn-item/order-datetime": ("date", "datetime"),
    "txn-item/item-quantity": NUMBER_KINDS,
    "txn-item/item-revenue": NUMBER_KINDS,
    "txn-item/is-return": ("boolean",),
}
"""Tags that are not here are for strings."""
_OWNER = "(customer|cust|member|contact|user|client|guest|kunden?|gast)?"
_SHAPES = {"email": r"^[^@\s]+@[^@\s]+$", "phone": r"([0-9][^0-9]*){7}"}


def propose_tags(columns: Sequence[Sampled], types: Mapping[str, str]) -> dict[str, str]:
    """A tag by column, for those that have one."""
    person, order = (_named(columns, types, names) for names in (USUAL_NAMES, _ORDER))
    personal = set(person.values())
    if "email" not in personal and "birthdate" not in personal and not personal >= {"given-name", "surname"}:
        person = {}  # Shops and suppliers have names, addresses and phones too.
    elif personal >= {"given-name", "surname"}:
        person = {name: tag for name, tag in person.items() if tag != "full-name"}
    if not {"txn-item/order-id", "txn-item/order-datetime"} <= set(order.values()):
        order = {}
    return person | order


def is_for_text(tag: str) -> bool:
    return tag not in _TYPES


def _named(columns: Sequence[Sampled], types: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for column in columns:
        name = "".join(column.words)
        tag = next((tag for tag, pattern in names.items() if re.fullmatch(f"{_OWNER}({pattern})", name)), None)
        if not tag or not _suits(tag, column, types[column.name].partition("(")[0]):
            continue
        earlier = sum(bool(re.fullmatch(rf"{tag}(-\d+)?", each)) for each in tags.values())
        if not earlier:
            tags[column.name] = tag
        elif tag in _SHAPES:
            tags[column.name] = f"{tag}-{earlier + 1}"
    return tags


def _suits(tag: str, column: Sampled, kind: str) -> bool:
    if not is_for_text(tag):
        return kind in _TYPES[tag]
    if tag in _SHAPES:
        return 2 * int(column.filled.str.contains(_SHAPES[tag]).sum()) >= len(column.filled)
    return kind not in ("date", "datetime", "boolean")
