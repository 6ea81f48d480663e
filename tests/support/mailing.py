"""A project that mails its customers, and a recipient that replays its export of changes."""

import csv
import re
import shlex

from tests.support.feeds import day

HEADER = "id,name,email,phone,unsubscribed"
ANN, BOB, CY = "1,Ann Lee,ann@lee.org,,", "2,Bob Ray,bob@ray.org,,", "3,Cyrus Fox,cy@fox.org,,"
"""Add `true` to one to opt out."""


def crowd(start, stop):
    """Rows of people whose names and emails differ."""
    words = ["".join("bdfgklmnpr"[int(d)] + "aeiou"[n % 5] for d in f"{n * 7919 % 10007:05}") for n in range(stop)]
    return [f"{n + 10},{words[n][:6]} {words[n][4:]},{email(n)},," for n in range(start, stop)]


def email(number):
    return f"reader{number:04}@mail.org"


def follow(workspace, message):
    """Run the last command that a message names."""
    return workspace.seamline(*shlex.split(re.findall(r"`seamline ([^`]+)`", message)[-1]))


def replayed(files, key=None):
    """What a recipient holds after these files of changes: each row's filled cells."""
    held = {}
    for file in files:
        for row in csv.DictReader(file.read_text().splitlines()):
            change = row.pop("change_type")
            cells = {name: value for name, value in row.items() if value}
            held.pop(identity := row[key] if key else frozenset(cells.items()), None)
            if change != "removed":
                held[identity] = cells
    return sorted(held.values(), key=lambda cells: sorted(cells.items()))


class Mailing:
    def __init__(self, workspace, *, files="c_{{day}}.csv", load="upsert"):
        self.workspace, self._files, self._load = workspace, files, load
        (workspace.root / "drops").mkdir()
        self.configure()

    def configure(self, export="table: customer_360, columns: [email], send: changes", more=""):
        self.workspace.configure(f"""
            name: acme
            couriers: {{office: {{url: drops}}}}
            destinations: {{agency: {{url: out}}}}
            feeds:
              customers:
                courier: office
                files: "{self._files}"
                load: {self._load}
                key: id
                delete: {{name: DELETE}}
                columns:
                  id: {{tag: fk-customer}}
                  name: {{tag: full-name}}
                  email: {{tag: email}}
                  phone: {{tag: phone}}
                  unsubscribed: {{type: boolean, tag: email-opt/is-email-opted-out}}
            exports:
              mail: {{destination: agency, path: "{{{{day}}}}/mail.csv", channel: email, {export}}}
            {more}
        """)

    def add_suppression_list(self):
        file, columns = self.workspace.root / "seamline.yaml", "{address: {tag: email-opt/is-email-opted-out}}"
        feed = f"  unsubs: {{courier: office, files: unsubs.csv, key: address, columns: {columns}}}"
        file.write_text(file.read_text().replace("feeds:", f"feeds:\n{feed}"))
        self.suppress("nobody@known.org")

    def suppress(self, address):
        self.workspace.write("drops/unsubs.csv", f"address\n{address}\n")

    def drop(self, number, *rows):
        self.workspace.write(f"drops/{self._files.replace('{{day}}', day(number))}", "\n".join([HEADER, *rows, ""]))

    def run(self, number, *options, code=0):
        return self.workspace.run(day(number), *options, code=code)

    def night(self, number, *rows, code=0):
        self.drop(number, *rows)
        return self.run(number, code=code)

    def segment(self, where):
        self.workspace.write("sql/segments/chosen.sql", f"SELECT person_id, email FROM customers WHERE {where}")

    def sent(self, number):
        return (self.workspace.root / f"out/{day(number)}/mail.csv").read_text().splitlines()[1:]

    @property
    def files(self):
        return sorted(self.workspace.root.glob("out/*/mail.csv"))

    @property
    def recipient(self):
        return [row["email"] for row in replayed(self.files)]
