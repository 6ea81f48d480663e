import json

import pytest

from seamline.runner.retention import fold_history
from tests.support.traces import traces

PROJECT = """
name: acme
retention: 7d
couriers: {drops: {url: drops}}
feeds:
  customers:
    courier: drops
    files: customers.csv
    key: id
    columns: {id: {type: integer, tag: fk-customer}, name: {tag: full-name}, email: {tag: email}, phone: {tag: phone}}
  choices:
    courier: drops
    files: "choices_{{day}}.csv"
    required: false
    max_bad_rows: 60%
    FEED
destinations: {crm: {url: out}}
exports:
  people: {table: customer_360, destination: crm, path: people.csv, columns: [email], channel: email, fresh: []}
"""
STOP = "stop: {type: boolean, tag: email-opt/is-email-opted-out}"
BY_KEY = f"key: id\n    columns: {{id: string, who: {{type: integer, tag: fk-customer}}, born: date, {STOP}}}"
EVERYONE = ["an", "bo", "cy"]
WITHOUT_BO = ["an", "cy"]


class Shop:
    def __init__(self, workspace, feed=BY_KEY, header="id,who,born,stop", filler="z,13,,false", more=""):
        self.workspace, self.header, self.filler = workspace, header, filler
        workspace.configure(PROJECT.replace("FEED", feed) + more)
        people = ["11,Ann Lee,an@mail.org,", "12,Bo Diaz,bo@mail.org,206-555-0142", "13,Cy Okafor,cy@mail.org,"]
        workspace.write("drops/customers.csv", "\n".join(["id,name,email,phone", *people, ""]))

    def audience(self, day, *rows):
        if rows:
            lines = [self.header, self.filler, *rows, ""]
            self.workspace.write(f"drops/choices_2025-01-{day:02}.csv", "\n".join(lines))
        result = self.workspace.run(f"2025-01-{day:02}")
        self.said = result.out + result.err
        return sorted(
            line[:2] for line in (self.workspace.root / "out/people.csv").read_text().splitlines()[1:] if "@" in line
        )


@pytest.mark.parametrize("row", ["a,012,never,true", "a,12,,perhaps", "a,12,,true,extra", "a,12", ",12,,true"])
def test_a_rejected_row_that_may_opt_out_does(workspace, row):
    shop = Shop(workspace)
    assert shop.audience(1, row) == WITHOUT_BO
    assert "`choices`: 1 rejected row may opt out of email, and counted as doing so" in shop.said


def test_a_rejected_row_that_plainly_does_not_opt_out_changes_nothing(workspace):
    shop = Shop(workspace)
    assert shop.audience(1, "a,12,never,No", "b,11,never,", "c,11,,false") == EVERYONE
    assert "may opt out" not in shop.said


@pytest.mark.parametrize("row", ["a,BO+x@mail.org,,never,no", "a,,(206) 555 0142,never,no", 'a,"bo@mail.org,,,no'])
def test_an_address_alone_tells_whose_it_is(workspace, row):
    columns = "id: string, email: {tag: email}, phone: {tag: phone}, born: date"
    feed = f"key: id\n    columns: {{{columns}, ok: {{type: boolean, tag: email-opt/is-email-opted-in}}}}"
    shop = Shop(
        workspace, feed, "id,email,phone,born,ok", "y,an@mail.org,,,yes\nx,bo@mail.org,,,yes\nz,cy@mail.org,,,yes"
    )
    assert shop.audience(1, row) == WITHOUT_BO
    assert "bo@" not in shop.said.lower()


@pytest.mark.parametrize("row", ["a,,never,true", "a,,,true,extra"])
def test_a_key_alone_tells_until_a_later_row_has_it(workspace, row):
    shop = Shop(workspace)
    assert shop.audience(1, "a,12,,false") == EVERYONE
    assert shop.audience(2, "a,12,,false", row) == WITHOUT_BO
    assert shop.audience(3, "b,12,,false") == WITHOUT_BO
    assert shop.audience(4, "a,12,,false") == EVERYONE


def test_a_correction_supersedes_it(workspace):
    shop = Shop(workspace)
    assert shop.audience(1, "a,12,never,true") == WITHOUT_BO
    assert shop.audience(1, "b,11,,false") == EVERYONE


def test_a_later_delete_marker_does_not_supersede_it(workspace):
    shop = Shop(workspace, BY_KEY + "\n    delete: {who: 0}")
    assert shop.audience(1, "a,12,never,true") == WITHOUT_BO
    assert shop.audience(2, "a,0,,") == WITHOUT_BO


def test_a_row_that_arrives_later_but_is_older_does_not_supersede_it(workspace):
    shop = Shop(workspace, BY_KEY + "\n    updated: born")
    assert shop.audience(1, "a,12,2024-06-01,perhaps") == WITHOUT_BO
    assert shop.audience(2, "a,12,2024-05-01,false") == WITHOUT_BO
    assert shop.audience(3, "a,12,2024-07-01,false") == EVERYONE


@pytest.mark.parametrize("rejected", ["a,12,12/30/2024,perhaps", "a,12,12/30/2024,true,extra"])
def test_its_time_is_read_in_the_columns_format(workspace, rejected):
    shop = Shop(
        workspace, BY_KEY.replace("born: date", "born: {type: date, format: MM/dd/yyyy}") + "\n    updated: born"
    )
    assert shop.audience(1, rejected) == WITHOUT_BO
    assert shop.audience(2, "a,12,06/15/2024,false") == WITHOUT_BO
    assert shop.audience(3, "a,12,12/31/2024,false") == EVERYONE


def test_with_no_readable_time_it_stands_until_a_change_made_after_it_came(workspace):
    shop = Shop(workspace, BY_KEY + "\n    updated: born")
    assert shop.audience(1, "a,12,never,true") == WITHOUT_BO
    assert shop.audience(2, "a,12,2024-06-15,false") == WITHOUT_BO
    assert shop.audience(3, "a,12,2025-01-02,false") == EVERYONE


def test_its_key_is_read_as_the_table_holds_it(workspace):
    shop = Shop(workspace, BY_KEY.replace("key: id", "key: [id, born]"), filler="z,13,2000-01-01,false")
    assert shop.audience(1, "a,12,1980-03-25,false") == EVERYONE
    assert shop.audience(2, "a,,25 March 1980,perhaps") == WITHOUT_BO


BY_EMAIL = f"key: id\n    columns: {{id: string, email: {{tag: email}}, referrer: string, {STOP}}}"


@pytest.mark.parametrize("day", [1, 2])
def test_erasing_someone_whom_it_mentions_does_not_lift_it(workspace, day):
    shop = Shop(workspace, BY_EMAIL, "id,email,referrer,stop", "z,,,false")
    row = "a,bo@mail.org,an@mail.org,true,Ann sent me"
    shop.audience(1, row if day == 1 else "y,,,false")
    workspace.seamline("forget", "--email", "an@mail.org", "--yes")
    assert shop.audience(2, row if day == 2 else "y,,,false") == ["cy"]
    assert traces(workspace.root / "lake", ["an@mail.org", "Ann sent"]) == {}


def test_an_erased_persons_own_line_goes_whole_unless_it_has_run_into_anothers(workspace):
    shop = Shop(workspace, BY_EMAIL, "id,email,referrer,stop", "z,,,false\ny,,,false")
    shop.audience(1, "a,an@mail.org,ann@work.org,true,extra", "b,an@mail.org,,falsec,bo@mail.org,,true")
    workspace.seamline("forget", "--email", "an@mail.org", "--yes")
    assert shop.audience(2, "y,,,false") == ["cy"]
    assert traces(workspace.root / "lake", ["an@mail.org", "ann@work.org"]) == {}


def test_an_escaped_address_in_broken_json_is_read(workspace):
    shop = Shop(
        workspace,
        BY_EMAIL + "\n    read: {format: json}",
        '{"id": "y", "email": null, "referrer": null, "stop": false}',
        '{"id": "z"}',
    )
    assert shop.audience(1, r'{"id": "a", "email": "bo\u002Bshop@mail.org", "stop": tr') == WITHOUT_BO
    workspace.seamline("forget", "--email", "bo@mail.org", "--yes")
    assert traces(workspace.root / "lake", ["shop@mail.org"]) == {}


def test_it_outlasts_folding_and_a_newer_snapshot_that_lacks_its_key(workspace):
    shop = Shop(workspace, BY_KEY + "\n    load: truncate")
    assert shop.audience(1, "a,12,never,true", "b,11,never,false", "c,11,,false") == WITHOUT_BO
    assert fold_history(workspace.context("2025-01-20"), "choices") == 1
    assert shop.audience(20) == WITHOUT_BO
    assert "1 rejected row may opt out" in shop.said
    assert shop.audience(21, "c,11,,false") == WITHOUT_BO
    assert shop.audience(22, "a,12,,false") == EVERYONE
    assert shop.audience(23, "c,11,,false") == EVERYONE


def test_a_feed_that_is_tagged_only_in_sql_is_covered(workspace):
    tags = "{customer: fk-customer, stop: email-opt/is-email-opted-out}"
    feed = "key: id\n    columns: {id: string, who: integer, born: date, stop: string}"
    shop = Shop(workspace, feed, more=f"tables: {{stops: {{key: id, tags: {tags}}}}}\n")
    workspace.write("sql/domain/stops.sql", "SELECT id, who AS customer, stop = 'U' AS stop FROM choices")
    assert shop.audience(1, "b,11,,S") == EVERYONE
    assert shop.audience(2, "a,12,never,U") == WITHOUT_BO
    workspace.seamline("maintain")
    assert shop.audience(20) == WITHOUT_BO
    assert shop.audience(21, "a,12,,S") == EVERYONE


def test_a_rejected_event_that_names_the_trait_opts_out(workspace):
    events = "inputs: [{courier: drops, files: events.ndjson}], traits: {no_mail: email-opt/is-email-opted-out}"
    shop = Shop(workspace, more=f"events: {{{events}, max_bad_rows: 70%}}\n")
    calls = [
        ("2025-01-01T00:00:00Z", {"email": "cy@mail.org"}),
        ("never", {"email": "an@mail.org"}),
        ("never", {"email": "bo@mail.org", "noMail": True}),
    ]
    lines = (
        json.dumps({"messageId": f"m{n}", "type": "identify", "userId": f"u{n}", "timestamp": time, "traits": traits})
        for n, (time, traits) in enumerate(calls)
    )
    workspace.write("drops/events.ndjson", "\n".join(lines))
    assert set(shop.audience(1, "b,11,,false")) == set(WITHOUT_BO)


def test_a_customer_whose_own_update_is_rejected_is_left_out(workspace):
    feed = f"key: id\n    columns: {{id: string, mail: {{tag: email}}, born: {{type: date, tag: birthdate}}, {STOP}}}"
    shop = Shop(workspace, feed, "id,mail,born,stop", "z,,,false")
    assert "di" in shop.audience(1, "a,di@mail.org,,false")
    assert "di" not in shop.audience(2, "a,,never,true")
    workspace.seamline("maintain")
    assert "di" not in shop.audience(3)
