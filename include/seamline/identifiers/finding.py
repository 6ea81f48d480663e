"""Finds email addresses and phone numbers in cells of text.

Each function returns a row for each one found: its cell's `place`, its `text` as written, its canonical `value`, and
whether it `is_whole` the cell.
"""

import polars as pl

from seamline.identifiers.email import EMAIL_IN_TEXT, canonical_email
from seamline.identifiers.phone import canonical_phone, listed_numbers
from seamline.identifiers.text import where

PHONE_LABEL = r"(?i)phone|mobile|msisdn|(?:^|[\W_])(?:tel|cell|sms)(?:$|[\W_])"
"""The names of untagged columns that hold phone numbers. In any other, ten digits may as well be an order's number."""
_GROUPED = r"(?:\+[0-9]{1,3}[ .-]?)?(?:\([0-9]{2,5}\) ?|(?-u:\b)[0-9]{2,5}[ .-])[0-9]{3,4}[ .-][0-9]{3,4}"
_AFTER_A_WORD = r"""(?i-u:phone|mobile|tel|cell|call)[a-z_]{0,7}["':= ]{1,4}\+?[0-9]{7,15}"""
_WRITTEN_PHONE = rf"(?:{_GROUPED}|\+[0-9](?:[ .-]?[0-9]){{8,13}}|{_AFTER_A_WORD})(?-u:\b)"
_SPACED_EMAIL = r"^\s*[\w.+'-]+\s*@\s*[\w.-]+\s*$"
_PLAIN_EMAIL = r"^[A-Za-z0-9][A-Za-z0-9._-]*@[A-Za-z0-9.-]*[A-Za-z0-9]$"
_TEXT = pl.col("text")
_NOTHING = pl.Schema({"place": pl.UInt32, "text": pl.String, "value": pl.String, "is_whole": pl.Boolean})


def emails_in(texts: pl.Series, *, is_tagged: bool = False) -> pl.DataFrame:
    """The addresses anywhere in the cells. In a column that `is_tagged` as emails, a whole cell is one too."""
    if not is_tagged and not texts.str.contains_any(["@", "%40", "＠"]).any():
        return _NOTHING.to_frame()
    is_wide = texts.str.contains("＠", literal=True).fill_null(False)
    texts = where(texts, is_wide, lambda wide: wide.str.normalize("NFKC"))
    cells = texts.to_frame("text").with_row_index("place").drop_nulls()
    cells = cells if is_tagged else cells.filter(_TEXT.str.contains("@|%40"))
    is_plain = cells["text"].str.contains(_PLAIN_EMAIL)
    whole = cells if is_tagged else cells.filter(is_plain)
    whole = whole.with_columns(value=canonical_email(whole["text"]), is_whole=True).drop_nulls()
    if is_plain.all():
        return whole
    spaced = pl.when(_TEXT.str.contains(_SPACED_EMAIL)).then(pl.concat_list(_TEXT.str.replace_all(r"^\W+|\W+$", "")))
    parts = cells.filter(~is_plain).with_columns(
        text=spaced.otherwise(_TEXT.str.extract_all(EMAIL_IN_TEXT)), cell=_TEXT
    )
    parts = parts.explode("text").drop_nulls()
    # In a URL, what comes before an address may be escaped too.
    unescaped = parts["text"].str.to_lowercase().str.replace_many({"%40": "@", "%2b": "+"})
    values = canonical_email(unescaped.str.replace(r".*%[0-9a-f]{2}", ""))
    bare_cell = pl.col("cell").str.replace_all(r"^[^@]*<|^\W*(?:(?i)mailto:)?|\W+$", "")
    return pl.concat([whole, parts.select("place", "text", value=values, is_whole=bare_cell == _TEXT)])


def phones_in(texts: pl.Series, home: str, countries: pl.Series | None = None) -> pl.DataFrame:
    """The numbers in a column of phone numbers, where a cell may list several."""
    cells, listed = texts.to_frame("text").with_row_index("place").with_columns(is_whole=True), listed_numbers(texts)
    if listed.count():
        several = cells.with_columns(text=listed, is_whole=False).drop_nulls().explode("text")
        cells = pl.concat([cells.filter(listed.is_null()), several])
    return _with_phones(cells, home, countries)


def phones_written_in(texts: pl.Series, home: str, countries: pl.Series | None = None) -> pl.DataFrame:
    """The numbers in any text that are written as only a phone's is, or that a word calls one."""
    cells = texts.to_frame("cell").with_row_index("place").filter(texts.str.contains(_WRITTEN_PHONE))
    if cells.is_empty():
        return _NOTHING.to_frame()
    found = cells.with_columns(text=pl.col("cell").str.extract_all(_WRITTEN_PHONE)).explode("text")
    found = found.with_columns(_TEXT.str.extract(r"([+(0-9].*)"))
    return _with_phones(found.with_columns(is_whole=pl.col("cell") == _TEXT), home, countries)


def _with_phones(found: pl.DataFrame, home: str, countries: pl.Series | None) -> pl.DataFrame:
    values = canonical_phone(found["text"], home, None if countries is None else countries[found["place"]])
    return found.select("place", "text", values.alias("value"), "is_whole").drop_nulls()
