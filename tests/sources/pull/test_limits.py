import gzip
import itertools

import pytest

from seamline import limits

pytestmark = pytest.mark.server
FEED = "key: id, read: {row_path: data}"


def test_a_reply_that_unpacks_without_end_is_given_up(pulling, api, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 1 << 20)
    api.answer = lambda _: (200, {"Content-Encoding": "gzip"}, itertools.repeat(gzip.compress(b"1,a\n" * (1 << 20))))
    pulling.configure(f"url: '{api.url}/a.csv'")
    assert "over 500 times its size" in pulling.run(code=1).err
    assert (len(api.asked), pulling.landed) == (1, [])


def test_a_chunked_and_packed_reply_is_measured_by_what_was_sent(pulling, api, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 0)
    packed = gzip.compress(b"id,value\n1,a\n")
    headers = {"Content-Encoding": "gzip", "Transfer-Encoding": "chunked"}
    api.answer = lambda _: (200, headers, iter([b"%x\r\n%b\r\n0\r\n\r\n" % (len(packed), packed)]))
    pulling.configure(f"url: '{api.url}/a.csv'")
    pulling.run()
    assert pulling.rows == ["1a"]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_page_too_large_to_hold_is_refused(pulling, api, monkeypatch, is_first):
    monkeypatch.setattr(limits, "PAGE_BYTES", 1 << 20)
    first = (200, {"Link": f'<{api.url}/more>; rel="next"'}, {"data": [{"id": 1, "value": "a" * (is_first << 20)}]})
    api.answers(first, (200, {}, itertools.repeat(b" " * 65_536)))
    pulling.configure(f"url: '{api.url}/a', paging: {{type: link}}", FEED)
    assert "a reply is over 1 MiB" in pulling.run(code=1).err
    assert pulling.landed == []


@pytest.mark.parametrize("depth", [64, 600, 100_000])
def test_a_page_nested_too_deep_is_refused(pulling, api, depth):
    api.answer = '{"data": [{"id": 1, "value": ' + "[" * depth + "]" * depth + "}]}"
    pulling.configure(f"url: '{api.url}/a.json', paging: {{type: link}}", FEED)
    assert "nested over 64 deep" in pulling.run(code=1).err
