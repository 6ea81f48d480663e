"""What the demo did, read back from its lake."""

import shlex
import shutil
import sys
from datetime import date
from pathlib import Path

import polars as pl

from seamline.context import Context
from seamline.lake import Lake
from seamline.lake.ledger import read_ledger
from seamline.stitch.report.accuracy import pairwise_accuracy
from seamline_cli.demo.example import TRUTH_FILE


def summary(context: Context, days: list[date], folder: Path, seconds: float) -> str:
    lake, root = context.lake, context.project.root
    deliveries = [delivery for feed in context.project.feeds for delivery in read_ledger(lake.table(feed))]
    encrypted = sum(bool(delivery.parsed.pgp_key) for delivery in deliveries)
    read, rejected = (sum(getattr(each.parsed, count) for each in deliveries) for count in ("read", "rejected"))
    people = lake.table("identities").scan().collect()
    labelled = people.join(pl.read_parquet(root / TRUTH_FILE, glob=False), on=["source_table", "record_key"])
    accuracy = pairwise_accuracy(labelled["person_id"], labelled["true_id"])
    exports = [path for path in sorted((root / "out" / str(days[-1])).glob("*")) if not path.name.startswith("_")]
    facts = {
        "Files": f"{len(deliveries)}, of which {encrypted} were encrypted",
        "Rows": f"{read:,} read, {rejected:,} rejected",
        "People": f"{people.height:,} records → {people['person_id'].n_unique():,} people",
        "Accuracy": f"F1 {accuracy.f1:.3f} (precision {accuracy.precision:.3f}, recall {accuracy.recall:.3f}), "
        "pairwise against the generator's truth for the three customer lists",
        **({"Web": _web(lake)} if context.project.events else {}),
        "Exports": f"\n{'':12}".join(str(folder / path.relative_to(root)) for path in exports),
    }
    return "\n".join(
        [
            f"Two days ran through Airflow in {seconds:.0f} s.",
            *(f"  {name:<10}{fact}" for name, fact in facts.items()),
            "",
            "Try next:",
            *(f"  {command}" for command in _suggestions(folder, days[-1])),
        ]
    )


def _web(lake: Lake) -> str:
    revenue = pl.col("linear_revenue").sum().cast(pl.Float64)
    channels = lake.table("attribution").scan().group_by("channel").agg(share=revenue)
    best = channels.with_columns(pl.col("share") / pl.sum("share")).sort("share", descending=True).head(3).collect()
    shares = ", ".join(f"{channel} {share:.0%}" for channel, share in best.rows())
    return f"{lake.table('events').rows:,} events → {lake.table('touches').rows:,} visits; revenue by channel: {shares}"


def _suggestions(folder: Path, day: date) -> list[str]:
    activate = str(Path(sys.executable).with_name("activate"))
    return [
        *([] if shutil.which("seamline") else [f". {shlex.quote(activate)}"]),
        f"cd {shlex.quote(str(folder))}",
        'seamline sql "SELECT given_name, surname, email, lifetime_value FROM customer_360 LIMIT 5"',
        'seamline sql "SELECT channel, sum(first_touch_revenue), sum(last_touch_revenue) FROM attribution GROUP BY 1"',
        f"seamline run --day {day} --dry-run   # after editing sql/segments/win_back.sql",
        "seamline up   # these runs, and the pages, in Airflow's UI",
        "seamline init ../my-project",
    ]
