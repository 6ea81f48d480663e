"""An alert, what it says is held up, and how it reads in a log, a mail, Slack and JSON."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from html import escape
from typing import Any

from seamline.config.plan import Kind, Step
from seamline.config.sections import AlertKind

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
        links = " | ".join(f"<{_for_slack(url)}|{_for_slack(label)}>" for label, url in self.links.items())
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": links, "verbatim": True}})
        return {"text": _for_slack(self.title), "blocks": blocks}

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


def _for_slack(text: str) -> str:
    return escape(text, quote=False)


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
