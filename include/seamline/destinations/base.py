"""What a destination consists of. Dag parsing and `seamline check` import this, so it imports no data library."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from seamline.config.base import Model, suggest
from seamline.config.http import ApiUrl, is_private

if TYPE_CHECKING:
    from seamline.config.exports import Export
    from seamline.config.pgp import Encryption
    from seamline.connections import Connections

CHANGE_TYPE = "change_type"
"""The column that an export of changes adds: `removed`, `changed` or `added`."""

Faults = Iterator[tuple[str, str]]
"""Each is a key of an export's settings, and a message that gives the cause and then the remedy."""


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


class DestinationSettings(Model):
    """One entry under `destinations`. A subclass has a key with the name of its entry point, which selects it."""

    @property
    @abstractmethod
    def address(self) -> str:
        """Says which recipient this is, with no secret. An export's history starts afresh when it changes."""

    @property
    def encryption(self) -> Encryption | None:
        """The PGP key that deliveries are encrypted to."""
        return None

    def export_faults(self, export: Export) -> Faults:
        """What is wrong with an export's settings, for this destination."""
        return iter(())

    def table_faults(self, export: Export, table: str, columns: Sequence[str], key: Sequence[str]) -> Faults:
        """What is wrong with one table of an export, given the columns that are sent and those that are its key."""
        return iter(())

    def paths(self, project: str, name: str, export: Export) -> set[str]:
        """What the export of this name writes besides its targets. Two exports must not write the same."""
        return set()

    def output_settings(self, connections: Connections) -> tuple[Any, ...]:
        """The settings that change the bytes delivered. If they change, a day that is run again is sent again."""
        return False, None, None  # Lakes hold fingerprints of these, which stand for no `exact` and no PGP key.


@dataclass(frozen=True, kw_only=True)
class Destination:
    """A kind of destination: what an entry point of `seamline.destinations` refers to."""

    label: str
    """What messages call it, such as "DynamoDB" or "a database"."""
    settings: type[DestinationSettings]
    sender: str
    """`module:name`, imported only when an export runs. It is a function `(batch, settings, connections)` that sends
    one Batch, or a subclass of Sender."""
    keyed: bool = False
    """It keeps rows by key and cannot be told to replace them all, so it is sent changes by default."""
    takes_removals: bool = True
    """It can be told to drop a row."""
    can_resend: bool = True
    """It does no harm to deliver a day twice."""
    separate_targets: bool = True
    """Each `target` is a list or table of its own, so a new one is sent every row, and two exports cannot share one."""
    export_keys: tuple[str, ...] = ()
    """Which of an export's settings for files and for DynamoDB apply to it."""
    batch_rows: int = 1000
    """The most rows that a function is given at once."""
    batch_bytes: int = 1_000_000
    """The greatest size of those rows, as JSON."""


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
