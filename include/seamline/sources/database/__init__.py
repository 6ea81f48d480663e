"""Rows of a table or a query in a database."""

from seamline.sources import Source
from seamline.sources.database.settings import DatabaseCourier

SOURCE = Source(DatabaseCourier, "seamline.sources.database.download:pull_database", title="Database")
