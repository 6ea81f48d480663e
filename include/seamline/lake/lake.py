"""Opens a project's lake and no other, and makes it on first use."""

import hashlib
import json
import secrets
from contextlib import suppress
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import Any, Self

from seamline.config.project import Project
from seamline.connections import Connections
from seamline.errors import ConfigError, DataError
from seamline.lake.catalog import CATALOG
from seamline.lake.holds import Holds
from seamline.lake.known_lakes import KnownLake, KnownLakes, export_with_manifest
from seamline.lake.renames import Renames, Secret
from seamline.lake.runs import Runs
from seamline.lake.table import Table
from seamline.stores import Store, open_store

FORMAT_VERSION = 2
"""Format 2 adds erasure hashes of whole phone numbers, and the candidate values of rejected rows."""
DESCRIPTOR = "lake.json"
OWNER = "owner.json"
"""Names the lake's project, and has the id that its secret must give."""
REHEARSALS, SCRATCH = "rehearsals", "scratch"
"""The working folders of dry runs, and of steps on a cluster."""
_CONTENTS = {OWNER, CATALOG, "tables", "state", "history", "landed", "erasures", "exports", "streams"}
_SECRET_BYTES = 32
_MOUNT = "Mount its volume, correct `lake` in seamline.yaml, or restore the lake from a backup."


class Lake:
    """A project's tables, with its holds, its records of runs and its secret."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.holds = Holds(store)
        self.runs = Runs(store)
        self._described, secret = _read_descriptor(store)
        self.secret = Secret(secret)
        """The secret keys the hashes that must reveal nothing, such as person ids."""
        self.secret.first_names = Renames.of(store).first_names
        self.id = hashlib.sha256(self.secret + b"lake id").hexdigest()[:16]
        self.erased_before = 0
        """How many erasure hashes its project has seen in it."""
        self._unclaimed_by = ""
        self._known: KnownLakes | None = None

    @classmethod
    def open(cls, project: Project, connections: Connections) -> Self:
        """The project's lake. It is made only if nothing shows that the project has had one."""
        store, known = open_store(project.lake, connections, private=True), KnownLakes(project)
        if not store.stat(DESCRIPTOR):
            sign = _sign_of_a_lake(project, connections, known)
            if sign and not _has_contents(store):
                remedy = f"{_MOUNT} To start again with an empty lake, run `seamline new-lake`."
                raise ConfigError(f"there is no lake here, though {sign}", remedy, file=str(project.lake))
            _make(project, store)
        store.protect("")
        lake = cls(store)
        lake._require_own(project, known)
        return lake

    @classmethod
    def make(cls, project: Project, connections: Connections) -> Self:
        """Start an empty lake, though the project may have had another."""
        store = open_store(project.lake, connections, private=True)
        if store.stat(DESCRIPTOR) or _has_contents(store):
            remedy = "Move it away first, or set `lake` to another place."
            raise ConfigError("there is a lake here already", remedy, file=str(project.lake))
        _make(project, store)
        return cls.adopt(project, connections)

    @classmethod
    def adopt(cls, project: Project, connections: Connections) -> Self:
        """Make the lake that is there, as it is now, the project's own."""
        store = open_store(project.lake, connections, private=True)
        if not store.stat(DESCRIPTOR) and not _has_contents(store):
            raise ConfigError("there is no lake here", _MOUNT, file=str(project.lake))
        lake = cls(store)
        lake._owner()
        lake._claim(project.name, exclusive=False)
        KnownLakes(project).remember(KnownLake(lake.id))
        return cls.open(project, connections)

    @staticmethod
    def exists(project: Project, connections: Connections) -> bool:
        """Whether the lake has been made, even if it is lost. Readers ask first, so as not to make one."""
        store = open_store(project.lake, connections)
        return bool(KnownLakes(project) or store.stat(DESCRIPTOR) or _has_contents(store))

    def upgrade(self) -> None:
        """Call before writing. Older files are read as they are, but an older Seamline must now refuse the lake."""
        if self._described["format"] < FORMAT_VERSION:
            self._described["format"] = FORMAT_VERSION
            # The secret cannot be made again, so a copy is on disk while the only other is replaced.
            for path in (f"{DESCRIPTOR}.backup", DESCRIPTOR):
                self.store.write_bytes(path, json.dumps(self._described).encode())
                self.store.sync()
            self.store.delete([f"{DESCRIPTOR}.backup"])
        if project := self._unclaimed_by:
            self._claim(project, exclusive=True)
            self._require_owner(project, self._owner())
            self._unclaimed_by = ""

    def remember(self, erased: int) -> None:
        """Note in the project's folder that this is its lake, and how many erasure hashes it has."""
        if self._known is not None and not self._unclaimed_by:
            self.erased_before = max(self.erased_before, erased)
            self._known.remember(KnownLake(self.id, self.erased_before))

    def table(self, name: str) -> Table:
        """The table as it is now; it may not exist yet."""
        return Table(self.store, name)

    def table_names(self) -> list[str]:
        folders = [entry.path for entry in self.store.list("tables") if entry.is_folder]
        have_logs = self.store.each(lambda folder: any(self.store.list(f"{folder}/_delta_log")), folders)
        return sorted(folder.removeprefix("tables/") for folder in compress(folders, have_logs))

    def _require_own(self, project: Project, known: KnownLakes) -> None:
        owner, own = self._owner(), known.find(self.id)
        if owner:
            self._require_owner(project.name, owner)
        if known and not own:
            remedy = f"{_MOUNT} If the project is to use this lake from now on, run `seamline adopt-lake`."
            raise ConfigError("this is not the lake that the project has been using", remedy, file=str(project.lake))
        # A backup that 0.1.0 wrote has no owner yet.
        if not owner and ((own and self._described["format"] > 1) or self.store.stat(OWNER)) and not self._owner():
            remedy = "Restore the whole lake from a backup. If nothing else is lost, run `seamline adopt-lake`."
            raise DataError("this file of the lake is missing or damaged", remedy, file=self.store.uri(OWNER))
        self._unclaimed_by, self.erased_before = "" if owner else project.name, own.erased if own else 0
        if PurePosixPath(project.lake.path).parent.name != REHEARSALS:
            self._known = known

    def _require_owner(self, project: str, owner: str | None) -> None:
        if owner != project:
            raise ConfigError(
                f"this lake belongs to the project `{owner}`, not to `{project}`",
                f"Set `lake` to a place of this project's own. If `{owner}` was only renamed to `{project}`, run "
                "`seamline adopt-lake`.",
                file=self.store.uri(),
            )

    def _owner(self) -> str | None:
        """The name of the lake's project. Raises if the secret is not the one that the lake was claimed with."""
        try:
            claim = json.loads(self.store.read_bytes(OWNER))
            project, lake_id = str(claim["project"]), claim["lake"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        if lake_id != self.id:
            raise _lost_secret(self.store, f"is not the one that {OWNER} was written with")
        return project

    def _claim(self, project: str, *, exclusive: bool) -> None:
        with suppress(FileExistsError):  # A parallel step was first.
            claim = json.dumps({"project": project, "lake": self.id})
            self.store.write_bytes(OWNER, claim.encode(), exclusive=exclusive)
        self.store.sync()


def _sign_of_a_lake(project: Project, connections: Connections, known: KnownLakes) -> str:
    if known:
        return "the project has had one"
    export = export_with_manifest(project, connections)
    return f"the destination of `{export}` has a manifest of an earlier delivery" if export else ""


def _has_contents(store: Store) -> bool:
    return any(entry.path in _CONTENTS for entry in store.list())


def _make(project: Project, store: Store) -> None:
    """Write a new secret, unless the lake holds anything: then it has lost its own, or a parallel step was first."""
    if _has_contents(store):
        return
    if project.lake.scheme == "file":
        try:
            Path(project.lake.path).mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            remedy = "Set `lake` to a folder that this user can write to."
            raise ConfigError(f"cannot make the lake: {error.strerror}", remedy, file=str(project.lake)) from error
    fresh = {"format": FORMAT_VERSION, "secret": secrets.token_hex(_SECRET_BYTES)}
    with suppress(FileExistsError):
        store.write_bytes(DESCRIPTOR, json.dumps(fresh).encode(), exclusive=True)


def _read_descriptor(store: Store) -> tuple[Any, bytes]:
    """What `lake.json` holds, and its secret."""
    try:
        described = json.loads(store.read_bytes(DESCRIPTOR))
        if described["format"] > FORMAT_VERSION:
            cause = f"the lake has format {described['format']}, and this Seamline knows only {FORMAT_VERSION}"
            raise ConfigError(cause, "Upgrade Seamline.", file=store.uri())
        secret = bytes.fromhex(described["secret"])
    except FileNotFoundError:
        raise _lost_secret(store, "is missing") from None
    except (ValueError, KeyError, TypeError):
        secret = b""
    if not secret:
        raise _lost_secret(store, "is damaged")
    return described, secret


def _lost_secret(store: Store, how: str) -> DataError:
    return DataError(
        f"this file {how}, and person ids and erasures depend on its secret",
        "Copy it from any backup of this lake, or restore the whole lake from a backup.",
        file=store.uri(DESCRIPTOR),
    )
