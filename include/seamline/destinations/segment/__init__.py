"""A Segment source, which takes rows as identify calls."""

from collections.abc import Sequence

from seamline.config.base import ConnectionName, Model
from seamline.config.exports import Export
from seamline.destinations.base import Destination, DestinationSettings, Faults, PrivateUrl


class Segment(Model):
    connection: ConnectionName
    """An Airflow connection whose password is the write key of a Segment source."""
    url: PrivateUrl = "https://api.segment.io/v1/batch"
    """Segment's batch endpoint, or another region's, or that of a service which speaks its API."""


class SegmentSettings(DestinationSettings):
    segment: Segment
    """A Segment source that takes rows as identify calls."""

    @property
    def address(self) -> str:
        return f"segment {self.segment.connection} {self.segment.url}"

    def table_faults(self, export: Export, table: str, columns: Sequence[str], key: Sequence[str]) -> Faults:
        if len(key) != 1:
            yield "key", f"Segment needs the one column of `{table}` that is the userId. Name it in `key`."
        elif len(columns) < 2:
            yield "table", f"`{table}` sends no column but its key, so there are no traits. Add some."


DESTINATION = Destination(
    label="Segment",
    settings=SegmentSettings,
    sender="seamline.destinations.segment.sender:SegmentSender",
    keyed=True,
    separate_targets=False,
)
