"""A drop whose server is down."""

import json
from dataclasses import replace

import pytest

from seamline.config.plan import Step
from seamline.errors import TransientError
from seamline.runner.steps import run_step
from seamline.sources.files.listing import has_arrived
from tests.support.loopback import reserved_port

pytestmark = pytest.mark.server


@pytest.fixture
def configure(workspace, set_connection):
    def write(settings):
        workspace.configure(f"""
            name: acme
            couriers: {{office: {{url: drops}}, partner: {{url: "sftp://down@/in"}}}}
            feeds:
              items: {{courier: office, files: items.csv, key: id, columns: {{id: string}}}}
              extras: {{courier: partner, files: extras.csv, key: id, columns: {{id: string}}, {settings}}}
            destinations: {{crm: {{url: out}}}}
            exports:
              any: {{table: items, destination: crm, path: any.csv}}
              fresh: {{table: items, destination: crm, path: fresh.csv, fresh: extras}}
        """)

    workspace.write("drops/items.csv", "id\n1\n")
    with reserved_port() as port:
        set_connection("down", {"conn_type": "sftp", "host": "127.0.0.1", "port": port, "login": "a", "password": "b"})
        yield write


@pytest.mark.parametrize(("settings", "options"), [("required: false", []), ("required: true", ["--skip-missing"])])
def test_the_day_goes_on_and_holds_only_the_export_that_needs_it(workspace, configure, settings, options):
    configure(settings)
    said = workspace.run("2025-01-01", *options, code=1).err
    assert "nothing was fetched from the courier `partner`" in said
    assert [file.name for file in workspace.root.glob("out/*.csv")] == ["any.csv"]
    feeds = json.loads(workspace.seamline("status", "--json", code=1).out)["feeds"]
    assert [feed["note"] for feed in feeds] == ["loaded", "went on without"]


def test_a_required_one_is_waited_for_and_then_stops_the_day(workspace, configure):
    configure("required: true")
    assert not has_arrived(workspace.context(), "extras", "partner")
    workspace.run("2025-01-01", code=1)
    assert workspace.versions() == {}


def test_an_optional_one_first_has_its_retries_unless_someone_chose_to_go_on(workspace, configure):
    configure("required: false")
    context, fetch = replace(workspace.context(), will_retry=True), Step("fetch", "extras", "partner")
    with pytest.raises(TransientError):
        run_step(context, fetch)
    assert run_step(replace(context, skip_missing=True), fetch).counts["missing"] == 1
