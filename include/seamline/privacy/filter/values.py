"""The forms in which identifiers are hashed, and how they are found in text."""

from collections.abc import Sequence

import polars as pl

from seamline.config.placeholders import NON_KEYS, ONLY_ZEROS
from seamline.identifiers.old import gmail_mailbox, mailbox, numbers

ANY_NAME = "*"
EMAIL = r"\w[\w.%+'-]*(?:@|%40)[\w-]+(?:\.[\w-]+)*"
PHONE_LABEL = r"(?i)phone|mobile|msisdn|(?:^|[\W_])(?:tel|cell|sms)(?:$|[\W_])"
"""The names of untagged columns that hold phone numbers. In any other, ten digits may as well be an order's number."""
_GROUPED = r"(?:\+[0-9]{1,3}[ .-]?)?(?:\([0-9]{2,5}\) ?|(?-u:\b)[0-9]{2,5}[ .-])[0-9]{3,4}[ .-][0-9]{3,4}"
_CUED = r"""(?i-u:phone|mobile|tel|cell|call)[a-z_]{0,7}["':= ]{1,4}\+?[0-9]{7,15}"""
_WRITTEN_PHONE = rf"(?:{_GROUPED}|\+[0-9](?:[ .-]?[0-9]){{8,13}}|{_CUED})(?-u:\b)"
_SPACED_EMAIL = r"^\s*[\w.+'-]+\s*@\s*[\w.-]+\s*$"
_SHORTEST_MISSPELT = 5
_PLAIN_EMAIL = r"^[A-Za-z0-9][A-Za-z0-9._-]*@[A-Za-z0-9.-]*[A-Za-z0-9]$"
_PLAIN_PHONE = r"^[1-9][0-9]{5,9}$"
_TITLE = r"^(?:(?:mr|mrs|ms|miss|mx|dr|prof)\b\W*)+"


def alone(kind: str) -> str:
    """The kind of an email or a phone that nobody else had."""
    return f"{kind} alone"


def named(kind: str) -> str:
    """The kind of an email or a phone that is hashed together with a given name."""
    return f"{kind} named"


def closed(kind: str) -> str:
    """The kind of a shared email or phone that an erased person had opted out."""
    return f"{kind} closed"


def with_name(contact: str, name: str, *, exactly: bool = False) -> str:
    return f"{contact}={name}" if exactly else f"{contact}~{name}"


def spellings_of(name: str) -> set[str]:
    """Two names share one if they differ by a slip inside. The end counts: Mary is not Mark, nor Carla Carl."""
    stem = name.removesuffix("h") if len(name) >= _SHORTEST_MISSPELT else name
    inner = range(1, len(stem) - 1) if len(stem) >= _SHORTEST_MISSPELT else ()
    return {stem, *(stem[:place] + stem[place + 1 :] for place in inner)}


def plain(kind: str, text: pl.Expr, country: str) -> pl.Expr:
    """The one spelling of a value of this kind, or null if it cannot be one."""
    if kind == "phone":
        return numbers(text.str.to_lowercase(), country)[0]
    word = text.str.strip_chars().str.to_lowercase()
    return mailbox(word) if kind == "email" else pl.when(word != "").then(word)


def is_an_id(value: pl.Expr) -> pl.Expr:
    return (~value.is_in(NON_KEYS) & ~value.str.contains(ONLY_ZEROS)).fill_null(False)


def given_name(columns: Sequence[pl.Expr]) -> pl.Expr:
    """The first word of a given or a full name, without accents; empty if there is none."""
    bare = (each.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"\p{M}", "") for each in columns)
    ordered = (each.str.replace(r",\s*(?:jr|sr|ii|iii|iv)\W*$", "").str.replace(r"^.*,", "") for each in bare)
    words = (each.str.strip_chars().str.replace(_TITLE, "").str.extract(r"(\p{L}+)") for each in ordered)
    return pl.coalesce(*words, pl.lit(""))


def emails_in(texts: pl.Series) -> pl.DataFrame:
    """Each address in the cells: its `place`, its `text` as written, its `value`, and if it `is_whole` the cell."""
    text = pl.col("text")
    cells = texts.to_frame("text").with_row_index("place").filter(text.str.contains("@|%40"))
    is_plain = cells["text"].str.contains(_PLAIN_EMAIL) & ~cells["text"].str.contains("(?i)@googlemail")
    simple = cells.filter(is_plain).with_columns(value=text.str.to_lowercase(), is_whole=True)
    if len(at_gmail := simple["value"].str.ends_with("@gmail.com").arg_true()):
        mailboxes = gmail_mailbox(simple["value"][at_gmail]) + "@gmail.com"
        simple = simple.with_columns(simple["value"].scatter(at_gmail, mailboxes))
    if is_plain.all():
        return simple
    spaced = pl.when(text.str.contains(_SPACED_EMAIL)).then(pl.concat_list(text.str.replace_all(r"^\W+|\W+$", "")))
    found = cells.filter(~is_plain).with_columns(text=spaced.otherwise(text.str.extract_all(EMAIL)), cell=text)
    # In a URL, what comes before an address may be escaped too.
    unescaped = text.str.to_lowercase().str.replace_many(["%40", "%2b"], ["@", "+"]).str.replace(r".*%[0-9a-f]{2}", "")
    bare_cell = pl.col("cell").str.replace_all(r"^[^@]*<|^\W*(?:(?i)mailto:)?|\W+$", "")
    found = found.explode("text").drop_nulls()
    return pl.concat([simple, found.select("place", "text", value=mailbox(unescaped), is_whole=bare_cell == text)])


def phones_written_in(texts: pl.Series, country: str) -> pl.DataFrame:
    """As `emails_in`, for the numbers that are written as only a phone's is, or that a word calls one."""
    text = pl.col("text")
    cells = texts.to_frame("cell").with_row_index("place").filter(texts.str.contains(_WRITTEN_PHONE))
    if cells.is_empty():
        return pl.DataFrame(schema={"value": pl.String})
    found = cells.with_columns(text=pl.col("cell").str.extract_all(_WRITTEN_PHONE)).explode("text")
    found = found.with_columns(text.str.extract(r"([+(0-9].*)"))
    return found.select("place", "text", value=plain("phone", text, country), is_whole=pl.col("cell") == text)


def phones_in(texts: pl.Series, country: str) -> pl.DataFrame:
    """As `emails_in`, for cells that hold one number each."""
    cells = texts.to_frame("text").with_row_index("place").drop_nulls()
    digits = cells["text"].str.replace_many([" ", "-", "(", ")", "."], [""] * 5)
    # Most need no more than that, which takes a quarter of the time.
    is_plain = digits.str.contains(_PLAIN_PHONE) & ~cells["text"].str.contains(r"\(0\)|\.0$")
    others = cells.filter(~is_plain).with_columns(value=plain("phone", pl.col("text"), country))
    return pl.concat([cells.with_columns(value=digits).filter(is_plain), others]).with_columns(is_whole=True)
