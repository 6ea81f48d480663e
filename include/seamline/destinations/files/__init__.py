"""Files in a folder, in a bucket or on an SFTP server."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import PurePosixPath
from posixpath import join
from typing import Any

from seamline.config.export_paths import outline, path_values
from seamline.config.exports import FILE_KEYS, Export
from seamline.config.locations import Location, Url
from seamline.config.pgp import Encryption
from seamline.connections import Connections
from seamline.destinations.base import CHANGE_TYPE, Destination, DestinationSettings, Faults, unknown_columns

_SAMPLE_WEEK = [datetime(2001, 2, day, tzinfo=UTC) for day in range(1, 8)]


class FilesSettings(DestinationSettings):
    url: Url
    """A folder, or a URL as a courier's."""
    pgp: Encryption | None = None
    """The public key that every file is encrypted to."""
    exact: bool = False
    """Write text exactly as it is, even cells that a spreadsheet would run as formulas."""
    rename: bool = True
    """Upload under a temporary name, then rename. Turn it off for an SFTP server that takes files as they close."""

    @property
    def address(self) -> str:
        return str(self.url)

    @property
    def encryption(self) -> Encryption | None:
        return self.pgp

    def export_faults(self, export: Export) -> Faults:
        if export.path is None:
            yield "destination", f"`{export.destination}` takes files, so the key `path` is missing. Add it."
        elif export.layout.outer.encrypted and not self.pgp:
            yield "path", f"the ending promises PGP, but `{export.destination}` has no key. Give it `pgp`."

    def table_faults(self, export: Export, table: str, columns: Sequence[str], key: Sequence[str]) -> Faults:
        if export.path is not None:
            sent = [*columns, CHANGE_TYPE] if export.send == "changes" else columns
            yield from unknown_columns("path", export.layout.partition_columns, sent, f"the export of `{table}`")

    def paths(self, project: str, name: str, export: Export) -> set[str]:
        """The files that it writes on each of its weekdays in a sample week."""
        if export.path is None:
            return set()
        layout = export.layout
        templates = [layout.archive or layout.template]
        if export.success_file:
            templates.append(join(layout.manifest_folder, export.success_file))
        days = [day for day in _SAMPLE_WEEK if export.is_due(day.date())]
        values = [path_values(project, name, t, export.target_of(t), day, 1) for t in export.tables for day in days]
        return {str(PurePosixPath(self.address, outline(template, each))) for template in templates for each in values}

    def manifest_place(self, name: str, export: Export) -> tuple[Location, list[str]] | None:
        if export.path is None:
            return None
        return self.url, [*filter(None, export.layout.manifest_folder.split("/")), f"_{name}.manifest.json"]

    def output_settings(self, connections: Connections) -> tuple[Any, ...]:
        if not self.pgp:
            return self.exact, None, None
        from seamline.pgp.keys import KeySource

        return self.exact, KeySource.from_settings(self.pgp, connections).content, self.pgp.armor


DESTINATION = Destination(
    label="a folder",
    settings=FilesSettings,
    sender="seamline.destinations.files.sender:FileSender",
    separate_targets=False,
    export_keys=FILE_KEYS,
)
