"""Who has signed in on which device, and what each user has said about themselves."""

from dataclasses import dataclass

import polars as pl

from seamline.config.events import Events
from seamline.context import counted
from seamline.events.ids import IDS, read_events
from seamline.lake import Table

_MOST_DEVICES = 500
_MOST_EMAILS = 10
_SUSPICIOUSLY_SHARED = 50
_BATCHES_AT_ONCE = 32
_FACT = [*IDS, "trait", "value"]
_FACTS = pl.Schema(
    dict.fromkeys(_FACT, pl.String) | dict.fromkeys(("first_seen", "last_seen"), pl.Datetime("us", "UTC"))
)
_SPAN = (pl.col("first_seen").min(), pl.col("last_seen").max())


@dataclass(frozen=True)
class Users:
    mapping: pl.DataFrame
    records: pl.DataFrame
    warnings: list[str]


def find_users(events: Table, settings: Events) -> Users:
    """Only user ids and traits go to Stitch. An anonymous id never does, so no device can join two people."""
    facts, placeholders = _facts(events, settings)
    crowds = _crowds(facts, settings)
    facts = facts.join(crowds, on="userId", how="anti")
    seen = facts.filter(pl.col("trait").is_null())
    mapping = seen.drop_nulls("anonymousId").with_columns(is_shared=pl.len().over("anonymousId") > 1)
    records = seen.group_by("userId").agg(pl.col("last_seen").max())
    records = records.join(_latest_traits(facts, settings), on="userId", how="left")
    warnings = []
    if placeholders:
        warnings.append(f"placeholder or ignored ids, which join nobody, are in {counted(placeholders, 'event')}")
    if len(crowds):
        warnings.append(
            f"{counted(len(crowds), 'user id')} with over {_MOST_DEVICES} devices or {_MOST_EMAILS} emails "
            "cannot be one person's, and joined nobody"
        )
    if busy := int((mapping["anonymousId"].unique_counts() > _SUSPICIOUSLY_SHARED).sum()):
        warnings.append(
            f"`user_mapping` has {counted(busy, 'anonymous id')} with over {_SUSPICIOUSLY_SHARED} users. "
            "List any that is not a real device under `events.ignore_ids`"
        )
    return Users(mapping.sort(IDS), records.sort("userId"), warnings)


def _facts(events: Table, settings: Events) -> tuple[pl.DataFrame, int]:
    """When each user was first and last on each device (with no `trait`), and sent each trait's value from it.

    Traits that were sent before anybody signed in have no `userId`.
    """
    found, placeholders = [_FACTS.to_frame()], 0
    for rows in read_events(events, settings, ["traits", "type"]):
        placeholders += int(rows["has_placeholder"].sum())
        timed = rows.with_columns(first_seen="timestamp", last_seen="timestamp")
        # A group call's traits are a company's.
        traits = (
            timed.filter(pl.col("type") == "identify")
            .select(*IDS, "first_seen", "last_seen", pl.col("traits").map.entries())
            .explode("traits")
            .unnest("traits")
            .rename({"key": "trait"})
            .filter(pl.col("trait").is_in(list(settings.trait_tags)), pl.col("value").str.strip_chars() != "")
        )
        found.append(_merged([timed.drop_nulls("userId").select(*IDS, "first_seen", "last_seen"), traits]))
        if len(found) > _BATCHES_AT_ONCE:
            found = [_merged(found)]
    return _merged(found), placeholders


def _merged(facts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(facts, how="diagonal").group_by(_FACT).agg(_SPAN)


def _crowds(facts: pl.DataFrame, settings: Events) -> pl.DataFrame:
    """User ids that many people send, such as a shop's till or a constant left in the code."""
    email = next((name for name, tags in settings.trait_tags.items() if "email" in tags), "")
    counts = (
        facts.drop_nulls("userId")
        .group_by("userId")
        .agg(
            devices=(pl.col("trait").is_null() & pl.col("anonymousId").is_not_null()).sum(),
            emails=pl.col("value").filter(pl.col("trait") == email).str.to_lowercase().n_unique(),
        )
    )
    return counts.filter((pl.col("devices") > _MOST_DEVICES) | (pl.col("emails") > _MOST_EMAILS)).select("userId")


def _latest_traits(facts: pl.DataFrame, settings: Events) -> pl.DataFrame:
    # A device that is not reset at sign-out sends its last user's traits along with the next user's id.
    first_sender = pl.col("userId").first().over("anonymousId", "trait", "value")
    own = facts.drop_nulls(["trait", "userId"]).sort("first_seen", "userId")
    own = own.filter(pl.col("anonymousId").is_null() | (pl.col("userId") == first_sender))
    own = _without_strangers_values(own, facts.filter(pl.col("userId").is_null()), settings)
    latest = own.sort("last_seen", "value").unique(["userId", "trait"], keep="last")
    return latest.pivot("trait", list(settings.trait_tags), index="userId", values="value")


def _without_strangers_values(own: pl.DataFrame, unsigned: pl.DataFrame, settings: Events) -> pl.DataFrame:
    """A device also keeps what was typed into a form before the sign-in, perhaps by another user."""
    typed = unsigned.select("anonymousId", "trait", "value", typed_at="first_seen")
    own = own.join(typed, on=["anonymousId", "trait", "value"], how="left")
    own = own.with_columns(is_kept=(pl.col("typed_at") < pl.col("first_seen")).fill_null(False))
    contacts = [name for name, tags in settings.trait_tags.items() if {"email", "phone"} & set(tags)]
    holder = pl.col("userId").first().over("trait", pl.col("value").str.to_lowercase())
    is_anothers = pl.col("is_kept") & pl.col("trait").is_in(contacts) & (pl.col("userId") != holder)
    own = own.sort("is_kept", "first_seen", "userId").with_columns(is_anothers=is_anothers)
    return own.filter(~(pl.col("is_kept") & pl.col("is_anothers").any().over(IDS)))
