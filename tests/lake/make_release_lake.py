"""Writes releases/VERSION.tar.gz: a shop's project in the middle of its life, as a release left it.

python -m tests.lake.make_release_lake VERSION PATH/TO/THAT/RELEASE/bin/seamline

It has erasures by email and by phone, a rejected opt-out, a hold and two exports of changes. An archive is never
written again.
"""

import subprocess
import sys

from tests.lake.make_fixture import archiving, write_expected

PROJECT = """\
name: shop
retention: 15000d
couriers:
  office: {url: drops}
feeds:
  customers:
    courier: office
    files: "customers_{{day}}.csv"
    required: false
    key: id
    updated: changed
    max_bad_rows: 100%
    columns:
      id: {tag: fk-customer}
      name: {tag: full-name}
      email: {tag: email}
      phone: {tag: phone}
      country: {tag: country}
      points: integer
      changed: {type: date, format: MM/dd/yyyy}
      unsub: {type: boolean, tag: email-opt/is-email-opted-out}
      no_sms: {type: boolean, tag: sms-opt/is-sms-opted-out}
  app:
    courier: office
    files: "app_{{day}}.csv"
    required: false
    key: login
    columns:
      login: string
      customer: {tag: fk-customer}
      first: {tag: given-name}
      last: {tag: surname}
      email: {tag: email}
      phone: {tag: phone}
  orders:
    courier: office
    files: "orders_{{day}}.csv"
    required: false
    key: id
    columns:
      id: {tag: txn-item/order-id}
      customer: {tag: fk-customer}
      total: {type: "decimal(8,2)", tag: txn-item/item-revenue}
      note: string
  stores:
    courier: office
    files: "stores_{{day}}.csv"
    required: false
    load: truncate
    key: id
    columns: {id: string}
destinations:
  out: {url: out}
exports:
  mail:
    table: customer_360
    destination: out
    path: "{{day}}/mail.csv"
    columns: [person_id, email]
    channel: email
    send: changes
  ads:
    table: customer_360
    destination: out
    path: "{{day}}/ads.csv"
    columns: [person_id, phone]
    hash: {phone: phone}
    channel: sms
    send: changes
"""
HEADERS = {
    "customers": "id,name,email,phone,country,points,changed,unsub,no_sms",
    "app": "login,customer,first,last,email,phone",
    "orders": "id,customer,total,note",
    "stores": "id",
}
DROPS = {
    ("customers", "2025-01-01"): [
        "C-1,Ann Whitlock,Ann.Whitlock@gmail.com,(206) 555-7101,US,1,06/15/2024,false,false",
        "C-2,Ben Okafor,ben@mail.example,312-555-7102,US,2,06/15/2024,false,false",
        "C-3,Frau Zoë Keller,zoe@mail.example,415-555-7142,US,3,06/15/2024,false,false",
        "C-4,Dee Marsh,dee@mail.example,+44 20 7946 0958,GB,4,06/15/2024,false,false",
        "C-5,Eli Novak,eli@mail.example,212-555-7177,US,5,06/15/2024,false,false",
        "C-6,Fay Lund,fay@mail.example,06 19 63 11 50,FR,6,06/15/2024,false,false",
        "C-7,Gus Reyes,gus@mail.example,617-555-7155,US,7,06/15/2024,false,false",
        "C-8,Hal Brandt,hal@mail.example,0171 2345678,DE,8,06/15/2024,false,false",
        "C-9,Ida Sorel,ida@mail.example,503-555-7166,US,9,06/15/2024,false,true",
        "C-10,Otto Sorel,otto@mail.example,503-555-7166,US,9,06/15/2024,false,false",
    ],
    ("app", "2025-01-01"): [
        "ann,c-1,Ann,Whitlock,annwhitlock@gmail.com,+12065557101",
        "ben,,Benjamin,Okafor,ben@mail.example,",
        "eli,c-5,Eli,Novak,,2125557177",
    ],
    ("orders", "2025-01-01"): ["a,C-1,10.50,", "b,c-2,3,", "c,C-3,4,", "d,C-5,5,"],
    ("stores", "2025-01-01"): ["north", "south"],
    ("customers", "2025-01-02"): ["C-7,Gus Reyes,gus@mail.example,617-555-7155,US,many,12/30/2024,true,false"],
    ("customers", "2025-01-03"): [],
    ("stores", "2025-01-04"): [],
}
ERASURES = [
    ("--email", "zoe@mail.example"),
    ("--phone", "+44 20 7946 0958"),
    ("--phone", "(212) 555-7177"),
    ("--email", "hal@mail.example"),
    ("--email", "ida@mail.example"),
    ("--phone", "646-555-7188"),  # Nobody's yet.
]


def drop(project, feed, day, *lines):
    (project / "drops").mkdir(exist_ok=True)
    (project / f"drops/{feed}_{day}.csv").write_text("\n".join([HEADERS[feed], *lines, ""]))


def fill(project, command):
    def seamline(*arguments, code=0):
        assert subprocess.run([command, *arguments], cwd=project).returncode == code

    (project / "seamline.yaml").write_text(PROJECT)
    for (feed, day), lines in DROPS.items():
        drop(project, feed, day, *lines)
    for day in ("2025-01-01", "2025-01-02"):
        seamline("run", "--day", day)
    for request in ERASURES[:-2]:
        seamline("forget", *request, "--yes")
    seamline("run", "--day", "2025-01-03")
    # The recipients have yet to be told of these.
    for request in ERASURES[-2:]:
        seamline("forget", *request, "--yes")
    seamline("run", "--day", "2025-01-04", "--through", "load", code=1)  # Its empty snapshot is held.
    write_expected(project)


if __name__ == "__main__":
    with archiving(f"releases/{sys.argv[1]}.tar.gz") as folder:
        fill(folder, sys.argv[2])
