"""One job's folder, with its keys, its drops, and its servers behind their proxies.

All that a run can change is in `work/`, or is mirrored there from the bucket, so a copy of it is a whole state.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import requests

from seamline.pgp import generate_key
from seamline.pgp.gpg import open_home
from tests.faults.project import BUCKET, drops, members_page
from tests.support.keys import PASSPHRASE, Partner
from tests.support.proxy import http_proxy, tcp_proxy
from tests.support.recorder import recording
from tests.support.servers import serving_s3, serving_sftp


class Outage(NamedTuple):
    step: str
    counter: str
    """`requests` counts HTTP only; `exchanges` counts SFTP's packets too."""
    number: int
    length: int
    fate: str


class Network:
    """Counts what passes the proxies in each step, and spoils the exchanges that `outage` names."""

    def __init__(self):
        self.step = ""
        self._lock = Lock()
        self.reset()

    def reset(self, outage=None):
        self.counts, self.spoiled, self._outage = Counter(), 0, outage

    def fate(self, request):
        counters = ["exchanges", "requests"] if request else ["exchanges"]
        with self._lock:
            self.counts.update((self.step, counter) for counter in counters)
            outage = self._outage
            if not outage or outage.counter not in counters or self.spoiled == outage.length:
                return None
            if self.counts[outage.step, outage.counter] < outage.number:
                return None
            self.spoiled += 1
            return outage.fate


class Site:
    def __init__(self, folder, stack):
        self.folder, self.work, self.tmp = folder, folder / "work", folder / "tmp"
        self.network = Network()
        for name in ("tmp", "sshd", "moto"):
            (folder / name).mkdir()
        self.key = Partner(stack.enter_context(open_home()).gnupghome).learn(
            generate_key("Ours", PASSPHRASE, bits=2048)
        )
        write_files(folder, {"private.asc": self.key.private, "public.asc": self.key.public})
        write_files(folder / "drops", dict(drops(self.key)))

        s3, sftp = stack.enter_context(serving_s3(folder / "moto")), stack.enter_context(serving_sftp(folder / "sshd"))
        api = stack.enter_context(recording())
        api.answer = self._answer
        s3_port, api_port = (stack.enter_context(http_proxy(n, self.network.fate)) for n in (s3.port, api.server_port))
        sftp_port = stack.enter_context(tcp_proxy(sftp.port, self.network.fate))
        self.api = f"http://127.0.0.1:{api_port}"
        self._bucket, self._http = f"{s3.url}/{BUCKET}", stack.enter_context(requests.Session())
        self._http.headers["Authorization"] = "AWS4-HMAC-SHA256 Credential=id/20200101/us-east-1/s3/aws4_request"
        self._http.trust_env = False
        self._ask("PUT", "")

        # With its default retries, botocore would sit out every outage.
        extra = {"endpoint_url": f"http://127.0.0.1:{s3_port}", "config_kwargs": {"retries": {"max_attempts": 1}}}
        connections = {
            "S3": s3.connection | {"extra": s3.connection["extra"] | extra},
            "SFTP": sftp.connection | {"port": sftp_port},
            "API": {"conn_type": "http", "password": "token"},
        }
        os.environ.update({f"AIRFLOW_CONN_{name}": json.dumps(fields) for name, fields in connections.items()})
        os.environ.update(PGP_PASSPHRASE=PASSPHRASE, AIRFLOW_HOME=str(folder / "airflow"))
        os.environ.pop("SEAMLINE_PROJECT", None)

    def _answer(self, request):
        if page := re.fullmatch(r"/members/(.+)\?page=(\d+)", request.path):
            return 200, {"Content-Type": "application/json"}, members_page(page[1], int(page[2]))
        # A receiver that drops a batch whose key it has seen.
        write_files(self.work / "out/hook", {request.headers["idempotency-key"]: request.body})
        return 200, {}, b"{}"

    def restore(self, state):
        shutil.rmtree(self.work, ignore_errors=True)
        shutil.copytree(state, self.work)
        if (self.work / "bucket").exists():
            for key, file in self._differences():
                self._ask("PUT", key, file.read_bytes()) if file.exists() else self._ask("DELETE", key)

    def mirror_bucket(self):
        if (self.work / "bucket").exists():
            for key, file in self._differences():
                if (reply := self._ask("GET", key)).ok:
                    write_files(self.work / "bucket", {key: reply.content})
                else:
                    file.unlink(missing_ok=True)

    def _differences(self):
        listing = self._ask("GET", "?list-type=2&max-keys=100000").text
        remote = dict(re.findall(r"<Key>(.*?)</Key>.*?<ETag>.*?(\w{32})", listing, re.DOTALL))
        local = {key: hashlib.md5(content).hexdigest() for key, content in read_files(self.work / "bucket").items()}
        return [(key, self.work / "bucket" / key) for key in {*remote, *local} if remote.get(key) != local.get(key)]

    def _ask(self, method, key, content=None):
        reply = self._http.request(method, f"{self._bucket}/{key}", data=content)
        assert reply.ok or reply.status_code == 404, reply.text
        return reply


@contextmanager
def open_site():
    with tempfile.TemporaryDirectory(prefix="faults-") as folder, ExitStack() as stack:
        yield Site(Path(folder).resolve(), stack)


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read_files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
