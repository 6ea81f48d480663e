"""Finds the installed destination that an entry under `destinations` means."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BeforeValidator

from seamline.config.base import OneOf, keys_of
from seamline.destinations.base import Destination, DestinationSettings
from seamline.errors import ConfigError
from seamline.registry import Registry

DESTINATIONS = Registry("seamline.destinations", Destination)
_DEFAULT = "files"
"""The destination of an entry that names no other. It has a `url` instead of a key with its own name."""
_IGNORED_ELSEWHERE = ("exact", "rename")
_REFUSED_ELSEWHERE = {
    "pgp": "rows sent to {label} cannot be encrypted with PGP. Remove `pgp`, or use a `url`.",
    "schema": "`schema` belongs to a `database` destination. Remove it.",
}


def destination_of(settings: DestinationSettings) -> Destination:
    """The destination whose settings these are."""
    return _selected_by(keys_of(type(settings)))


def _selecting_keys() -> list[str]:
    return ["url", *(name for name in DESTINATIONS.names() if name != _DEFAULT)]


def _further_keys(keys: Collection[str]) -> list[str]:
    return [key for key in keys if key not in ("url", *_REFUSED_ELSEWHERE, *_IGNORED_ELSEWHERE)]


def _selected_by(keys: Collection[str]) -> Destination:
    """The destination that these keys mean, even if one is misspelt."""
    _, *names = selecting = _selecting_keys()
    given = {key for key in selecting if key in keys}
    given = given or {match for key in keys for match in get_close_matches(key, selecting, n=1)}
    if given:
        # One destination may have a setting with another's name, such as `database`.
        for name in [name for name in names if name in given] or [_DEFAULT]:
            destination = DESTINATIONS.load(name)
            if given <= keys_of(destination.settings).keys():
                return destination
    elif unknown := _further_keys(keys):
        remedy = f"Use one of: {', '.join(selecting)}, or install the package that provides that destination."
        raise ConfigError(f"`{unknown[0]}` is not a known key", remedy)
    others = " or ".join(", ".join(f"`{name}`" for name in names).rsplit(", ", 1))
    raise ConfigError(f"a destination has either a `url` or a {others}. Give exactly one.")


def _choose(entry: Any) -> type[DestinationSettings]:
    if not isinstance(entry, dict):
        return DESTINATIONS.load(_DEFAULT).settings
    keys = [key for key, value in entry.items() if value is not None]
    if str(entry.get("url")).startswith(("http://", "https://")) and _further_keys(keys):
        keys.remove("url")  # Files cannot go there, so it is a setting of another destination, which may be missing.
    destination = _selected_by(keys)
    for key, message in _REFUSED_ELSEWHERE.items():
        if key in keys and key not in keys_of(destination.settings):
            raise ConfigError(message.format(label=destination.label))
    return destination.settings


def _without_unused_keys(entry: Any) -> Any:
    """Any entry may have `exact` and `rename`, and may leave another destination's keys empty."""
    if not isinstance(entry, dict):
        return entry
    may_be_empty = (*_selecting_keys(), *_REFUSED_ELSEWHERE)
    entry = {key: value for key, value in entry.items() if value is not None or key not in may_be_empty}
    try:
        own = keys_of(_choose(entry))
    except ConfigError as error:
        raise ValueError(str(error)) from None
    return {key: value for key, value in entry.items() if key in own or key not in _IGNORED_ELSEWHERE}


def _installed() -> dict[str, type[DestinationSettings]]:
    return {name: destination.settings for name, destination in DESTINATIONS.load_all().items()}


AnyDestination = Annotated[DestinationSettings, OneOf(_choose, _installed), BeforeValidator(_without_unused_keys)]
