"""Loading: `seamline run --through load` beside dlt, each as a whole process, from an encrypted, gzipped CSV.

python benchmarks/load.py [CASE...] [--rows N] [--repeats N] [--work DIR]
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from deltalake import DeltaTable
from harness import SEAMLINE, Timing, compare, measure, peer
from isal import igzip
from peers.make_drop import as_csv, csv_pieces, customers

from seamline.config.pgp import Encryption
from seamline.pgp import generate_key, open_recipient
from seamline.pgp.home import open_home
from seamline_airflow.connections import AirflowConnections

PASSPHRASE = "benchmark"
FIRST_DAY, SECOND_DAY = "2025-01-01", "2025-01-02"
SMALL_FILES = 3000
LISTED_NAMES = 500_000
PROJECT = """
name: benchmark
couriers:
  drops:
    url: {drops}
    {pgp}
feeds:
  customers:
    courier: drops
    files: "customers_{{{{day|format:'yyyy-MM-dd'}}}}_*"
    key: customer_id
    columns:
      customer_id: string
      first_name: string
      last_name: string
      email: string
      phone: string
      address: string
      city: string
      state: string
      postal: string
      birthdate: date
      updated_at: datetime
      ltv: decimal(12,2)
      orders: integer
      opt_in: boolean
"""


class Bench:
    def __init__(self, work: Path, rows: int, repeats: int) -> None:
        self.work, self.rows, self.repeats = work, rows, repeats
        self._private, self._public = work / "private.asc", work / "public.asc"
        if not self._public.exists():
            pair = generate_key("Benchmark", PASSPHRASE)
            self._private.write_text(pair.private)
            self._public.write_text(pair.public)

    def drop(self, name: str, files: Iterable[tuple[str, Iterable[bytes]]], *, encrypted: bool = True) -> Path:
        """A folder of (day, content) files, kept for later runs in the same work folder."""
        folder, partial = self.work / name, self.work / "partial"
        if folder.exists():
            return folder
        _emptied(partial)
        with open_recipient(Encryption(key_file=self._public), AirflowConnections()) as recipient:
            for number, (day, pieces) in enumerate(files):
                with (
                    (partial / f"customers_{day}_{number:04}.csv.gz{'.pgp' * encrypted}").open("wb") as file,
                    recipient.encrypt(file) if encrypted else nullcontext(file) as sealed,
                    igzip.open(sealed, "wb", compresslevel=2) as packed,
                ):
                    packed.writelines(pieces)
        return partial.rename(folder)

    def seamline(self, drops: Path, rows: int, days: Iterable[str] = (FIRST_DAY,), *, encrypted: bool = True) -> Timing:
        """Load the days into a new lake, and time the last."""
        project = _emptied(self.work / "project")
        pgp = f"pgp: {{key_file: {self._private}, passphrase_env: PASSPHRASE}}" * encrypted
        (project / "seamline.yaml").write_text(PROJECT.format(drops=drops, pgp=pgp))
        command = [*SEAMLINE, "run", "--through", "load", "--day"]
        timings = [measure([*command, day], project, {"PASSPHRASE": PASSPHRASE}) for day in days]
        _check_rows(project / "lake/tables/customers", rows)
        shutil.rmtree(project)
        return timings[-1]

    def dlt(self, drops: Path, rows: int, mode: str = "replace") -> Timing:
        """Load the files in turn into a new lake, and time the last."""
        out, command = _emptied(self.work / "dlt"), peer("dlt_load.py")
        with self._gpg_home() as home:
            timings = [
                measure([*command, file, out, mode], env={"GNUPGHOME": home}) for file in sorted(drops.iterdir())
            ]
        _check_rows(out / "lake/peer/customers", rows)
        shutil.rmtree(out)
        return timings[-1]

    @contextmanager
    def _gpg_home(self) -> Iterator[str]:
        with open_home() as gpg:
            with Path(gpg.gnupghome, "gpg.conf").open("a") as settings:
                settings.write(f"passphrase {PASSPHRASE}\n")
            subprocess.run(["gpg", "--homedir", gpg.gnupghome, "-q", "--batch", "--import", self._private], check=True)
            yield gpg.gnupghome


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def _check_rows(table: Path, rows: int) -> None:
    found = DeltaTable(table).to_pyarrow_dataset().count_rows()
    if found != rows:
        raise RuntimeError(f"{table} has {found:,} rows, not {rows:,}")


def _ids(rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)


def _first_load(bench: Bench, rows: int, repeats: int) -> None:
    drops = bench.drop(f"whole-{rows}", [(FIRST_DAY, csv_pieces(_ids(rows)))])
    contenders = {"seamline": lambda: bench.seamline(drops, rows), "dlt": lambda: bench.dlt(drops, rows)}
    compare(f"First load of {rows:,} rows", contenders, repeats)


def first(bench: Bench) -> None:
    _first_load(bench, bench.rows, bench.repeats)


def tenfold(bench: Bench) -> None:
    _first_load(bench, 10 * bench.rows, 1)


def upsert(bench: Bench) -> None:
    ids, changes = _ids(bench.rows), bench.rows // 100
    new = bench.rows + np.arange(changes // 5)
    changed = np.concatenate([np.random.default_rng(1).choice(ids, changes - len(new), replace=False), new])
    drops = bench.drop(f"upsert-{bench.rows}", [(FIRST_DAY, csv_pieces(ids)), (SECOND_DAY, csv_pieces(changed, 1))])
    contenders = {
        "seamline": lambda: bench.seamline(drops, bench.rows + len(new), (FIRST_DAY, SECOND_DAY)),
        "dlt": lambda: bench.dlt(drops, bench.rows + len(new), "merge"),
    }
    compare(f"Upsert of {changes:,} rows, a fifth of them new, into {bench.rows:,}", contenders, bench.repeats)


def _small_files(bench: Bench, *, encrypted: bool) -> None:
    frame = customers(_ids(bench.rows))
    size, suffix = -(-bench.rows // SMALL_FILES), f"{bench.rows}{'' if encrypted else '-plain'}"
    pieces = ((FIRST_DAY, [as_csv(piece)]) for piece in frame.iter_slices(size))
    one = bench.drop(f"one-{suffix}", ((FIRST_DAY, [as_csv(whole)]) for whole in [frame]), encrypted=encrypted)
    many = bench.drop(f"many-{suffix}", pieces, encrypted=encrypted)
    contenders = {
        "one file": lambda: bench.seamline(one, bench.rows, encrypted=encrypted),
        f"{len(list(many.iterdir())):,} files": lambda: bench.seamline(many, bench.rows, encrypted=encrypted),
    }
    compare(f"{bench.rows:,} rows, gzipped{' and encrypted' * encrypted}", contenders, bench.repeats)


def small(bench: Bench) -> None:
    _small_files(bench, encrypted=False)
    _small_files(bench, encrypted=True)


def listing(bench: Bench) -> None:
    rows = 1000
    alone, crowded = (bench.drop(name, [(FIRST_DAY, csv_pieces(_ids(rows)))]) for name in ("alone", "crowded"))
    for number in range(1, LISTED_NAMES):
        (crowded / f"customers_{np.datetime64(FIRST_DAY) - 1 - number % 1000}_{number}.csv.gz.pgp").touch()
    contenders = {
        "alone in its folder": lambda: bench.seamline(alone, rows),
        f"among {LISTED_NAMES:,} names": lambda: bench.seamline(crowded, rows),
    }
    compare(f"A day's file of {rows:,} rows", contenders, bench.repeats)


def main() -> None:
    cases = {case.__name__: case for case in (first, tenfold, upsert, small, listing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}; by default all")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=Path, help="a folder in which to keep the inputs between runs")
    options = parser.parse_args()
    with nullcontext(options.work) if options.work else tempfile.TemporaryDirectory() as work:
        Path(work).mkdir(parents=True, exist_ok=True)
        bench = Bench(Path(work).resolve(), options.rows, options.repeats)
        for name in options.cases or cases:
            cases[name](bench)


if __name__ == "__main__":
    main()
