"""Sends an alert through Airflow's notifiers. A channel that fails or hangs holds up no other, and fails nothing."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import compress
from typing import Any
from zlib import crc32

from seamline.config.sections import Alerts, Channel
from seamline.errors import SeamlineError
from seamline.lake.runs import claim_alert, release_alerts
from seamline.stores import Store
from seamline_airflow.alerts.message import Alert
from seamline_airflow.connections.lookup import find_connection

log = logging.getLogger("airflow.task.seamline.alerts")

_ANSWER_SECONDS = 15
_PAUSES = (0, 1, 3)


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
