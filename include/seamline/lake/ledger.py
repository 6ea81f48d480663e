"""The records of a file's way into a table: fetched (Arrival), then parsed and loaded (Delivery)."""

import json
from dataclasses import dataclass, field
from datetime import date

import xxhash


@dataclass(frozen=True)
class Arrival:
    """One version of a dropped file, landed in the lake as it was received."""

    courier: str
    path: str
    """Under the courier's URL."""
    day: date
    """The delivery's day."""
    source: int
    """Which of the feed's inputs matched it."""
    version: str
    """The store's word for this version; while it is the same, the file is not fetched again."""
    digest: str
    """A hash of the bytes as received."""
    size: int
    landed: str
    """Where the lake keeps those bytes."""

    @property
    def id(self) -> int:
        """The `_delivery` of its rows."""
        return xxhash.xxh3_64_intdigest(json.dumps([self.courier, self.path, str(self.day), self.digest])) >> 1


@dataclass
class Parsed:
    """What parsing found in one arrival."""

    content: str = ""
    """A hash of the decrypted, unpacked bytes: encrypting a file again changes its digest, but not this."""
    read: int = 0
    rejected: int = 0
    pgp_key: str = ""
    """The fingerprint of the key that decrypted it."""
    new_columns: list[str] = field(default_factory=list)
    """Columns in the file that the feed does not declare."""
