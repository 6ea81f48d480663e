"""Email addresses. The canonical form is the inbox that an address reaches, such as annlee@gmail.com.

Letters outside ASCII stay as they are, since josé@ and jose@ may be two people's.
"""

import polars as pl

from seamline.config.words import NON_KEYS, NON_VALUES
from seamline.identifiers.text import LONGEST_VALUE, mark_placeholders, where

EMAIL_IN_TEXT = r"\w[\w.%+'-]*(?:@|%40)[\w-]+(?:\.[\w-]+)*"
"""Finds an address in a longer text, or in a URL."""
_PLAIN = rf"^[a-z0-9][a-z0-9._@-]{{0,{LONGEST_VALUE - 2}}}[a-z0-9]$"
_WRAPPING = r"^.*<|>.*$|^\W*mailto:|^\W+|\W+$"
_ADDRESS = r"^[^@,;]+@[\w-]+(?:\.[\w-]+)+$"
_SPELT_NAME = r"^\s*(?<given>\p{L}+)(?:[._-]\p{L})?[._-](?<surname>\p{L}[\p{L}'-]+)[._-]?\d*(?:\+[^@]*)?@"
_NON_MAILBOXES = (*NON_VALUES, "n/a", "no", r"no[._-]?(?:e?mail|reply)\d*", "do[._-]?not[._-]?reply", "test", "fake")
_PLACEHOLDER = rf"^(?:{'|'.join(_NON_MAILBOXES)}|x+|123|asdf)(?:@|$)|^.?$"


def canonical_email(values: pl.Series) -> pl.Series:
    """Each address without a +suffix or, at Gmail, dots; null if blank. One that has a slip, such as no @, is kept."""
    emails = _unwrapped(values)
    emails = where(emails, emails.str.contains("+", literal=True), lambda some: some.str.replace(r"\+[^@]*@", "@"))
    at_gmail = emails.str.contains(r"\.[^@]*@gmail\.com$|@googlemail\.com$")
    emails = where(emails, at_gmail, lambda some: gmail_mailbox(some) + "@gmail.com")
    return emails.set(emails == "", None)


def clean_email(values: pl.Series) -> pl.Series:
    """The canonical form as Stitch compares it: blank if missing, and marked if it is a placeholder."""
    emails = canonical_email(values).fill_null("")
    return mark_placeholders(emails, is_placeholder(emails))


def bare_address(values: pl.Series) -> pl.Series:
    """Each address as it would be sent to, with its dots and +suffix; null if the text is not one address."""
    emails = _unwrapped(values)
    return emails.set(~emails.str.contains(_ADDRESS), None)


def is_placeholder(emails: pl.Series) -> pl.Series:
    """Whether each canonical or bare address is one that people type to get past a form, such as noemail@shop.com."""
    return (emails.str.contains(_PLACEHOLDER) | emails.is_in(NON_KEYS)).fill_null(False)


def spelt_name(values: pl.Series) -> pl.DataFrame:
    """The `given` name and `surname` of each address such as ann.lee7@, as written; blank for any other."""
    return values.str.extract_groups(_SPELT_NAME).struct.unnest().fill_null("")


def gmail_mailbox(emails: pl.Series) -> pl.Series:
    """What comes before the @, as Gmail reads it."""
    return emails.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True)


def _unwrapped(values: pl.Series) -> pl.Series:
    """The text in lower case, without spaces, quotes, `mailto:` or a name around the address."""

    def unwrap(texts: pl.Series) -> pl.Series:
        visible = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s\p{C}]", "")
        return visible.str.replace_all(_WRAPPING, "").str.replace_all(_WRAPPING, "").str.head(LONGEST_VALUE)

    texts = values.fill_null("").str.to_lowercase()
    return where(texts, ~texts.str.contains(_PLAIN) & (texts != ""), unwrap)
