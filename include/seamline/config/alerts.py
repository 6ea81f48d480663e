"""Who is told when something goes wrong, and about what."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from seamline.config.base import ConnectionName, Model, one_or_more, refers_to

AlertKind = Literal["failure", "missing-file", "rejects", "volume", "id-churn", "key-expiry", "deadline", "approval"]
ALERT_KINDS: tuple[AlertKind, ...] = get_args(AlertKind)


def _address(text: str) -> str:
    if not re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", text):
        raise ValueError(f"`{text}` is not an email address. Write several as a list: [a@example.com, b@example.com].")
    return text


class Channel(Model):
    email: Annotated[tuple[Annotated[str, AfterValidator(_address)], ...], one_or_more()] = ()
    """The addresses to mail."""
    smtp: ConnectionName = "smtp_default"
    """The SMTP connection that mail is sent through."""
    slack: ConnectionName | None = None
    """The connection of a Slack incoming webhook."""
    webhook: ConnectionName | None = None
    """The HTTP connection that alerts are posted to, as JSON."""
    only: Annotated[tuple[AlertKind, ...], one_or_more(AlertKind), Field(min_length=1)] = ALERT_KINDS
    """The kinds of alert that it gets. By default, all."""

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if sum(map(bool, (self.email, self.slack, self.webhook))) != 1:
            raise ValueError("a channel is one of `email`, `slack` and `webhook`. Give each its own entry in `to`.")
        return self

    @property
    def connection(self) -> str:
        return self.slack or self.webhook or self.smtp


class Alerts(Model):
    to: Annotated[tuple[Channel, ...], one_or_more(Channel)] = ()
    """Where alerts are sent. Without any, they are only in the tasks' logs."""
    volume_factor: Annotated[float, Field(gt=1)] = 2
    """A feed's rows are far from the usual when they are this many times more, or fewer, and beyond its usual swing."""
    volume_ignores: Annotated[tuple[Annotated[str, refers_to("feed")], ...], one_or_more()] = ()
    """Feeds that have no usual volume."""
