"""Opens a lake, making it on first use."""

import json
import secrets
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any, Self

from seamline.config.project import Project
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.lake.parts import damaged
from seamline.lake.runs import Holds, Runs
from seamline.lake.table import Table
from seamline.stores import Store, open_store

FORMAT_VERSION = 2
"""Format 2 adds erasure hashes of whole phone numbers, and the candidate values of rejected rows."""
DESCRIPTOR = "lake.json"
REHEARSALS, SCRATCH = "rehearsals", "scratch"
"""The working folders of dry runs, and of steps on a cluster."""


class Lake:
    """A project's tables, with its holds, its records of runs and its secret."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.holds = Holds(store)
        self.runs = Runs(store)
        descriptor = self._described = self._descriptor()
        if descriptor["format"] > FORMAT_VERSION:
            raise ConfigError(
                f"the lake has format {descriptor['format']}, and this Seamline knows only {FORMAT_VERSION}",
                "Upgrade Seamline.",
                file=store.uri(),
            )
        self.secret = bytes.fromhex(descriptor["secret"])
        """Keys the hashes that must reveal nothing, such as person ids."""

    def upgrade(self) -> None:
        """Call before writing. Older files are read as they are, but an older Seamline must now refuse the lake."""
        if self._described["format"] < FORMAT_VERSION:
            self._described["format"] = FORMAT_VERSION
            # The secret cannot be made again, so a copy is on disk while the only other is replaced.
            for path in (f"{DESCRIPTOR}.backup", DESCRIPTOR):
                self.store.write_bytes(path, json.dumps(self._described).encode())
                self.store.sync()
            self.store.delete([f"{DESCRIPTOR}.backup"])

    @classmethod
    def open(cls, project: Project, connections: Connections) -> Self:
        if project.lake.scheme == "file":
            try:
                Path(project.lake.path).mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                remedy = "Set `lake` to a folder that this user can write to."
                raise ConfigError(f"cannot make the lake: {error.strerror}", remedy, file=str(project.lake)) from error
        store = open_store(project.lake, connections, private=True)
        store.protect("")
        return cls(store)

    @staticmethod
    def exists(project: Project, connections: Connections) -> bool:
        """Whether the lake has been made. Readers ask first, so as not to make one where a volume is not mounted."""
        return bool(open_store(project.lake, connections).stat(DESCRIPTOR))

    def table(self, name: str) -> Table:
        """The table as it is now; it may not exist yet."""
        return Table(self.store, name)

    def table_names(self) -> list[str]:
        folders = [entry.path for entry in self.store.list("tables") if entry.is_folder]
        have_logs = self.store.each(lambda folder: any(self.store.list(f"{folder}/_delta_log")), folders)
        return sorted(folder.removeprefix("tables/") for folder in compress(folders, have_logs))

    def _descriptor(self) -> Any:
        with suppress(FileNotFoundError):
            return self._stored_descriptor()
        fresh = {"format": FORMAT_VERSION, "secret": secrets.token_hex(32)}
        with suppress(FileExistsError):  # A parallel step made it first.
            self.store.write_bytes(DESCRIPTOR, json.dumps(fresh).encode(), exclusive=True)
        return self._stored_descriptor()

    def _stored_descriptor(self) -> Any:
        try:
            return json.loads(self.store.read_bytes(DESCRIPTOR))
        except ValueError:
            raise damaged(self.store, DESCRIPTOR) from None
