"""Segment's tracking API: completes each event as Segment would before passing it on."""

from datetime import UTC, datetime
from itertools import count
from typing import Any
from uuid import uuid4

from msgspec import Raw

from seamline.sources.stream.bodies import RequestError, bounded, encode, json_values, line_of

TYPES = ("page", "identify", "track", "screen", "group", "alias")
Event = dict[str, Any]


class SegmentRequest:
    def __init__(self, body: bytes, kind: str) -> None:
        """`kind` is one of TYPES, or `batch`, or "" for a body that says what it is."""
        values = json_values(body)
        if len(values) != 1 or type(values[0]) is not dict:
            raise RequestError(400, "the body must be one JSON object.")
        self.write_key = values[0].pop("writeKey", None)
        is_batch = kind == "batch" or (not kind and "batch" in values[0])
        outer: Event = values[0] if is_batch else {}
        self._shared = {name: outer[name] for name in ("context", "integrations") if type(outer.get(name)) is dict}
        self._sent = _moment(outer, "sentAt")
        self._events = outer.get("batch") if is_batch else [values[0] | {"type": kind} if kind else values[0]]
        self._received = datetime.now(UTC)
        self._new_ids = map(f"{uuid4()}-{{}}".format, count(1))
        self.refused: list[str] = []

    def lines(self) -> list[bytes]:
        if type(self._events) is not list:
            raise RequestError(400, "`batch` must be an array of events.")
        lines = bounded(map(self._line, self._events))
        if lines and len(self.refused) == len(lines):
            raise RequestError(400, self.refused[0])
        return lines

    def _line(self, event: Any) -> bytes:
        try:
            return line_of(self._completed(event))
        except RequestError as refusal:
            # A client drops a whole batch that is refused. This line loads as a rejected row, so nothing is lost.
            self.refused.append(str(refusal))
            return encode([f"refused: {refusal}", encode(event).decode()])

    def _completed(self, event: Any) -> Event:
        if type(event) is not dict:
            raise RequestError(400, "an event must be a JSON object.")
        event.pop("writeKey", None)
        if event.get("type") not in TYPES:
            raise RequestError(400, f"an event's `type` must be one of {', '.join(TYPES)}.")
        if not _identifier(event, "userId") + _identifier(event, "anonymousId"):
            raise RequestError(400, "an event needs a `userId` or an `anonymousId`.")
        event["messageId"] = _identifier(event, "messageId") or next(self._new_ids)
        for name, outer in self._shared.items():
            event[name] = _merged(outer, event.get(name))
        self._set_times(event)
        return event

    def _set_times(self, event: Event) -> None:
        stated, original = _moment(event, "timestamp"), _moment(event, "originalTimestamp")
        sent = _moment(event, "sentAt") or self._sent
        # An event with both has come through Segment, which has corrected it already.
        if not (stated and original):
            stated = original = stated or original
            if original and sent:
                try:
                    stated = self._received - (sent - original)
                except OverflowError:
                    raise RequestError(400, "`sentAt` is too far from the event's time.") from None
        event["receivedAt"] = self._received
        event["timestamp"] = stated or self._received
        if original:
            event["originalTimestamp"] = original
        if sent:
            event["sentAt"] = sent


def _identifier(event: Event, name: str) -> str:
    """An id of the event, or "". One that was sent as a number is made text in the event too."""
    if (value := event.get(name)) is None:
        return ""
    if type(value) in (int, Raw):
        value = event[name] = encode(value).decode()
    if type(value) is not str:
        raise RequestError(400, f"`{name}` must be text or a number.")
    return "" if value.isspace() else value


def _merged(outer: Event, own: Any) -> Any:
    """A batch's values merged with an event's own, which win at every depth."""
    if type(own) is not dict:
        return outer if own is None else own
    merged = outer | own
    for key, value in outer.items():
        if type(value) is dict and key in own:
            merged[key] = _merged(value, own[key])
    return merged


def _moment(event: Event, name: str) -> datetime | None:
    if not (value := event.get(name)):
        return None
    try:
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        raise RequestError(400, f"`{name}` must be an ISO 8601 time, like 2025-03-09T14:30:00Z.") from None
