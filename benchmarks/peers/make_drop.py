"""A seeded 14-column customer CSV of about 150 bytes a row, made a piece at a time so that any size fits in memory."""

from collections.abc import Iterator

import numpy as np
import polars as pl

_PIECE_ROWS = 500_000
SYLLABLES = "an be car da el fi gor ha is jo ka lu mi no ol pe qui ra so ta ul vi wen xa yo ze".split()  # noqa: SIM905


def csv_pieces(ids: np.ndarray, seed: int = 0) -> Iterator[bytes]:
    """One CSV file with a row for each id."""
    for start in range(0, len(ids), _PIECE_ROWS):
        yield as_csv(customers(ids[start : start + _PIECE_ROWS], seed + start), header=not start)


def as_csv(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    return frame.write_csv(include_header=header, datetime_format="%Y-%m-%d %H:%M:%S").encode()


def customers(ids: np.ndarray, seed: int = 0) -> pl.DataFrame:
    rng, rows = np.random.default_rng(seed), len(ids)

    def pick(values: list[str]) -> pl.Series:
        return pl.Series(values).gather(rng.integers(0, len(values), rows))

    def words(count: int, extra: list[str]) -> pl.Series:
        return pick(["".join(rng.choice(SYLLABLES, rng.integers(2, 5))).title() for _ in range(count)] + extra)

    def digits(low: int, high: int) -> pl.Series:
        return pl.Series(rng.integers(low, high, rows)).cast(pl.String)

    def sparse(values: pl.Series, share: float) -> pl.Series:
        return values.scatter(np.flatnonzero(rng.random(rows) < share), None)

    first, last = words(3000, ["José", "Zoë"] * 20), words(30000, ["O'Brien", "Müller"] * 100)
    line2 = pick([""] * 640 + [f", Apt {n}" for n in range(349)] + [' "Rear"'] * 10 + ["\nc/o front desk"])
    email = (first + "." + last + digits(0, 99) + pick(["@example.com", "@example.org"])).str.to_lowercase()
    return pl.DataFrame(
        {
            "customer_id": "C" + pl.Series(ids).cast(pl.String).str.zfill(9),
            "first_name": first,
            "last_name": last,
            "email": sparse(email, 0.05),
            "phone": sparse("(" + digits(200, 900) + ") 555-" + digits(1000, 9999), 0.15),
            "address": digits(1, 9999) + " " + words(2000, []) + pick([" St", " Ave", " Blvd"]) + line2,
            "city": words(2000, []),
            "state": pick(["WA", "OR", "CA", "NY", "TX", "FL", "IL", "MA", "CO", "GA", "AZ", "NV"]),
            "postal": digits(0, 99999).str.zfill(5),
            "birthdate": sparse(pl.Series(rng.integers(-9000, 13000, rows), dtype=pl.Int32).cast(pl.Date), 0.1),
            "updated_at": pl.Series(rng.integers(1_546_300_800, 1_762_000_000, rows) * 1000).cast(pl.Datetime("ms")),
            "ltv": digits(0, 9000) + "." + digits(10, 100),
            "orders": rng.integers(0, 60, rows),
            "opt_in": rng.random(rows) < 0.6,
        }
    )
