"""Proxies on 127.0.0.1, before a local server, that spoil the exchanges they are told to."""

import socket
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import NamedTuple

from tests.support.loopback import in_thread

DROPS = ("request lost", "reply lost", "reply cut")
"""In the last two, the server has done what was asked."""
ERRORS = ("500", "502", "503", "500 afterwards")


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    """With names in lower case."""


class _Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        fate = self.server.fate(request) or ""
        self.close_connection |= fate in DROPS
        if fate != "request lost" and not fate.isdecimal():
            status, headers, content = self._ask(request, body)
        if fate[:3].isdecimal():
            # Real servers quote the request, signature and all.
            content = f"<Error><Code>InternalError</Code><Message>{self.path}</Message></Error>".encode()
            status, headers = int(fate[:3]), {"Content-Length": len(content)}
        if fate in ("request lost", "reply lost"):
            return
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fate == "reply cut" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _relay  # noqa: N815

    def _ask(self, request, body):
        with closing(HTTPConnection("127.0.0.1", self.server.behind)) as connection:
            sent = {name: value for name, value in request.headers.items() if name != "expect"}
            connection.request(request.method, request.path, body or None, sent)
            reply = connection.getresponse()
            content = reply.read()
        headers = {name.title(): value for name, value in reply.getheaders()}
        for name in ("Connection", "Transfer-Encoding"):
            headers.pop(name, None)
        return reply.status, {"Content-Length": len(content)} | headers, content

    def log_message(self, *_):
        pass


class _Tcp(BaseRequestHandler):
    def handle(self):
        client = self.request
        with socket.create_connection(("127.0.0.1", self.server.behind)) as server, suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select([client, server], [], [])[0][0]
                packet = source.recv(1 << 16)
                fate = self.server.fate(None) if packet and source is client else None
                if packet and fate != "request lost":
                    (server if source is client else client).sendall(packet)
                if fate or not packet:
                    return


@contextmanager
def http_proxy(port, fate):
    """Gives its own port. `fate(request)` is one of DROPS or ERRORS, or any status, or None to do no harm."""
    with _serving(ThreadingHTTPServer(("127.0.0.1", 0), _Http), port, fate) as own_port:
        yield own_port


@contextmanager
def tcp_proxy(port, fate):
    """As `http_proxy`, but `fate(None)` is asked about each packet from a client, and can only drop the connection."""
    with _serving(ThreadingTCPServer(("127.0.0.1", 0), _Tcp), port, fate) as own_port:
        yield own_port


@contextmanager
def _serving(server, behind, fate):
    server.behind, server.fate, server.daemon_threads = behind, fate, True
    server.handle_error = lambda *_: None  # A client that is killed hangs up at any point.
    server.socket.listen(64)
    with in_thread(server):
        yield server.server_address[1]
