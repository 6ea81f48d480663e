"""What a cell of a consent column says."""

import polars as pl

from seamline.config.consent_columns import ConsentColumn
from seamline.config.project import Project
from seamline.config.words import NO, YES

NOT_OPTED_OUT = "not_opted_out"
"""What a false in an opt-out column says. It is no yes, but it takes back a no that the same column held."""
NOT_OPTED_IN = "not_opted_in"
"""What an opt-in column says of the never asked and the unsubscribed alike. It is stored as `no` or `nothing`."""
NEGATIVE = ("no", "bounced", "complained", "do_not_sell")
_VENDORS_WORDS = {
    "yes": ("subscribed", "subscribe", "resubscribed", "opted_in", "opt_in", "optin"),
    "no": (
        *("unsubscribed", "unsubscribe", "unsub", "opted_out", "opt_out", "optout", "stop", "denied", "revoked"),
        *("suppressed", "user_suppressed", "manually_suppressed", "do_not_contact", "redacted"),
    ),
    "bounced": ("cleaned", "bounced", "bounce", "hard_bounce", "hard_bounced", "invalid", "invalid_email"),
    "complained": ("complained", "complaint", "spam", "spam_complaint", "spam_report", "marked_as_spam", "abuse"),
    "do_not_sell": ("do_not_sell", "do_not_share", "do_not_sell_or_share"),
    "nothing": ("never_subscribed", "not_subscribed", "nonsubscribed", "non_subscribed"),
}
# In an opt-out column, it could be the opt-out that is confirmed or pending.
_OF_AN_OPT_IN = dict.fromkeys(("confirmed", "consented", "granted"), "yes") | dict.fromkeys(
    ("pending", "unconfirmed", "transactional", "archived"), "nothing"
)


def meanings(project: Project, table: str, column: ConsentColumn) -> dict[str, str]:
    """What each word that is understood says in this column."""
    found = {word: said for said, words in _VENDORS_WORDS.items() for word in words}
    if column.is_opt_in:
        found |= _OF_AN_OPT_IN
    found |= {word.replace("_", ""): said for word, said in found.items()}  # As in `OptedIn`.
    found |= dict.fromkeys(YES, column.if_true) | dict.fromkeys(NO, "no" if column.is_opt_in else NOT_OPTED_OUT)
    # True and false depend on the column's tag, so only the column itself can give them another meaning.
    found |= {word: said for word, said in project.consent.words.items() if word not in (*YES, *NO)}
    if feed := project.feeds.get(table):
        own = feed.columns[column.name]
        found |= own.means
        if own.type == "boolean":  # It is stored as true or false, however the file spells those.
            found |= {str(word in YES).lower(): said for word, said in own.means.items() if word in (*YES, *NO)}
    if column.is_opt_in:
        found |= {word: NOT_OPTED_IN for word in (*NO, "not_subscribed", "notsubscribed") if found[word] == "nothing"}
    return found


def as_word(text: pl.Expr) -> pl.Expr:
    """A cell as `config.consent.plain_word` gives it; null if blank."""
    word = text.str.strip_chars().str.to_lowercase().str.replace_all(r"[\s_-]+", "_")
    return pl.when(word != "").then(word)


def said_by(word: pl.Expr, understood: dict[str, str], column: ConsentColumn) -> pl.Expr:
    """What the word says; null if there is none. One that is not understood refuses contact."""
    otherwise = "no" if column.is_opt_in else column.if_true
    return pl.when(word.is_not_null()).then(word.replace_strict(understood, default=otherwise, return_dtype=pl.String))
