import json
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.loopback import in_thread
from tests.support.traces import traces


@dataclass
class Asked:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


class Api(ThreadingHTTPServer):
    """`answer` is a body, a (status, headers, body), or a function from the request to either.

    A body is text, bytes, JSON's lists and dicts, or a generator of bytes.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = []
        self.asked = []

    def answers(self, *replies):
        """One after another; the last stays."""
        queue = list(replies)
        self.answer = lambda _: queue.pop(0) if len(queue) > 1 else queue[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        asked = Asked(self.command, url.path, dict(parse_qsl(url.query)), self.headers, content)
        self.server.asked.append(asked)
        answer = self.server.answer(asked) if callable(self.server.answer) else self.server.answer
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        if isinstance(body, list | dict):
            headers, body = {"Content-Type": "application/json", **headers}, json.dumps(body)
        if isinstance(body, str | bytes):
            body = body.encode() if isinstance(body, str) else body
            headers, body = {"Content-Length": len(body), **headers}, [body]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):
            self.end_headers()
            for chunk in body:
                self.wfile.write(chunk)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def start_api():
    with ExitStack() as stack:

        def start(tls=None):
            server = Api()
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
                server.url = server.url.replace("http", "https")
            return stack.enter_context(in_thread(server))

        yield start


@pytest.fixture
def api(start_api):
    return start_api()


@pytest.fixture
def pauses(monkeypatch):
    """The waits between attempts, which are noted and not taken."""
    seconds = []
    monkeypatch.setattr("seamline.http.client.sleep", seconds.append)
    return seconds


class Pulling:
    """A project whose courier `source` fills the feed `items`."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.lake = workspace.root / "lake"

    def configure(self, courier, feed="key: id", columns="id: integer, value: string", more=""):
        self.workspace.configure(
            f"name: pulls\ncouriers:\n  source: {{{courier}}}\n"
            f"feeds:\n  items: {{courier: source, columns: {{{columns}}}, {feed}}}\n{more}"
        )

    def run(self, day=1, *options, code=0):
        return self.workspace.run(f"2025-01-{day:02}", *options, through="load", code=code)

    @property
    def rows(self):
        return [f"{key}{value}" for key, value in self.workspace.rows("items", "id", "value")]

    @property
    def landed(self):
        return [path for path in self.lake.glob("landed/**/*") if path.is_file()]

    def lake_holds(self, text):
        return bool(traces(self.lake, [text]))


@pytest.fixture
def pulling(workspace):
    return Pulling(workspace)
