"""Which ids stand for somebody, who has signed in on which device, and what each user has said about themselves."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from seamline.config.events import Events
from seamline.config.words import NON_KEYS, ONLY_ZEROS
from seamline.context import counted
from seamline.engine import Engine, Frames, Rows
from seamline.lake import Table

IDS = ("userId", "anonymousId")
_MOST_DEVICES = 500
_MOST_EMAILS = 10
_SUSPICIOUSLY_SHARED = 50
_FACT = [*IDS, "trait", "value"]
_SUMS = (pl.col("first_seen").min(), pl.col("last_seen").max(), pl.col("placeholders").sum())
_USER, _DEVICE = pl.col("userId"), pl.col("anonymousId")


def usable(column: str, settings: Events) -> pl.Expr:
    """The id, or null if it is a placeholder."""
    folded = pl.col(column).str.strip_chars(" \t\r\n\"'").str.to_lowercase()
    ignored = ["", *NON_KEYS, *(each.strip().lower() for each in settings.ignore_ids)]
    return pl.when(~folded.is_in(ignored) & ~folded.str.contains(ONLY_ZEROS)).then(pl.col(column).str.strip_chars())


def read_events(engine: Engine, events: Table, settings: Events, columns: Sequence[str]) -> Rows:
    """Some columns of the events, with placeholder ids as null. `has_placeholder` marks the events that had one."""

    def cleaned(rows: pl.DataFrame) -> pl.DataFrame:
        ids = rows.select(usable(name, settings) for name in IDS)
        lost = [rows[name].is_not_null() & ids[name].is_null() for name in IDS]
        return rows.with_columns(*ids, has_placeholder=lost[0] | lost[1])

    return engine.read(events, [*IDS, "timestamp", *columns]).map(cleaned)


def find_users(engine: Engine, events: Table, settings: Events) -> tuple[Rows, Rows, list[str]]:
    """The rows of `user_mapping`, those of `event_users`, which has a record of each user for Stitch, and warnings.

    Only user ids and traits go to Stitch. An anonymous id never does, so no device can join two people.
    """
    sent = read_events(engine, events, settings, ["traits", "type"]).map(partial(_facts, settings))
    every = engine.group([(sent, pl.coalesce(_USER, _DEVICE))], partial(_mark_crowds, settings)).keep()
    facts = every.filter(~pl.col("is_crowd"))
    seen = facts.filter(pl.col("trait").is_null() & _USER.is_not_null())
    mapping = engine.group([(seen.filter(_DEVICE.is_not_null()), _DEVICE)], _mapping, sort_by=IDS).keep()
    inputs = [(seen, _USER), (_own_traits(engine, facts.filter(pl.col("trait").is_not_null()), settings), _USER)]
    records = engine.group(inputs, partial(_records, settings), sort_by=["userId"])
    counts = every.totals(placeholders=pl.col("placeholders"), crowds=pl.col("is_crowd"))
    return mapping, records, list(_warnings(busy=mapping.filter(pl.col("is_busy")).count(), **counts))


def _warnings(placeholders: int, crowds: int, busy: int) -> Iterator[str]:
    if placeholders:
        yield f"placeholder or ignored ids, which join nobody, are in {counted(placeholders, 'event')}"
    if crowds:
        yield (
            f"{counted(crowds, 'user id')} with over {_MOST_DEVICES} devices or {_MOST_EMAILS} emails "
            "cannot be one person's, and joined nobody"
        )
    if busy:
        yield (
            f"`user_mapping` has {counted(busy, 'anonymous id')} with over {_SUSPICIOUSLY_SHARED} users. "
            "List any that is not a real device under `events.ignore_ids`"
        )


def _facts(settings: Events, rows: pl.DataFrame) -> pl.DataFrame:
    """When each user was first and last on each device (with no `trait`), and sent each trait's value from it.

    Traits that were sent before anybody signed in have no `userId`. A row with no ids counts the `placeholders`.
    """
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
    seen = timed.drop_nulls("userId").select(*IDS, "first_seen", "last_seen")
    placeholders = rows.select(placeholders=pl.col("has_placeholder").sum().cast(pl.Int64))
    return pl.concat([seen, traits, placeholders], how="diagonal").group_by(_FACT).agg(_SUMS)


def _mark_crowds(settings: Events, sent: pl.DataFrame) -> Frames:
    """Add up the facts. Of a user id that many people send, such as a till's, only one is kept, marked `is_crowd`."""
    email = next((name for name, tags in settings.trait_tags.items() if "email" in tags), "")
    facts = sent.group_by(_FACT).agg(_SUMS)
    devices = (pl.col("trait").is_null() & _DEVICE.is_not_null()).sum()
    emails = pl.col("value").filter(pl.col("trait") == email).str.to_lowercase().n_unique()
    is_crowd = ((devices > _MOST_DEVICES) | (emails > _MOST_EMAILS)).over(_USER) & _USER.is_not_null()
    yield facts.with_columns(is_crowd=is_crowd).filter(~pl.col("is_crowd") | _USER.is_first_distinct())


def _mapping(seen: pl.DataFrame) -> Frames:
    users = pl.len().over(_DEVICE)
    yield seen.with_columns(is_shared=users > 1, is_busy=(users > _SUSPICIOUSLY_SHARED) & _DEVICE.is_first_distinct())


def _own_traits(engine: Engine, traits: Rows, settings: Events) -> Rows:
    """The traits that users sent, with a mark on those that a shared device may have carried over from others."""
    contacts = [name for name, tags in settings.trait_tags.items() if {"email", "phone"} & set(tags)]
    is_contact = pl.col("trait").is_in(contacts)
    own = engine.group([(traits, pl.coalesce(_DEVICE, _USER))], _first_senders)
    by_contact = pl.when(is_contact).then(pl.col("value").str.to_lowercase()).otherwise(_USER)
    return engine.group([(own, by_contact)], partial(_mark_others_contacts, is_contact))


def _first_senders(traits: pl.DataFrame) -> Frames:
    """Keep each trait's value only for the first user who sent it from a device.

    A device that is not reset at sign-out sends its last user's traits along with the next user's id. It also keeps
    what was typed into a form before the sign-in, perhaps by another user: such a value `was_prefilled`.
    """
    first_sender = _USER.first().over("anonymousId", "trait", "value")
    own = traits.drop_nulls("userId").sort("first_seen", "userId")
    own = own.filter(_DEVICE.is_null() | (first_sender == _USER))
    typed = traits.filter(_USER.is_null()).select("anonymousId", "trait", "value", typed_at="first_seen")
    own = own.join(typed, on=["anonymousId", "trait", "value"], how="left")
    yield own.with_columns(was_prefilled=(pl.col("typed_at") < pl.col("first_seen")).fill_null(False))


def _mark_others_contacts(is_contact: pl.Expr, own: pl.DataFrame) -> Frames:
    """Mark a prefilled email or phone that another user has a better claim to."""
    holder = _USER.first().over("trait", pl.col("value").str.to_lowercase())
    is_another_users = pl.col("was_prefilled") & is_contact & (holder != _USER)
    yield own.sort("was_prefilled", "first_seen", "userId").with_columns(is_another_users=is_another_users)


def _records(settings: Events, seen: pl.DataFrame, own: pl.DataFrame) -> Frames:
    """Each user's latest traits, without any that were prefilled along with another user's email or phone."""
    own = own.filter(~(pl.col("was_prefilled") & pl.col("is_another_users").any().over(IDS)))
    latest = own.sort("last_seen", "value").unique(["userId", "trait"], keep="last")
    traits = latest.pivot("trait", list(settings.trait_tags), index="userId", values="value")
    yield seen.group_by("userId").agg(pl.col("last_seen").max()).join(traits, on="userId", how="left")
