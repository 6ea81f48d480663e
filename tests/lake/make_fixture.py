"""Writes formats/N.tar.gz: a small project whose lake uses every part of the current format, and what it holds.

python -m tests.lake.make_fixture

Run it when a release brings a new format. The archive of a released format is never written again.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from deltalake import DeltaTable

from seamline.lake.lake import FORMAT_VERSION
from seamline.sources.stream.spool import Spool, new_log
from seamline_cli.common import open_project

PROJECT = """\
name: fixture
retention: 15000d
couriers:
  office: {url: drops}
  site: {stream: segment}
feeds:
  customers:
    courier: office
    files: "customers_{{day}}.csv"
    required: false
    key: [id]
    delete: {op: D}
    max_bad_rows: 50%
    columns:
      id: {tag: fk-user}
      op: string
      name: {tag: full-name}
      email: {tag: email}
      born: {type: date, tag: birthdate}
  orders:
    courier: office
    files: "orders_{{day}}.csv"
    required: false
    load: truncate
    key: [id]
    columns:
      id: {tag: txn-item/order-id}
      customer: {tag: fk-user}
      total: {type: "decimal(8,2)", tag: txn-item/item-revenue}
events:
  inputs: [{courier: site}]
destinations:
  crm: {url: out}
exports:
  changes:
    {table: customer_360, destination: crm, send: changes, path: "{{day}}/changes.csv", columns: [person_id, email]}
"""
CUSTOMERS, ORDERS = "id,op,name,email,born", "id,customer,total"
ANN = "1,,Ann Whitlock,ann@mail.example,1980-02-03"
ERASED = "5,,Eli Novak,eli@mail.example,1990-01-02"
BEN, DEE = "2,,Ben Okafor,ben@mail.example,1975-06-07", "4,,Dee Marsh,dee@mail.example,"
DROPS = {
    "customers_2025-01-01": [
        CUSTOMERS,
        ANN,
        BEN,
        "3,,Ann Whitlock,,",
        DEE,
        ERASED,
        "6,,Fay Lund,fay@mail.example,never",
    ],
    "orders_2025-01-01": [ORDERS, "a,1,10.50", "b,2,3"],
    "customers_2025-01-02": [CUSTOMERS, ANN.replace("1,", "3,", 1), "4,D,,,"],
    "customers_2025-01-03": [CUSTOMERS, "2,,Wrong Name,wrong@mail.example,"],
    "orders_2025-01-04": [ORDERS],
}


def tables_in(project):
    """As another engine reads them."""
    tables = {}
    for folder in sorted((project / "lake/tables").iterdir()):
        rows = DeltaTable(folder).to_pyarrow_table(engine="datafusion").to_pylist()
        tables[folder.name] = sorted(json.dumps(row, default=str, sort_keys=True) for row in rows)
    return tables


def fill(project):
    def seamline(*arguments, code=0):
        assert subprocess.run([sys.executable, "-m", "seamline_cli", *arguments], cwd=project).returncode == code

    def post(day, path):
        page = {"type": "page", "messageId": path, "userId": "1", "timestamp": f"{day}T10:00:00Z"}
        line = json.dumps(page | {"context": {"page": {"url": f"https://shop.example/{path}"}}}) + "\n"
        Spool(open_project(project).lake.store, "site").write(new_log(day), 0, line.encode())

    for folder in ("drops", "sql/segments"):
        (project / folder).mkdir(parents=True)
    (project / "seamline.yaml").write_text(PROJECT)
    (project / "sql/segments/buyers.sql").write_text("SELECT person_id FROM customer_360 WHERE order_count > 0\n")
    for name, lines in DROPS.items():
        (project / f"drops/{name}.csv").write_text("\n".join([*lines, ""]))
    post(date(2025, 1, 1), "first")
    for day in ("2025-01-01", "2025-01-02"):
        seamline("run", "--day", day)
    seamline("forget", "--email", "eli@mail.example", "--yes")
    seamline("run", "--day", "2025-01-03", "--through", "load")
    seamline("undo", "customers_2025-01-03.csv")
    seamline("run", "--day", "2025-01-03")
    seamline("run", "--day", "2025-01-04", "--through", "load", code=1)  # Its empty snapshot is held.
    post(date(2025, 1, 4), "waiting")
    write_expected(project)


def write_expected(project):
    (project / "expected.json").write_text(json.dumps(tables_in(project), indent=1))


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


@contextmanager
def archiving(name):
    """A folder to fill, which becomes a new archive beside this file."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        with tarfile.open(Path(__file__).parent / name, "x:gz") as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.add(path, path.name, filter=_anonymous)


if __name__ == "__main__":
    with archiving(f"formats/{FORMAT_VERSION}.tar.gz") as folder:
        fill(folder)
