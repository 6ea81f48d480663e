"""What a cell of a consent column says."""

import polars as pl

from seamline.config.consent import VENDORS_WORDS
from seamline.config.consent_columns import ConsentColumn
from seamline.config.project import Project
from seamline.config.words import NO, YES

NOT_OPTED_OUT = "not_opted_out"
"""What a false in an opt-out column says. It is no yes, but it takes back a no that the same column held."""
NOT_OPTED_IN = "not_opted_in"
"""What an opt-in column says of the never asked and the unsubscribed alike. It is stored as `no` or `nothing`."""
NEGATIVE = ("no", "bounced", "complained", "do_not_sell")
Meanings = dict[str, str | None]
"""What each word says; None for one that stands for an empty cell."""
# In an opt-out column, it could be the opt-out that is confirmed or pending.
_OF_AN_OPT_IN = dict.fromkeys(("confirmed", "consented", "granted"), "yes") | dict.fromkeys(
    ("pending", "unconfirmed", "transactional", "archived"), "nothing"
)
_OF_TEXT_MESSAGES = {
    **dict.fromkeys(("stopall", "stop_all", "cancel", "end", "quit", "revoke", "arret", "arrêt", "stopp"), "no"),
    **dict.fromkeys(("start", "unstop"), "yes"),
}
# `none` and `unknown` are not among these, since they may be answers.
_FOR_NO_VALUE = ("null", "(null)", "<null>", "\\n", "n/a", "nan", "nat", "0000_00_00", "0000_00_00_00:00:00")


def meanings(project: Project, table: str, column: ConsentColumn) -> Meanings:
    """What each word that is understood says in this column."""
    found: Meanings = {word: said for said, words in VENDORS_WORDS.items() for word in words}
    if column.is_opt_in:
        found |= _OF_AN_OPT_IN
    if column.channel == "sms":
        found |= _OF_TEXT_MESSAGES
    found |= {word.replace("_", ""): said for word, said in found.items()}  # As in `OptedIn`.
    found |= dict.fromkeys(YES, column.if_true) | dict.fromkeys(NO, "no" if column.is_opt_in else NOT_OPTED_OUT)
    found |= dict.fromkeys(_FOR_NO_VALUE)
    # True and false depend on the column's tag, so only the column itself can give them another meaning.
    shared = {word: said for word, said in project.consent.words.items() if word not in (*YES, *NO)}
    # So may any word for yes: in an opt-out column, `x` or `active` says that the opt-out is.
    found |= {word: said for word, said in shared.items() if said != "yes" or column.is_opt_in}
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


def said_by(word: pl.Expr, understood: Meanings, column: ConsentColumn) -> pl.Expr:
    """What the word says; null if there is none. One that is not understood refuses contact."""
    otherwise = "no" if column.is_opt_in else column.if_true
    return pl.when(word.is_not_null()).then(word.replace_strict(understood, default=otherwise, return_dtype=pl.String))
