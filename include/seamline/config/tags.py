"""Tags say what a column means. Stitch reads the profile and key tags; the customer 360 reads the rest too."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from seamline.config.base import suggest

ADDRESS_TAGS = ("address", "address2", "city", "state", "postal", "country")
REPEATABLE_TAGS = ("email", "phone", *ADDRESS_TAGS)
PROFILE_TAGS = (
    *("title", "given-name", "middle-name", "surname", "full-name", "generational-suffix", "gender", "birthdate"),
    *REPEATABLE_TAGS,
    *("company", "loyalty-id", "attribute"),
)
RECORD_TAGS = ("create-dt", "update-dt", "pk", "ck")
KEY_TAGS = ("fk", "sk", "bk")

_AMOUNTS = ("revenue", "cost", "list-price", "discount-amount", "subtotal", "tax-amount", "profit")
TRANSACTION_TAGS = tuple(
    f"txn-item/{name}"
    for name in (
        *("order-id", "order-datetime", "order-discount-amount", "product-id", "item-quantity", "is-return"),
        *("is-cancellation", "currency", "payment-method", "store-id", "purchase-brand", "purchase-channel"),
        *("digital-channel", "item-discount-percent"),
        *(f"{per}-{amount}" for per in ("item", "unit") for amount in _AMOUNTS),
    )
)
CONSENT_TAGS = tuple(
    f"{channel}-opt/{name}"
    for channel in ("email", "sms")
    for name in (f"is-{channel}-opted-in", f"is-{channel}-opted-out")
)
_PLAIN_TAGS = (*PROFILE_TAGS, *RECORD_TAGS, *TRANSACTION_TAGS, *CONSENT_TAGS)
_LABELLED = re.compile(rf"({'|'.join((*REPEATABLE_TAGS, *KEY_TAGS))})-([a-z0-9][a-z0-9_-]*)")


@dataclass(frozen=True)
class TagParts:
    """`email-work` is (email, work), `fk-customer` is (fk, customer), and `surname` is (surname, "")."""

    base: str
    label: str = ""


def split_tag(tag: str) -> TagParts:
    if tag in _PLAIN_TAGS:
        return TagParts(tag)
    if match := _LABELLED.fullmatch(tag):
        return TagParts(match[1], match[2])
    choices = (*_PLAIN_TAGS, *(f"{kind}-NAME" for kind in KEY_TAGS))
    raise ValueError(f"`{tag}` is not a tag. {suggest(tag.replace('_', '-'), choices)}")


def is_profile_tag(tag: str) -> bool:
    """Whether the tag describes a person, which makes its table one that is stitched."""
    return split_tag(tag).base in PROFILE_TAGS


def _known(tag: str) -> str:
    split_tag(tag)
    return tag


Tag = Annotated[str, AfterValidator(_known)]
