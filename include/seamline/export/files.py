"""Makes a delivery's files, ready to upload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from seamline.config.export_paths import Endings, outline, path_values
from seamline.config.templates import Value, render
from seamline.context import Context
from seamline.engine import Frames
from seamline.export.binary import Avro, Parquet
from seamline.export.packing import Member, write_archive
from seamline.export.partitions import partitions
from seamline.export.select import Outgoing
from seamline.export.splitting import FileFormat, Names, Splitter
from seamline.export.staging import Staged, Staging
from seamline.export.text import Delimited, Json, Ndjson


@dataclass
class File:
    path: str
    staged: Staged
    table: str | None
    """None for an archive of several tables."""
    folder: str
    """Where its manifest goes."""
    archive: str = ""
    """The path of the archive that this part goes in, if any."""
    partition: str = ""
    """Files are listed in the order of this."""
    members: list["File"] = field(default_factory=list)


class FileMaker:
    """It holds only settings, so that a cluster's tasks can each make some of the files."""

    def __init__(self, context: Context, name: str, number: int) -> None:
        self._export = context.project.exports[name]
        self._destination = context.project.destinations[self._export.destination]
        self.layout = self._export.layout
        self.split = self._export.split
        self.values = {
            table: path_values(context.project.name, name, table, self._export.target_of(table), context.now, number)
            for table in self._export.tables
        }

    def folder(self, table: str) -> str:
        return render(self.layout.manifest_folder, self.values[table])

    def outline(self, table: str) -> str:
        return outline(self.layout.archive or self.layout.template, self.values[table])

    def make(self, staging: Staging, tables: list[Outgoing]) -> list[File]:
        files = [file for each in tables for file in self.parts(staging, each.table, each.empty, each.frames)]
        return self.named([self.bundle(staging, *each) for each in archives(files)] if self.layout.archive else files)

    def named(self, files: list[File]) -> list[File]:
        if self._destination.pgp and not self.layout.outer.encrypted:
            for file in files:
                file.path += ".pgp"
        return files

    def parts(self, staging: Staging, table: str, empty: pl.DataFrame, rows: Frames, before: int = 0) -> Iterator[File]:
        """`before` is the number of the table's files that others make, of earlier rows."""
        packing = Endings.of(self.layout.name).packing
        splitter = Splitter(
            staging, self._format(empty), packing, self.split.rows if self.split else None, self._room()
        )
        folder = self.folder(table)
        for partition, values, frames in partitions(rows, self.layout, self.values[table]):
            archive = render(self.layout.archive, values)
            for number, part in enumerate(splitter.split(frames, partial(self._names, values, before)), 1):
                path = _numbered(self.layout.template, values, before + number)
                yield File(path, part, table, folder, archive, partition)

    def _names(self, values: Mapping[str, Value], before: int, number: int) -> Names:
        path = "" if self.layout.archive else _numbered(self.layout.template, values, before + number)
        stem = Endings.of(_numbered(self.layout.name, values, before + number).rpartition("/")[2]).stem
        return Names(path, stem if "." in stem else f"{stem}.{self.layout.format}")

    def _format(self, empty: pl.DataFrame) -> FileFormat:
        match self.layout.format:
            case "parquet":
                return Parquet(empty.to_arrow().schema)
            case "avro":
                return Avro(empty.to_arrow().schema)
            case "json":
                return Json()
            case "ndjson":
                return Ndjson()
        return Delimited(self._export, empty.columns, exact=self._destination.exact)

    def _room(self) -> int | None:
        """The size limit, less the most that encryption can add. Its exact size varies, and parts must not."""
        size = self.split.size if self.split else None
        pgp = self._destination.pgp
        if size is None or pgp is None or self.layout.archive:
            return size
        # Armour writes 48 bytes as a line of 65; then come the session key and each packet's length.
        binary = (size - 100) * 48 // 65 if pgp.armor else size
        return max(binary - 1200 - binary // 1000, 0)

    def bundle(self, staging: Staging, path: str, members: list[File]) -> File:
        packing = self.layout.outer.packing
        assert packing
        with staging.create(path) as (staged, sink):
            write_archive(sink, packing, _contents(staging, members))
        for member in members:
            staging.release(member.staged)
        staged.rows = sum(member.staged.rows for member in members)
        staged.guarded = sum(member.staged.guarded for member in members)
        table = members[0].table if len({member.table for member in members}) == 1 else None
        return File(path, staged, table, members[0].folder, members=members)


def archives(parts: list[File]) -> list[tuple[str, list[File]]]:
    """Each archive's path and members."""
    found: dict[str, list[File]] = defaultdict(list)
    for part in parts:
        found[part.archive].append(replace(part, path=part.path.removeprefix(f"{part.archive}/")))
    return list(found.items())


def _contents(staging: Staging, members: list[File]) -> Iterator[Member]:
    for member in members:
        with staging.open(member.staged) as content:
            yield Member(member.path, member.staged.size, content)


def _numbered(template: str, values: Mapping[str, Value], number: int) -> str:
    return render(template, {**values, "file_number": f"{number:07}"})
