"""What a short script would do in Seamline's place: plain.py JOB ARGUMENT..., or the same as calls.

Each job imports only what it needs, since it is timed with its imports.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def load(folder: str, table: str, mode: str, columns: str) -> None:
    """Typed CSV files to a Delta table. `mode` is append, overwrite or merge; merging deletes cancelled bookings."""
    import polars as pl

    types = {"string": pl.String, "date": pl.Date, "datetime": pl.Datetime("us", "UTC"), "integer": pl.Int64}
    types |= {"decimal(12,2)": pl.Decimal(12, 2), "float": pl.Float64, "boolean": pl.Boolean}
    rows = pl.read_csv(f"{folder}/*", schema={name: types[kind] for name, kind in json.loads(columns).items()})
    if mode != "merge":
        rows.write_delta(table, mode=mode)
        return
    match = {"predicate": "old.booking_id = new.booking_id", "source_alias": "new", "target_alias": "old"}
    merge = rows.write_delta(table, mode="merge", delta_merge_options=match)
    merge.when_matched_delete("new.status = 'cancelled'").when_matched_update_all().when_not_matched_insert_all()
    merge.execute()


def decrypt_and_load(folder: str, *arguments: str) -> None:
    """One gpg for all the files, with the key in $GNUPGHOME. It leaves their plaintext on disk."""
    with tempfile.TemporaryDirectory() as scratch:
        links = [Path(scratch, file.name) for file in Path(folder).iterdir()]
        for link in links:
            link.symlink_to(Path(folder, link.name))
        subprocess.run(["gpg", "-q", "--batch", "--decrypt-files", *links], check=True)
        for link in links:
            link.unlink()
        load(scratch, *arguments)


def _rows_of(table: str):
    import polars as pl

    return pl.scan_parquet(f"{table}/*.parquet").select(pl.exclude("^_.*$"))


def export(table: str, file: str) -> None:
    """One file, in the form that its ending names. A key in $GNUPGHOME encrypts it."""
    import polars as pl

    rows, ending = _rows_of(table), file.rpartition(".")[2]
    if ending in ("csv", "ndjson", "parquet"):
        getattr(rows, f"sink_{ending}")(file)
    elif ending == "json":
        rows.collect().write_json(file)
    elif ending == "avro":
        rows.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(None)).collect().write_avro(file, "deflate")
    elif ending == "gz":
        from isal import igzip

        with igzip.open(file, "wb") as packed:
            rows.sink_csv(packed)
    elif ending == "zip":
        import zipfile

        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("rows.csv", rows.collect().write_csv())
    else:
        encrypt = ["gpg", "-q", "--batch", "-z", "0", "-r", "Benchmark", "-o", file, "--encrypt"]
        with subprocess.Popen(encrypt, stdin=subprocess.PIPE) as gpg:
            rows.sink_csv(gpg.stdin)


def export_by_hotel(table: str, file: str) -> None:
    import polars as pl

    _rows_of(table).sink_csv(pl.PartitionBy(Path(file).parent, key="hotel"), mkdir=True)


def export_hashed(table: str, file: str) -> None:
    from hashlib import sha256

    import polars as pl

    rows = _rows_of(table).collect()
    hashes = [sha256(email.encode()).hexdigest() for email in rows["email"].str.strip_chars().str.to_lowercase()]
    rows.with_columns(email=pl.Series(hashes)).write_csv(file)


def export_changes(table: str, file: str, last: str) -> None:
    """The rows that differ from the copy in `last`, which it then replaces."""
    import polars as pl

    new, old = pl.scan_delta(table).select(pl.exclude("^_.*$")).collect(), pl.read_parquet(last)
    changed = new.join(old, on=new.columns, how="anti", nulls_equal=True)
    pl.concat([old.join(new, on="booking_id", how="anti"), changed]).write_csv(file)
    new.write_parquet(last)


def print_rows(file: str) -> None:
    import polars as pl

    pl.scan_csv(file, infer_schema=False).sink_ndjson(sys.stdout.buffer)


def query(tables: str, text: str) -> None:
    import polars as pl

    named = {table.name: pl.scan_delta(str(table)) for table in Path(tables).iterdir() if table.name in text}
    pl.SQLContext(named).execute(text).collect().write_csv(sys.stdout.buffer)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
