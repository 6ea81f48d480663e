"""A whole night, from three sources' encrypted drops to an exported customer 360, beside an assembled stack.

python benchmarks/night.py [CASE...] [--records N] [--seed N] [--repeats N] [--work DIR]

On a later night each source sends only its changed records. In both kinds of night 1% of the records are new or have
a new email address or phone number; in a busy one, another 79% come again with their names and addresses re-cased.
"""

import shutil
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from encryption import Key, write_packed
from harness import SEAMLINE, Timing, command_line, compare, emptied, generated, measure, peer

from seamline.stitch.report.quality import pairwise_accuracy

FIRST_DAY, QUIET_DAY, BUSY_DAY = "2025-01-01", "2025-01-02", "2025-01-03"
SOURCES = ("web", "pos", "loyalty")
TAGGED = ["given_name", "surname", "gender", "birthdate", "email", "phone"]
TAGGED += ["address", "address2", "city", "state", "postal"]
PROJECT = """
name: benchmark
couriers: {{drops: {{url: {drops}, pgp: {pgp}}}}}
destinations: {{crm: {{url: out}}}}
exports:
  everyone: {{table: customer_360, destination: crm, path: "{{{{day}}}}.csv", columns: [person_id, {exported}]}}
feeds:
"""
FEED = """
  {source}:
    courier: drops
    files: "{{{{day}}}}/{source}.csv.gz.pgp"
    key: record_id
    updated: updated_at
    columns: {{record_id: string, updated_at: datetime, {columns}}}
"""


class Bench:
    def __init__(self, work: Path, records: int, seed: int, repeats: int) -> None:
        self.work, self.records, self.repeats = work, records, repeats
        self._key = Key(work)
        self._people = generated(work, "make_people", records + records // 300, seed)
        self._drops = work / f"drops-{records}-{seed}"
        if not self._drops.exists():
            self._write_drops()

    def _write_drops(self) -> None:
        partial = emptied(self.work / "partial")
        with self._key.recipient() as recipient:
            for day, rows in _nights(pl.read_parquet(self._people), self.records).items():
                (partial / day).mkdir()
                for source in SOURCES:
                    text = rows.filter(source=source).select("record_id", *TAGGED, "updated_at").write_csv()
                    write_packed(partial / day / f"{source}.csv.gz.pgp", [text.encode()], recipient)
        partial.rename(self._drops)

    def seamline(self, folder: Path, day: str) -> Timing:
        columns = ", ".join(f"{name}: {{tag: {name.replace('_', '-')}}}" for name in TAGGED)
        project = PROJECT.format(drops=self._drops, pgp=self._key.setting, exported=", ".join(TAGGED))
        feeds = (FEED.format(source=source, columns=columns) for source in SOURCES)
        (folder / "seamline.yaml").write_text(project + "".join(feeds))
        return measure([*SEAMLINE, "run", "--day", day], folder, self._key.variables)

    def assembled(self, folder: Path, day: str) -> Timing:
        command = [*peer("assembled_night.py"), self._drops, day, folder]
        with self._key.gpg_home() as home:
            return measure(command, folder, {"GNUPGHOME": home})

    def compare(self, title: str, day: str) -> None:
        contenders = {"Seamline": self.seamline, "gpg, dlt, Splink and DuckDB": self.assembled}
        compare(title, {name: self._night(run, day) for name, run in contenders.items()}, self.repeats)
        ours, theirs = self.work / "seamline", self.work / "assembled"
        identities = pl.read_parquet(DeltaTable(ours / "lake/tables/identities").file_uris())
        results = (
            (identities.rename({"record_key": "record_id"}), ours / "out"),
            (pl.read_parquet(theirs / "identities.parquet"), theirs),
        )
        for name, (people, out) in zip(contenders, results, strict=True):
            people = people.join(pl.read_parquet(self._people, columns=["record_id", "true_id"]), on="record_id")
            exported = pl.read_csv(out / f"{day}.csv", infer_schema=False).height
            if exported != people["person_id"].n_unique():
                raise RuntimeError(f"{name} exported {exported:,} rows, not one for each person")
            score = pairwise_accuracy(people["person_id"], people["true_id"])
            print(f"  {name:<34}{people.height:,} records, {exported:,} people; {score}")

    def _night(self, run: Callable[[Path, str], Timing], day: str) -> Callable[[], Timing]:
        """Each turn at a later night starts from a copy of what the first night left."""
        folder, kept = self.work / run.__name__, emptied(self.work / f"{run.__name__}-kept")
        if day != FIRST_DAY:
            run(emptied(folder), FIRST_DAY)
            folder.replace(kept)

        def turn() -> Timing:
            shutil.copytree(kept, emptied(folder), dirs_exist_ok=True)
            return run(folder, day)

        return turn


def _nights(people: pl.DataFrame, records: int) -> dict[str, pl.DataFrame]:
    people, third = people.sample(fraction=1, shuffle=True, seed=0), records // 300
    first, new, number = people[:records], people[records:], pl.int_range(pl.len())
    changed = [
        new,
        first[:third].with_columns(email=pl.format("moved{}@example.org", number)),
        first[third : 2 * third].with_columns(phone=(4152000000 + 7919 * number % 7_000_000).cast(pl.String)),
    ]
    text = pl.col("given_name", "surname", "address", "city")
    recased = pl.when(pl.col("source") == "pos").then(text.str.to_titlecase()).otherwise(text.str.to_uppercase())
    again = first[2 * third : 2 * third + records * 79 // 100].with_columns(recased)
    nights = {FIRST_DAY: first, QUIET_DAY: pl.concat(changed), BUSY_DAY: pl.concat([*changed, again])}
    seconds = pl.duration(seconds=number % 86_400)
    return {day: rows.with_columns(updated_at=datetime.fromisoformat(day) + seconds) for day, rows in nights.items()}


def first(bench: Bench) -> None:
    bench.compare(f"The first night of {bench.records:,} records", FIRST_DAY)


def quiet(bench: Bench) -> None:
    bench.compare("A night with 1% changed", QUIET_DAY)


def busy(bench: Bench) -> None:
    bench.compare("A night with 80% changed", BUSY_DAY)


def main() -> None:
    with command_line(__doc__, (first, quiet, busy), records=1_000_000, seed=7) as options:
        bench = Bench(options.work, options.records, options.seed, options.repeats)
        bench.seamline(emptied(options.work / "seamline"), QUIET_DAY)  # Compiles the kernels, if they are not cached.
        for case in options.cases:
            case(bench)


if __name__ == "__main__":
    main()
