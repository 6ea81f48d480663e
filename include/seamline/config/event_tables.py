"""The tables of a project that has `events`: their columns, their keys, and what each is made from."""

from dataclasses import dataclass

from seamline.config.columns import Column

EVENTS = "events"
USER_ID = "userId"
TIMESTAMPS = ("timestamp", "originalTimestamp", "sentAt", "receivedAt")
CAMPAIGN_FIELDS = ("name", "source", "medium", "term", "content")
MODELS = ("first_touch", "last_touch", "linear", "position_based", "time_decay")
SOURCE_COLUMNS = (
    *("channel", "network", "url", "referrer", "referrer_host", "search_term"),
    *(f"campaign_{field}" for field in CAMPAIGN_FIELDS),
)
"""What is known of where a visit came from."""


def event_columns() -> dict[str, Column]:
    """`context`, `properties` and `traits` have types that a feed cannot declare. Parsing builds them whole."""
    return {
        **dict.fromkeys(("messageId", "type", "event", "anonymousId", USER_ID), Column()),
        "context": Column.model_construct(type="context"),
        **dict.fromkeys(("properties", "traits"), Column.model_construct(type="map")),
        **{name: Column(type="datetime", round=True, required=name == "timestamp") for name in TIMESTAMPS},
        "source": Column(),
        "_detail": Column(type="integer"),
    }


@dataclass(frozen=True)
class EventTable:
    key: tuple[str, ...]
    columns: tuple[str, ...]
    """Those of `event_users` are followed by the tagged traits."""
    inputs: tuple[str, ...]

    @property
    def after_stitch(self) -> bool:
        return "identities" in self.inputs


_CREDIT_INPUTS = (EVENTS, "user_mapping", "event_users", "identities")
EVENT_TABLES = {
    "user_mapping": EventTable(
        (USER_ID, "anonymousId"), (USER_ID, "anonymousId", "first_seen", "last_seen", "is_shared"), (EVENTS,)
    ),
    "event_users": EventTable((USER_ID,), (USER_ID, "last_seen"), (EVENTS,)),
    "touches": EventTable(
        ("anonymousId", "eventId"),
        ("anonymousId", "eventId", "messageId", "timestamp", USER_ID, "person_id", *SOURCE_COLUMNS),
        _CREDIT_INPUTS,
    ),
    "attribution": EventTable(
        ("conversionId", "eventId"),
        (
            *("conversionId", "conversion", "converted_at", "order_id", "currency", USER_ID, "person_id"),
            *("anonymousId", "eventId", "touched_at", "position", "touch_count", "channel", "network"),
            *(f"campaign_{field}" for field in CAMPAIGN_FIELDS),
            *(f"{model}_{measure}" for measure in ("credit", "revenue") for model in MODELS),
        ),
        _CREDIT_INPUTS,
    ),
    "user_sources": EventTable(
        (USER_ID,),
        (USER_ID, *(f"source_{end}_{name}" for end in ("first", "last") for name in ("timestamp", *SOURCE_COLUMNS))),
        _CREDIT_INPUTS,
    ),
}
"""Those that are derived from `events`, which is a feed's table."""
