"""`seamline serve` in a process of its own, on a free port of 127.0.0.1."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import requests


@dataclass
class Served:
    url: str
    process: subprocess.Popen
    session: requests.Session

    def post(self, path, token=None, headers=(), **options):
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        return self.session.post(self.url + path, headers=bearer | dict(headers), timeout=60, **options)


@contextmanager
def served(root, *options):
    """Its log is `serve.log`, beside the project."""
    command = [sys.executable, "-m", "seamline_cli", "serve", "--project", root, "--port", "0", *options]
    with (
        (root.parent / "serve.log").open("ab") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        requests.Session() as session,
    ):
        session.trust_env = False
        try:
            url = process.stdout.readline().strip()
            assert "://127.0.0.1:" in url, (root.parent / "serve.log").read_text()
            yield Served(url, process, session)
        finally:
            process.kill()


def token_for(workspace, stream, name=None):
    return workspace.seamline("token", "create", name or stream, "--stream", stream).out.strip()
