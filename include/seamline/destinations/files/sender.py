"""Delivers files to a store: parts first and the manifest last, with a receipt for each so that none goes twice."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from posixpath import join
from typing import Any, BinaryIO, cast

from seamline.destinations.files import FilesSettings
from seamline.destinations.files.maker import File, FileMaker
from seamline.destinations.files.staging import DiskStaging, LakeStaging, Meter, Staging
from seamline.destinations.sending import ExportRun, Outgoing, Sender, fingerprint
from seamline.errors import SeamlineError
from seamline.stores import open_store

_PARALLEL_UPLOADS = 4
_Delivered = tuple[File, dict[str, Any]]
"""A file, and its entry in the manifest."""


class FileSender(Sender[FilesSettings]):
    def __init__(self, run: ExportRun, settings: FilesSettings) -> None:
        super().__init__(run, settings)
        self._notes, self._export, self._day = run.notes, run.export, str(run.context.day)
        self._store = open_store(settings.url, run.context.connections, rename=settings.rename, writer=run.name)
        self._recipient = None
        if settings.pgp:
            from seamline.pgp import open_recipient

            self._recipient = run.stack.enter_context(open_recipient(settings.pgp, run.context.connections))
            self.warnings += self._recipient.warnings
        self._cluster = run.engine if run.context.project.on_cluster else None
        if self._cluster:
            self._staging: Staging = LakeStaging(self._cluster.lake, self._cluster.scratch)
        else:
            self._staging = run.stack.enter_context(closing(DiskStaging()))
        self._maker = FileMaker(run, settings)
        self._folder_of = {table: self._maker.folder(table) for table in self._export.tables}
        self._folders = sorted(set(self._folder_of.values()))
        self.place = join(settings.address, self._folders[0] if len(self._folders) == 1 else "").rstrip("/")

    def prepare(self, tables: list[Outgoing]) -> None:
        self._tables = tables
        self._files = self._maker.make(self._staging, tables, self._cluster)

    def send(self) -> dict[str, int]:
        self._remove_replaced()
        parts = []
        # A server that takes each file as it closes must get the parts in order.
        with ThreadPoolExecutor(_PARALLEL_UPLOADS if self.settings.rename else 1) as pool:
            for file, entry in zip(self._files, pool.map(self._upload, self._files), strict=True):
                self._staging.release(file.staged)
                parts.append((file, entry))
        self._write_manifests(parts)
        return _totals(parts) | {"files": len(parts)}

    def _write_manifests(self, parts: list[_Delivered]) -> None:
        heading = {"export": self.run.name, "day": self._day, "delivery": self.run.number, "send": self._export.send}
        manifests = {}
        for folder in self._folders:
            tables = [table for table in self._tables if self._folder_of[table.table] == folder]
            own = [(file, entry) for file, entry in parts if file.folder == folder]
            name, content = f"_{self.run.name}.manifest.json", _manifest(heading, folder, tables, own)
            self._write_marker(folder, name, content)
            manifests[join(folder, name)] = content.decode()
        # The recipient may remove what it has read, so the lake keeps what each manifest said.
        self._notes.write(f"manifests/{self._day}", manifests)
        if self._export.success_file:
            for folder in self._folders:
                self._write_marker(folder, self._export.success_file, b"")

    def _notes_of_paths(self) -> dict[str, list[str]]:
        """This delivery's paths, by the name of each note that lists them.

        A delivery replaces one whose paths had the same outline, and one of the same day in the same folder.
        """
        notes = {}
        for table, folder in self._folder_of.items():
            paths = [file.path for file in self._files if file.folder == folder]
            notes[f"written/{fingerprint(self._maker.outline(table))}"] = paths
            notes[f"written/{fingerprint(self._day, folder)}"] = paths
        return notes

    def _remove_replaced(self) -> None:
        """Remove the files that this delivery replaces, and note its own before any is written, in case of a crash."""
        notes = self._notes_of_paths()
        earlier = {path for note in notes for path in self._notes.read(note) or ()}
        if earlier or self._export.success_file:
            self._withdraw_markers()
        self._delete(earlier, but={file.path for file in self._files})
        for note, paths in notes.items():
            self._notes.write(note, paths)
        self._notes.sync()

    def _withdraw_markers(self) -> None:
        """Delete an earlier manifest and success file, which would say that half-written parts are complete."""
        for folder in self._folders:
            markers = self._notes.read(f"markers/{fingerprint(folder)}") or []
            self._delete(path for path in reversed(markers) if not self._receipt(path))

    def _write_marker(self, folder: str, name: str, content: bytes) -> None:
        path, digest = join(folder, name), fingerprint(content.decode())
        if self._receipt(path).get("digest") == digest:
            return
        note = f"markers/{fingerprint(folder)}"
        self._notes.write(note, list(dict.fromkeys([*(self._notes.read(note) or []), path])))
        self._store.write_bytes(path, content)
        self._store.sync()
        self._notes.write(f"receipts/{fingerprint(path)}", {"day": self._day, "digest": digest})

    def _receipt(self, path: str) -> dict[str, Any]:
        receipt = self._notes.read(f"receipts/{fingerprint(path)}")
        return receipt if receipt and receipt["day"] == self._day else {}

    def _upload(self, file: File) -> dict[str, Any]:
        receipt = self._receipt(file.path)
        if receipt.get("digest") != file.staged.sha256:
            try:
                receipt = self._write(file)
            except SeamlineError as error:
                raise self._without_values(error) from None
            self._notes.write(f"receipts/{fingerprint(file.path)}", receipt)
        return _describe(file, receipt["bytes"], receipt["sha256"])

    def _write(self, file: File) -> dict[str, Any]:
        size, sha256 = file.staged.size, file.staged.sha256
        with self._store.create(file.path) as target:
            if self._recipient:
                meter = Meter(target)
                with self._recipient.encrypt(cast(BinaryIO, meter)) as writer:
                    self._staging.copy(file.staged, writer)
                size, sha256 = meter.tell(), meter.sha256.hexdigest()
            else:
                self._staging.copy(file.staged, target)
        self._store.sync()  # Or a power cut could leave a receipt, or a manifest, for an empty file.
        return {"day": self._day, "digest": file.staged.sha256, "bytes": size, "sha256": sha256}

    def _delete(self, paths: Iterable[str], but: Container[str] = ()) -> None:
        try:
            if listed := list(paths):
                self._store.discard_unfinished(listed)
                self._store.delete(path for path in listed if path not in but)
        except SeamlineError as error:
            raise self._without_values(error) from None

    def _without_values(self, error: SeamlineError) -> SeamlineError:
        """The error, naming only the folder if the path holds customers' values, as a partitioned one does."""
        if self._export.layout.partition_columns:
            error.file = self.place
        return error


def _manifest(
    heading: Mapping[str, Any], folder: str, tables: Sequence[Outgoing], parts: Sequence[_Delivered]
) -> bytes:
    """The file that says that a delivery is complete, and what it holds. It has no time, so a retry repeats it."""
    counts = {name: sum(t.counts[name] for t in tables) for table in tables for name in sorted(table.counts)}
    content = {
        **heading,
        "tables": [table.table for table in tables],
        **_totals(parts),
        **counts,
        "parts": [{**entry, "path": file.path.removeprefix(f"{folder}/")} for file, entry in parts],
    }
    return json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n"


def _totals(parts: Sequence[_Delivered]) -> dict[str, int]:
    return {
        "rows": sum(file.staged.rows for file, _ in parts),
        "bytes": sum(entry["bytes"] for _, entry in parts),
        "formulas_escaped": sum(file.staged.guarded for file, _ in parts),
    }


def _describe(file: File, size: int, sha256: str) -> dict[str, Any]:
    """A part's entry. `size` and `sha256` are of the bytes as delivered."""
    entry = {"path": file.path, "table": file.table, "rows": file.staged.rows, "bytes": size, "sha256": sha256}
    members = [_describe(m, m.staged.size, m.staged.sha256) for m in file.members]
    return {**entry, "members": members} if members else entry
