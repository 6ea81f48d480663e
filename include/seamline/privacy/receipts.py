"""The record of an erasure: counts, and the names of tables and destinations. It says nothing of who was erased."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import TypeAdapter

from seamline.lake.erasures import FOLDER

_RECEIPTS = f"{FOLDER}/receipts"


@dataclass
class Found:
    """What an erasure found in one table."""

    rows: int = 0
    history: int = 0
    """Rows and delete markers as they were delivered, those that are now in the table included."""
    rejects: int = 0
    mentions: int = 0
    """Other people's rows in the table, which lose only the mention."""


@dataclass(frozen=True)
class Recipient:
    export: str
    destination: str
    address: str
    table: str
    days: str
    is_certain: bool
    """False if the table's rows cannot be traced to people."""
    is_told: bool
    """Whether the export's next delivery sends their removal."""


@dataclass
class Receipt:
    id: str
    requested: datetime
    requests: int
    people: int
    records: int
    tables: dict[str, Found]
    recipients: list[Recipient]
    finished: datetime | None = None
    files_deleted: int = 0
    """How many landed files were deleted by the attempt that finished."""
    warnings: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return f"{_RECEIPTS}/{self.id}.json"

    def to_json(self) -> str:
        return _JSON.dump_json(self, indent=2).decode()

    @staticmethod
    def from_json(text: str) -> "Receipt":
        return _JSON.validate_json(text)


_JSON = TypeAdapter(Receipt)
