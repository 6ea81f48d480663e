"""The package that the docs show, installed for real. Each command is a process, since entry points are read once."""

import json
import re
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

from tests.support.manual import REPOSITORY, examples
from tests.support.recorder import recording

pytestmark = pytest.mark.server

SHOWN = {
    re.findall(r"`([\w/]+\.(?:py|toml|yaml))`", example.lead)[0]: example.text
    for example in examples(pages=[REPOSITORY / "docs/custom-destinations.md"])
}
ANN, BEN, CY, DEE = (
    "a,Ann Whitlock,ann@x.example,",
    "b,Ben Okafor,ben@x.example,",
    "c,Cy Lund,cy@x.example,",
    "d,Dee Roy,dee@x.example,",
)


def hashes(*names):
    return sorted(sha256(f"{name}@x.example".encode()).hexdigest() for name in names)


class Mailer:
    """The docs' project, and a service that keeps the list which it is sent."""

    def __init__(self, workspace, server, package):
        self.workspace, self.server, self.package = workspace, server, package
        self.members, self.failing = {}, set()
        server.answer = self._answer
        workspace.configure(SHOWN["seamline.yaml"].replace("https://api.mailer.example", server.url))

    def _answer(self, posted):
        assert posted.headers["Authorization"] == "Bearer s3cret"
        if len(self.server.posted) in self.failing:
            return 503, {}, b""
        for row in posted.json():
            if posted.path == "/lists/weekly/remove":
                self.members.pop(row["person_id"], None)
            else:
                self.members[row["person_id"]] = row["email"]
        return 200, {}, b""

    @property
    def emails(self):
        return sorted(self.members.values())

    def edit(self, file, old, new):
        path = self.workspace.root / file if file == "seamline.yaml" else self.package / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def seamline(self, *arguments, code=0):
        done = subprocess.run([sys.executable, "-Pm", "seamline_cli", *arguments], capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def night(self, day, *rows, code=0):
        self.workspace.write(f"drops/customers_2025-01-0{day}.csv", "\n".join(["id,name,email,unsubscribed", *rows]))
        return self.seamline("run", "--day", f"2025-01-0{day}", code=code)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    package, target = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("installed")
    for path, text in SHOWN.items():
        (package / path).parent.mkdir(exist_ok=True)
        (package / path).write_text(text)
    options = ["--quiet", "--offline", "--no-cache", "--no-deps", "--no-build-isolation", "--python", sys.executable]
    subprocess.run([REPOSITORY / ".tools/bin/uv", "pip", "install", *options, "--target", target, package], check=True)
    return target


@pytest.fixture
def mailer(workspace, installed, tmp_path_factory, monkeypatch, set_connection):
    site = shutil.copytree(installed, tmp_path_factory.mktemp("path") / "site")
    monkeypatch.setenv("PYTHONPATH", str(site))
    set_connection("mailer_token", {"conn_type": "http", "password": "s3cret"})
    with recording() as server:
        yield Mailer(workspace, server, site / "seamline_mailer")


def test_the_list_follows_an_opt_out_and_an_erasure(mailer):
    assert "is valid" in mailer.seamline("check")
    mailer.night(1, ANN, BEN, CY)
    assert mailer.emails == hashes("ann", "ben", "cy")

    receipt = mailer.seamline("forget", "--email", "cy@x.example", "--yes")
    assert f"lists ({mailer.server.url}) by `newsletter` on 2025-01-01; its next delivery removes them" in receipt
    mailer.night(2, f"{BEN}true", DEE)
    assert mailer.emails == hashes("ann", "dee")
    requests = [(posted.path.rpartition("/")[2], len(posted.json())) for posted in mailer.server.posted]
    assert requests == [("upsert", 3), ("remove", 2), ("upsert", 1)]


def test_a_failed_delivery_resumes_at_the_batch_that_failed(mailer):
    mailer.edit("__init__.py", "batch_rows=100", "batch_rows=1")
    mailer.failing = {2}
    assert "Mailer answered 503" in mailer.night(1, ANN, BEN, CY, code=1)
    assert len(mailer.emails) == 1
    mailer.night(1, ANN, BEN, CY)
    assert mailer.emails == hashes("ann", "ben", "cy")
    keys = [posted.headers["Idempotency-Key"] for posted in mailer.server.posted]
    assert [keys.index(key) for key in keys] == [0, 1, 1, 3]


def test_nothing_is_sent_until_it_is_approved(mailer):
    mailer.edit("seamline.yaml", "channel: email", "approval: true")
    assert "needs approval" in mailer.night(1, ANN, code=1)
    assert mailer.server.posted == []


@pytest.mark.parametrize(
    ("code", "says"),
    [("raise KeyError(batch.rows)", "KeyError at"), ("raise ConnectionError(batch.rows)", "Run again")],
)
def test_a_failure_of_its_code_quotes_no_row(mailer, code, says):
    mailer.edit("lists.py", "_, token =", f"{code}\n    _, token =")
    said = mailer.night(1, ANN, code=1)
    assert says in said
    assert "seamline_mailer/lists.py:8" in said
    assert hashes("ann")[0] not in said


@pytest.mark.parametrize(("old", "new"), [("def send", "async def send"), ("_, token =", "yield\n    _, token =")])
def test_a_function_that_would_not_run_is_no_delivery(mailer, old, new):
    mailer.edit("lists.py", old, new)
    assert "calling it would send nothing" in mailer.night(1, ANN, code=2)


def test_settings_without_an_address_are_named(mailer):
    mailer.edit("__init__.py", "def address", "def adress")
    assert "`MailerSettings` lacks `address`" in mailer.seamline("check", code=2)


def test_one_that_takes_no_removals_is_sent_none(mailer):
    mailer.edit("__init__.py", "keyed=True", "keyed=True, takes_removals=False")
    assert "cannot be told to drop people who opt out" in mailer.seamline("check", code=2)
    mailer.edit("seamline.yaml", "channel: email", "channel: none")
    mailer.night(1, ANN, BEN)
    assert "ask the recipient to erase them" in mailer.seamline("forget", "--email", "ann@x.example", "--yes")
    assert f"1 row left the export, and {mailer.server.url} takes no removals" in mailer.night(2, DEE)
    assert mailer.emails == hashes("ann", "ben", "dee")


def test_one_that_cannot_be_resent_gets_a_correction_the_next_day(mailer):
    mailer.edit("__init__.py", "keyed=True", "keyed=True, can_resend=False")
    mailer.night(1, ANN)
    assert "must not be sent a day twice" in mailer.seamline("resend", "newsletter", "--day", "2025-01-01", code=2)
    assert "must not be sent a day twice" in mailer.night(1, ANN, BEN)
    assert mailer.emails == hashes("ann")
    mailer.night(2, DEE)
    assert [len(posted.json()) for posted in mailer.server.posted] == [1, 2]


def test_its_settings_are_checked_and_described_without_importing_its_function(mailer):
    mailer.edit("lists.py", "import requests", "import absent")
    assert "is valid" in mailer.seamline("check")
    assert "mailer" in json.loads(mailer.seamline("schema"))["$defs"]["MailerSettings"]["properties"]
    assert "No module named 'absent'" in mailer.night(1, ANN, code=2)
    mailer.edit("seamline.yaml", 'url: "', 'ulr: "')
    assert ":15: destinations.lists.ulr: this is not a known key. Did you mean `url`?" in mailer.seamline(
        "check", code=2
    )


def test_one_that_is_keyed_needs_a_key(mailer):
    mailer.edit("seamline.yaml", "[person_id, email]", "email")
    assert "Mailer keeps rows by key, and `customer_360` sends none" in mailer.seamline("check", code=2)


def test_without_the_package_check_says_to_install_it(workspace):
    workspace.configure(SHOWN["seamline.yaml"])
    assert "install the package that provides that destination" in workspace.seamline("check", code=2).err
