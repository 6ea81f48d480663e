import gzip
from datetime import UTC, date, datetime, timedelta

import pytest
from deltalake import DeltaTable

from tests.support.workspace import Workspace


class Shop:
    """A project so small that Airflow is most of the work. Its schedule has just come round, whatever the time."""

    dag_id = "seamline_shop"
    week = tuple(date(2025, 3, 3) + timedelta(days=number) for number in range(7))

    def __init__(self, root, extra):
        self.root, self.write = root, Workspace(root, None).write
        start = datetime.now(UTC) - timedelta(minutes=1)
        self.today = start.date()
        cron = f'"{start.minute} {start.hour} * * *"'
        self.write("seamline.yaml", f"name: shop\nschedule: {cron}\nmaintenance: {cron}\n{extra}\n{_SETTINGS}")

    def drop(self, day, *, cut_short=False):
        content = gzip.compress(f"id,email\n{day},ann@customer.example\n".encode())
        self.write("arriving", content[: -12 if cut_short else None]).rename(self.root / f"drops/{day}.csv.gz")

    def loaded_days(self):
        table = DeltaTable(self.root / "lake/tables/orders").to_pyarrow_table(engine="datafusion")
        return sorted(map(date.fromisoformat, table["id"].to_pylist()))

    def exports(self):
        return sorted(file.name for file in self.root.glob("out/*.csv"))


_SETTINGS = """
couriers:
  office: {url: drops, wait: 1h, poll: 1s, settle: 0}
  tills: {stream: data}
feeds:
  orders: {courier: office, files: "{{day}}.csv.gz", key: [id], columns: {id: string, email: string}}
destinations:
  crm: {url: out}
exports:
  orders: {table: orders, destination: crm, path: "{{day}}.csv"}
"""


@pytest.fixture(scope="session")
def make_shop():
    def make(root, extra):
        (root / "drops").mkdir(parents=True)
        return Shop(root, extra)

    return make
