"""Delivers files to a store: parts first and the manifest last, with a receipt for each so that none goes twice."""

from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from posixpath import join
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from seamline.context import Context
from seamline.engine import Engine
from seamline.errors import SeamlineError
from seamline.export.files import File, FileMaker
from seamline.export.history.records import Records, fingerprint
from seamline.export.manifest import Delivered, describe, manifest, totals
from seamline.export.on_cluster import make_files
from seamline.export.select import Outgoing
from seamline.export.staging import DiskStaging, InPlaceStaging, LakeStaging, Meter, Staging
from seamline.stores import open_store
from seamline.stores.folder import FolderStore

if TYPE_CHECKING:
    from seamline.engine.spark.backend import ClusterEngine

_PARALLEL_UPLOADS = 4


class FileSender:
    def __init__(
        self, context: Context, name: str, number: int, records: Records, engine: Engine, stack: ExitStack
    ) -> None:
        self._name = name
        self._day = str(context.day)
        self._records = records
        self._export = context.project.exports[name]
        destination = context.project.destinations[self._export.destination]
        assert destination.url
        self._store = open_store(destination.url, context.connections, rename=destination.rename, writer=name)
        # A server that takes each file as it closes would otherwise take the parts out of order.
        self._uploads_at_once = _PARALLEL_UPLOADS if destination.rename else 1
        self._recipient = None
        if destination.pgp:
            from seamline.pgp import open_recipient

            self._recipient = stack.enter_context(open_recipient(destination.pgp, context.connections))
        self._maker = FileMaker(context, name, number)
        self._cluster = cast("ClusterEngine", engine) if context.project.on_cluster else None
        self._staging = self._open_staging(stack)
        self._heading = {"export": name, "day": self._day, "delivery": number, "send": self._export.send}
        self._tables: list[Outgoing] = []
        self._files: list[File] = []
        self._folder_of = {table: self._maker.folder(table) for table in self._export.tables}
        self._folders = sorted(set(self._folder_of.values()))
        self.warnings = list(self._recipient.warnings) if self._recipient else []
        self.place = join(destination.address, self._folders[0] if len(self._folders) == 1 else "").rstrip("/")

    def _open_staging(self, stack: ExitStack) -> Staging:
        if self._cluster:
            return LakeStaging(self._cluster.lake, self._cluster.cluster.scratch)
        if isinstance(self._store, FolderStore) and not self._recipient:
            return stack.enter_context(closing(InPlaceStaging(self._store)))
        return stack.enter_context(closing(DiskStaging()))

    def prepare(self, tables: list[Outgoing]) -> None:
        self._tables = tables
        if self._cluster:
            self._files = make_files(self._cluster, self._maker, self._staging, tables)
        else:
            self._files = self._maker.make(self._staging, tables)

    def send(self) -> dict[str, int]:
        self._make_way()
        parts = []
        with ThreadPoolExecutor(self._uploads_at_once) as pool:
            for file, entry in zip(self._files, pool.map(self._upload, self._files), strict=True):
                self._staging.release(file.staged)
                parts.append((file, entry))
        self._vouch_for(parts)
        return totals(parts) | {"files": len(parts)}

    def _vouch_for(self, parts: list[Delivered]) -> None:
        manifests = {}
        for folder in self._folders:
            tables = [table for table in self._tables if self._folder_of[table.table] == folder]
            own = [(file, entry) for file, entry in parts if file.folder == folder]
            name, content = f"_{self._name}.manifest.json", manifest(self._heading, folder, tables, own)
            self._mark(folder, name, content)
            manifests[join(folder, name)] = content.decode()
        # The recipient may remove what it has read, so the lake keeps what each manifest said.
        self._records.write(f"manifests/{self._day}", manifests)
        if self._export.success_file:
            for folder in self._folders:
                self._mark(folder, self._export.success_file, b"")

    def _slots(self) -> dict[str, list[str]]:
        """This delivery replaces one whose paths had the same outline, or one of the same day in the same folder."""
        slots = {}
        for table, folder in self._folder_of.items():
            paths = [file.path for file in self._files if file.folder == folder]
            slots[f"written/{fingerprint(self._maker.outline(table))}"] = paths
            slots[f"written/{fingerprint(self._day, folder)}"] = paths
        return slots

    def _make_way(self) -> None:
        """Remove what this delivery replaces, and note its paths first so that even a crash leaves none unknown."""
        slots = self._slots()
        earlier = {path for slot in slots for path in self._records.read(slot) or ()}
        if earlier or self._export.success_file:
            self._withdraw_markers()
        self._delete(earlier, but={file.path for file in self._files})
        for slot, paths in slots.items():
            self._records.write(slot, paths)
        self._records.store.sync()

    def _withdraw_markers(self) -> None:
        """An earlier manifest or success file must not vouch for parts that are being written."""
        for folder in self._folders:
            markers = self._records.read(f"markers/{fingerprint(folder)}") or []
            self._delete(path for path in reversed(markers) if not self._receipt(path))

    def _mark(self, folder: str, name: str, content: bytes) -> None:
        path, digest = join(folder, name), fingerprint(content.decode())
        if self._receipt(path).get("digest") == digest:
            return
        slot = f"markers/{fingerprint(folder)}"
        self._records.write(slot, list(dict.fromkeys([*(self._records.read(slot) or []), path])))
        self._store.write_bytes(path, content)
        self._store.sync()
        self._records.write(f"receipts/{fingerprint(path)}", {"day": self._day, "digest": digest})

    def _receipt(self, path: str) -> dict[str, Any]:
        receipt = self._records.read(f"receipts/{fingerprint(path)}")
        return receipt if receipt and receipt["day"] == self._day else {}

    def _upload(self, file: File) -> dict[str, Any]:
        receipt = self._receipt(file.path)
        if receipt.get("digest") != file.staged.sha256:
            try:
                receipt = self._write(file)
            except SeamlineError as error:
                raise self._discreet(error) from None
            self._records.write(f"receipts/{fingerprint(file.path)}", receipt)
        return describe(file, receipt["bytes"], receipt["sha256"])

    def _write(self, file: File) -> dict[str, Any]:
        size, sha256 = file.staged.size, file.staged.sha256
        if self._recipient:
            with self._store.create(file.path) as target:
                meter = Meter(target)
                with self._recipient.encrypt(cast(BinaryIO, meter)) as writer:
                    self._staging.copy(file.staged, writer)
            size, sha256 = meter.tell(), meter.sha256.hexdigest()
        else:
            self._staging.send(file.staged, self._store, file.path)
        self._store.sync()  # Or a power cut could leave a receipt, or a manifest, for an empty file.
        return {"day": self._day, "digest": file.staged.sha256, "bytes": size, "sha256": sha256}

    def _delete(self, paths: Iterable[str], but: Container[str] = ()) -> None:
        try:
            if listed := list(paths):
                self._store.discard_unfinished(listed)
                self._store.delete(path for path in listed if path not in but)
        except SeamlineError as error:
            raise self._discreet(error) from None

    def _discreet(self, error: SeamlineError) -> SeamlineError:
        """A partitioned path holds customers' values, so an error names only the folder above them."""
        if self._export.layout.partition_columns:
            error.file = self.place
        return error
