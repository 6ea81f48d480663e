"""The project file's `consent` section, and the words for what a person said."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from seamline.config.base import Model, Share, matching, one_or_more

STATEMENTS = "consent_statements"
ANSWERS = "consent"
STATEMENT_COLUMNS = (
    *("person_ids", "email", "phone", "channel", "brand", "said", "said_at"),
    *("source", "record_key", "source_column", "day", "file", "row"),
)
ANSWER_COLUMNS = (
    *("person_id", "channel", "brand", "allowed", "reason", "address"),
    *("said_at", "source", "file", "row"),
)
UNKNOWN_COUNTRY = "UNKNOWN"
Channel = Literal["email", "sms", "post", "ads"]
Said = Literal["yes", "no", "bounced", "complained", "do_not_sell", "nothing", "not_opted_out"]
REFUSALS = ("complained", "do_not_sell", "opted_out", "shared_address")
"""The reasons in the table `consent` that mean somebody said no."""
REASONS_AGAINST = (*REFUSALS, "bounced", "no_opt_in")
"""Every reason not to contact a person. If several apply, the first is given."""
VENDORS_WORDS = {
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
"""The words that say the same in every consent column."""


def plain_word(text: str) -> str:
    """A word as it is looked up: `Never-Subscribed` is `never_subscribed`."""
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def _words(raw: Any) -> Any:
    return {plain_word(str(word)): said for word, said in raw.items()} if isinstance(raw, dict) else raw


def _no_refusal_as_yes(words: dict[str, Said]) -> dict[str, Said]:
    refusals = (*VENDORS_WORDS["no"], *VENDORS_WORDS["complained"], *VENDORS_WORDS["do_not_sell"])
    for word in refusals:
        if words.get(word) == "yes":
            raise ValueError(f"`{word}: yes` would count a refusal as consent. Write `{word}: no`, or leave it out.")
    return words


def _country(code: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if code.upper() not in (*SUPPORTED_REGIONS, UNKNOWN_COUNTRY):
        raise ValueError(f"`{code}` is not a country. Use its two-letter ISO code, like US, or `unknown`.")
    return code.upper()


def _by_channel(raw: Any) -> Any:
    return raw if isinstance(raw, dict) else dict.fromkeys(("email", "sms", "post", "ads"), raw)


Words = Annotated[dict[str, Said], BeforeValidator(_words), AfterValidator(_no_refusal_as_yes)]
_NOT_A_BRAND = "`{text}` cannot name a brand. Use letters, digits, dashes and underscores."
Brand = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]*", _NOT_A_BRAND), AfterValidator(plain_word)]
Countries = Annotated[tuple[Annotated[str, AfterValidator(_country)], ...], one_or_more()]
_COUNTRIES = str | list[str] | dict[Channel, str | list[str]]


class Consent(Model):
    brands: Annotated[tuple[Brand, ...], one_or_more()] = ()
    """Every brand that a column tagged `brand`, or a `brand-NAME` tag, may name."""
    opt_out_countries: Annotated[
        dict[Channel, Countries], BeforeValidator(_by_channel, json_schema_input_type=_COUNTRIES)
    ] = {}
    """Where the absence of a no is enough, like [US] or {email: [US]}. Everywhere else only a yes is sent."""
    words: Words = {}
    """What further words in consent columns mean, like {active: yes, paused: no}."""
    max_drops: Share = Field(default="2%", validate_default=True)
    """A snapshot of a suppression list that drops more of its addresses than this is held."""
