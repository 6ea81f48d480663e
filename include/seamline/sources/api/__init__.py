"""Rows from an HTTP API."""

from seamline.sources import Source
from seamline.sources.api.settings import ApiCourier

SOURCE = Source(ApiCourier, "seamline.sources.api.download:pull_api", title="API")
