import shutil

import pytest

from tests.support.feeds import day

PROJECT = """
name: acme
old_versions: 0d
retention: 15000d
couriers: {office: {url: drops}}
feeds:
  customers:
    courier: office
    files: "{{day}}.csv"
    key: id
    columns:
      id: {tag: fk-customer}
      name: {tag: full-name}
      email: {tag: email}
      stop: {type: boolean, tag: email-opt/is-email-opted-out}
destinations: {crm: {url: out}}
exports:
  mail: {table: everyone, destination: crm, path: "mail/{{day}}/mail.csv", columns: [email], channel: email}
"""
NAMES = {"ann": "Ann Lee", "bob": "Bob Ray", "cy": "Cy Fox", "dee": "Dee Marsh", "eli": "Eli Novak", "gus": "Gus Reyes"}


class Acme:
    """A project with a feed, people, consent, a SQL table and an export. Its people go by their first names."""

    def __init__(self, workspace):
        self.workspace, self.seamline = workspace, workspace.seamline
        self.root, self.lake = workspace.root, workspace.root / "lake"
        workspace.configure(PROJECT)
        workspace.write("sql/segments/everyone.sql", "SELECT person_id, email FROM customer_360")

    def night(self, number, *people, stopping=(), code=0):
        rows = [f"{each},{NAMES[each]},{each}@mail.org,{each in stopping}" for each in (*people, *stopping)]
        self.workspace.write(f"drops/{day(number)}.csv", "\n".join(["id,name,email,stop", *rows]))
        return self.workspace.run(day(number), code=code)

    def sent(self, number):
        file = self.root / f"out/mail/{day(number)}/mail.csv"
        return sorted(line.partition("@")[0] for line in file.read_text().split()[1:]) if file.exists() else None

    def forget(self, person, code=0):
        return self.seamline("forget", "--email", f"{person}@mail.org", "--yes", code=code)

    def edit(self, old, new):
        self.workspace.configure((self.root / "seamline.yaml").read_text().replace(old, new))

    def files(self):
        """What the lake holds, apart from locks and the records of runs."""
        files = (each for each in self.lake.rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in files if not {"runs", "locks"} & set(each.parts)}

    def back_up(self, name="backup"):
        return shutil.copytree(self.lake, self.root / name)

    def restore(self, backup):
        shutil.rmtree(self.lake)
        shutil.copytree(backup, self.lake)

    @property
    def ids(self):
        return set(self.workspace.rows("identities", "record_key", "person_id"))


@pytest.fixture
def acme(workspace):
    """Two nights have run. Ann, Bob and Dee are mailed, and Cy has opted out."""
    project = Acme(workspace)
    project.night(1, "ann", "bob", "cy")
    project.night(2, "dee", stopping=["cy"])
    return project
