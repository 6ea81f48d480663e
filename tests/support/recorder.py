"""An HTTP server on 127.0.0.1 that keeps the requests posted to it, and answers as the test says."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.loopback import in_thread


@dataclass
class Posted:
    path: str
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posted = Posted(self.path, dict(self.headers), self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.posted.append(posted)
        status, headers, body = self.server.answer(posted)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def recording():
    with in_thread(ThreadingHTTPServer(("127.0.0.1", 0), _Handler)) as server:
        server.url, server.posted = f"http://127.0.0.1:{server.server_port}", []
        server.answer = lambda _: (200, {}, b"{}")
        yield server
