"""Stitch: accuracy on labelled data, and `seamline stitch` beside Splink, each as a whole process.

python benchmarks/stitch.py [CASE...] [--labelled DIR] [--records N] [--repeats N] [--work DIR]

DIR holds Parquet files with `record_id`, `true_id` and columns named as tags; any other but `source` is an attribute.
Where only some records have a `true_id`, every record of those people must have it.
"""

import shutil
import time
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import polars as pl
from harness import SEAMLINE, Timing, command_line, compare, emptied, generated, measure, peer

from seamline.config.tags import PROFILE_TAGS
from seamline.stitch.report.quality import Accuracy, pairwise_accuracy
from seamline.stitch.step import stitch
from seamline_cli.common import open_project

NOT_EVIDENCE = ("record_id", "true_id", "source", "situation", "case", "night")
PROJECT = """
name: benchmark
couriers: {{drops: {{url: drops}}}}
feeds:
  people:
    courier: drops
    files: "{{{{day|format:'yyyy-MM-dd'}}}}.parquet"
    load: truncate
    key: record_id
    columns: {{record_id: string, {columns}}}
"""


@dataclass(frozen=True)
class Bench:
    work: Path
    records: int
    repeats: int
    labelled: Path | None

    @property
    def out(self) -> Path:
        return self.work / "out.parquet"

    @property
    def close_calls(self) -> Path:
        return self.work / "possible_matches.parquet"

    def seamline(self, data: Path, *further: str) -> Timing:
        others = [name for name, tag in _tags(data).items() if tag == "attribute"]
        options = [*further, *(f"--tag={name}=attribute" for name in others)]
        if "source" in pl.read_parquet_schema(data):
            options.append("--source=source")
        return measure([*SEAMLINE, "stitch", data, "--id", "record_id", "--out", self.out, *options])

    def result(self, data: Path) -> pl.DataFrame:
        """The data's labels, with the last result's `person_id`."""
        labels = pl.read_parquet(data, columns=[name for name in pl.read_parquet_schema(data) if name in NOT_EVIDENCE])
        return labels.join(pl.read_parquet(self.out, columns=["record_id", "person_id"]), on="record_id")

    def accuracy(self, data: Path) -> Accuracy:
        """Of the last result. A pair with one labelled record is wrong, and counts a half."""
        result = self.result(data)
        labelled = result.drop_nulls("true_id")
        score = pairwise_accuracy(labelled["person_id"], labelled["true_id"])
        people = result.group_by("person_id").agg(pairs=pl.col("true_id").count() * pl.col("true_id").null_count())
        return replace(score, predicted=score.predicted + people["pairs"].sum() // 2)

    def calibration(self, data: Path) -> str:
        """Of the last result's close calls within .1 of each probability: the share that is true, and their number."""
        truth = pl.read_parquet(data, columns=["record_id", "true_id"])
        calls = pl.read_parquet(self.close_calls).join(truth, on="record_id")
        calls = calls.join(truth.select(pl.all().name.prefix("other_")), on="other_record_id")
        calls = calls.filter(pl.coalesce("true_id", "other_true_id").is_not_null())
        calls = calls.with_columns(true=pl.col("true_id").eq_missing(pl.col("other_true_id")))
        near = (calls.filter((pl.col("probability") - each).abs() <= 0.1)["true"] for each in (0.3, 0.7, 0.9))
        return ", ".join(f"{each.sum() / len(each):.2f} of {len(each):,}" if len(each) else "none" for each in near)


def _tags(data: Path) -> dict[str, str]:
    tags = {name: name.replace("_", "-") for name in pl.read_parquet_schema(data) if name not in NOT_EVIDENCE}
    return {name: tag if tag in (*PROFILE_TAGS, "update-dt") else "attribute" for name, tag in tags.items()}


def project_for(data: Path, folder: Path) -> Path:
    """A project with no lake yet, whose feed reads files like this one from drops/DAY.parquet."""
    (emptied(folder) / "drops").mkdir()
    columns = ", ".join(f"{name}: {{tag: {tag}}}" for name, tag in _tags(data).items())
    (folder / "seamline.yaml").write_text(PROJECT.format(columns=columns))
    return folder


def accuracy(bench: Bench) -> None:
    retail = pl.read_parquet(generated(bench.work, "make_people", 100_000, seed=1))
    full_name = pl.concat_str("given_name", "surname", separator=" ", ignore_nulls=True)
    sets = (
        {path.stem: pl.read_parquet(path) for path in sorted(bench.labelled.glob("*.parquet"))}
        if bench.labelled
        else {}
    )
    sets |= {
        "retail": retail,
        "retail, full name only": retail.with_columns(full_name=full_name).drop("given_name", "surname"),
        "retail, name and email": retail.select("record_id", "true_id", "given_name", "surname", "email"),
        "retail, no duplicates": retail.unique("true_id", keep="first", maintain_order=True),
        "retail, tiny": retail.sort("true_id").head(300),
        "ten countries": pl.read_parquet(generated(bench.work, "make_world", 50_000, seed=1)),
    }
    print("Accuracy, over pairs of records")
    data = bench.work / "labelled.parquet"
    for name, records in sets.items():
        records.write_parquet(data)
        bench.seamline(data, f"--possible-matches={bench.close_calls}")
        score = bench.accuracy(data)
        verdict = score if score.true else f"{score.predicted} wrong merges"
        print(f"  {name:<26}{len(records):>9,} records  {verdict}")
        print(f"  {'':<26}true near .3, .7 and .9: {bench.calibration(data)}", flush=True)


def steadiness(bench: Bench) -> None:
    """A record has moved if the records that it is with are not the same."""
    records, data = pl.read_parquet(generated(bench.work, "make_people", 20_000, seed=1)), bench.work / "steady.parquet"

    def companions(frame: pl.DataFrame) -> pl.Series:
        frame.write_parquet(data)
        bench.seamline(data)
        people = pl.read_parquet(bench.out).head(len(records)).with_row_index()
        return people.select(pl.col("index").hash().sum().over("person_id")).to_series()

    orders = pl.concat([records.drop_nulls().head(5).with_columns(pl.col("given_name", "surname") + "q")] * 100)
    orders = orders.with_columns(pl.col("email", "address").str.reverse(), phone=None, birthdate=None)
    changes = {
        "other record keys": records.with_columns(pl.col("record_id").str.reverse() + "x"),
        "five further customers with 100 orders each": pl.concat(
            [records, orders.with_columns(record_id=pl.format("order{}", pl.row_index()))], how="vertical_relaxed"
        ),
    }
    before = companions(records)
    print(f"Steadiness: how many of {len(records):,} records move")
    for name, frame in changes.items():
        print(f"  {name:<46}{(companions(frame) != before).sum():>5}")


def situations(bench: Bench) -> None:
    """A case has a wrong merge if one of its records is with another person's, and a miss if a person is split."""
    data = generated(bench.work, "make_situations", 20_000, seed=1)
    bench.seamline(data)
    result = bench.result(data).drop_nulls("true_id")
    faults = result.with_columns(
        wrong=pl.col("true_id").n_unique().over("person_id") > 1,
        missed=pl.col("person_id").n_unique().over("true_id") > 1,
    )
    cases = faults.drop_nulls("case").group_by("situation", "case").agg(pl.col("wrong", "missed").any())
    shares = pl.col("wrong", "missed").mean()
    print(f"Situations: of {len(cases):,} cases, the share with a wrong merge, and with a miss")
    rows = cases.group_by("situation").agg(shares).sort("situation").rows()
    for name, wrong, missed in [*rows, ("all", *cases.select(shares).row(0))]:
        print(f"  {name:<36}{wrong:7.1%}{missed:7.1%}")
    background = result.filter(situation="background")
    print(f"  {'the other records':<36}{pairwise_accuracy(background['person_id'], background['true_id'])}")


def newsletter(bench: Bench) -> None:
    """A customer file that holds each person once, and a list with nothing but a tenth of their emails."""
    people = pl.read_parquet(generated(bench.work, "make_people", 40_000, seed=1))
    customers = people.unique("true_id", keep="first", maintain_order=True).with_columns(source=pl.lit("crm"))
    email = pl.col("email").str.to_lowercase()
    own = customers.filter(email.is_unique(), ~email.str.contains(r"@(example|none|store|retailer)\.com$"))
    listed = own.head(len(customers) // 10).select(
        "true_id", "email", record_id="n" + pl.col("record_id"), source=pl.lit("newsletter")
    )
    data = bench.work / "labelled.parquet"
    pl.concat([customers, listed], how="diagonal").write_parquet(data)
    bench.seamline(data)
    result = bench.result(data)
    joined = result.filter(source="newsletter").join(result.filter(source="crm"), on=["true_id", "person_id"])
    print(f"{len(customers):,} customers and a newsletter list of {len(listed):,} of their emails")
    print(f"  {len(joined) / len(listed):.1%} of the emails joined; {bench.accuracy(data)}")


def _beside_splink(bench: Bench, records: int) -> None:
    data, splink, scores = generated(bench.work, "make_people", records), peer("splink_retail.py"), {}

    def scored(name: str, timing: Timing) -> Timing:
        scores[name] = bench.accuracy(data)
        return timing

    contenders = {
        "Seamline": lambda: scored("Seamline", bench.seamline(data)),
        "Splink, tuned": lambda: scored("Splink, tuned", measure([*splink, data, bench.out], cwd=bench.work)),
    }
    compare(f"Stitching {records:,} records", contenders, bench.repeats)
    for name, score in scores.items():
        print(f"  {name:<34}{score}")


def speed(bench: Bench) -> None:
    _beside_splink(bench, bench.records)


def threefold(bench: Bench) -> None:
    _beside_splink(bench, 3 * bench.records)


def tenfold(bench: Bench) -> None:
    data = generated(bench.work, "make_people", 10 * bench.records)
    compare(f"Stitching {10 * bench.records:,} records", {"Seamline": lambda: bench.seamline(data)}, 1)
    print(f"  {'Seamline':<34}{bench.accuracy(data)}")


def day(bench: Bench) -> None:
    """The step alone, in this process: a day's run has paid for its imports before it comes to stitch."""
    data, kept = generated(bench.work, "make_people", bench.records), bench.work / "lake"
    records, third = pl.read_parquet(data).drop("true_id", "source"), bench.records // 300
    edited = records[-third:].with_columns(email=records["email"][-2 * third : -third])
    days = {"2025-01-01": records[third:], "2025-01-02": pl.concat([records[: -2 * third], edited])}
    project = project_for(data, bench.work / "project")
    shutil.rmtree(kept, ignore_errors=True)
    for (name, rows), through in zip(days.items(), ("stitch", "load"), strict=True):
        rows.write_parquet(project / f"drops/{name}.parquet")
        measure([*SEAMLINE, "run", "--day", name, "--through", through], cwd=project)
    shutil.copytree(project / "lake", kept)

    def step(*, refit: bool) -> Timing:
        shutil.rmtree(project / "lake")
        shutil.copytree(kept, project / "lake")
        context, started, cpu = open_project(project, date(2025, 1, 2)), time.perf_counter(), time.process_time()
        assert stitch(context, refit=refit).counts["refitted"] == refit
        return Timing(time.perf_counter() - started, time.process_time() - cpu, float("nan"))

    contenders = {"only what changed": lambda: step(refit=False), "everything": lambda: step(refit=True)}
    compare(f"A day that adds, edits or deletes 1% of {bench.records:,} records", contenders, bench.repeats)


def main() -> None:
    cases = (accuracy, situations, newsletter, steadiness, speed, threefold, tenfold, day)
    with command_line(__doc__, cases, records=1_000_000, labelled=None) as options:
        bench = Bench(options.work, options.records, options.repeats, options.labelled)
        bench.seamline(generated(bench.work, "make_people", 10_000))  # Compiles the kernels, if they are not cached.
        for case in options.cases:
            case(bench)


if __name__ == "__main__":
    main()
