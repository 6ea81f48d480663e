"""What must hold after a fault. Each check raises AssertionError."""

import ctypes
import hashlib
import json
from functools import cache
from posixpath import dirname, join

import psutil
import pyarrow.parquet as pq
from deltalake import DeltaTable

from tests.faults.project import UNLOADED
from tests.faults.site import read_files

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_TIDY = 120
_PLAINTEXT = (UNLOADED.encode(), b"PRIVATE KEY BLOCK", b"protected-private-key")


def results(site):
    """Every table's rows, person ids included, and every file at a destination, hidden ones included."""
    site.mirror_bucket()
    logs = site.work.glob("**/lake/tables/*/_delta_log")
    tables = {f"table {log.parent.name}": _rows(log.parent) for log in logs}
    files = _delivered(site)
    _check_manifests(files)
    return tables | {path: _content(site.key, path, content) for path, content in files.items()}


def _rows(folder):
    """A delivery's id is random."""
    tables = (pq.ParquetFile(file).read(use_threads=False) for file in DeltaTable(folder).file_uris())
    return sorted(repr({**row, "_delivery": None}) for table in tables for row in table.to_pylist())


def _delivered(site):
    return read_files(site.work / "out") | read_files(site.work / "bucket/out")


@cache
def _content(key, path, content):
    """Encryption gives other bytes every time."""
    if path.endswith(".pgp"):
        return key.decrypt(content)
    if not path.endswith(".manifest.json"):
        return content
    manifest = json.loads(content)
    for part in manifest["parts"]:
        if part["path"].endswith(".pgp"):
            manifest["bytes"] -= part.pop("bytes")
            del part["sha256"]
    return manifest


def check_same(found, expected):
    differing = sorted(name for name in {*found, *expected} if found.get(name) != expected.get(name))
    assert not differing, (
        f"these differ from an undisturbed run's: {differing}\n"
        f"found    {found.get(differing[0])}\nexpected {expected.get(differing[0])}"
    )


def check_no_export_looks_whole_unless_it_is(site):
    site.mirror_bucket()
    _check_manifests(_delivered(site))


def _check_manifests(files):
    manifests = [path for path in files if path.endswith(".manifest.json")]
    for path in manifests:
        for part in json.loads(files[path])["parts"]:
            content = files.get(join(dirname(path), part["path"]), b"")
            assert hashlib.sha256(content).hexdigest() == part["sha256"], f"{path} vouches for a wrong {part['path']}"
    for path in (path for path in files if path.endswith("_SUCCESS")):
        assert dirname(path) in map(dirname, manifests), f"{path} has no manifest"


class Leftovers:
    """Make it once the harness's own servers are running. Any later orphan becomes a child of this process."""

    def __init__(self, site):
        assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        self._site = site
        self._own = set(psutil.Process().children())

    def check_none(self):
        strays = []
        # One that ends may leave orphans of its own.
        while not strays and (orphans := set(psutil.Process().children()) - self._own):
            strays = psutil.wait_procs(orphans, _SECONDS_TO_TIDY)[1]
        names = [stray.cmdline() for stray in strays]
        for stray in strays:
            stray.kill()
        assert not names, f"these processes remain: {names}"
        remaining = sorted(str(path) for path in self._site.tmp.rglob("*"))
        assert not remaining, f"these remain in TMPDIR: {remaining}"
        for path, content in read_files(self._site.work).items():
            assert not any(text in content for text in _PLAINTEXT), f"{path} holds a key or a decrypted file"
