import json

import pytest

from seamline.sources.stream.spool import Spool
from seamline.sources.stream.tokens import Tokens
from seamline.stores.folder import FolderStore
from tests.support.streams import served


class Shared:
    """One server for the tests that only post, with a token for each of its streams."""

    def __init__(self, root, server):
        self.root, self.server = root, server
        self.store = FolderStore(root / "lake")
        streams = ("web", "orders", "nested", "office", "local", "slow")
        self.tokens = {name: Tokens(self.store).create(name, name) for name in streams}
        self._read = {}

    def post(self, stream, **options):
        return self.server.post(f"/stream/v0/data/{stream}", self.tokens[stream], **options)

    def new_lines(self, stream):
        spool, text = Spool(self.store, stream), b""
        for log in spool.logs():
            text += b"".join(spool.read(log, self._read.get(log.name, 0)))
            self._read[log.name] = log.end
        return text.splitlines()

    def new_events(self, stream):
        return [json.loads(line) for line in self.new_lines(stream)]


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("streams") / "project"
    root.mkdir()
    (root / "seamline.yaml").write_text("""
        name: shop
        couriers:
          web: {stream: segment}
          orders: {stream: data}
          nested: {stream: data, row_path: data.order}
          office: {stream: data, allow: [203.0.113.0/24]}
          local: {stream: data, allow: 127.0.0.1}
          slow: {stream: data, requests_per_second: 1}
    """)
    with served(root) as server:
        yield Shared(root, server)


@pytest.fixture
def shared(_shared):
    for stream in _shared.tokens:
        _shared.new_lines(stream)
    return _shared
