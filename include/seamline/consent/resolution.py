"""Decides whether each person may be contacted on a channel, for each brand, and at which address."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from seamline.config.consent import ANSWER_COLUMNS, REASONS_AGAINST, UNKNOWN_COUNTRY
from seamline.config.tags import CHANNELS
from seamline.consent.addresses import VALUE
from seamline.consent.schema import IS_NEGATIVE, IS_REFUSAL
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.erased import was_opted_out
from seamline.tagged_rows import INSTANT, PERSON, as_number

FACTS = ("brand", "said", "said_at", "source", "file", "row", "_is_inherited", "_has_address")
"""The columns of a statement that an answer needs."""
_REASONS = pl.Enum([*REASONS_AGAINST, "no_opt_out", "opted_in"])
"""From the worst to the best."""
_FOR_GOOD = datetime(9999, 1, 1, tzinfo=UTC)
_WHO, _PLACE, _ORDER = "_who", "_place", "_order"
_RANK = pl.col("reason").to_physical().cast(pl.Int64)
_IS_ALLOWED = pl.col("reason") >= "no_opt_out"


@dataclass(frozen=True)
class Policy:
    """The project's rules for one channel."""

    channel: str
    brands: list[str]
    needs_a_yes: bool
    opt_out_countries: tuple[str, ...]
    erased: Suppression
    home: str


def answers_for(
    policy: Policy,
    members: pl.DataFrame,
    countries: pl.DataFrame,
    addresses: pl.DataFrame,
    own: pl.DataFrame,
    about: pl.DataFrame,
) -> Iterator[pl.DataFrame]:
    """Some people's answers, from their own statements and from those `about` their addresses."""
    people = members.unique(PERSON).with_row_index(_WHO)
    numbers = people.select(_WHO).with_columns(as_number(people[PERSON]).alias(PERSON))
    countries, addresses, own, about = (_numbered(frame, numbers) for frame in (countries, addresses, own, about))
    if not CHANNELS[policy.channel]:
        addresses = addresses.with_columns(address=pl.lit(None, pl.String))
    places, forms = _places(policy, people, countries, addresses)
    facts = _facts(policy, places, forms, own, about)
    brands: list[str | None] = [*policy.brands] or [None]
    judged = {brand: _judged(places, facts, is_for(brand, policy.brands)) for brand in brands}
    if policy.brands:
        judged[None] = _least(pl.concat(judged.values()), _RANK, _PLACE)
    for brand, found in judged.items():
        chosen = _chosen(found)
        yield (
            pl.concat([chosen, facts.select("said_at", "source", "file", "row")[chosen[_ORDER]]], how="horizontal")
            .with_columns(
                person_id=people[PERSON][chosen[_WHO]],
                channel=pl.lit(policy.channel),
                brand=pl.lit(brand, pl.String),
                reason=pl.col("reason").cast(pl.String),
                said_at=pl.when(pl.col("said_at") < _FOR_GOOD).then("said_at"),
            )
            .select(*ANSWER_COLUMNS, "_usable")
        )


def _numbered(rows: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """The rows with _WHO in place of PERSON. Only the ids are joined, so that the other columns are not copied."""
    found = as_number(rows[PERSON]).to_frame().join(numbers, on=PERSON, how="left", maintain_order="left")
    return rows.drop(PERSON).with_columns(found[_WHO]).drop_nulls(_WHO)


def _least(rows: pl.DataFrame, rank: pl.Expr, by: str) -> pl.DataFrame:
    """For each value of `by` in order, the first of its rows that have the least rank."""
    ranked = rows.select(by, packed=rank.cast(pl.Int64) * (1 << 32) + pl.int_range(pl.len()))
    return rows[ranked.group_by(by).min().sort(by)["packed"] % (1 << 32)]


def _places(
    policy: Policy, people: pl.DataFrame, countries: pl.DataFrame, addresses: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each address of each person, or one with no address; and which of those each VALUE is a form of."""
    good = addresses.drop_nulls("address")
    good = good.sort("when", pl.col("text").hash(), descending=True, nulls_last=True)
    good = good.filter(pl.struct(_WHO, "address").hash().is_first_distinct())
    # An email is sent as it was written. A phone number needs its country.
    good = good.with_columns(text=pl.col("address") if policy.channel == "sms" else pl.col("text").str.strip_chars())
    lacking = people.select(_WHO).join(good, on=_WHO, how="anti")
    places = pl.concat([good.select(_WHO, "address", "text"), lacking], how="diagonal").with_row_index(_PLACE)
    forms = addresses.join(places, on=[_WHO, "address"], nulls_equal=True).select(_WHO, VALUE, _PLACE)
    is_exempt = pl.col("country").is_in(policy.opt_out_countries)
    exempt = countries.group_by(_WHO).agg(is_exempt=is_exempt.all())
    is_exempt = pl.col("is_exempt").fill_null(UNKNOWN_COUNTRY in policy.opt_out_countries)
    places = places.join(exempt, on=_WHO, how="left", maintain_order="left")
    return places.with_columns(needs_a_yes=~is_exempt & policy.needs_a_yes), forms


def _facts(
    policy: Policy, places: pl.DataFrame, forms: pl.DataFrame, own: pl.DataFrame, about: pl.DataFrame
) -> pl.DataFrame:
    """Each statement for each address that it bears on. A later one has a greater _ORDER, and a no wins a tie."""
    value = pl.col(VALUE)
    everywhere = own.filter(value.is_null()).join(places.select(_WHO, _PLACE), on=_WHO)
    nowhere = places.filter(pl.col("address").is_null()).select(_WHO, _PLACE)
    found = [
        everywhere.with_columns(is_own=True),
        own.filter(value == "", ~IS_NEGATIVE).join(nowhere, on=_WHO).with_columns(is_own=True),
        own.join(forms, on=[_WHO, VALUE]).with_columns(is_own=True),
        about.join(forms, on=[_WHO, VALUE]).with_columns(is_own=False),
    ]
    if policy.erased and (kind := CHANNELS[policy.channel]):
        closed = forms.filter(
            was_opted_out(policy.erased, kind, forms[VALUE].str.strip_prefix(f"{kind}:"), policy.home)
        )
        found.append(closed.with_columns(said=pl.lit("no"), said_at=pl.lit(_FOR_GOOD, INSTANT), is_own=False))
    facts = pl.concat(found, how="diagonal").select(*FACTS, _PLACE, "is_own")
    # The last three make the statement that is named the same on every engine.
    rank = pl.col("source").cast(pl.Enum(sorted(facts["source"].drop_nulls().unique())))
    return facts.sort("said_at", IS_NEGATIVE, rank, "row", "is_own").with_row_index(_ORDER)


def is_for(brand: str | None, brands: list[str]) -> pl.Expr:
    """Whether a statement bears on the brand. A no that names no known brand is for all, and such a yes for none."""
    named = pl.col("brand")
    is_for_all = named.is_null() | (pl.col("said") == "bounced") | (IS_NEGATIVE & ~named.is_in(brands))
    return is_for_all | named.eq_missing(pl.lit(brand, pl.String))


def _judged(places: pl.DataFrame, facts: pl.DataFrame, is_for_brand: pl.Expr) -> pl.DataFrame:
    """The places, each with its `reason` and the _ORDER of the statement that decided it."""
    is_own, said, has_address = pl.col("is_own"), pl.col("said"), pl.col("_has_address")
    sorts = {
        "refused": IS_REFUSAL & is_own,
        "closed": IS_REFUSAL & ~is_own,
        "bounced": (said == "bounced") & has_address,
        "unreachable": (said == "bounced") & ~has_address,
        "mended": ~IS_NEGATIVE & has_address,
        "lifted": ~IS_NEGATIVE & is_own,
        "reopened": ~IS_NEGATIVE,
        "agreed": (said == "yes") & is_own,
        "agreed_since_upgrade": (said == "yes") & is_own & ~pl.col("_is_inherited"),
    }
    marked = facts.filter(is_for_brand).select(_PLACE, **{name: pl.when(w).then(_ORDER) for name, w in sorts.items()})
    rows = places.join(marked.group_by(_PLACE).max(), on=_PLACE, how="left", maintain_order="left")
    refusal = facts["said"].replace("no", "opted_out")[rows["refused"]]

    def stands(name: str, against: str) -> pl.Expr:
        return pl.col(name).is_not_null() & (pl.col(name) > pl.col(against)).fill_null(True)

    is_closed = stands("closed", "reopened") & ~stands("refused", "lifted")
    # Whoever shares an address with someone who said no may be that very person. Only their own yes says otherwise.
    doubted = rows.filter(is_closed).group_by(_WHO).agg(doubted=pl.col("closed").max())
    doubted = doubted.join(rows.drop_nulls("agreed_since_upgrade"), on=_WHO, how="anti")
    rows = rows.join(doubted, on=_WHO, how="left", maintain_order="left")
    cases = [
        (stands("refused", "lifted"), pl.lit(refusal), "refused"),
        (is_closed, pl.lit("shared_address"), "closed"),
        (stands("doubted", "lifted"), pl.lit("shared_address"), "doubted"),
        (stands("bounced", "mended"), pl.lit("bounced"), "bounced"),
        (stands("unreachable", "lifted"), pl.lit("bounced"), "unreachable"),
        (pl.col("agreed").is_not_null(), pl.lit("opted_in"), "agreed"),
        (pl.col("needs_a_yes"), pl.lit("no_opt_in"), None),
    ]
    reason, order = pl.lit("no_opt_out"), pl.col("lifted")
    for applies, why, statement in reversed(cases):
        reason, order = pl.when(applies).then(why).otherwise(reason), pl.when(applies).then(statement).otherwise(order)
    return rows.select(_WHO, _PLACE, "address", "text", reason.cast(_REASONS).alias("reason"), order.alias(_ORDER))


def _chosen(judged: pl.DataFrame) -> pl.DataFrame:
    """Each person's best address that may be used, or else their worst reason.

    `_usable` lists the addresses that may be used, if the person also has one that may not.
    """
    chosen = _least(judged, pl.when(_IS_ALLOWED).then(-_RANK).otherwise(_RANK), _WHO)
    restricted = judged.filter(_IS_ALLOWED).join(judged.filter(~_IS_ALLOWED), on=_WHO, how="semi")
    usable = restricted.sort("address").group_by(_WHO).agg(_usable="address")
    chosen = chosen.join(usable, on=_WHO, how="left")
    return chosen.with_columns(allowed=_IS_ALLOWED, address=pl.when(_IS_ALLOWED).then("text"))
