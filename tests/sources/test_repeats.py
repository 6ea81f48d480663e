"""A file that is sent again with nothing new is fetched once, however long it stays in the drop."""

import gzip
import os

import pytest

from tests.support.files import zip_of


def send(feed, path, *rows, stamp):
    """Each stamp is another version of the file, and, if it is packed, other bytes."""
    content = "".join(f"{line}\n" for line in ("id,value", *rows)).encode()
    feed.workspace.write(f"drops/{path}", gzip.compress(content, mtime=stamp) if path.endswith(".gz") else content)
    os.utime(feed.workspace.root / "drops" / path, (stamp, stamp))


def fetched_bytes(feed, number):
    feed.run(number)
    context = feed.workspace.context()
    return context.lake.runs.read(context.day.replace(2025, 1, number), "fetch.office.items").counts["bytes"]


@pytest.mark.parametrize("load", ["upsert", "truncate"])
@pytest.mark.parametrize("path", ["a.csv", "a.csv.gz"])
def test_a_repeat_is_fetched_once_and_a_change_after_it_loads(feed, path, load):
    feed.configure(f"courier: office, files: {path}, load: {load}")
    send(feed, path, "1,a", stamp=1)
    feed.run(1)
    send(feed, path, "1,a", stamp=2)
    assert [fetched_bytes(feed, number) > 0 for number in (2, 2, 3)] == [True, False, False]
    assert feed.workspace.versions() == {"items": 0}
    send(feed, path, "1,b", stamp=3)
    feed.run(4)
    assert feed.rows == ["1,b"]


def test_a_repeat_counts_in_a_snapshot_whose_other_part_comes_later(feed):
    feed.configure("courier: office, files: '*.gz', load: truncate")
    send(feed, "a.csv.gz", "1,a", stamp=1)
    feed.run(1)
    send(feed, "a.csv.gz", "1,a", stamp=2)
    feed.run(2)
    send(feed, "b.csv.gz", "2,b", stamp=3)
    feed.run(2)
    assert feed.rows == ["1,a", "2,b"]


def test_a_repeat_is_read_again_once_the_feed_takes_more_of_its_archive(feed):
    feed.configure("courier: office, files: a.zip, read: {members: a.csv}")
    for number, other in enumerate(("2,old", "2,newer"), 1):
        feed.workspace.write("drops/a.zip", zip_of({"a.csv": "id,value\n1,a\n", "b.csv": f"id,value\n{other}\n"}))
        feed.run(number)
    feed.configure("courier: office, files: a.zip")
    feed.run(3)
    assert feed.rows == ["1,a", "2,newer"]
