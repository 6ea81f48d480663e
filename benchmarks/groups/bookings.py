"""A hotel group's bookings, which no other benchmark or test uses: long notes, several scripts, and every type."""

from functools import cache

import numpy as np
import polars as pl

COLUMNS = {
    "booking_id": "string",
    "guest": "string",
    "email": "string",
    "hotel": "string",
    "notes": "string",
    "arrival": "date",
    "booked_at": "datetime",
    "nights": "integer",
    "total": "decimal(12,2)",
    "discount": "float",
    "is_paid": "boolean",
    "status": "string",
}
CANCELLED = "cancelled"
WIDTH = 300

_NAMES = ["Åsa", "Björn", "Chloé", "Dmitri", "Eleni", "Jürgen", "Łucja", "O'Neil", "Søren", "Ольга", "美咲", "Tom"]
_WORDS = ["late", "arrival,", "cot", "sea view", '"quiet"', "no feathers;", "café", "upgrade", "parking", "vegan"]


@cache
def bookings(rows: int, first: int = 0, seed: int = 0) -> pl.DataFrame:
    """About 170 bytes a row as CSV. Their numbers count from `first`, in no order."""
    chance = np.random.default_rng([41, seed])

    def number(low: int, high: int) -> pl.Series:
        return pl.Series(chance.integers(low, high, rows))

    def pick(values: list[str | None]) -> pl.Series:
        return pl.Series(values)[number(0, len(values))]

    notes = [" ".join(chance.choice(_WORDS, length)) or None for length in chance.integers(0, 14, 2000)]
    return pl.select(
        booking_id=pl.format("BK-{}", pl.Series(first + chance.permutation(rows))),
        guest=pl.format("{} {}{}", pick(_NAMES), pick(_NAMES), number(0, 9999)),
        email=pl.format("guest{}@mail{}.example", number(0, 10**9), number(0, 50)),
        hotel=pl.format("hotel-{}", number(0, 40)),
        notes=pick(notes),
        arrival=number(19_000, 21_000).cast(pl.Date),
        booked_at=(number(1_600_000_000, 1_730_000_000) * 10**6).cast(pl.Datetime("us", "UTC")),
        nights=number(1, 30),
        total=(number(4_000, 900_000) / 100).cast(pl.Decimal(12, 2)),
        discount=number(0, 400) / 1000,
        is_paid=number(0, 3) > 0,
        status=pick(["confirmed", "stayed", "no-show"]),
    )


def wide(rows: int) -> tuple[pl.DataFrame, dict[str, str]]:
    """300 columns, and their types."""
    copies = [bookings(rows, seed=seed).select(pl.all().name.suffix(f"_{seed}")) for seed in range(1, WIDTH // 12)]
    frame = pl.concat([bookings(rows), *copies], how="horizontal")
    return frame, dict(zip(frame.columns, [*COLUMNS.values()] * (WIDTH // 12), strict=True))


def as_csv(frame: pl.DataFrame, **options: str) -> bytes:
    return frame.write_csv(datetime_format="%Y-%m-%dT%H:%M:%SZ", **options).encode()
