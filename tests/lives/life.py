"""A project's life, day by day: what is sent and run, what an operator does after a stop, and what must hold."""

import csv
import io
import random
import re
import shlex
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from datetime import date, timedelta

from deltalake import DeltaTable

from seamline_cli.main import main
from tests.lives.model import DELETE, Model
from tests.support.mailing import replayed

PROJECT = """\
name: shop
schedule: 0 2 * * *
retention: 9999d
couriers: {office: {url: drops}}
destinations: {agency: {url: out}}
feeds:
  customers:
    courier: office
    files: "customers_{{day}}.csv"
    key: id
    updated: changed
    delete: {name: DELETE}
    columns: {id: {tag: fk-customer}, name: {tag: full-name}, email: {tag: email}, changed: datetime}
  members:
    courier: office
    files: "members_{{day}}.csv"
    load: truncate
    key: id
    columns: {id: {tag: fk-customer}, tier: string}
  choices:
    courier: office
    files: choices.csv
    key: email
    columns: {email: {tag: email}, stop: {type: boolean, tag: email-opt/is-email-opted-out}, line: string}
exports:
  ads:
    table: loyal
    destination: agency
    path: "{{day}}/ads.csv"
    columns: [email]
    hash: {email: email}
    channel: email
    send: changes
  everyone: {table: reachable, destination: agency, path: everyone.csv, channel: email}
"""
QUERIES = {
    "loyal": "SELECT c.person_id, c.email, m.tier FROM customers c JOIN members m ON m.id = c.id\n"
    "WHERE m.tier <> 'none' AND c.email IS NOT NULL",
    "reachable": "SELECT c.person_id, c.id, c.email FROM customers c WHERE c.email IS NOT NULL",
}
_PEOPLE = 240
_MOST_REMEDIES = 8


class Life:
    def __init__(self, root, seed):
        self.root, self.rng, self.model = root, random.Random(seed), Model()
        self.day, self.log, self.counts = date(2025, 1, 1), [], Counter()
        self.people, self.tiers, self.chose_on, self.last_seen = {}, {}, {}, {}
        self.todays_choices, self.unread_choices = [], []
        self.versions = Counter()
        """How often each day's file of customers has been sent."""
        self.fixes = []
        """What puts each standing mistake right, with the day on which that happens unasked."""
        self.ids, self.read, self.last_read, self.may_swing = {}, [], None, False
        self.write("seamline.yaml", PROJECT)
        for name, query in QUERIES.items():
            self.write(f"sql/segments/{name}.sql", query)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new))

    def seamline(self, *arguments):
        """The command's exit code, and all that it printed."""
        words, output = [str(each) for each in arguments], io.StringIO()
        try:
            with redirect_stdout(output), redirect_stderr(output):
                main(["--project", str(self.root), *words])
        except SystemExit as stop:
            code = stop.code or 0
        self.log += [f"$ seamline {shlex.join(words)}", re.sub(r"(?m)^(wait|parse) .*\n", "", output.getvalue())]
        assert "failed unexpectedly" not in output.getvalue()
        self._read_deliveries()
        return code, output.getvalue()

    def later(self, fix, days=None):
        self.fixes.append((self.day + timedelta(days or self.rng.randint(1, 3)), fix))

    def fix(self, until=date.max):
        due, self.fixes = [each for each in self.fixes if each[0] <= until], [e for e in self.fixes if e[0] > until]
        for _, fix in due:
            fix()

    def send_the_days_files(self):
        rng, known = self.rng, sorted(self.people)
        rows = [self._newcomer() for _ in range(rng.randint(0, 4) if known else _PEOPLE)]
        for key in rng.sample(known, min(len(known), 4)):
            is_leaving = rng.random() < 0.3 and key in self.model.customers()
            rows.append((key, DELETE, "") if is_leaving else (key, *self.people[key]))
            self.tiers[key] = rng.choice(["gold", "silver", "gold", "none"])
        self.send_customers(self.day, rows)
        self.send_members(self.day, dict(self.tiers))
        self.send_choices()

    def _newcomer(self):
        key, rng = str(1000 + len(self.people)), self.rng
        given, surname = ("".join(rng.choice("bdfgklmnprstv") + rng.choice("aeiou") for _ in range(4)) for _ in "ab")
        self.people[key] = f"{given.title()} {surname.title()}", f"{given}.{surname}@gmail.com"
        self.tiers[key] = rng.choice(["gold", "silver", "gold", "none"])
        return key, *self.people[key]

    def send_customers(self, day, rows, changed=None):
        lines = (f"{key},{name},{email},{changed or f'{day} 01:00:00'}\n" for key, name, email in rows)
        self.write(f"drops/customers_{day}.csv", "id,name,email,changed\n" + "".join(lines))
        self.model.customer_files[day] = rows
        self.versions[day] += 1

    def send_members(self, day, tiers):
        self.write(f"drops/members_{day}.csv", "id,tier\n" + "".join(f"{key},{tier}\n" for key, tier in tiers.items()))
        self.model.member_files[day] = tiers

    def send_choices(self):
        """Overwrite the file of opt-outs. Nobody changes their mind within days, so the order is never in doubt."""
        settled = [e for _, e in self.people.values() if (self.day - self.chose_on.get(e, date.min)).days > 12]
        lost, self.todays_choices = self.todays_choices, []
        self.unread_choices += lost
        for email in self.rng.sample(settled, 2):
            self.todays_choices.append((email, email not in self.model.opted_out))
            self.chose_on[email] = self.day
        self._write_choices()

    def _write_choices(self):
        lines = (f"{email},{stop},{self.rng.random()}\n" for email, stop in self.todays_choices)
        self.write("drops/choices.csv", "email,stop,line\n" + "".join(lines))

    def send_lost_choices_again(self):
        self.todays_choices, self.unread_choices = self.unread_choices + self.todays_choices, []
        self._write_choices()

    def run(self):
        """Run the day, and return what it printed if it stopped. If it did not, the promise must hold."""
        code, output = self.seamline("run", "--day", self.day)
        self.counts["stopped" if code else "green"] += 1
        if re.search(r"(?m)^fetch choices: ", output):
            for email, stop in self.todays_choices:
                (self.model.opted_out.add if stop else self.model.opted_out.discard)(email)
            self.todays_choices = []
        if not code:
            self._check_the_promise()
        return output if code else None

    def settle(self, output):
        """Put the mistakes right, and then do what each message says, until the day is green."""
        if self.fixes:
            self.fix()
            output = self.run()
        for _ in range(_MOST_REMEDIES):
            if not output:
                return
            commands = re.findall(r"`seamline ([^`]+)`", re.findall(r"(?m)^error: .*", output)[0])
            assert commands, "the message names no way on"
            self.may_swing |= commands[-1].startswith("accept")
            self.seamline(*shlex.split(commands[-1]))
            if "--skip-missing" in commands[-1]:  # Whoever gives a day up asks the sender for its opt-outs.
                self.send_lost_choices_again()
            output = self.run()
        assert not output, "doing what the messages say leads nowhere"

    def _read_deliveries(self):
        """The agency reads each new delivery of changes once its manifest is there."""
        for manifest in sorted(self.root.glob("out/*/_*.manifest.json")):
            if (text := manifest.read_text()) not in (each for each, _ in self.read):
                copy = self.root / f"read/{len(self.read):04}.csv"
                self.write(copy, manifest.with_name("ads.csv").read_text())
                self.read.append((text, copy))

    def _check_the_promise(self):
        model, held = self.model, replayed(copy for _, copy in self.read)
        assert not self.unread_choices, "opt-outs were overwritten unread, and the run is green"
        wanted = model.audience()
        wrong, lacking = ([row for row in one if row not in other] for one, other in ((held, wanted), (wanted, held)))
        assert not wrong + lacking, f"the agency wrongly holds {wrong[:3]}, and lacks {lacking[:3]}"
        was, self.last_read = self.last_read, len(held)
        assert self.may_swing or not was or 3 * len(held) >= 2 * was, "an audience was wiped unasked"
        self.may_swing = self.counts["real_shrink"] > 2  # By then it is usual.
        everyone = list(csv.DictReader((self.root / "out/everyone.csv").read_text().splitlines()))
        assert {row["id"]: row["email"] for row in everyone} == model.reachable(), "the full export differs"
        assert len({row["person_id"] for row in everyone}) == len(everyone), "two people were made one"
        for key in self.ids.keys() - model.customers().keys():
            if self.chose_on.get(self.people[key][1], date.min) > self.last_seen[key]:
                del self.ids[key]  # Their choice has made a new person, whom the record joins when it comes back.
        self.last_seen |= dict.fromkeys(model.customers(), self.day)
        for row in everyone:
            assert self.ids.setdefault(row["id"], row["person_id"]) == row["person_id"], "an id has changed"
        name = next(each.name for each in self.root.glob("lake/tables/c*") if each.name in ("customers", "clients"))
        table = DeltaTable(self.root / "lake/tables" / name).to_pyarrow_table(engine="datafusion").to_pylist()
        assert {row["id"]: (row["name"], row["email"] or "") for row in table} == model.customers(), "rows are lost"
        has_gap = len(model.customer_files) <= (self.day - min(model.customer_files)).days
        assert not has_gap or "has a gap" in self.seamline("status", "--day", self.day)[1], "a gap is not shown"
