"""Compares each statement with what the same column of the same record said before.

Most rows only repeat it, as every row of a nightly snapshot does. A repeat is not a new statement: it keeps the time of
the first, so a stale yes never beats a later no from elsewhere.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from seamline.consent.schema import IDENTIFIERS, IS_NEGATIVE, NO_BLANKS, SERIES, STORED, SUBJECT
from seamline.consent.times import within_day
from seamline.consent.words import NOT_OPTED_IN, NOT_OPTED_OUT
from seamline.tagged_rows import INSTANT

_SERIES, _WHO, _IS_NEW = "_in_series", "_who", "_is_new"
_SAID = pl.col("said")
_ROWS_AT_ONCE = 400_000
_ORDER = (_SERIES, "_time", IS_NEGATIVE, "day", "file", "row", _IS_NEW)


@dataclass
class Changes:
    """What has happened to the sources, besides new rows."""

    zone: str
    sources: list[str] = field(default_factory=list)
    """The tables that have consent tags today."""
    outdated: list[pl.Expr] = field(default_factory=list)
    """Filters for the stored statements that are withdrawn, or that have been read again."""
    lists: dict[str, list[date]] = field(default_factory=dict)
    """For each bare suppression list, the days of the snapshots that have been read now."""
    reread: list[str] = field(default_factory=list)
    """The tables without deliveries that have been read now."""
    withdrawn: list[int] = field(default_factory=list)
    """The readings of those that took in a file which has since been undone or corrected."""
    redefined: list[str] = field(default_factory=list)
    """Those whose query or tags have changed."""


def merged(changes: Changes, old: pl.DataFrame, new: pl.DataFrame, blanks: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The statements to keep, each with its `said_at` and whether it `_counts`. It gets whole subjects."""
    # Each step copies its rows, so a share at a time takes far less memory.
    count = (len(old) + len(new)) // _ROWS_AT_ONCE + 1
    old_shares, new_shares = (rows.select(SUBJECT.hash() % count).to_series() for rows in (old, new))
    blank_series = blanks.select(pl.struct(NO_BLANKS.columns).hash()).to_series()
    for share in range(count):
        yield _merged(changes, old.filter(old_shares == share), new.filter(new_shares == share), blank_series)


def _merged(changes: Changes, old: pl.DataFrame, new: pl.DataFrame, blanks: pl.Series) -> pl.DataFrame:
    old, new = _renamed(changes, *(rows.with_columns(IDENTIFIERS.hash().alias(_WHO)) for rows in (old, new)))
    rows = _replaced(changes, *(rows.with_columns(SERIES.alias(_SERIES)) for rows in (old, new)))
    rejected = rows.filter("_is_rejected").with_columns(said_at="_time", _counts=True)
    rows = _without_withdrawn(changes, _without_dropped(changes, rows.filter(~pl.col("_is_rejected"))))
    rows = _with_blanks(rows, blanks).sort(_ORDER, maintain_order=True)
    rows = _without_repeats(_with_unsubscribes(rows, changes.zone))
    return pl.concat([_judged(rows).select(STORED.names()), rejected.select(STORED.names())])


def _renamed(changes: Changes, old: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A record of a source that has gone goes on in another source that has the same key, addresses and column."""
    record = pl.struct("source_column", "channel", "brand", _WHO, subject=SUBJECT).hash()
    gone = old.filter(~pl.col("_series").is_in(changes.sources)).select(_was=SERIES, _record=record)
    if gone.is_empty():
        return old, new
    heirs = gone.join(new.select(_record=record, _heir="_series"), on="_record").group_by("_was").min()
    old = old.with_columns(_series=SERIES.replace_strict(heirs["_was"], heirs["_heir"], default=pl.col("_series")))
    goes_on = SERIES.is_in(old.filter(pl.col("source") != pl.col("_series")).select(SERIES).to_series().implode())
    return old, new.with_columns(_time=pl.coalesce("_time", pl.when(goes_on).then(pl.col("day").cast(INSTANT))))


def _replaced(changes: Changes, old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """All the rows, without those that are outdated. A no covers all that those before it in its series did."""
    place = pl.struct(_SERIES, "_origin", "row").hash()
    is_outdated = pl.any_horizontal(place.is_in(new.select(place).to_series().implode()), *changes.outdated)
    old = old.with_columns(_is_outdated=is_outdated.fill_null(False))
    may_be_a_no = IS_NEGATIVE | (_SAID == NOT_OPTED_IN)
    covered = old.select(_SERIES, _before="_covered").drop_nulls().join(new.filter(may_be_a_no), on=_SERIES, how="semi")
    covered = covered.explode("_before").drop_nulls()
    if len(covered):
        new = new.join(covered.unique().group_by(_SERIES).agg("_before"), on=_SERIES, how="left")
        new = new.with_columns(
            _covered=pl.when(may_be_a_no).then(pl.concat_list(map(_or_none, ("_covered", "_before"))))
        )
    kept = old.filter(~pl.col("_is_outdated")).drop("_is_outdated")
    return pl.concat([kept.with_columns(_is_new=False), new.select(kept.columns).with_columns(_is_new=True)])


def _or_none(texts: str) -> pl.Expr:
    return pl.col(texts).fill_null([])


def _without_dropped(changes: Changes, rows: pl.DataFrame) -> pl.DataFrame:
    """A bare suppression list's snapshot takes back what was said before it of the addresses that it lacks."""
    for name, days in changes.lists.items():
        is_own = pl.col("source") == name
        for day in days:
            present = rows.filter(is_own, _IS_NEW, pl.col("day") == day)[_SERIES]
            rows = rows.filter(~is_own | (pl.col("day") >= day) | pl.col(_SERIES).is_in(present.implode()))
    return rows


def _without_withdrawn(changes: Changes, rows: pl.DataFrame) -> pl.DataFrame:
    """A query's rows do not tell their files, so an undo withdraws what came with the file and has now gone."""
    if not changes.reread:
        return rows
    is_reread, new = pl.col("source").is_in(changes.reread), rows.filter(_IS_NEW)
    saying = pl.struct(_SERIES, "said").hash()
    is_still_said = saying.is_in(new.select(saying).to_series().implode())
    is_said_otherwise = pl.col(_SERIES).is_in(new[_SERIES].implode())
    is_doubted = pl.col("_origin").is_in(changes.withdrawn) | (
        pl.col("source").is_in(changes.redefined) & is_said_otherwise
    )
    rows = rows.filter(~(is_reread & pl.col("_is_current") & is_doubted & ~is_still_said))
    return rows.with_columns(_is_current=pl.when(is_reread).then(is_still_said).otherwise("_is_current"))


def _same(*columns: str, offset: int = 1) -> pl.Expr:
    """Whether these columns are as in the row before, or with an offset of -1, the row after."""
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift(offset)) for name in (_SERIES, *columns))


def _with_blanks(rows: pl.DataFrame, blanks: pl.Series) -> pl.DataFrame:
    """Mark the records whose cell is empty today. It is no statement, so their yes has its old time if it returns."""
    is_blank = pl.struct(NO_BLANKS.columns).hash().is_in(blanks.implode())
    is_blanked = pl.col("_is_blanked").fill_null(False)
    if rows["_is_blanked"].any():
        is_blanked &= ~pl.col(_SERIES).is_in(rows.filter(_IS_NEW)[_SERIES].implode())
    return rows.with_columns(_is_blanked=is_blanked | is_blank if len(blanks) else is_blanked)


def _with_unsubscribes(rows: pl.DataFrame, zone: str) -> pl.DataFrame:
    """A box that was ticked and no longer is says no. One that never was says nothing.

    A no that has no time, or still has that of the yes before it, is of the day that it came.
    """
    was_ticked = pl.when(_same() & (_SAID.shift() == "yes")).then(pl.lit("no")).otherwise(pl.lit("nothing"))
    rows = rows.with_columns(said=pl.when(_SAID == NOT_OPTED_IN).then(was_ticked).otherwise(_SAID))

    def of_last_yes(column: str) -> pl.Expr:
        return pl.col(column).gather(pl.when(_SAID == "yes").then(pl.int_range(pl.len())).forward_fill())

    has_no_time = pl.col("_own_time").is_null() | (pl.col("_own_time") == of_last_yes("_own_time"))
    follows_yes = (pl.col(_SERIES) == of_last_yes(_SERIES)) & (pl.col("day") > of_last_yes("day"))
    places = rows.select(IS_NEGATIVE & pl.col(_IS_NEW) & follows_yes & has_no_time).to_series().arg_true()
    times = rows[places].select(within_day(pl.col("day"), pl.lit(True), zone)).to_series()
    if times.equals(rows["_time"][places]):
        return rows
    return rows.with_columns(rows["_time"].scatter(places, times)).sort(_ORDER, maintain_order=True)


def _is_renewed() -> pl.Expr:
    is_later = pl.when(pl.col("_own_time").is_null()).then(~_same("_time")).otherwise(~_same("_own_time"))
    return pl.col("_renews") & is_later


def _after_a_no() -> pl.Expr:
    """Whether the series has had a no so far."""
    return pl.when(IS_NEGATIVE).then(pl.col(_SERIES)).forward_fill().eq_missing(pl.col(_SERIES))


def _without_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Of a run of equal statements, the first stays, and the last if it has another time."""
    is_repeat = _same("said", _WHO, "_country")
    rows = rows.filter(~(is_repeat & _same("_own_time") & ~_is_renewed()))
    is_overtaken = _same("said", _WHO, offset=-1) & (pl.col("_renews").shift(-1) | ~pl.col("_renews"))
    rows = rows.filter(~(is_repeat & is_overtaken))
    # Most records have never opted out. With a time of its own, a false may yet prove to follow a no that comes late.
    is_idle = (_SAID == NOT_OPTED_OUT) & ~_after_a_no() & pl.col("_own_time").is_null() & ~pl.col("_about_address")
    return rows.filter(~is_idle)


def _judged(rows: pl.DataFrame) -> pl.DataFrame:
    is_statement = ~_same("said") | _is_renewed()
    first = pl.when(is_statement).then(pl.int_range(pl.len())).forward_fill()
    rows = rows.with_columns(said_at=pl.col("_time").gather(first))

    def is_followed_by(wanted: pl.Expr) -> pl.Expr:
        return pl.when(wanted).then(pl.col(_SERIES)).backward_fill().eq_missing(pl.col(_SERIES))

    is_inherited = pl.col("_is_inherited")
    counts = (
        pl.when(IS_NEGATIVE)
        .then(~is_followed_by(is_inherited & ~IS_NEGATIVE & (_SAID != "nothing")))
        .when(_SAID == NOT_OPTED_OUT)
        .then(_after_a_no() | pl.col("_about_address"))
        .otherwise(~is_followed_by(_SAID == "nothing") & ~pl.col("_is_blanked"))
    )
    is_undated = ~IS_NEGATIVE & (is_inherited | (~_same() & pl.col("_is_of_any_age"))).gather(first)
    return rows.with_columns(said_at=pl.when(~is_undated).then("said_at"), _counts=counts)
