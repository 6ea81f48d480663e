"""A project that uses every stage: customers who come, change and go, their orders in many files, and two exports."""

from pathlib import Path

import polars as pl
from harness import generated
from night import TAGGED

from groups.bench import Bench
from groups.projects import check_table, day, drop_folder, write_project

_SEED = 23
_TILLS = 20
_ORDER_TAGS = {"order_id": "txn-item/order-id", "record_id": "fk-customer"}
_FEEDS = {
    "customers": {
        "courier": "office",
        "files": "{{day}}/customers.csv",
        "key": "record_id",
        "delete": {"op": "D"},
        "columns": {"record_id": {"tag": "fk-customer"}, "op": "string"}
        | {name: {"tag": name.replace("_", "-")} for name in TAGGED},
    },
    "orders": {
        "courier": "office",
        "files": "{{day}}/orders_*.csv",
        "key": "order_id",
        "columns": {name: {"tag": tag} for name, tag in _ORDER_TAGS.items()}
        | {"at": {"type": "datetime", "tag": "txn-item/order-datetime"}}
        | {"total": {"type": "decimal(10,2)", "tag": "txn-item/item-revenue"}},
    },
}
_EXPORTS = {
    "everyone": {"table": "customer_360", "destination": "crm", "path": "{{day}}/everyone.csv"},
    "news": {"table": "customer_360", "destination": "crm", "path": "{{day}}/news.csv", "send": "changes"},
}


class Shop:
    """Each day a hundredth of its records change, and as many are deleted as are added."""

    def __init__(self, bench: Bench, records: int, name: str = "shop") -> None:
        self.records, self._third = records, max(records // 300, 1)
        people = pl.read_parquet(generated(bench.work, "make_people", records + 30 * self._third, _SEED))
        self._people = people.sample(fraction=1, shuffle=True, seed=0).select("record_id", *TAGGED, op=pl.lit("U"))
        settings = {"feeds": _FEEDS, "destinations": {"crm": {"url": "out"}}, "exports": _EXPORTS, "schedule": None}
        # Its days are long past, and maintenance would fold them.
        self.root: Path = write_project(bench.folder(name), name=name, retention="36500d", **settings)

    @property
    def email(self) -> str:
        """Of a record that never changes, and that shares it with no other."""
        return self._people[: self.records].filter(pl.col("email").is_unique())["email"][-1]

    def drop(self, number: int) -> None:
        folder, third = drop_folder(self.root, number), self._third
        customers = self._people[: self.records]
        if number > 1:
            gone, moved = (self._people.slice((2 * number + each) * third, third) for each in (0, 1))
            moved = moved.with_columns(email=pl.format("moved.{}@example.org", "record_id"))
            new = self._people.slice(self.records + (number - 2) * third, third)
            customers = pl.concat([gone.with_columns(op=pl.lit("D")), moved, new])
        customers.write_csv(folder / "customers.csv")
        place = pl.int_range(pl.len())
        orders = customers.select(
            "record_id",
            order_id=pl.format(f"{number}-{{}}", place),
            at=pl.lit(f"{day(number - 1)}T12:00:00Z"),
            total=pl.format("{}.95", place % 300),
        )
        for till in range(_TILLS):
            orders.gather_every(_TILLS, till).write_csv(folder / f"orders_{till}.csv")

    def check(self) -> None:
        check_table(self.root / "lake/tables/customers", self.records)
        check_table(self.root / "lake/tables/identities", self.records)
