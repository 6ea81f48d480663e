"""Destinations and the exports sent to them."""

from typing import Annotated

from seamline.config.base import Model, refers_to
from seamline.config.locations import Url
from seamline.config.pgp import Encryption


class Destination(Model):
    url: Url
    pgp: Encryption | None = None


class Export(Model):
    table: Annotated[str, refers_to("table")]
    destination: Annotated[str, refers_to("destination")]
    path: str
