"""`${NAME}` in the project file."""

from datetime import timedelta

import pytest

from tests.support.mailing import ANN, Mailing


@pytest.fixture
def shop(workspace):
    return Mailing(workspace)


def test_the_lake_is_where_the_variable_says(shop, workspace, monkeypatch):
    monkeypatch.setenv("PLACE", str(workspace.root / "staging"))
    shop.configure(more="lake: ${PLACE}/lake")
    shop.night(1, ANN)
    assert (workspace.root / "staging/lake/tables/customers").is_dir()


@pytest.mark.parametrize(("value", "state"), [(None, "not set"), ("", "empty"), (" ", "empty")])
def test_a_variable_without_a_value_is_one_problem_with_its_line(workspace, monkeypatch, value, state):
    if value is not None:
        monkeypatch.setenv("KEPT", value)
    workspace.configure("name: acme\nretention: ${KEPT}\n")
    message = workspace.run(code=2).err
    assert "1 problem" in message
    assert f"seamline.yaml:2: retention: the environment variable KEPT is {state}" in message
    monkeypatch.setenv("KEPT", "30d")
    assert workspace.context().project.retention == timedelta(days=30)


@pytest.mark.parametrize("value", ["[a, b]", "a\nlake: /tmp", "{a: b}", "*a", "${OTHER}", "007", "null", r"\1"])
def test_a_value_is_only_text(workspace, monkeypatch, value):
    monkeypatch.setenv("OWNER", value)
    workspace.configure("name: acme\nowners: ${OWNER}\n")
    assert workspace.context().project.owners == (value,)


def test_numbers_and_booleans_work(shop, workspace, monkeypatch):
    for name, value in {"ROWS": "5", "NO": "false", "YES": "true", "LIKELY": "0.9"}.items():
        monkeypatch.setenv(name, value)
    shop.configure(
        'table: customer_360, header: "${NO}", approval: "${YES}"',
        'stitch: {threshold: "${LIKELY}"}\n            tables: {customers: {checks: {min_rows: "${ROWS}"}}}',
    )
    project = workspace.context().project
    assert (project.exports["mail"].header, project.exports["mail"].approval) == (False, timedelta(hours=12))
    assert (project.stitch.threshold, project.tables["customers"].checks.min_rows) == (0.9, 5)


def test_a_doubled_dollar_is_text_and_a_comment_is_ignored(workspace):
    workspace.configure('name: acme # ${UNSET}\nowners: ["$${UNSET}", $$5, $HOME]\n')
    assert workspace.context().project.owners == ("${UNSET}", "$$5", "$HOME")


@pytest.mark.parametrize("line", ["lake: ${A:-lake}", "lake: ${A", "lake: ${}", 'couriers: {"${A}": {url: a}}'])
def test_other_forms_are_refused(workspace, monkeypatch, line):
    monkeypatch.setenv("A", "a")
    workspace.configure(f"name: acme\n{line}\n")
    message = workspace.seamline("check", code=2).err
    assert "seamline.yaml:2:" in message
    assert "a variable" in message


@pytest.mark.parametrize("key", ["retention", "timezone", "country", "lake", "deadline", "schedule"])
@pytest.mark.parametrize("secret", ["hunter2://x", "pw://"])
def test_a_problem_names_the_variable_and_not_its_value(workspace, monkeypatch, key, secret):
    monkeypatch.setenv("SECRET", secret)
    workspace.configure(f"name: acme\n{key}: ${{SECRET}}\n")
    message = workspace.seamline("check", code=2).err
    assert f"seamline.yaml:2: {key}" in message
    assert secret.partition("/")[0] not in message
