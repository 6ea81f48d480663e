"""A one-feed project, for tests of arrival and loading."""

from datetime import UTC, datetime, timedelta

from seamline.lake.ledger import read_ledger

DATED = "\"{{day|format:'yyyy-MM-dd'}}.csv\""


def day(number):
    return f"2025-01-{number:02}"


def today(offset=0):
    return str(datetime.now(UTC).date() + timedelta(days=offset))


class FeedProject:
    """The feed `items`, with the columns `id` and `value`, from the folder `drops`."""

    def __init__(self, workspace):
        self.workspace = workspace
        (workspace.root / "drops").mkdir()

    def configure(self, settings, *, columns="", courier="", key="key: [id]"):
        self.workspace.configure(f"""
            name: test
            couriers:
              office: {{url: drops, {courier}}}
            feeds:
              items: {{{settings}, {key}{"," * bool(key)} columns: {{id: string, value: string, {columns}}}}}
        """)

    def drop(self, path, *rows, header="id,value"):
        return self.workspace.write(f"drops/{path}", "".join(f"{line}\n" for line in (header, *rows)))

    def run(self, number, *options, code=0):
        return self.workspace.run(day(number), *options, through="load", code=code)

    @property
    def rows(self):
        return [",".join(value or "" for value in row) for row in self.workspace.rows("items", "id", "value")]

    @property
    def ledger(self):
        return read_ledger(self.workspace.context().lake.table("items"))
