"""A small project for tests of erasure."""

import json
from textwrap import dedent

from tests.support.traces import traces

HEADER = "id,first,last,email,phone,street,zip,no_mail"
ZELDA = "c1,Zelda,Quarrington,zelda.q@mail.example,415-555-0142,7 Juniper Walk,94110,false"
OTTO = "c2,Otto,Brandvold,otto@mail.example,212-555-0177,90 Larch Road,10001,false"
MINA = "c3,Mina,Okonjo,mina@mail.example,312-555-0119,4 Cedar Lane,60601,false"


class Shop:
    """Customers, which are stitched, and their orders, which are not."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.lake = workspace.root / "lake"
        self.configure()

    def configure(self, *, feeds="", rest="", customers="", zip_type="string"):
        self.workspace.configure(
            dedent(f"""
                name: shop
                couriers:
                  office: {{url: drops}}
                feeds:
                  customers:
                    courier: office
                    files: "customers_{{{{day|format:'yyyyMMdd'}}}}.csv"
                    key: [id]
                    required: false
                    max_bad_rows: 100%
                    {customers}
                    columns:
                      id: {{tag: fk-customer}}
                      first: {{tag: given-name}}
                      last: {{tag: surname}}
                      email: {{tag: email}}
                      phone: {{tag: phone}}
                      street: {{tag: address}}
                      zip: {{type: {zip_type}, tag: postal}}
                      no_mail: {{type: boolean, tag: email-opt/is-email-opted-out}}
                  {feeds}
            """)
            + dedent(rest)
        )

    def drop(self, day, *rows, header=HEADER, feed="customers"):
        self.workspace.write(f"drops/{feed}_202501{day:02}.csv", "".join(f"{row}\n" for row in (header, *rows)))

    def run(self, day, *rows, through="refresh", code=0):
        if rows:
            self.drop(day, *rows)
        return self.workspace.run(f"2025-01-{day:02}", through=through, code=code)

    def forget(self, *options, code=0):
        return self.workspace.seamline("forget", *options, "--yes", code=code)

    def rows(self, *columns, table="customers"):
        return self.workspace.rows(table, *columns)

    @property
    def keys(self):
        return [key for (key,) in self.rows("id")]

    @property
    def ids(self):
        return dict(self.rows("record_key", "person_id", table="identities"))

    @property
    def receipts(self):
        return [json.loads(path.read_text()) for path in sorted(self.lake.glob("erasures/receipts/*.json"))]

    def traces(self, *values):
        return traces(self.lake, values)


def feed(name, columns, key="key: [id]"):
    """A further feed for `Shop.configure`."""
    files = f"\"{name}_{{{{day|format:'yyyyMMdd'}}}}.csv\""
    return f"{name}: {{courier: office, files: {files}, required: false, {key}, columns: {{{columns}}}}}"
