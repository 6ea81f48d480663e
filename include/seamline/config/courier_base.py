"""What all couriers have, and what those that ask an API or a database have."""

from datetime import date, timedelta
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seamline.config.base import Duration, Model, Texts
from seamline.config.schedules import Cron, first_start
from seamline.config.templates import SAMPLE_DAY, render

LONGEST_TIMEOUT = 2880
"""In minutes."""


def _minutes(value: Any) -> Any:
    return f"{value}m" if type(value) is int else value


def _timeout(timeout: timedelta) -> timedelta:
    if not timedelta(minutes=1) <= timeout <= timedelta(minutes=LONGEST_TIMEOUT):
        raise ValueError(f"this must be from 1 to {LONGEST_TIMEOUT:,} minutes. Write it like 90 or 2h.")
    return timeout


def _landing(template: str) -> str:
    sample = render(template, {"day": SAMPLE_DAY, "epoch": "0", "file_type": "csv"})
    if {"", ".", ".."} & set(sample.removesuffix("/").split("/")):
        raise ValueError("this is a folder under the lake's landed/. Write it like sales/reviews/day={{day}}/.")
    return template.removesuffix("/")


class BaseCourier(Model):
    kind: ClassVar[str]

    description: str = ""
    """What this courier brings."""
    owners: Texts = ()
    """Whom to ask about it: the owners of its tasks in Airflow."""
    schedule: Cron | None = None
    """Load it in a Dag of its own, as cron in the project's `timezone`. By default it is part of the daily Dag."""
    roles: Texts = ()
    """The Airflow roles that may see and run its own Dag, besides the project's."""

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.roles and not self.schedule:
            raise ValueError("roles apply to a whole Dag. Give this courier a `schedule`, or move them to the project.")
        return self

    def is_due(self, day: date) -> bool:
        return not self.schedule or first_start(self.schedule, day).date() == day


class PullCourier(BaseCourier):
    timeout: Annotated[Duration, BeforeValidator(_minutes), AfterValidator(_timeout)] = timedelta(minutes=480)
    """The longest that one pull may take: 1 to 2,880 minutes, or a duration like 2h."""
    landing: Annotated[str, AfterValidator(_landing)] | None = None
    """The folder under the lake's landed/ that pulls go to. It can hold {{day}}, {{epoch}} and {{file_type}}."""
    raw: bool = False
    """Only land what is pulled, with no feed, no validation and no table."""

    @property
    def is_incremental(self) -> bool:
        raise NotImplementedError

    @property
    def is_dated(self) -> bool:
        """Whether what it asks for depends on the run's day."""
        raise NotImplementedError

    @property
    def question(self) -> tuple[Any, ...]:
        """The settings that decide which rows it brings. A cursor holds only while they stay the same."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _check_raw(self) -> Self:
        if self.raw and self.is_incremental:
            raise ValueError("a `raw` courier has no table to keep its place in. Ask for {{day}}, or remove `raw`.")
        return self


class Rates(Model):
    currency: str = "USD"
    """Shown beside costs."""
    per_thousand_requests: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The cost of 1,000 requests or queries."""
    per_gigabyte: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The cost of receiving 1,000,000,000 bytes."""
    per_hour: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The cost of an hour spent pulling."""

    def cost(self, requests: int, size: int, seconds: float) -> float:
        return (
            requests / 1e3 * self.per_thousand_requests
            + size / 1e9 * self.per_gigabyte
            + seconds / 3600 * self.per_hour
        )
