"""A record of every pull, with the definition that it used."""

import hmac
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from seamline.config.base import Model
from seamline.config.courier_base import PullCourier
from seamline.lake import Lake
from seamline.lake.table import fresh_id

# Whatever is sent to an API as it was written may be a key that belongs in a connection.
_SENT_AS_WRITTEN = ("parameters", "headers", "body", "paging.start", "incremental.start")


@dataclass(frozen=True)
class PullRecord:
    started: datetime
    day: date
    feed: str
    definition: dict[str, str]
    """The settings that the project file gave, by dotted key."""
    requests: int
    bytes: int
    rows: int
    seconds: float
    cost: float
    currency: str
    error: str = ""


_JSON = TypeAdapter(PullRecord)


def write_record(lake: Lake, courier: str, record: PullRecord) -> None:
    lake.store.write_bytes(f"couriers/{courier}/{fresh_id()}.json", _JSON.dump_json(record))


def read_records(lake: Lake, courier: str) -> list[PullRecord]:
    """Oldest first."""
    paths = (entry.path for entry in lake.store.list(f"couriers/{courier}") if entry.path.endswith(".json"))
    records = (_JSON.validate_json(lake.store.read_bytes(path)) for path in paths)
    return sorted(records, key=lambda record: record.started)


def definition_of(courier: PullCourier, lake: Lake) -> dict[str, str]:
    """What may be secret is a keyed hash, which shows only that it has changed."""

    def hidden(text: str) -> str:
        return f"<hidden {hmac.new(lake.secret, text.encode(), 'sha256').hexdigest()[:8]}>"

    definition = {}
    for key, text in _settings(courier):
        if key.endswith("url") and "?" in text:
            address, _, query = text.partition("?")
            text = f"{address}?{hidden(query)}"
        definition[key] = hidden(text) if key.startswith(_SENT_AS_WRITTEN) else text
    return definition


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, Model):
        fields = type(value).model_fields
        value = {fields[name].alias or name: getattr(value, name) for name in value.model_fields_set}
    if isinstance(value, dict):
        for name in sorted(value):
            yield from _settings(value[name], f"{key}.{name}" if key else name)
    elif isinstance(value, timedelta):
        yield key, f"{value / timedelta(minutes=1):g}m"
    else:
        yield key, ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
