"""Gathers, for each person, the statements that are theirs and those that others have made about their addresses."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from seamline.config.consent_columns import answered_channels, brands, needs_a_yes
from seamline.config.tags import CHANNELS
from seamline.consent.addresses import VALUE, AddressReader, matching
from seamline.consent.owners import closed_kinds
from seamline.consent.people import People, named_addresses
from seamline.consent.resolution import FACTS, Policy, answers_for, is_for
from seamline.consent.schema import IDENTIFIERS, IS_NEGATIVE, IS_REFUSAL, STORED
from seamline.consent.words import NOT_OPTED_OUT
from seamline.engine import Rows
from seamline.lake.erasures import Suppression
from seamline.tagged_rows import PERSON

_SCOPE = "_scope"
_NEEDED = (
    *(name for name in FACTS if name in STORED),
    *("person_ids", "email", "phone", "_country", "_covered"),
    *("_series", "source_column", "record_key", "_keys", "_about_address"),
)


def answers(people: People, statements: Rows) -> Rows:
    """The rows of the table `consent`, from statements that have their people."""
    reader, project = people.reader, people.reader.project
    erased, every = Suppression.of(reader.snapshot.lake), []
    members = reader.members.select(pl.col("person_id").alias(PERSON))
    for channel in answered_channels(project):
        exempt = project.consent.opt_out_countries.get(channel, ())  # type: ignore[call-overload]
        policy = Policy(channel, brands(project), needs_a_yes(project, channel), exempt, erased, project.country)
        countries = people.countries if exempt else reader.engine.of(people.countries.empty)
        inputs = (members, countries, *_facts(people, channel, in_force(statements, channel)))
        by_person = [(rows, pl.col(PERSON)) for rows in inputs]
        every.append(reader.engine.group(by_person, partial(answers_for, policy)))
    return Rows.chain(every)


def in_force(statements: Rows, channel: str) -> Rows:
    """The statements that count. In a log of choices, a false counts after a true for the same addresses."""
    is_wanted = pl.col("_counts") & (pl.col("channel") == channel) & (pl.col("said") != "nothing")
    rows = statements.map(lambda frame: frame.lazy().filter(is_wanted).select(_NEEDED).collect()).keep()
    is_doubtful = (pl.col("said") == NOT_OPTED_OUT) & pl.col("_about_address")
    if not rows.filter(is_doubtful).count():
        return rows
    scope = pl.struct("_series", "source_column", "brand", who=IDENTIFIERS).hash().alias(_SCOPE)
    record = pl.struct("_series", "source_column", "brand", "record_key").hash().alias(_SCOPE)
    scopes = pl.concat_list(scope, pl.when(pl.col("record_key").is_not_null()).then(record).otherwise(scope))

    def scoped(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(scopes.list.unique().alias(_SCOPE)).explode(_SCOPE).drop_nulls(_SCOPE)

    def after_a_no(falses: pl.DataFrame, noes: pl.DataFrame) -> Iterator[pl.DataFrame]:
        first = noes.group_by(_SCOPE).agg(_first=pl.col("said_at").min())
        yield falses.join(first, on=_SCOPE).filter(pl.col("said_at") > pl.col("_first")).drop(_SCOPE, "_first")

    noes = rows.filter(IS_NEGATIVE & pl.col("_about_address")).map(scoped).select(_SCOPE, "said_at")
    lifting = rows.filter(is_doubtful).map(scoped).beside(noes, pl.col(_SCOPE), after_a_no)
    return Rows.chain([rows.filter(~is_doubtful), lifting]).keep()


def _facts(people: People, channel: str, statements: Rows) -> tuple[Rows, Rows, Rows]:
    """Each person's addresses, their own statements, and the statements about their addresses."""
    kind, kinds = CHANNELS[channel], closed_kinds(channel)
    statements = statements.with_columns(_has_address=pl.col(kind).is_not_null() if kind else pl.lit(False))
    named = statements.map(partial(_named, people.address_reader, kinds)).keep()
    addresses = people.addresses(kinds, named)
    # A yes or a bounce is about the addresses in its row, if it has any. A no is about the person.
    is_general = IS_REFUSAL | ~pl.col("_has_address")
    general = statements.filter(is_general).select(*FACTS, "person_ids", pl.lit(None, pl.String).alias(VALUE))
    particular = statements.filter(~is_general).select(*FACTS, "person_ids", pl.lit("").alias(VALUE))
    own = Rows.chain([general, particular, named.filter(~IS_REFUSAL & bool(kind))])
    own = own.map(_by_person)

    said = [rows.select(*FACTS, VALUE) for rows in (named, statements.map(_covered))]
    if (yeses := general.filter(~IS_NEGATIVE).map(_by_person).select(*FACTS, PERSON).keep()).size and kinds:
        said.append(addresses.select(PERSON, VALUE).join(yeses, PERSON, "inner").select(*FACTS, VALUE))
    about = Rows.chain(said)
    return addresses, own, addresses.select(PERSON, VALUE).beside(about, pl.col(VALUE), _about_addresses)


def closed_addresses(
    reader: AddressReader, statements: Rows, channel: str, brands: list[str], asked: str | None
) -> Rows:
    """The VALUE of each address whose latest statement is against it, whether or not anybody has it today.

    `person_ids` has those whose no it is. Their own answer has taken it into account.
    """

    needed: list[str | None] = [asked] if asked in brands else [*brands]

    def closed(said: pl.DataFrame) -> Iterator[pl.DataFrame]:
        said = said.sort("said_at", IS_NEGATIVE, "source", "file", "row")
        for brand in needed or [None]:
            latest = said.filter(is_for(brand, brands)).unique([VALUE], keep="last").filter(IS_NEGATIVE)
            yield latest.select(VALUE, pl.when(IS_REFUSAL).then("person_ids").alias("person_ids"))

    rows = in_force(statements, channel).with_columns(_has_address=True)
    said = [rows.map(partial(_named, reader, [CHANNELS[channel]])), rows.map(_covered)]
    return rows.engine.group([(Rows.chain(said), pl.col(VALUE))], closed).keep()


def _named(reader: AddressReader, kinds: list[str], statements: pl.DataFrame) -> pl.DataFrame:
    return matching(named_addresses(reader, kinds, statements, *FACTS, "person_ids").drop("kind"))


def _covered(statements: pl.DataFrame) -> pl.DataFrame:
    """Each no with each address that its people have had."""
    covered = statements.filter(IS_REFUSAL).select(*FACTS, "person_ids", pl.col("_covered").alias(VALUE))
    return matching(covered.explode(VALUE).filter(~pl.col(VALUE).str.starts_with("record:")))


def _by_person(statements: pl.DataFrame) -> pl.DataFrame:
    return statements.rename({"person_ids": PERSON}).explode(PERSON).drop_nulls(PERSON)


def _about_addresses(held: pl.DataFrame, said: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """For each address that somebody has closed, the latest statement of each sort, with each person who has it."""
    said = said.join(said.filter(IS_NEGATIVE), on=VALUE, how="semi").sort("said_at", "source", "file", "row")
    yield held.join(said.unique([VALUE, "brand", "said", "_has_address"], keep="last"), on=VALUE)
