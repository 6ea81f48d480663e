"""Makes a delivery's files, ready to upload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from seamline.config.export_paths import Endings, outline, path_values
from seamline.config.templates import Value, render
from seamline.destinations.files import FilesSettings
from seamline.destinations.files.formats import Avro, Delimited, Json, Ndjson, Parquet
from seamline.destinations.files.splitting import FileFormat, Splitter, partitions, paths_of, require_few
from seamline.destinations.files.staging import Member, Staged, Staging, write_archive
from seamline.destinations.sending import ExportRun, Outgoing
from seamline.engine import Engine, Frames


@dataclass
class File:
    """A part of an export, or an archive of parts."""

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
    """Makes an export's files. It holds only settings, so that a cluster's tasks can each be sent a copy."""

    def __init__(self, run: ExportRun, settings: FilesSettings) -> None:
        self._export, self._settings = run.export, settings
        self.layout, self.split = run.export.layout, run.export.split
        project, now = run.context.project.name, run.context.now
        self.values = {
            table: path_values(project, run.name, table, run.export.target_of(table), now, run.number)
            for table in run.export.tables
        }

    def folder(self, table: str) -> str:
        return render(self.layout.manifest_folder, self.values[table])

    def outline(self, table: str) -> str:
        return outline(self.layout.archive or self.layout.template, self.values[table])

    def make(self, staging: Staging, tables: list[Outgoing], cluster: Engine | None) -> list[File]:
        """All the files, in order. A cluster's executors make the very files that one process would."""
        if cluster:
            share_out = _by_partition if self.layout.partition_columns else _by_range
            files = [file for each in tables for file in share_out(cluster, self, staging, each)]
        else:
            files = [file for each in tables for file in self.parts(staging, each.table, each.empty, each.frames)]
        if self.layout.archive:
            bundle, bundles = partial(self._bundle, staging), _by_archive(files)
            files = cluster.gather(bundles, bundle) if cluster else list(map(bundle, bundles))
        if self._settings.pgp and not self.layout.outer.encrypted:
            for file in files:
                file.path += ".pgp"
        return files

    def parts(self, staging: Staging, table: str, empty: pl.DataFrame, rows: Frames, before: int = 0) -> Iterator[File]:
        """The files of these rows. Their numbers start after `before`, when other tasks have the earlier rows."""
        packing = Endings.of(self.layout.name).packing
        splitter = Splitter(
            staging, self._format(empty), packing, self.split.rows if self.split else None, self._room()
        )
        folder = self.folder(table)
        for partition, values, frames in partitions(rows, self.layout, self.values[table]):
            archive = render(self.layout.archive, values)
            for number, part in enumerate(splitter.split(frames, partial(self._member, values, before)), 1):
                path = _numbered(self.layout.template, values, before + number)
                yield File(path, part, table, folder, archive, partition)

    def _member(self, values: Mapping[str, Value], before: int, number: int) -> str:
        """What a part is called inside an archive of its own."""
        stem = Endings.of(_numbered(self.layout.name, values, before + number).rpartition("/")[2]).stem
        return stem if "." in stem else f"{stem}.{self.layout.format}"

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
        return Delimited(self._export, empty.columns, exact=self._settings.exact)

    def _room(self) -> int | None:
        """The size limit, less the most that encryption can add. Its exact size varies, and parts must not."""
        size = self.split.size if self.split else None
        pgp = self._settings.pgp
        if size is None or pgp is None or self.layout.archive:
            return size
        # Armour writes 48 bytes as a line of 65; then come the session key and each packet's length.
        binary = (size - 100) * 48 // 65 if pgp.armor else size
        return max(binary - 1200 - binary // 1000, 0)

    def _bundle(self, staging: Staging, members: list[File]) -> File:
        packing = self.layout.outer.packing
        assert packing
        with staging.create() as (staged, sink):
            write_archive(sink, packing, _contents(staging, members))
        for member in members:
            staging.release(member.staged)
        staged.rows = sum(member.staged.rows for member in members)
        staged.guarded = sum(member.staged.guarded for member in members)
        table = members[0].table if len({member.table for member in members}) == 1 else None
        return File(members[0].archive, staged, table, members[0].folder, members=members)


def _by_archive(parts: list[File]) -> list[list[File]]:
    """Each archive's members, with their paths inside it."""
    found: dict[str, list[File]] = defaultdict(list)
    for part in parts:
        found[part.archive].append(replace(part, path=part.path.removeprefix(f"{part.archive}/")))
    return list(found.values())


def _contents(staging: Staging, members: list[File]) -> Iterator[Member]:
    for member in members:
        with staging.open(member.staged) as content:
            yield Member(member.path, member.staged.size, content)


def _numbered(template: str, values: Mapping[str, Value], number: int) -> str:
    return render(template, {**values, "file_number": f"{number:07}"})


def _by_range(engine: Engine, maker: FileMaker, staging: Staging, outgoing: Outgoing) -> Iterator[File]:
    """Give each task a range of rows. Only a split by rows says where files begin; otherwise one task has them all."""
    rows, parts = outgoing.rows.keep(), partial(maker.parts, staging, outgoing.table, outgoing.empty)
    total = max(rows.size, 1)
    each = maker.split.rows if maker.split and maker.split.rows and maker.split.size is None else total
    step = each * max(total // engine.partition_count(total) // each, 1)
    pieces = [(rows.range(start, start + step), start // each) for start in range(0, total, step)]
    for files in engine.gather(pieces, lambda piece: list(parts(*piece))):
        yield from files


def _by_partition(engine: Engine, maker: FileMaker, staging: Staging, outgoing: Outgoing) -> Iterator[File]:
    """Give each task some of the partitions."""
    rows, table, count = outgoing.rows, outgoing.table, engine.partition_count(outgoing.rows.size)
    parts = partial(maker.parts, staging, table, rows.empty)

    def route(frame: pl.DataFrame) -> pl.Series:
        # Paths that differ only in case go to one task, which gives one of them a suffix.
        return paths_of(frame, maker.layout, maker.values[table], {}).str.to_lowercase().hash() % count

    shared_out = engine.exchange(count, [(rows, route)], lambda _, inputs: inputs[0], rows.empty, rows.size)
    files = [file for some in engine.each(shared_out, lambda frames: list(parts(frames))) for file in some]
    require_few(len({file.partition for file in files}), maker.layout.partition_columns)
    yield from sorted(files, key=lambda file: file.partition)
