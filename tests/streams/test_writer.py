import asyncio
import os
from zoneinfo import ZoneInfo

from seamline.sources.stream.spool import Spool, Writer
from seamline.stores.folder import FolderStore


def append_together(folder, requests):
    spool = Spool(FolderStore(folder), "shop")

    async def append():
        writer = Writer(spool, ZoneInfo("UTC"), 0)
        return await asyncio.gather(*map(writer.append, requests), return_exceptions=True)

    return asyncio.run(append()), spool


def test_requests_that_arrive_together_share_one_flushed_file(tmp_path, monkeypatch):
    flushed, flush = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (flushed.add(os.fstat(file).st_ino), flush(file)))
    answers, _ = append_together(tmp_path, [b"{}\n"] * 100)
    (piece,) = tmp_path.glob("streams/shop/*")
    assert (answers, piece.read_bytes()) == ([None] * 100, b"{}\n" * 100)
    assert {path.stat().st_ino for path in (piece, piece.parent, piece.parent.parent, tmp_path)} <= flushed


def test_a_writer_that_is_far_behind_asks_senders_to_return(tmp_path):
    answers, spool = append_together(tmp_path, [bytes(17 << 20)] * 3)
    assert [answer and answer.status for answer in answers] == [None, None, 429]
    assert [log.end for log in spool.logs()] == [34 << 20]
