# /// script
# dependencies = ["dlt[deltalake,filesystem,parquet]==1.31.0", "splink==5.0.0", "nicknames"]
# ///
"""A night as a team would assemble it: gpg, dlt to Delta, tuned Splink, and DuckDB for the merge and the export.

assembled_night.py DROPS DAY OUT_DIR, with the private key in $GNUPGHOME. Later nights reuse the first's model.
Unlike Seamline it keeps no history or rejects, and a person's id may change from night to night.
"""

import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable
from dlt_load import decrypted_batches, pipeline_in, resource_of
from splink_retail import cluster, connect

TEXT = "record_id given_name surname gender birthdate email phone address address2 city state postal"
TYPES = dict.fromkeys(TEXT.split(), pa.string()) | {"updated_at": pa.timestamp("us")}
GROUPS = (
    ("given_name", "surname"),
    ("address", "address2", "city", "state", "postal"),
    ("email",),
    ("phone",),
    ("birthdate",),
    ("gender",),
)


def best(group):
    """A group's values come together from its most complete record, and of those the newest."""
    filled = " + ".join(f"({column} is not null)::bigint" for column in group)
    return f"unnest(arg_max(struct_pack({', '.join(group)}), (({filled}) << 52) + epoch_us(updated_at)))"


def night(drops: str, day: str, out: str) -> None:
    files, model = sorted(Path(drops, day).iterdir()), Path(out, "model.json")
    names = [file.name.partition(".")[0] for file in files]
    with tempfile.TemporaryDirectory() as scratch:
        resources = [
            resource_of(decrypted_batches(file, f"{scratch}/{name}.csv.gz", TYPES), name, "record_id", model.exists())
            for name, file in zip(names, files, strict=True)
        ]
        pipeline_in(out).run(resources, loader_file_format="parquet", table_format="delta")

    db = connect()
    parts = [uri for name in names for uri in DeltaTable(f"{out}/lake/peer/{name}").file_uris()]
    db.read_parquet(parts).create_view("raw")
    cluster(db, model).write_parquet(f"{out}/identities.parquet")
    merged = f"select person_id, {', '.join(map(best, GROUPS))} from raw join identities using (record_id) group by 1"
    db.read_parquet(f"{out}/identities.parquet").create_view("identities")
    db.sql(merged).write_csv(f"{out}/{day}.csv")


if __name__ == "__main__":
    night(*sys.argv[1:])
