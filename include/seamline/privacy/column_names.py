"""What the name of a column that has no tag suggests about its values."""

import re
from collections.abc import Iterable

from seamline.config.tags import USUAL_NAMES

_OTHER_PARTY = re.compile(
    r"recipient|gift|friend|(?<!p)refer(?!ence)|spouse|partner|emergency|agent|assignee|manager|staff"
    r"|(?<![a-z])(?:b?cc|rep)(?![a-z])"
)
_DETAIL = re.compile(r"name|address|street|phone|mobile|mail|birth")
_OWN_PERSON = (
    "(?:customer|cust|client|guest|buyer|shopper|member|contact|sender|requester|author|reviewer|attendee|passenger"
    "|subscriber|(?:card|account|policy|ticket)holder|bill|billing|billto|payer|purchaser|patient|student|donor"
    "|applicant|visitor|caller|participant|person)?"
)
_ADDRESSEE = "(?:ship|shipping|deliver|delivery)(?:to)?"


def party_of(column: str) -> str:
    """The word that says that a column is about somebody besides the row's own person, if it has one."""
    return found[0] if (found := _OTHER_PARTY.search(column.lower())) else ""


def is_about(party: str, column: str) -> bool:
    """Whether a column holds a detail of that party: `recipient_name` does, and `gift_amount` does not."""
    return party_of(column) == party and bool(_DETAIL.search(column.lower()))


def named_like(tag: str, columns: Iterable[str], *, of_addressee: bool = False) -> tuple[str, ...]:
    """The columns that are named like a tag of the row's own person, such as `guest_first_name` for `given-name`.

    Those `of_addressee` are named like `ship_name`.
    """
    pattern = f"{_ADDRESSEE if of_addressee else _OWN_PERSON}(?:{USUAL_NAMES[tag]})"
    if tag == "full-name":
        pattern += "|(?:ship|deliver)to" if of_addressee else "|billto"
    return tuple(column for column in columns if re.fullmatch(pattern, re.sub(r"[\W_]", "", column.lower())))
