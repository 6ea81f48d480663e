# ruff: noqa
from seamline.tagged_rows import INSTANT, KEY, PERSON, TaggedReader as Sources, TaggedSchema as Source  # FORWARD

__all__ = ["INSTANT", "KEY", "PERSON", "Source", "Sources"]
