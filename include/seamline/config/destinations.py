"""Destinations: the places that exports are sent to. Each kind is a plugin, with a settings model of its own."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from seamline.config.base import keys_of
from seamline.config.exports import Export
from seamline.config.locations import Location
from seamline.config.pgp import Encryption
from seamline.config.registry import FILES, PluginSettings, Registry
from seamline.connections import Connections

_IGNORED_ELSEWHERE = ("exact", "rename")
_REFUSED_ELSEWHERE = {
    "pgp": "rows sent to {label} cannot be encrypted with PGP. Remove `pgp`, or use a `url`.",
    "schema": "`schema` belongs to a `database` destination. Remove it.",
}
_COMMON_KEYS = {"url", *_IGNORED_ELSEWHERE, *_REFUSED_ELSEWHERE}
Faults = Iterator[tuple[str, str]]
"""Each is a key of an export's settings, and a message that gives the cause and then the remedy."""


class DestinationSettings(PluginSettings):
    """One entry under `destinations`. A subclass has a key with the name of its entry point, which selects it."""

    @property
    def plugin(self) -> "Destination":
        return DESTINATIONS.load(self._plugin_name)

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

    def manifest_place(self, name: str, export: Export) -> tuple[Location, list[str]] | None:
        """Where the export leaves a manifest, if it does: a store, and the template of each folder and of the file."""
        return None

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


class _Destinations(Registry[Destination]):
    def for_http_url(self, section: dict[str, Any]) -> str | None:
        # Files cannot go there, so beside other keys it is a setting of another destination, which may be missing.
        return FILES if section.keys() <= _COMMON_KEYS else None

    def tidied(self, section: dict[str, Any], plugin: Destination) -> dict[str, Any]:
        """Any entry may have `exact` and `rename`, and may leave another destination's keys empty."""
        own, may_be_empty = keys_of(plugin.settings), ("url", *self.names(), *_REFUSED_ELSEWHERE)
        section = {key: value for key, value in section.items() if value is not None or key not in may_be_empty}
        for key, message in _REFUSED_ELSEWHERE.items():
            if key in section and key not in own:
                raise ValueError(message.format(label=plugin.label))
        return {key: value for key, value in section.items() if key in own or key not in _IGNORED_ELSEWHERE}


DESTINATIONS = _Destinations("destination", Destination)
