"""Proposes a feed from a sample file."""

from seamline.load.draft.columns import take_sample
from seamline.load.draft.feed import draft_feed

__all__ = ["draft_feed", "take_sample"]
