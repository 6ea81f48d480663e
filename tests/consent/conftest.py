import json

import pytest

OUT = "email-opt/is-email-opted-out"
IN = "email-opt/is-email-opted-in"


class Shop:
    """A project whose feeds take `NAME_DAY.csv`, with one export of emails."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.feeds, self.headers = {}, {}
        self.settings, self.export = "", "table: customer_360, columns: [email], channel: email"

    def feed(self, name, columns, settings="key: id"):
        """`columns` has each column's tags, or its whole settings in braces."""
        declared = ", ".join(
            f"{key}: {tag if tag.startswith('{') else f'{{tag: [{tag}]}}'}" for key, tag in columns.items()
        )
        files = f'courier: drops, files: "{name}_{{{{day}}}}.csv", required: false'
        self.feeds[name] = f"  {name}: {{{files}, columns: {{{declared}}}, {settings}}}"
        self.headers[name] = ",".join(columns)

    def configure(self):
        export = f"exports: {{mail: {{destination: crm, path: mail.csv, fresh: [], {self.export}}}}}"
        head = ["name: acme", "couriers: {drops: {url: drops}}", "destinations: {crm: {url: out}}", "feeds:"]
        self.workspace.configure("\n".join([*head, *self.feeds.values(), export, self.settings]))

    def night(self, day, code=0, through="export", **files):
        """Drop these rows, run the day, and return the export's lines."""
        self.configure()
        for feed, rows in files.items():
            self.workspace.write(f"drops/{feed}_2025-01-{day:02}.csv", "\n".join([self.headers[feed], *rows, ""]))
        self.result = self.workspace.run(f"2025-01-{day:02}", code=code, through=through)
        sent = self.workspace.root / "out/mail.csv"
        return sorted(sent.read_text().splitlines()[1:]) if sent.exists() else None

    @property
    def manifest(self):
        return json.loads((self.workspace.root / "out/_mail.manifest.json").read_text())


@pytest.fixture
def shop(workspace):
    return Shop(workspace)
