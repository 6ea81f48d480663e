"""Makes a delivery's files, ready to upload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from seamline.config.export_paths import Endings, outline, path_values
from seamline.config.templates import Value, render
from seamline.context import Context
from seamline.export.binary import Avro, Parquet
from seamline.export.packing import Member, write_archive
from seamline.export.partitions import partitions
from seamline.export.rows import Outgoing
from seamline.export.splitting import FileFormat, Splitter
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
    members: list["File"] = field(default_factory=list)


class FileMaker:
    def __init__(self, context: Context, name: str, number: int, staging: Staging) -> None:
        self._export = context.project.exports[name]
        self._destination = context.project.destinations[self._export.destination]
        self._layout = self._export.layout
        self._staging = staging
        self._values = {
            table: path_values(context.project.name, name, table, self._export.target_of(table), context.now, number)
            for table in self._export.tables
        }

    def folder(self, table: str) -> str:
        return render(self._layout.manifest_folder, self._values[table])

    def outline(self, table: str) -> str:
        return outline(self._layout.archive or self._layout.template, self._values[table])

    def make(self, tables: list[Outgoing]) -> list[File]:
        files = [file for outgoing in tables for file in self._parts(outgoing)]
        if self._layout.archive:
            files = list(self._bundles(files))
        if self._destination.pgp and not self._layout.outer.encrypted:
            for file in files:
                file.path += ".pgp"
        return files

    def _parts(self, outgoing: Outgoing) -> Iterator[File]:
        split = self._export.split
        packing = Endings.of(self._layout.name).packing
        splitter = Splitter(self._staging, self._format(outgoing), packing, split.rows if split else None, self._room())
        folder = self.folder(outgoing.table)
        for values, frames in partitions(outgoing.frames, self._layout, self._values[outgoing.table]):
            archive = render(self._layout.archive, values)
            for number, part in enumerate(splitter.split(frames, partial(self._member_name, values)), 1):
                yield File(_numbered(self._layout.template, values, number), part, outgoing.table, folder, archive)

    def _member_name(self, values: Mapping[str, Value], number: int) -> str:
        stem = Endings.of(_numbered(self._layout.name, values, number).rpartition("/")[2]).stem
        return stem if "." in stem else f"{stem}.{self._layout.format}"

    def _format(self, outgoing: Outgoing) -> FileFormat:
        match self._layout.format:
            case "parquet":
                return Parquet(outgoing.empty.to_arrow().schema)
            case "avro":
                return Avro(outgoing.empty.to_arrow().schema)
            case "json":
                return Json()
            case "ndjson":
                return Ndjson()
        return Delimited(self._export, outgoing.empty.columns, exact=self._destination.exact)

    def _room(self) -> int | None:
        """The size limit, less the most that encryption can add. Its exact size varies, and parts must not."""
        size = self._export.split.size if self._export.split else None
        pgp = self._destination.pgp
        if size is None or pgp is None or self._layout.archive:
            return size
        # Armour writes 48 bytes as a line of 65; then come the session key and each packet's length.
        binary = (size - 100) * 48 // 65 if pgp.armor else size
        return max(binary - 1200 - binary // 1000, 0)

    def _bundles(self, parts: list[File]) -> Iterator[File]:
        archives: dict[str, list[File]] = defaultdict(list)
        for part in parts:
            archives[part.archive].append(replace(part, path=part.path.removeprefix(f"{part.archive}/")))
        packing = self._layout.outer.packing
        assert packing
        for path, members in archives.items():
            with self._staging.create() as (staged, sink):
                contents = (Member(m.path, m.staged.size, m.staged.open()) for m in members)
                write_archive(sink, packing, contents)
            for member in members:
                self._staging.release(member.staged)
            staged.rows = sum(member.staged.rows for member in members)
            staged.guarded = sum(member.staged.guarded for member in members)
            table = members[0].table if len({member.table for member in members}) == 1 else None
            yield File(path, staged, table, members[0].folder, members=members)


def _numbered(template: str, values: Mapping[str, Value], number: int) -> str:
    return render(template, {**values, "file_number": f"{number:07}"})
