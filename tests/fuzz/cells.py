"""Dates and numbers in cells, and the splitting of exports."""

import csv
import gzip
import io
from contextlib import closing
from datetime import date
from decimal import ROUND_HALF_UP, Context, Decimal

import polars as pl
import pyarrow as pa
from babel.dates import format_datetime
from babel.numbers import format_decimal

from seamline.config.columns import Column
from seamline.config.exports import Export
from seamline.destinations.files.formats import Delimited
from seamline.destinations.files.splitting import Splitter
from seamline.destinations.files.staging import DiskStaging
from seamline.errors import DataError
from seamline.load.parse.casting import cast_cells
from seamline.load.parse.cells import Cells
from tests.fuzz.making import AWKWARD, damaged, moment, words

_GAPS = ["-", "/", ".", " ", ", ", "'T'", "_", "#", "(", "+", "~", "&", "<", "\\", "年", "-''-", "$"]
_SEEDS = [
    *("2024-02-29", "2024-02-29T23:59:59.123456+05:30", "31/12/99 1:02 pm", "Sept 3rd, 2021", "20240229T1200Z"),
    *("0001-01-01 00:00+14", "9999-12-31 24:00", "45000.5", "1700000000", "-1,234.50", "(€1.234,5)", "1.2E+11", "true"),
    *("9223372036854775807", "0.000000001", "1e308", "12-", "2024-366"),
]
_PIECES = [*"0123456789-+.,:/ eE()$TZ", "00", "99", "٣", "１", "\u00a0", "\n", "9" * 40, "nan", "inf", "0x", "ſ", "K"]
_COLUMNS = [
    *({"type": kind} for kind in ("integer", "float", "decimal(38,0)", "decimal(38,38)", "decimal(5,2)", "boolean")),
    *({"type": kind, "decimal_mark": ",", "round": True} for kind in ("integer", "float", "decimal(38,10)")),
    *(
        {"type": kind, "format": pattern, "round": rounds}
        for kind, rounds in (("date", True), ("date", False), ("datetime", False))
        for pattern in (None, "dd/MM/yy", "yyyy-DDD", "excel", "epoch_seconds", "epoch_micros")
    ),
]


def _cast(texts, column, zone="UTC"):
    """Each text's value, and each one's problem."""
    cast = cast_cells(Cells.alone(pa.array(texts, pa.string()), Column(**column), zone, date(2025, 1, 1)))
    return cast.values.to_pylist(), [None] * len(texts) if cast.problems is None else cast.problems.to_pylist()


def a_date_is_read_as_babel_wrote_it(rng):
    fields = ["yyyy", *rng.choice((["DDD"], [rng.choice(("M", "MM", "MMM", "MMMM")), rng.choice(("d", "dd"))]))]
    rng.shuffle(fields)
    fields += [*rng.choice((["HH"], ["H"], ["hh", "a"])), "mm", "ss", "SSS"]
    pattern = "".join(field + rng.choice(_GAPS) for field in fields) + "Z"
    moments = [moment(rng).replace(microsecond=rng.randrange(1000) * 1000) for _ in range(20)]
    texts = [format_datetime(when, pattern, locale="en_US") for when in moments]
    assert _cast(texts, {"type": "datetime", "format": pattern})[0] == moments, pattern


def a_number_is_read_as_babel_wrote_it(rng):
    locale, mark = rng.choice((("en_US", "."), ("en_IN", "."), ("de_DE", ","), ("fr_FR", ","), ("sv", ",")))
    places = rng.randrange(7)
    numbers = [Decimal(rng.randint(-(10**digits), 10**digits)).scaleb(-rng.randrange(9)) for digits in range(1, 25)]
    texts = [format_decimal(number, locale=locale, decimal_quantization=False) for number in numbers]
    column = {"type": f"decimal(38,{places})", "decimal_mark": mark, "round": True}
    rounded = [number.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP, Context(38)) for number in numbers]
    assert _cast(texts, column)[0] == rounded, texts


def a_cell_has_a_value_or_a_reason_whatever_its_neighbours(rng):
    column, zone = rng.choice(_COLUMNS), rng.choice(("UTC", "America/New_York", "Pacific/Kiritimati"))
    texts = [rng.choice((damaged(rng, rng.choice(_SEEDS), _PIECES), words(rng, _PIECES))) for _ in range(200)]
    values, problems = _cast(texts, column, zone)
    for text, value, problem in zip(texts, values, problems, strict=True):
        assert (value is None) != (problem is None) or not text.strip(), (text, column)
    # Alone, a clean text takes the quick path. Only a day and a month, or a lone mark, depend on the others.
    if column.get("decimal_mark") or column.get("format") == "dd/MM/yy":
        for place in rng.sample(range(len(texts)), 4):
            assert _cast([texts[place]], column, zone)[0] == [values[place]], (texts[place], column)


def the_parts_of_an_export_join_up_within_their_limits(rng):
    rows = [[str(row), "a" + words(rng, AWKWARD, rng.choice((3, 60)))] for row in range(rng.randrange(60))]
    frame = pl.DataFrame(rows, {"id": pl.String, "text": pl.String}, orient="row")
    delimiter, quoting = rng.choice(",;|\t~"), rng.choice(("minimal", "all", "non_null"))
    export = Export(table="a", destination="a", path="a.csv", delimiter=delimiter, quoting=quoting)
    packing, most_rows, most_bytes = rng.choice((None, "gzip")), rng.choice((None, 1, 7)), rng.choice((None, 99, 400))
    found = []
    with closing(DiskStaging()) as staging:
        splitter = Splitter(staging, Delimited(export, frame.columns, exact=True), packing, most_rows, most_bytes)
        try:
            parts = list(splitter.split(frame.iter_slices(rng.randrange(1, 70)), lambda _: ""))
        except DataError:
            assert max(len(text.encode()) + text.count('"') for _, text in rows) > most_bytes - 60
            return
        for part in parts:
            content = staging.open(part).read()
            text = (gzip.decompress(content) if packing else content).decode()
            header, *some = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            assert (header, len(some), len(content)) == (frame.columns, part.rows, part.size)
            assert part.rows <= (most_rows or part.rows)
            assert part.size <= (most_bytes or part.size)
            found += some
    assert found == rows
