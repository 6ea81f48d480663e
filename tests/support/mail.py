"""A mail server on 127.0.0.1 that keeps what it is sent."""

from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.loopback import PATIENCE, reserved_port


class Mailbox:
    def __init__(self, port):
        self.mails = []
        extra = {"disable_ssl": True, "disable_tls": True, "from_email": "seamline@example.com", "timeout": PATIENCE}
        self.connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": port, "extra": extra}

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mailbox():
    with reserved_port() as port:
        box = Mailbox(port)
        server = Controller(box, "127.0.0.1", port, server_hostname="localhost", ready_timeout=PATIENCE)
        server.start()
        try:
            yield box
        finally:
            server.stop()
