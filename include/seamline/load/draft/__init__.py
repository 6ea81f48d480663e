"""Proposes a feed from a sample file."""

from seamline.load.draft.feed import draft_feed
from seamline.load.draft.sample import take_sample

__all__ = ["draft_feed", "take_sample"]
