"""An alert, through Airflow's notifiers, to real mail and HTTP servers."""

import json
import logging
import os
from dataclasses import replace
from datetime import date
from threading import Event

import pytest

from seamline.config.sections import Alerts
from seamline_airflow.alerts import channels
from seamline_airflow.alerts.channels import Alert
from tests.support.loopback import PATIENCE, wait_for
from tests.support.mail import mailbox
from tests.support.recorder import recording

pytestmark = pytest.mark.server

ODD_NAME = "<!channel> {{ 7 * 7 }} <b>R&D</b> *Zoë*.csv"
ALERT = Alert(
    "failure",
    "acme",
    date(2025, 3, 3),
    "parse failed",
    f"{ODD_NAME}: cut short",
    "The table `orders`.",
    "Ask for it again.",
    {"Task": "https://airflow.example/task?a=1&b=2"},
)
EVERYONE = Alerts(to=[{"webhook": "pager"}, {"slack": "chat"}, {"email": ["a@example.com", "b@example.com"]}])


@pytest.fixture
def servers(set_connection, monkeypatch):
    monkeypatch.setattr(channels, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(channels, "_ANSWER_SECONDS", PATIENCE)
    with recording() as pager, recording() as slack, mailbox() as mail:
        extra = {"Authorization": "Bearer hush"}
        set_connection("pager", {"conn_type": "http", "host": f"{pager.url}/hooks/hush", "extra": extra})
        set_connection("chat", {"conn_type": "slackwebhook", "password": f"{slack.url}/T0/B0/hush"})
        set_connection("smtp_default", mail.connection)
        yield pager, slack, mail


@pytest.fixture
def logged(monkeypatch):
    lines = []
    logger = logging.Logger("alerts")
    logger.handle = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(channels, "log", logger)
    return lines


def test_each_channel_is_told_all_and_a_files_name_stays_text(servers):
    pager, slack, mail = servers
    assert channels.send(EVERYONE, ALERT)

    [posted] = pager.posted
    assert (posted.path, posted.headers["Authorization"]) == ("/hooks/hush", "Bearer hush")
    assert posted.json() == {
        "kind": "failure",
        "project": "acme",
        "day": "2025-03-03",
        "title": "[acme] 2025-03-03: parse failed",
        "what_happened": f"{ODD_NAME}: cut short",
        "held_up": "The table `orders`.",
        "what_to_do": "Ask for it again.",
        "links": ALERT.links,
        "runbook": "docs/runbook.md#failure",
    }

    [posted] = slack.posted
    *said, links = (block["text"] for block in posted.json()["blocks"])
    assert {text["type"] for text in said} == {"plain_text"}
    assert said[1]["text"] == f"What happened: {ODD_NAME}: cut short"
    assert links["text"] == "<https://airflow.example/task?a=1&amp;b=2|Task>"

    [message] = mail.mails
    assert (message["To"], message["Subject"]) == ("a@example.com, b@example.com", "[acme] 2025-03-03: parse failed")
    body = message.get_body().get_content()
    assert "&lt;!channel&gt; {{ 7 * 7 }} &lt;b&gt;R&amp;D&lt;/b&gt; *Zoë*.csv" in body
    assert '<a href="https://airflow.example/task?a=1&amp;b=2">Task</a>' in body


def test_long_and_unprintable_text_still_gets_through(servers):
    _, slack, mail = servers
    odd = replace(ALERT, headline="one\r\nBcc: two " + "x" * 200, broke="caf\udce9\x1b.csv " + "y" * 5000)
    channels.send(EVERYONE, odd)
    header, happened, *_ = (block["text"]["text"] for block in slack.posted[0].json()["blocks"])
    assert (len(header), len(happened)) == (150, 3000)
    assert mail.mails[0]["Bcc"] is None
    assert "caf  .csv" in mail.mails[0].get_body().get_content()


def test_a_channel_gets_only_its_kinds(servers):
    pager, slack, _ = servers
    channels.send(Alerts(to=[{"webhook": "pager", "only": "deadline"}, {"slack": "chat"}]), ALERT)
    assert (len(pager.posted), len(slack.posted)) == (0, 1)


def test_a_channel_that_hangs_fails_or_is_missing_silences_no_other_and_logs_no_secret(servers, logged):
    pager, slack, mail = servers
    others_were_told = Event()

    def hang_then_fail(_):
        wait_for(lambda: mail.mails and len(slack.posted) == 2)
        others_were_told.set()
        return 500, {}, b""

    pager.answer = hang_then_fail
    slack.answer = lambda _: (503 if len(slack.posted) == 1 else 200, {}, b"")
    assert channels.send(Alerts(to=[{"webhook": "mistyped"}, *EVERYONE.to]), ALERT)
    assert others_were_told.is_set()
    assert (len(pager.posted), len(slack.posted), len(mail.mails)) == (3, 2, 1)
    assert "there is no Airflow connection named `mistyped`" in logged[1]
    assert "not sent through `pager` (try 3 of 3): HttpErrorException 500" in logged[-1]
    assert "hush" not in json.dumps(logged)


def test_each_channel_hears_of_an_occasion_once_until_maintenance_forgets_it(servers, workspace):
    pager, slack, _ = servers
    workspace.configure("name: acme\nalerts: {to: [{webhook: pager}, {slack: chat}]}")
    context = workspace.context()
    for status in (500, 200, 200):
        pager.answer = lambda _, status=status: (status, {}, b"")
        channels.send_once(context.project.alerts, ALERT, context.lake.store, "today")
    assert (len(pager.posted), len(slack.posted)) == (3 + 1, 1)

    old, recent = workspace.root.glob("lake/alerts/*")
    os.utime(old, (0, 0))
    workspace.seamline("maintain")
    assert list(workspace.root.glob("lake/alerts/*")) == [recent]


@pytest.mark.parametrize(
    ("channel", "complaint"),
    [
        ("{slack: 'https://hooks.slack.example/hush'}", "the name of an Airflow connection"),
        ("{email: 'a@example.com, b@example.com'}", "Write several as a list"),
        ("{email: a@example.com, slack: chat}", "its own entry"),
        ("{webhook: pager, only: failures}", "failure"),
    ],
)
def test_check_refuses_a_faulty_channel(workspace, channel, complaint):
    workspace.configure(f"name: acme\nalerts: {{to: [{channel}]}}")
    told = workspace.seamline("check", code=2).err
    assert complaint in told
    assert "hush" not in told
