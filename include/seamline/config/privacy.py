"""Where requests to be erased come from. `seamline forget` needs none of this."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import model_validator

from seamline.config.base import Model, Texts, refers_to, suggest
from seamline.config.feeds import Feed


class Requests(Model):
    feed: Annotated[str, refers_to("feed")]
    """A feed with a `key` and no tags, each row of which asks for one person to be erased."""
    email: str | None = None
    """Its column of email addresses."""
    phone: str | None = None
    """Its column of phone numbers."""
    person_id: str | None = None
    """Its column of person ids."""
    only: dict[str, Texts] = {}
    """Where the feed has other requests too, the values that mark those to erase, like {type: delete}."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.email or self.phone or self.person_id):
            raise ValueError("nothing says whom to erase. Name a column as `email`, `phone` or `person_id`.")
        return self

    def faults(self, feeds: Mapping[str, Feed]) -> Iterator[tuple[str, str]]:
        """Each with the key that it is about."""
        feed = feeds[self.feed]
        if not feed.key:
            yield "feed", f"`{self.feed}` needs a `key`, so that a request that is sent again is known. Add one."
        if any(column.tag for column in feed.columns.values()):
            yield "feed", f"`{self.feed}` has tags, which would make records of its requests. Remove them."
        named = [("email", self.email), ("phone", self.phone), ("person_id", self.person_id)]
        for key, column in (*named, *(("only", column) for column in self.only)):
            if column and column not in feed.columns:
                yield key, f"`{self.feed}` has no column `{column}`. {suggest(column, feed.columns)}"


class Privacy(Model):
    requests: Requests | None = None
    """A feed of requests to be erased, which each run carries out after Stitch and before any export."""
