"""Finds the installed destination that an entry under `destinations` means."""

from seamline.config.destinations import Destination, DestinationSettings


def destination_of(settings: DestinationSettings) -> Destination:
    return settings.plugin
