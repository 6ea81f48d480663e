"""Delivers files to a store: parts first and the manifest last, with a receipt for each so that none goes twice."""

import json
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date
from posixpath import join
from typing import Any, BinaryIO, cast

from seamline.destinations.files import FilesSettings
from seamline.destinations.files.maker import File, FileMaker
from seamline.destinations.files.manifests import find_deliveries, manifest_name
from seamline.destinations.files.staging import DiskStaging, LakeStaging, Meter, Staging
from seamline.destinations.sending import ExportRun, Found, Outgoing, Sender, fingerprint
from seamline.errors import SeamlineError
from seamline.lake.encrypted_rows import unsealed
from seamline.stores import open_store

_PARALLEL_UPLOADS = 4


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
        self._maker = FileMaker(run, settings, self._staging)
        self._folders = sorted(set(self._maker.folders.values()))
        self.place = join(settings.address, self._folders[0] if len(self._folders) == 1 else "").rstrip("/")

    def deliveries(self, known: Mapping[date, int]) -> list[Found]:
        return find_deliveries(self.run, self.settings, self._store, known)

    def prepare(self, tables: list[Outgoing]) -> None:
        self._tables = tables
        self._files = self._maker.make(tables, self._cluster)

    def send(self) -> dict[str, int]:
        self._remove_replaced()
        # A server that takes each file as it closes must get the parts in order.
        with ThreadPoolExecutor(_PARALLEL_UPLOADS if self.settings.rename else 1) as pool:
            list(pool.map(self._upload, self._files))
        name, manifests = manifest_name(self.run.name), {}
        for folder in self._folders:
            manifests[join(folder, name)] = manifest = self._manifest(folder)
            self._write_marker(folder, name, manifest)
        # The recipient may remove what it has read, so the lake keeps what each manifest said.
        self._notes.write(f"manifests/{self._day}", manifests)
        if self._export.success_file:
            for folder in self._folders:
                self._write_marker(folder, self._export.success_file, "")
        return _totals(self._files) | {"files": len(self._files)}

    def _manifest(self, folder: str) -> str:
        """The file that says that a delivery is complete, and what it holds. It has no time, so a retry repeats it."""
        tables = [each for each in self._tables if self._maker.folders[each.table] == folder]
        files = [file for file in self._files if file.folder == folder]
        heading = {"export": self.run.name, "day": self._day, "delivery": self.run.number, "send": self._export.send}
        counts = {name: sum(t.counts[name] for t in tables) for table in tables for name in sorted(table.counts)}
        parts = [_entry(file) | {"path": file.path.removeprefix(f"{folder}/")} for file in files]
        content = {**heading, "tables": [each.table for each in tables], **_totals(files), **counts, "parts": parts}
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"

    def _remove_replaced(self) -> None:
        """Remove the files that this delivery replaces, and note its own before any is written, in case of a crash.

        A delivery replaces one whose paths had the same outline, and one of the same day in the same folder.
        """
        notes = {}
        for table, folder in self._maker.folders.items():
            paths = [file.path for file in self._files if file.folder == folder]
            notes[f"written/{fingerprint(self._maker.outline(table))}"] = paths
            notes[f"written/{fingerprint(self._day, folder)}"] = paths
        earlier = {path for note in notes for path in self._notes.read(note) or ()}
        if earlier or self._export.success_file:
            # An earlier manifest or success file would say that half-written parts are complete.
            for folder in self._folders:
                markers = self._notes.read(f"markers/{fingerprint(folder)}") or []
                self._delete([path for path in reversed(markers) if not self._receipt(path)])
        self._delete(list(earlier), but={file.path for file in self._files})
        for note, paths in notes.items():
            self._notes.write(note, paths)
        self._notes.sync()

    def _write_marker(self, folder: str, name: str, content: str) -> None:
        """Write a manifest or a success file, unless it has arrived."""
        path, digest = join(folder, name), fingerprint(content)
        if self._receipt(path).get("digest") == digest:
            return
        note = f"markers/{fingerprint(folder)}"
        self._notes.write(note, list(dict.fromkeys([*(self._notes.read(note) or []), path])))
        self._store.write_bytes(path, content.encode())
        self._store.sync()
        self._notes.write(f"receipts/{fingerprint(path)}", {"day": self._day, "digest": digest})

    def _receipt(self, path: str) -> dict[str, Any]:
        receipt = self._notes.read(f"receipts/{fingerprint(path)}")
        return receipt if receipt and receipt["day"] == self._day else {}

    def _upload(self, file: File) -> None:
        """Send the file unless it has arrived. From then on, its size and digest are those of the bytes delivered."""
        staged, receipt = file.staged, self._receipt(file.path)
        if receipt.get("digest") != staged.sha256:
            receipt = {"day": self._day, "digest": staged.sha256, "bytes": staged.size, "sha256": staged.sha256}
            with self._without_values():
                with self._store.create(file.path) as target:
                    if self._recipient:
                        meter = Meter(target)
                        with self._recipient.encrypt(cast(BinaryIO, meter)) as writer:
                            self._staging.copy(staged, writer)
                        receipt.update(bytes=meter.tell(), sha256=meter.sha256.hexdigest())
                    else:
                        self._staging.copy(staged, target)
                self._store.sync()  # Or a power cut could leave a receipt, or a manifest, for an empty file.
            self._notes.write(f"receipts/{fingerprint(file.path)}", receipt)
        staged.size, staged.sha256 = receipt["bytes"], receipt["sha256"]

    def _delete(self, paths: list[str], but: Container[str] = ()) -> None:
        if paths := [unsealed(self.run.context.lake, path) for path in paths]:  # An erasure encrypts some.
            with self._without_values():
                self._store.discard_unfinished(paths)
                self._store.delete(path for path in paths if path not in but)

    @contextmanager
    def _without_values(self) -> Iterator[None]:
        """Make errors name only the folder if paths hold customers' values, as partitioned ones do."""
        try:
            yield
        except SeamlineError as error:
            if self._export.layout.partition_columns:
                error.file = self.place
            raise error from None


def _totals(files: list[File]) -> dict[str, int]:
    return {
        "rows": sum(file.staged.rows for file in files),
        "bytes": sum(file.staged.size for file in files),
        "formulas_escaped": sum(file.staged.guarded for file in files),
    }


def _entry(file: File) -> dict[str, Any]:
    """What the manifest says of a part."""
    staged = file.staged
    entry = {"path": file.path, "table": file.table, "rows": staged.rows, "bytes": staged.size, "sha256": staged.sha256}
    return {**entry, "members": list(map(_entry, file.members))} if file.members else entry
