"""`seamline rename`, and the run that stops when the lake depends on something that the project has dropped."""

import re
import shlex
import tarfile
from itertools import count
from pathlib import Path

import pytest

from seamline.errors import TransientError
from seamline.stores.folder import FolderStore
from tests.lake.make_release_lake import drop
from tests.support.feeds import day
from tests.support.mailing import ANN, BOB, CY, Mailing, crowd, follow
from tests.support.shop import OTTO, Shop, feed


@pytest.fixture
def shop(workspace):
    return Mailing(workspace)


def edit(workspace, old, new):
    file = workspace.root / "seamline.yaml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def take(workspace, message, command, *options):
    """Run the one of a message's commands that starts with this word."""
    return workspace.seamline(*shlex.split(re.search(f"`seamline ({command}[^`]*)`", message)[1]), *options)


def query(workspace, sql):
    return sorted(workspace.seamline("sql", sql, "--format", "csv").out.split()[1:])


def ids(workspace):
    return query(workspace, "SELECT record_key, person_id FROM identities")


def paths_with(workspace, name):
    return [path for path in (workspace.root / "lake").rglob(f"*{name}*") if "locks" not in path.parts]


@pytest.mark.parametrize("place", ["folder", "bucket"])
def test_a_feed_goes_on_under_its_new_name(shop, workspace, request, place):
    if place == "bucket":
        shop.configure(more=f"lake: {request.getfixturevalue('s3_url')}")
    shop.night(1, ANN, BOB + "true", CY)
    shop.night(2, "3,Cyrus Fox,cy@work.org,,", BOB)
    before = ids(workspace)
    edit(workspace, " customers:", " clients:")
    shop.drop(3)
    message = shop.run(3, code=2).err
    assert "`seamline rename customers clients`" in message
    take(workspace, message, "rename")
    assert "already been renamed" in workspace.seamline("rename", "customers", "clients").out

    assert "warning" not in shop.run(3).err
    assert (ids(workspace), shop.sent(3)) == (before, [])
    assert shop.recipient == ["ann@lee.org", "cy@work.org"]
    assert set(query(workspace, "SELECT source FROM consent_statements")) == {"clients"}
    trace = workspace.seamline("trace", "clients:3").out
    assert re.search(f"clients +3 +{day(1)} .* superseded", trace)
    assert "mail" in trace
    workspace.seamline("reload", "clients")
    workspace.seamline("undo", f"c_{day(2)}.csv")
    shop.night(4)
    assert shop.recipient == ["ann@lee.org", "cy@fox.org"]
    for command in ("verify", "maintain"):
        workspace.seamline(command)
    assert "holds nothing" in workspace.seamline("prune").out
    assert paths_with(workspace, "customers") == []


def test_a_lake_of_the_first_release_is_renamed(workspace):
    with tarfile.open(Path(__file__).parents[1] / "lake/releases/0.1.0.tar.gz") as archive:
        archive.extractall(workspace.root, filter="data")
    before = ids(workspace)
    edit(workspace, " customers:", " clients:")
    take(workspace, workspace.run("2025-01-04", code=2).err, "rename")
    workspace.seamline("rename", "stores", "shops")
    workspace.seamline("rename", "mail", "letters")
    drop(workspace.root, "customers", "2025-01-04", "C-3,,,,,3,12/31/2024,false,false")  # She was erased.
    workspace.seamline("accept", "shops")
    workspace.run("2025-01-04")
    assert ids(workspace) == before
    (erased,) = (workspace.root / "out/2025-01-04/mail.csv").read_text().split()[1:]
    assert erased.endswith(",,removed")
    workspace.seamline("verify")


def test_an_erased_key_stays_out_of_that_feed_alone(shop, workspace):
    shop.night(1, ANN, BOB)
    workspace.seamline("forget", "--email", "ann@lee.org", "--yes")
    edit(workspace, "id: {tag: fk-customer}", "id: string")  # Now only the record's key can tell.
    workspace.seamline("rename", "customers", "clients")
    workspace.seamline("rename", "clients", "buyers")
    other = '{courier: office, files: "c_{{day}}.csv", key: id, columns: {id: string, name: string}}'
    edit(workspace, "feeds:\n", f"feeds:\n  customers: {other}\n")
    shop.night(2, "1,Zed Ash,zed@ash.org,,")
    assert (workspace.rows("buyers", "id"), workspace.rows("customers", "id")) == ([("2",)], [("1",)])

    (workspace.root / "lake/renames.json").unlink()
    shop.night(3, "1,Zed Ash,zed@ash.org,,")
    assert workspace.rows("buyers", "id") == [("2",)]


def test_an_open_request_is_decided_afterwards(workspace):
    shop = Shop(workspace)
    shop.configure(feeds=feed("guests", "id: string, guest_name: string, email: string"))
    rows = "g1,Ann Lee,home@lee.example", "g2,Tom Lee,home@lee.example"
    shop.drop(1, *rows, feed="guests", header="id,guest_name,email")
    shop.run(1, OTTO)
    shop.forget("--email", "home@lee.example", code=1)
    workspace.seamline("rename", "guests", "visitors")
    (question,) = (each for each in workspace.seamline("decide").out.split("\nQuestion ")[1:] if "Ann Lee" in each)
    workspace.seamline("decide", "--theirs", question[:8], "--not-theirs", "rest", "--yes")
    assert workspace.rows("visitors", "id") == [("g2",)]


def test_gaps_and_holds_are_kept(workspace):
    shop = Mailing(workspace, load="truncate")
    shop.night(1, *crowd(0, 120))
    shop.run(2, code=1)
    shop.night(3, *crowd(0, 70), code=1)
    workspace.seamline("rename", "customers", "clients")
    assert f"`clients` has not loaded {day(2)}" in workspace.seamline("status", "--day", day(3), code=1).out
    (workspace.root / f"drops/c_{day(3)}.csv").unlink()
    workspace.seamline("accept", "clients")
    shop.run(4, "--skip-missing", "--through", "load")
    assert len(workspace.rows("clients")) == 70


def test_a_tie_between_feeds_is_settled_as_before(shop, workspace):
    other = '{courier: office, files: "w.csv", key: id, columns: {id: {tag: fk-customer}, email: {tag: email}}}'
    edit(workspace, "feeds:\n", f"feeds:\n  web: {other}\n")
    workspace.write("drops/w.csv", "id,email\n1,ann@web.org\n")
    shop.night(1, ANN)
    before = workspace.rows("customer_360", "email")
    workspace.seamline("rename", "web", "app")
    shop.night(2)
    assert workspace.rows("customer_360", "email") == before


def test_opt_outs_that_loaded_before_the_rename_still_hold_back_a_resend(shop, workspace):
    shop.configure("table: customer_360, columns: [email]")
    shop.night(1, ANN, BOB)
    shop.drop(2, ANN + "true")
    shop.run(2, "--through", "load")
    workspace.seamline("rename", "customers", "clients")
    assert "through refresh" in workspace.seamline("resend", "mail", "--day", day(2), code=1).err


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_recipient_keeps_the_name_that_it_knows(shop, workspace, by_hand):
    tables = "table: [customers, customer_360], columns: [email], send: changes"
    edit(
        workspace,
        "exports:\n",
        f'exports:\n  all: {{destination: agency, {tables}, channel: none, path: "{{{{day}}}}/{{{{target}}}}.csv"}}\n',
    )
    shop.night(1, ANN, BOB)
    if by_hand:
        edit(workspace, " customers:", " clients:")
        edit(workspace, "[customers,", "[clients,")
    assert "still sends it as `customers`" in workspace.seamline("rename", "customers", "clients").out
    shop.night(2, CY)
    assert (workspace.root / f"out/{day(2)}/customers.csv").read_text().split()[1:] == ["cy@fox.org,added"]


def test_an_export_carries_on(shop, workspace):
    shop.night(1, ANN, BOB)
    edit(workspace, " mail:", " letters:")
    shop.drop(2, ANN + "true")
    message = shop.run(2, code=2).err
    assert "`seamline rename mail letters`" in message
    take(workspace, message, "rename")
    shop.run(2)
    assert shop.sent(2) == ["ann@lee.org,removed"]
    assert re.search(f"letters.*{day(1)} to {day(2)}", workspace.seamline("trace", "--email", "bob@ray.org").out)
    assert paths_with(workspace, "mail") == []


@pytest.mark.parametrize(("old", "new"), [("customers", "clients"), ("mail", "letters")])
def test_it_can_be_interrupted_at_any_write(shop, workspace, monkeypatch, old, new):
    """Each attempt gets a little further than the last."""
    shop.night(1, ANN, BOB + "true")
    shop.drop(2, CY)
    before, left, stops = ids(workspace), [0], 0

    def failing(method):
        def call(*arguments, **options):
            if not (left.append(left.pop() - 1) or left[0]):
                raise TransientError("interrupted")
            return method(*arguments, **options)

        return call

    for allowed in count(1):
        with monkeypatch.context() as patch:
            for name in ("create", "copy", "delete", "delete_folder"):
                patch.setattr(FolderStore, name, failing(getattr(FolderStore, name)))
            left[0] = allowed
            try:
                workspace.seamline("rename", old, new)
                break
            except AssertionError as error:
                if "interrupted" not in str(error):
                    raise
        if f" {new}:" in (workspace.root / "seamline.yaml").read_text() and allowed % 5 == 0:
            stops += 1
            for command in (("run", "--day", day(2)), ("prune", "--yes")):
                assert f"`seamline rename {old} {new}` again" in workspace.seamline(*command, code=2).err
    assert stops
    shop.run(2)
    assert (ids(workspace)[:2], shop.sent(2)) == (before, ["cy@fox.org,added"])
    workspace.seamline("verify")
    assert paths_with(workspace, old) == []


@pytest.mark.parametrize("way", ["put back", "prune"])
def test_a_removed_consent_feed_stops_the_run(shop, workspace, way):
    columns = "{address: {tag: email-opt/is-email-opted-out}}"
    line = f'  unsubs: {{courier: office, files: "u.csv", key: address, columns: {columns}}}\n'
    edit(workspace, "feeds:\n", f"feeds:\n{line}")
    workspace.write("drops/u.csv", "address\nann@lee.org\n")
    shop.night(1, ANN, BOB)
    edit(workspace, line, "")
    message = shop.night(2, CY, code=2).err
    assert "the feed `unsubs` has left the project" in message
    assert len(list((workspace.root / "lake/landed/customers").iterdir())) == 1
    if way == "prune":
        take(workspace, message, "prune", "--yes")
    else:
        edit(workspace, "feeds:\n", f"feeds:\n{line}")
    shop.run(2)
    assert shop.recipient == ["bob@ray.org", "cy@fox.org"]


@pytest.mark.parametrize("way", ["put back", "prune"])
def test_a_removed_export_of_changes_stops_the_run(shop, workspace, way):
    shop.night(1, *crowd(0, 120))
    shop.night(2, *(row + "true" for row in crowd(0, 1)), *crowd(120, 500), code=1)
    assert paths_with(workspace, "holds/export.mail")
    edit(workspace, " mail:", " # mail:")
    message = shop.night(3, code=2).err
    assert "would not be told of opt-outs" in message
    if way == "prune":
        take(workspace, message, "prune", "--yes")
        assert not paths_with(workspace, "holds/export.mail")
    else:
        shop.configure()
        follow(workspace, shop.run(3, code=1).err)
    shop.run(3)


def test_removing_what_nothing_depends_on_stops_nothing(shop, workspace):
    shop.configure("table: customer_360, columns: [email]")
    line = '  copy: {courier: office, files: "c_{{day}}.csv", load: truncate, key: id, columns: {id: string}}\n'
    edit(workspace, "feeds:\n", f"feeds:\n{line}")
    shop.night(1, *crowd(0, 120))
    shop.night(2, ANN, code=1)
    edit(workspace, line, "")
    edit(workspace, " mail:", " # mail:")
    assert paths_with(workspace, "holds/copy.")
    shop.drop(3)
    shop.run(3, "--through", "stitch")
    workspace.seamline("prune", "--yes")
    assert not paths_with(workspace, "holds/copy.")
    shop.run(3)


@pytest.mark.parametrize("table", ["plain", "listed"])
def test_a_feed_that_is_only_queried_or_exported_is_missed(workspace, table):
    def configure(name):
        workspace.configure(f"""
            name: acme
            couriers: {{office: {{url: drops}}}}
            destinations: {{agency: {{url: out}}}}
            feeds:
              {name}: {{courier: office, files: a.csv, key: id, columns: {{id: string}}}}
            exports:
              all: {{table: {name if table == "plain" else table}, destination: agency, path: all.csv}}
        """)
        if table == "listed":
            workspace.write("sql/database/listed.sql", f"SELECT id FROM {name}")

    workspace.write("drops/a.csv", "id\n1\n")
    configure("plain")
    workspace.run(day(1))
    configure("simple")
    take(workspace, workspace.run(day(2), code=2).err, "rename plain simple")
    workspace.write("drops/a.csv", "id\n2\n")
    workspace.run(day(2))
    assert (workspace.root / "out/all.csv").read_text().split() == ["id", "1", "2"]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("custmers", "clients", "Did you mean `customers`?"),
        ("mial", "letters", "Did you mean `mail`?"),
        ("customers", "Identities", "already has a table named `Identities`"),
        ("customers", "customers", "already has a table"),
        ("customers", "chosen", "the lake already has data under the name `chosen`"),
        ("customers", "../x", "not a valid name"),
    ],
)
def test_a_refusal_changes_nothing(shop, workspace, old, new, problem):
    shop.segment("true")
    shop.night(1, ANN)
    (workspace.root / "sql/segments/chosen.sql").unlink()
    before = (workspace.root / "seamline.yaml").read_text(), workspace.versions()
    assert problem in workspace.seamline("rename", old, new, code=2).err
    assert ((workspace.root / "seamline.yaml").read_text(), workspace.versions()) == before
    shop.night(2)
