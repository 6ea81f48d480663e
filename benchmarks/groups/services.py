"""An API and PostgreSQL as couriers, and PostgreSQL, HTTP, Segment and DynamoDB as destinations."""

import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import boto3
import polars as pl
import psycopg
import requests

from groups.bench import Bench, Pair, Worker
from groups.projects import day, load_bookings, set_connection, steps, write_project
from seamline_example.sample.reviews_api import make_reviews, serve_reviews
from tests.support.loopback import free_port
from tests.support.postgres import running_postgres
from tests.support.recorder import recording
from tests.support.servers import serving_s3

_BATCH = 500
_LOADING = ("rows", "fetch", "parse", "load")


def _table(root: Path) -> pl.DataFrame:
    return pl.read_delta(str(root / "lake/tables/bookings")).select(pl.exclude("^_.*$"))


def _read_pages(url: str, root: Path) -> int:
    reviews, page = [], {"next": "0"}
    with requests.Session() as session:
        while page["next"]:
            page = session.get(url, params={"cursor": page["next"]}).json()
            reviews += page["reviews"]
    pl.DataFrame(reviews).with_columns(pl.col("updated_at").str.to_datetime("%+")).write_delta(root / "plain")
    return len(reviews)


def _pull_api(bench: Bench, rows: int, ours: Worker, theirs: Worker) -> Pair:
    reviews = make_reviews(range(rows), day(1), rows)
    columns = dict.fromkeys(reviews[0], "string") | {"rating": "integer", "updated_at": "datetime"}
    feed = {"files": None, "key": "review_id", "read": {"row_path": "reviews"}, "columns": columns}
    with serve_reviews(reviews) as url:
        courier = {"url": url, "paging": {"type": "cursor", "next": "next"}}
        root = write_project(bench.folder("services"), feed, couriers={"office": courier})
        return ours.time(rows, steps, root, 1, *_LOADING), theirs.time(rows, _read_pages, url, root)


def _select(root: Path, login: dict[str, Any]) -> int:
    with psycopg.connect(**login) as database:
        rows = pl.read_database("SELECT * FROM plain", database)
    rows.write_delta(root / "plain")
    return len(rows)


def _pull_table(bench: Bench, login: dict[str, Any], rows: int, ours: Worker, theirs: Worker) -> Pair:
    theirs.time(rows, _copy, load_bookings(bench.folder("services"), rows), login)
    courier = {"database": "warehouse", "table": "plain"}
    root = write_project(bench.folder("services"), {"files": None}, couriers={"office": courier})
    return ours.time(rows, steps, root, 1, *_LOADING), theirs.time(rows, _select, root, login)


def _copy(root: Path, login: dict[str, Any]) -> int:
    types = [*["text"] * 5, "date", "timestamptz", "bigint", "numeric(12,2)", "float8", "boolean", "text"]
    rows = _table(root)
    columns = ", ".join(map(" ".join, zip(rows.columns, types, strict=True)))
    with psycopg.connect(**login) as database, database.cursor() as cursor:
        cursor.execute(f"DROP TABLE IF EXISTS plain; CREATE TABLE plain ({columns})")
        with cursor.copy("COPY plain FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(rows.write_csv())
        return cursor.rowcount


def _post(root: Path, url: str) -> int:
    rows = _table(root)
    with requests.Session() as session:
        for batch in rows.iter_slices(_BATCH):
            session.post(url, batch.write_json().encode()).raise_for_status()
    return len(rows)


def _identify(root: Path, url: str) -> int:
    rows = _table(root).select(type=pl.lit("identify"), userId="booking_id", traits=pl.struct(pl.exclude("booking_id")))
    with requests.Session() as session:
        for batch in rows.iter_slices(_BATCH):
            session.post(url, f'{{"batch": {batch.write_json()}}}'.encode()).raise_for_status()
    return len(rows)


def _put_items(root: Path, url: str) -> int:
    table = boto3.resource("dynamodb", "us-east-1", endpoint_url=url).create_table(
        TableName=secrets.token_hex(4),
        KeySchema=[{"AttributeName": "booking_id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "booking_id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    rows = _table(root).cast(pl.String)
    with table.batch_writer() as writer:
        for row in rows.iter_rows(named=True):
            writer.put_item(row)
    return len(rows)


def _export(
    bench: Bench, destination: dict[str, Any], plain: Callable[[Path], int], rows: int, ours: Worker, theirs: Worker
) -> Pair:
    root = load_bookings(bench.folder("services"), rows)
    export = {"table": "bookings", "destination": "crm"}
    export |= {} if "segment" in destination else {"target": f"t{secrets.token_hex(4)}"}
    write_project(root, destinations={"crm": destination}, exports={"all": export})
    return ours.time(rows, steps, root, 1, "rows", "export"), theirs.time(rows, plain, root)


def services(bench: Bench) -> None:
    def export(name: str, beside: str, usual: int, destination: dict[str, Any], plain: Callable[[Path], int]) -> None:
        bench.calls(f"Export to {name}", beside, usual, partial(_export, bench, destination, plain))

    with (
        running_postgres("seamline", "secret", free_port()) as postgres,
        recording() as http,
        serving_s3(bench.folder("server")) as aws,
    ):
        set_connection("warehouse", {**postgres, "conn_type": "postgres", "login": "seamline", "schema": "postgres"})
        set_connection("segment", {"conn_type": "http", "password": "key"})
        set_connection("aws", aws.connection)
        login = {**postgres, "user": "seamline", "dbname": "postgres"}
        segment = {"segment": {"connection": "segment", "url": http.url}}
        dynamodb = {"dynamodb": {"connection": "aws", "create": True}}
        with bench.same_workers():
            bench.calls("Pull a paged API", "requests, deltalake", 1_500, partial(_pull_api, bench))
            export("DynamoDB", "boto3", 200, dynamodb, partial(_put_items, url=aws.url))
            export("Segment", "polars, requests", 10_000, segment, partial(_identify, url=http.url))
            export("HTTP", "polars, requests", 10_000, {"http": {"url": http.url}}, partial(_post, url=http.url))
            bench.calls("Pull from PostgreSQL", "psycopg, deltalake", 10_000, partial(_pull_table, bench, login))
            export("PostgreSQL", "polars, COPY", 10_000, {"database": "warehouse"}, partial(_copy, login=login))
