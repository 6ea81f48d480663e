"""What destinations share. Dag parsing and `seamline check` import this, so it imports no data library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

from seamline.config.base import suggest
from seamline.config.destinations import Destination as Destination
from seamline.config.destinations import DestinationSettings as DestinationSettings
from seamline.config.destinations import Faults as Faults
from seamline.config.http import ApiUrl, is_private

CHANGE_TYPE = "change_type"
"""The column that an export of changes adds: `removed`, `changed` or `added`."""


def unknown_columns(key: str, named: Sequence[str], known: Sequence[str], owner: str) -> Faults:
    for column in named:
        if column not in known:
            yield key, f"{owner} has no column named `{column}`. {suggest(column, known)}"


def require_private(url: str) -> str:
    if not url.lower().startswith(("https://", "http://")) or not is_private(url):
        raise ValueError("rows and credentials would cross the network unencrypted. Use an https:// URL.")
    if "{{" in url:
        raise ValueError("a destination's URL is not a template. Remove the placeholder.")
    return url


PrivateUrl = Annotated[ApiUrl, AfterValidator(require_private)]
"""A URL that uses https://, or stays on this machine."""


@dataclass(frozen=True, repr=False)
class Batch:
    """Some rows of one table, which are either all to be written or all to be removed."""

    target: str
    """The export's `target`, which is by default the table's name."""
    rows: list[dict[str, Any]]
    """Each has a value for each column, as in a JSON file."""
    key: tuple[str, ...]
    """The columns that identify a row; none if only the whole row does."""
    is_removal: bool
    id: str
    """The same on every attempt at this batch, so that it can serve as an idempotency key."""
