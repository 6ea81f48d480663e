import io
from dataclasses import dataclass

import pytest

from seamline.config.reading import Reading
from seamline.formats import read_stream, text


class Pipe(io.RawIOBase):
    """Like a decrypted file: it cannot seek, gives short reads, and may fail once it has given everything."""

    def __init__(self, content, error=None):
        self._content = io.BytesIO(content)
        self._error = error
        self.ended = False

    def readable(self):
        return True

    def read(self, size=-1):
        piece = self._content.read(min(size, 70_001))
        self.ended = not piece
        if self.ended and self._error:
            raise self._error
        return piece


@dataclass
class Result:
    batches: list
    content: str

    @property
    def rows(self):
        return [row for each in self.batches for row in each.batch.to_pylist()]

    @property
    def values(self):
        return [list(row.values()) for row in self.rows]

    @property
    def numbers(self):
        return [number for each in self.batches for number in each.numbers.tolist()]

    @property
    def members(self):
        return list(dict.fromkeys(each.member for each in self.batches))

    @property
    def bad(self):
        return [bad for each in self.batches for bad in each.bad]


@pytest.fixture(scope="session")
def read():
    def read(content, name="a.csv", wanted=(), error=None, **settings):
        pipe = Pipe(content.encode() if isinstance(content, str) else content, error)
        stream = read_stream(pipe, name, Reading(**settings), wanted)
        batches = list(stream)
        assert pipe.ended
        assert batches
        assert all(len(each.numbers) == each.batch.num_rows for each in batches)
        return Result(batches, stream.content)

    return read


@pytest.fixture
def block_size(monkeypatch):
    """Puts block boundaries within reach of small files."""

    def use(size, first=None):
        monkeypatch.setattr(text, "FIRST_BLOCK_BYTES", first or size)
        monkeypatch.setattr(text, "BLOCK_BYTES", size)

    return use
