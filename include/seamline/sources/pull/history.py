"""A record of every pull, with the definition that it used."""

import hmac
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from seamline.config.base import Model
from seamline.config.couriers import PullCourier
from seamline.lake import Lake
from seamline.lake.parts import fresh_id

_READS_AT_ONCE = 16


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


def read_records(lake: Lake, courier: str, latest: int = 0) -> list[PullRecord]:
    """A courier's pulls, oldest first: all, or only so many of the latest."""
    paths = sorted(entry.path for entry in lake.store.list(f"couriers/{courier}") if entry.path.endswith(".json"))
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        records = map(_JSON.validate_json, pool.map(lake.store.read_bytes, paths[-latest:]))
    return sorted(records, key=lambda record: record.started)


def rename_feed_in_records(lake: Lake, courier: str, old: str, new: str) -> None:
    for path in [entry.path for entry in lake.store.list(f"couriers/{courier}") if entry.path.endswith(".json")]:
        if (record := _JSON.validate_json(lake.store.read_bytes(path))).feed == old:
            lake.store.write_bytes(path, _JSON.dump_json(replace(record, feed=new)))


def with_changes(records: Sequence[PullRecord]) -> Iterator[tuple[PullRecord, int, list[str]]]:
    """Each pull with its definition's number, and the settings that have gone (-) and come (+) since the last."""
    versions: list[dict[str, str]] = []
    before: dict[str, str] = {}
    for record in records:
        after = record.definition
        if after not in versions:
            versions.append(after)
        changes = [
            f"{sign} {key}: {' '.join(settings[key].split())}"
            for key in sorted(before | after)
            for sign, settings in (("-", before), ("+", after))
            if key in settings and before.get(key) != after.get(key)
        ]
        yield record, versions.index(after) + 1, changes
        before = after


def definition_of(courier: PullCourier, lake: Lake) -> dict[str, str]:
    """A courier's settings by dotted key. What may be secret is a keyed hash, which shows only that it changed."""

    def hidden(text: str) -> str:
        return f"<hidden {hmac.new(lake.secret, text.encode(), 'sha256').hexdigest()[:8]}>"

    definition = {}
    for key, text in _settings(courier):
        if key.endswith("url") and "?" in text:
            address, _, query = text.partition("?")
            text = f"{address}?{hidden(query)}"
        definition[key] = hidden(text) if key.startswith(courier.hidden_keys) else text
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
