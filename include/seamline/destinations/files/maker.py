"""Makes a delivery's files, ready to upload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from seamline.config.export_paths import Endings, outline, path_values
from seamline.config.templates import Value, render
from seamline.destinations.files import FilesSettings
from seamline.destinations.files.formats import file_format
from seamline.destinations.files.splitting import Splitter, partitions, paths_of, require_few
from seamline.destinations.files.staging import Staged, Staging, write_archive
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
    """Makes an export's files. On a cluster, each task is sent a copy of it."""

    def __init__(self, run: ExportRun, settings: FilesSettings, staging: Staging) -> None:
        self._export, self._layout, self._settings, self._staging = run.export, run.export.layout, settings, staging
        project, now = run.context.project.name, run.context.now
        self._values = {
            table: path_values(project, run.name, table, run.export.target_of(table), now, run.number)
            for table in run.export.tables
        }
        self.folders = {table: render(self._layout.manifest_folder, each) for table, each in self._values.items()}
        """Where each table's manifest goes."""

    def outline(self, table: str) -> str:
        return outline(self._layout.archive or self._layout.template, self._values[table])

    def make(self, tables: list[Outgoing], cluster: Engine | None) -> list[File]:
        """All the files, in order. A cluster's executors make the very files that one process would."""
        if cluster:
            share_out = self._by_partition if self._layout.partition_columns else self._by_range
            files = [file for each in tables for file in share_out(cluster, each)]
        else:
            files = [file for each in tables for file in self._parts(each.table, each.empty, each.frames)]
        if self._layout.archive:
            archives: dict[str, list[File]] = defaultdict(list)
            for file in files:
                archives[file.archive].append(replace(file, path=file.path.removeprefix(f"{file.archive}/")))
            bundles = list(archives.values())
            files = cluster.gather(bundles, self._bundle) if cluster else list(map(self._bundle, bundles))
        if self._settings.pgp and not self._layout.outer.encrypted:
            for file in files:
                file.path += ".pgp"
        return files

    def _by_range(self, engine: Engine, outgoing: Outgoing) -> list[File]:
        """Give each task a range of rows. Only a split by rows says where files begin; otherwise one task has all."""
        rows, parts = outgoing.rows.keep(), partial(self._parts, outgoing.table, outgoing.empty)
        total, split = max(rows.size, 1), self._export.split
        each = split.rows if split and split.rows and split.size is None else total
        step = each * max(total // engine.partition_count(total) // each, 1)
        pieces = [(rows.range(start, start + step), start // each) for start in range(0, total, step)]
        return [file for some in engine.gather(pieces, lambda piece: list(parts(*piece))) for file in some]

    def _by_partition(self, engine: Engine, outgoing: Outgoing) -> list[File]:
        """Give each task some of the partitions."""
        rows, table, count = outgoing.rows, outgoing.table, engine.partition_count(outgoing.rows.size)
        parts = partial(self._parts, table, rows.empty)

        def route(frame: pl.DataFrame) -> pl.Series:
            # Paths that differ only in case go to one task, which gives one of them a suffix.
            return paths_of(frame, self._layout, self._values[table], {}).str.to_lowercase().hash() % count

        shared_out = engine.exchange(count, [(rows, route)], lambda _, inputs: inputs[0], rows.empty, rows.size)
        files = [file for some in engine.each(shared_out, lambda frames: list(parts(frames))) for file in some]
        require_few(len({file.partition for file in files}), self._layout.partition_columns)
        return sorted(files, key=lambda file: file.partition)

    def _parts(self, table: str, empty: pl.DataFrame, rows: Frames, before: int = 0) -> Iterator[File]:
        """The files of these rows. Their numbers start after `before`, when other tasks have the earlier rows."""
        layout, most_rows = self._layout, self._export.split.rows if self._export.split else None
        writer = file_format(self._export, empty, exact=self._settings.exact)
        splitter = Splitter(self._staging, writer, Endings.of(layout.name).packing, most_rows, self._room())
        for partition, values, frames in partitions(rows, layout, self._values[table]):
            archive = render(layout.archive, values)
            for number, part in enumerate(splitter.split(frames, partial(self._member, values, before)), before + 1):
                path = _numbered(layout.template, values, number)
                yield File(path, part, table, self.folders[table], archive, partition)

    def _member(self, values: Mapping[str, Value], before: int, number: int) -> str:
        """What a part is called inside an archive of its own."""
        stem = Endings.of(_numbered(self._layout.name, values, before + number).rpartition("/")[2]).stem
        return stem if "." in stem else f"{stem}.{self._layout.format}"

    def _room(self) -> int | None:
        """The size limit, less the most that encryption can add. Its exact size varies, and parts must not."""
        size = self._export.split.size if self._export.split else None
        pgp = self._settings.pgp
        if size is None or pgp is None or self._layout.archive:
            return size
        # Armour writes 48 bytes as a line of 65; then come the session key and each packet's length.
        binary = (size - 100) * 48 // 65 if pgp.armor else size
        return max(binary - 1200 - binary // 1000, 0)

    def _bundle(self, members: list[File]) -> File:
        packing = self._layout.outer.packing
        assert packing
        contents = ((member.path, member.staged.size, self._staging.open(member.staged)) for member in members)
        with self._staging.create() as (staged, sink):
            write_archive(sink, packing, contents)
        staged.rows = sum(member.staged.rows for member in members)
        staged.guarded = sum(member.staged.guarded for member in members)
        table = members[0].table if len({member.table for member in members}) == 1 else None
        return File(members[0].archive, staged, table, members[0].folder, members=members)


def _numbered(template: str, values: Mapping[str, Value], number: int) -> str:
    return render(template, {**values, "file_number": f"{number:07}"})
