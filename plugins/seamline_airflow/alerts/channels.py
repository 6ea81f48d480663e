"""An alert, and sending it through Airflow's notifiers. A channel that fails or hangs holds up no other."""

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from html import escape
from itertools import compress
from typing import Any
from zlib import crc32

from seamline.config.plan import Kind, Step
from seamline.config.sections import AlertKind, Alerts, Channel
from seamline.errors import SeamlineError
from seamline.lake.runs import claim_alert, release_alerts
from seamline.stores import Store
from seamline_airflow.connections.lookup import find_connection

# Slack refuses a whole message for one block over its limits.
_SLACK_HEADER, _SLACK_TEXT = 150, 3000
_RESULTS: dict[Kind, str] = {
    "land": "the raw landing",
    "users": "the users of events",
    "domain": "the domain SQL tables",
    "stitch": "Stitch",
    "forget": "requests to be erased",
    "attribution": "attribution",
    "refresh": "the customer 360 and segments",
}
log = logging.getLogger("airflow.task.seamline.alerts")
_ANSWER_SECONDS = 15
_PAUSES = (0, 1, 3)


@dataclass(frozen=True)
class Alert:
    kind: AlertKind
    project: str
    day: date
    headline: str
    broke: str
    held_up: str
    remedy: str
    links: dict[str, str]
    """URLs, by label."""

    @property
    def title(self) -> str:
        return " ".join(f"[{self.project}] {self.day}: {self.headline}".split())

    @property
    def runbook(self) -> str:
        return f"docs/runbook.md#{self.kind}"

    @property
    def _paragraphs(self) -> dict[str, str]:
        said = {"What happened": self.broke, "Held up": self.held_up, "What to do": self.remedy}
        return {label: _printable(text) for label, text in said.items()} | {"Runbook": self.runbook}

    def as_text(self) -> str:
        return "\n".join([self.title, *(f"{label}: {text}" for label, text in (self._paragraphs | self.links).items())])

    def as_html(self) -> str:
        paragraphs = (f"<p><b>{label}</b><br>{escape(text)}</p>" for label, text in self._paragraphs.items())
        links = " | ".join(f'<a href="{escape(url)}">{escape(label)}</a>' for label, url in self.links.items())
        return "\n".join([f"<h3>{escape(self.title)}</h3>", *paragraphs, f"<p>{links}</p>"])

    def as_slack(self) -> dict[str, Any]:
        """The alert as Slack blocks. They are `plain_text`, in which Slack reads no mentions, links or formatting."""
        blocks = [{"type": "header", "text": _plain(self.title, _SLACK_HEADER)}]
        blocks += (
            {"type": "section", "text": _plain(f"{label}: {text}", _SLACK_TEXT)}
            for label, text in self._paragraphs.items()
        )
        links = " | ".join(
            f"<{escape(url, quote=False)}|{escape(label, quote=False)}>" for label, url in self.links.items()
        )
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": links, "verbatim": True}})
        return {"text": escape(self.title, quote=False), "blocks": blocks}

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "project": self.project,
            "day": str(self.day),
            "title": self.title,
            "what_happened": _printable(self.broke),
            "held_up": self.held_up,
            "what_to_do": _printable(self.remedy),
            "links": self.links,
            "runbook": self.runbook,
        }


def _printable(text: str) -> str:
    """The text without line breaks and control characters, which a file's name may hold."""
    return "".join(each if each.isprintable() else " " for each in text)


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": text if len(text) <= limit else f"{text[: limit - 1]}…", "emoji": False}


def held_up(steps: Iterable[Step]) -> str:
    """A sentence that says what waits on these steps."""
    waiting = set(steps)
    results = [
        *_named("table", waiting, "load"),
        *(result for kind, result in _RESULTS.items() if any(step.kind == kind for step in waiting)),
        *_named("export", waiting, "export"),
    ]
    if not results:
        return "Nothing."
    text = "; ".join(results)
    return f"{text[0].upper()}{text[1:]}."


def _named(noun: str, steps: set[Step], kind: Kind) -> list[str]:
    names = sorted(f"`{step.name}`" for step in steps if step.kind == kind)
    if len(names) > 1:
        noun += "s"
    return [f"the {noun} {', '.join(names)}"] if names else []


def send(settings: Alerts, alert: Alert) -> list[Channel]:
    """Send an alert, and return the channels that got it."""
    return _send(alert, _channels_for(settings, alert))


def send_once(settings: Alerts, alert: Alert, lake: Store, *occasions: str) -> None:
    """Send an alert, except to channels that any task or run has already told of all these occasions."""
    claims = {channel: note(lake, channel, *occasions) for channel in _channels_for(settings, alert)}
    told = _send(alert, [channel for channel, notices in claims.items() if notices])
    release_alerts(lake, [notice for channel, notices in claims.items() if channel not in told for notice in notices])


def note(lake: Store, channel: Channel, *occasions: str) -> list[str]:
    """Mark these as told to the channel, and return the notices of those that were news to it."""
    name = crc32(repr((channel.connection, channel.email)).encode())
    return [notice for occasion in occasions if claim_alert(lake, notice := f"{occasion}.{name:08x}")]


def _channels_for(settings: Alerts, alert: Alert) -> list[Channel]:
    return list(dict.fromkeys(channel for channel in settings.to if alert.kind in channel.only))


def _send(alert: Alert, channels: list[Channel]) -> list[Channel]:
    log.warning("%s", alert.as_text())
    ready = []
    for channel in channels:
        with contained(f"The alert cannot be sent through `{channel.connection}`"):
            # Looked up here, since only this thread can talk to Airflow's supervisor.
            ready.append((channel, find_connection(channel.connection), _notifier_class(channel)))
    with ThreadPoolExecutor(len(ready) or 1) as threads:
        is_told = threads.map(lambda each: _deliver(alert, *each), ready)
        return list(compress((channel for channel, *_ in ready), is_told))


@contextmanager
def contained(what: str) -> Iterator[None]:
    """Logs a failure and goes on. A library's own message may quote a webhook's URL, or a row."""
    try:
        yield
    except Exception as error:
        status = getattr(error, "http_status_code", None) or getattr(error, "smtp_code", None) or ""
        log.error("%s: %s", what, error if isinstance(error, SeamlineError) else f"{type(error).__name__} {status}")


def _deliver(alert: Alert, channel: Channel, connection: Any, notifier_class: Any) -> bool:
    for attempt, pause in enumerate(_PAUSES, 1):
        time.sleep(pause)
        with contained(f"The alert was not sent through `{channel.connection}` (try {attempt} of {len(_PAUSES)})"):
            notifier = notifier_class(**_arguments(alert, channel, connection))
            notifier.hook.get_connection = lambda _: connection
            # Calling the notifier would first render its fields with Jinja, and they hold names of files.
            notifier.notify({})
            return True
    return False


def _notifier_class(channel: Channel) -> Any:
    if channel.slack:
        from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier

        return SlackWebhookNotifier
    if channel.webhook:
        from airflow.providers.http.notifications.http import HttpNotifier

        return HttpNotifier
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    return SmtpNotifier


def _arguments(alert: Alert, channel: Channel, connection: Any) -> dict[str, Any]:
    if channel.slack:
        return {"slack_webhook_conn_id": channel.slack, "timeout": _ANSWER_SECONDS, **alert.as_slack()}
    if channel.webhook:
        return {"http_conn_id": channel.webhook, "json": alert.as_json(), "extra_options": {"timeout": _ANSWER_SECONDS}}
    return {
        "smtp_conn_id": channel.smtp,
        "to": list(channel.email),
        "from_email": connection.extra_dejson.get("from_email") or channel.email[0],
        "subject": alert.title,
        "html_content": alert.as_html(),
    }
