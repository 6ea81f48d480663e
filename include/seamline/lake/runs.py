"""What each step did on each day, as of its latest attempt."""

import json
from dataclasses import asdict, dataclass, field
from datetime import date

from seamline.stores import Store


@dataclass(frozen=True)
class StepRecord:
    step: str
    succeeded: bool
    finished: str
    """ISO 8601, in UTC."""
    seconds: float
    summary: str
    counts: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    remedy: str = ""
    """Of a failure; its summary ends with it."""
    is_on_hold: bool = False


class Runs:
    def __init__(self, store: Store) -> None:
        self._store = store

    def write(self, day: date, record: StepRecord) -> None:
        self._store.write_bytes(f"runs/{day}/{record.step}.json", json.dumps(asdict(record)).encode())

    def read(self, day: date, step: str) -> StepRecord | None:
        try:
            return StepRecord(**json.loads(self._store.read_bytes(f"runs/{day}/{step}.json")))
        except FileNotFoundError:
            return None
