import json
import re

import jsonschema
import pytest
from ruamel.yaml import YAML

from seamline_example import PROJECT_FOLDER

VALID = """
    name: acme
    couriers:
      stores: {url: drops}
    feeds:
      customers:
        courier: stores
        files: customers.csv
        key: [id]
        columns:
          id: string
          email: {type: string, tag: email}
"""


def problems(workspace):
    return re.findall(r"^  (\S+:\d+): (.*)$", workspace.seamline("check", code=2).err, re.MULTILINE)


def test_a_valid_project_passes(workspace):
    workspace.configure(VALID)
    assert "is valid" in workspace.seamline("check").out


def test_every_problem_is_reported_at_once_with_its_line_and_a_suggestion(workspace):
    workspace.configure("""
        name: acme
        timezone: America/NewYork
        couriers:
          stores: {url: drops, wiat: 3h}
        feeds:
          customers:
            courier: store
            files: customers.csv
            load: upsret
            key: [customer_di]
            columns:
              customer_id: strng
              first_name: {type: string, tag: givenname}
        destinations:
          crm: {url: out}
        exports:
          everyone: {table: customer360, destination: crn, path: all.csv}
    """)
    found = [(place, re.search(r"Did you mean `(.*)`\?", message)[1]) for place, message in problems(workspace)]
    assert found == [
        ("seamline.yaml:2", "America/New_York"),
        ("seamline.yaml:4", "wait"),
        ("seamline.yaml:7", "stores"),
        ("seamline.yaml:9", "upsert"),
        ("seamline.yaml:10", "customer_id"),
        ("seamline.yaml:12", "string"),
        ("seamline.yaml:13", "given-name"),
        ("seamline.yaml:17", "crm"),
        ("seamline.yaml:17", "customer_360"),
    ]


def test_a_misspelt_required_key_is_one_problem(workspace):
    workspace.configure(VALID.replace("columns:", "colums:").replace("key: [id]", "load: append"))
    assert problems(workspace) == [
        ("seamline.yaml:9", "feeds.customers.colums: this is not a known key. Did you mean `columns`?")
    ]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("name: acme", "name: my shop", 1, "Dag id"),
        ("name: acme", "name: acme\n    schedule: 2am", 2, "not a cron expression"),
        ("name: acme", "name: acme\n    schedule: 0 2 30 2 *", 2, "not a cron expression"),
        ("name: acme", "name: acme\n    schedule: R 2 * * *", 2, "for set times"),
        ("name: acme", "name: acme\n    retention: 9999999d", 2, "at most 36500d"),
        ("name: acme", "name: acme\n    old_versions: 91d", 2, "at most 90d"),
        ("name: acme", "name: acme\n    lake: ~no-such-user/lake", 2, "nobody's home folder"),
        ("url: drops", r'url: "drops\0ld"', 3, "single quotes"),
        ("name: acme", "name: acme\n    country: UK", 2, "two-letter ISO code"),
        ("name: acme", "name: acme\n    lake: sftp://partner@/lake", 2, "folder or a bucket"),
        ("url: drops", "url: drops, wait: 3", 3, "like 30s, 15m, 3h"),
        ("url: drops", "url: s3://bucket/path", 3, "connection"),
        ("key: [id]", "key: [id]\n        max_bad_rows: 0.5", 9, "like 1%"),
        ("key: [id]", "key: [id]\n        max_bad_rows: 150%", 9, "100%"),
        ("key: [id]", "key: [id, id]", 5, "names a column twice"),
        ("key: [id]", "load: append", 5, "needs a `key`, because it has profile tags"),
        ("key: [id]", "key: [id]\n        delete: {op: D}", 9, "no column named `op`"),
        ("customers.csv", "../customers.csv", 7, "under the courier's `url`"),
        ("customers.csv", '"{{dya}}.csv"', 7, "Did you mean `day`?"),
        ("customers.csv", "\"{{day|format:'yyyy-MM-ddTHH'}}.csv\"", 7, "single quotes"),
        ("customers.csv", "\"{{day|format:'yyyy-mm-dd'}}.csv\"", 7, "`MM`"),
        ("      customers:", "      identities:", 5, "already a table named `identities`"),
        ("id: string", "id: string\n          ID: string", 5, "differ only in case"),
        ("id: string", "id: string\n          _row: string", 11, "Start with a letter"),
    ],
)
def test_a_wrong_value_names_its_line_and_remedy(workspace, old, new, line, words):
    workspace.configure(VALID.replace(old, new))
    [(place, message)] = problems(workspace)
    assert place == f"seamline.yaml:{line}"
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"name: acme\nfeeds:\n  a: 1\n b: 2\n", "seamline.yaml:4"),
        (b"name: acme\nname: other\n", "duplicate key"),
        (b"", "must hold `key: value`"),
        (b"name: caf\xe9\n", "UTF-8"),
    ],
)
def test_a_file_that_is_not_a_project_says_why(workspace, text, words):
    workspace.configure(text)
    assert words in workspace.seamline("check", code=2).err


@pytest.mark.parametrize(
    "setting",
    [
        "engine: {connection: %s}",
        "destinations: {crm: {database: %s}}",
        "destinations: {crm: {url: out, pgp: {connection: %s}}}",
        "couriers: {stores: {url: drops, pgp: {connection: %s}}}",
    ],
)
def test_a_url_in_place_of_a_connections_name_is_refused_and_not_quoted(workspace, setting):
    workspace.configure("name: acme\n" + setting % "'postgresql://ann:hunter2@127.0.0.1/shop'")
    [(_, message)] = problems(workspace)
    assert "the name of an Airflow connection" in message
    assert "hunter2" not in message


def test_an_unquoted_template_asks_for_quotes(workspace):
    workspace.configure(VALID.replace("customers.csv", "{{day}}"))
    assert "quotes" in workspace.seamline("check", code=2).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_project_saved_on_windows_loads(workspace, encoding):
    workspace.configure(VALID.replace("\n", "\r\n").encode(encoding))
    assert "is valid" in workspace.seamline("check").out


def test_a_missing_project_names_the_command_that_makes_one(workspace):
    assert "seamline init" in workspace.seamline("check", code=2).err


def test_the_json_schema_accepts_the_example_and_refuses_a_misspelt_key(workspace):
    schema = json.loads(workspace.seamline("schema").out)
    example = YAML(typ="safe").load(PROJECT_FOLDER / "seamline.yaml")
    jsonschema.validate(example, schema)
    example["feeds"]["orders"]["kye"] = ["order_id"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(example, schema)


@pytest.mark.parametrize(
    ("written", "instead", "message"),
    [
        ("tag: email", "tag: first-name", "email.tag: `first-name` is not a tag. Did you mean `given-name`?"),
        ("tag: email", "tag: last_name", "Did you mean `surname`?"),
        ("tag: email", "tag: DOB", "Did you mean `birthdate`?"),
        ("tag: email", "tag: zip", "Did you mean `postal`?"),
        ("tag: email", "tag: xqz", "attribute, fk-NAME, sk-NAME, bk-NAME. docs/tags.md"),
        ("key: [id]", "key: [id]\n        encoding: cp1252", "It belongs under `read`."),
        ("url: drops", "url: drops, password: hunter2", "holds no secrets"),
        ("{url: drops}", "{url: drops, pgp: [a, b]}", "and not a list"),
        ("customers.csv", "a_{{day|format:'DD.MM.YYYY'}}.csv", "is the day of the year. Write dd"),
        ("customers.csv", "a_{{day|format:'yyyy-mm-dd'}}.csv", "has no month"),
    ],
)
def test_a_first_guess_is_led_to_the_right_word(workspace, written, instead, message):
    workspace.configure(VALID.replace(written, instead))
    ((_, problem),) = problems(workspace)
    assert message in problem
