"""The customer 360's settings. None is needed."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from seamline.config.base import Model, one_or_more, refers_to

FieldGroup = Literal["name", "address", "email", "phone", "birthdate", "gender", "company", "loyalty_id"]
Tables = Annotated[tuple[Annotated[str, refers_to("table")], ...], one_or_more()]


class Profiles(Model):
    priority: Tables = ()
    """Stitched tables, most trusted first. It decides between equally complete records; unlisted tables come last."""
    priority_for: dict[FieldGroup, Tables] = {}
    """Tables that go ahead of `priority` for one group of fields, like {email: [web_accounts]}."""
    exchange_rates: dict[str, Annotated[Decimal, Field(gt=0)]] = {}
    """What one unit of each currency adds to `lifetime_value`, like {USD: 1, EUR: 1.08}."""
