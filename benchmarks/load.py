"""Loading: `seamline run --through load` beside dlt, each as a whole process, from an encrypted, gzipped CSV.

python benchmarks/load.py [CASE...] [--rows N] [--repeats N] [--work DIR]
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from deltalake import DeltaTable
from encryption import Key, write_packed
from harness import SEAMLINE, Timing, command_line, compare, emptied, measure, peer
from peers.make_drop import csv_pieces

FIRST_DAY, SECOND_DAY = "2025-01-01", "2025-01-02"
LISTED_NAMES = 500_000
PROJECT = """
name: benchmark
couriers:
  drops:
    url: {drops}
    pgp: {pgp}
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
        self._key = Key(work)

    def drop(self, name: str, files: Iterable[tuple[str, Iterable[bytes]]]) -> Path:
        """A folder of (day, content) files, kept for later runs in the same work folder."""
        folder, partial = self.work / name, self.work / "partial"
        if folder.exists():
            return folder
        emptied(partial)
        with self._key.recipient() as recipient:
            for number, (day, pieces) in enumerate(files):
                path = partial / f"customers_{day}_{number:04}.csv.gz.pgp"
                write_packed(path, pieces, recipient)
        return partial.rename(folder)

    def seamline(self, drops: Path, rows: int, days: Iterable[str] = (FIRST_DAY,)) -> Timing:
        """Load the days into a new lake, and time the last."""
        project = emptied(self.work / "project")
        (project / "seamline.yaml").write_text(PROJECT.format(drops=drops, pgp=self._key.setting))
        command = [*SEAMLINE, "run", "--through", "load", "--day"]
        timings = [measure([*command, day], project, self._key.variables) for day in days]
        _check_rows(project / "lake/tables/customers", rows)
        shutil.rmtree(project)
        return timings[-1]

    def dlt(self, drops: Path, rows: int, mode: str = "replace") -> Timing:
        """Load the files in turn into a new lake, and time the last."""
        out, command = emptied(self.work / "dlt"), peer("dlt_load.py")
        with self._key.gpg_home() as home:
            timings = [
                measure([*command, file, out, mode], env={"GNUPGHOME": home}) for file in sorted(drops.iterdir())
            ]
        _check_rows(out / "lake/peer/customers", rows)
        shutil.rmtree(out)
        return timings[-1]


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
    with command_line(__doc__, (first, tenfold, upsert, listing), rows=4_000_000) as options:
        bench = Bench(options.work, options.rows, options.repeats)
        for case in options.cases:
            case(bench)


if __name__ == "__main__":
    main()
