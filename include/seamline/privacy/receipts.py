"""The receipts of erasures, and the questions that keep a request open. Neither says who was erased."""

import json
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from datetime import datetime
from operator import add
from typing import Literal

from pydantic import TypeAdapter

from seamline.errors import ConfigError
from seamline.lake.erasures import FOLDER, RECEIPTS
from seamline.stores import Store

Answer = Literal["theirs", "not theirs"]
_OPEN = f"{FOLDER}/open"


@dataclass
class Found:
    """What an erasure found in one table."""

    rows: int = 0
    history: int = 0
    """Rows and delete markers as they were delivered, those that are now in the table included."""
    rejects: int = 0
    mentions: int = 0
    """Other people's rows in the table, which lose only the mention."""

    def __add__(self, other: "Found") -> "Found":
        return Found(*map(add, astuple(self), astuple(other)))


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
class Question:
    """A record, or a feed's rows under one name, that may be theirs or a second person's."""

    id: str
    table: str
    reason: str
    hashes: list[int]
    """Entries of the suppression list that would take these rows, and no others."""
    is_record: bool
    request: str = ""
    """The file and row of the request, if it came in the feed of requests."""
    answer: Answer | None = None


@dataclass(frozen=True)
class Remainder:
    """Something that the search after an erasure still found."""

    place: str
    what: str
    count: int
    why: str

    def __str__(self) -> str:
        return f"{self.place}: {self.what} ({self.count:,}); {self.why}"


@dataclass
class Receipt:
    """The record of an erasure: counts, and the names of tables and destinations."""

    id: str
    requested: datetime
    requests: int
    people: int
    records: int
    tables: dict[str, Found]
    recipients: list[Recipient]
    finished: datetime | None = None
    """None while a question is open."""
    files_deleted: int = 0
    files_searched: int = 0
    remains: list[Remainder] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    values: str = ""
    """Only in a draft: what to search for, encrypted."""

    @property
    def path(self) -> str:
        return f"{RECEIPTS}/{self.id}.json"

    @property
    def unanswered(self) -> list[Question]:
        return [each for each in self.questions if not each.answer]

    def to_json(self) -> str:
        return _JSON.dump_json(self, indent=2, exclude=None if self.values else {"values"}).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "Receipt":
        return _JSON.validate_json(text)

    def save(self, store: Store) -> None:
        store.write_bytes(self.path, self.to_json().encode())
        if self.unanswered:
            with suppress(FileExistsError):
                store.write_bytes(_answers_path(self.id), b"{}", exclusive=True)
        else:
            store.delete([_answers_path(self.id)])


_JSON = TypeAdapter(Receipt)


def open_receipts(store: Store) -> list[Receipt]:
    """The receipts of the requests that wait for a decision, oldest first."""
    names = sorted(entry.path.rpartition("/")[2] for entry in store.list(_OPEN) if entry.path.endswith(".json"))
    return [Receipt.from_json(store.read_bytes(f"{RECEIPTS}/{name}")) for name in names]


def answers_to(store: Store, receipt: Receipt) -> dict[str, Answer]:
    """The answers that have been given to an open request, and are yet to be carried out."""
    with suppress(FileNotFoundError):
        given = json.loads(store.read_bytes(_answers_path(receipt.id)))
        return {each.id: given[each.id] for each in receipt.unanswered if each.id in given}
    return {}


def record_answers(store: Store, receipt: Receipt, answers: dict[str, Answer]) -> None:
    store.write_bytes(_answers_path(receipt.id), json.dumps(answers_to(store, receipt) | answers).encode())


def answers_from(theirs: list[str], not_theirs: list[str], questions: list[Question]) -> dict[str, Answer]:
    """The answers that someone has typed. `rest` stands for every question that is not named."""
    known, answers = [each.id for each in questions], dict[str, Answer]()
    if both := set(theirs) & set(not_theirs):
        raise ConfigError(f"`{min(both)}` is given as both theirs and not theirs", "Give it once.")
    given: dict[str, Answer] = {each: "theirs" if each in theirs else "not theirs" for each in (*theirs, *not_theirs)}
    if rest := given.pop("rest", None):
        answers = dict.fromkeys(known, rest)
    if given.keys() - set(known):
        remedy = f"The open questions are: {', '.join(known)}." if known else "Nothing needs a decision."
        raise ConfigError("no open question has that id", remedy)
    return answers | given


def _answers_path(receipt: str) -> str:
    return f"{_OPEN}/{receipt}.json"
