"""How a file's bytes become rows. Every setting is optional."""

from seamline.config.base import Model


class Reading(Model):
    delimiter: str | None = None
    """The character between fields."""
    encoding: str | None = None
    """The text encoding, when it is not UTF-8, or UTF-16 with its mark."""
