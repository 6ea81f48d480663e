import json
from datetime import UTC, datetime, timedelta
from itertools import count
from textwrap import dedent, indent

import pytest

START = datetime(2024, 6, 1, tzinfo=UTC)
HOME = "https://www.shop.example/"


class Site:
    """A project whose events are dropped as NDJSON. Times are given in days from START."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.rows = workspace.rows
        self._events = []
        self._ids = count(1)
        self._files = count(1)
        self.configure()

    def configure(self, settings="", rest=""):
        head = "name: shop\ncouriers: {web: {url: drops}}\nevents:\n  inputs: [{courier: web, files: '*.ndjson'}]\n"
        self.workspace.configure(f"{head}{indent(dedent(settings), '  ')}\n{dedent(rest)}")

    def send(self, kind, device, day, user=None, **fields):
        event = {"messageId": f"m{next(self._ids):05}", "type": kind, "anonymousId": device, "userId": user}
        self._events.append(event | {"timestamp": (START + timedelta(days=day)).isoformat()} | fields)
        return self._events[-1]["messageId"]

    def page(self, device, day, referrer=None, query="", user=None):
        return self.send("page", device, day, user, context={"page": {"url": HOME + query, "referrer": referrer}})

    def identify(self, device, day, user, **traits):
        return self.send("identify", device, day, user, traits=traits)

    def order(self, device, day, revenue, user=None, **properties):
        return self.send(
            "track", device, day, user, event="Order Completed", properties={"revenue": revenue} | properties
        )

    def run(self, day="2025-01-01", **options):
        if self._events:
            lines = "".join(f"{json.dumps(event)}\n" for event in self._events)
            self.workspace.write(f"drops/{next(self._files)}.ndjson", lines)
            self._events = []
        return self.workspace.run(day, **options)


@pytest.fixture
def site(workspace):
    return Site(workspace)
