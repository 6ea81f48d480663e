"""One run at a time, and never a lock that outlives its run."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from seamline.errors import TransientError
from seamline.stores import locks
from seamline.stores.locks import locked
from tests.support.servers import store_at

_HOLDER = """
import sys
from seamline.stores.locks import locked
from tests.support.servers import store_at
with locked(store_at(sys.argv[1]), "job", "doing the job"):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.server)])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@contextmanager
def impatient():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(locks, "_LEASES_OF_PATIENCE", 0)
        yield


def test_a_rival_is_refused_until_the_holder_is_killed(url, request):
    command = [sys.executable, "-c", _HOLDER, url]
    with subprocess.Popen(command, stdin=-1, stdout=-1, cwd=request.config.rootpath) as holder, impatient():
        assert holder.stdout.readline() == b"held\n"
        with (
            pytest.raises(TransientError, match="another run is doing the job"),
            locked(store_at(url), "job", "doing the job"),
        ):
            pass
        with locked(store_at(url), "other job", ""):
            pass
        holder.kill()
        holder.wait()
        for _ in range(2):
            with locked(store_at(url), "job", "") as lock:
                lock.confirm()


@pytest.mark.server
def test_the_claim_of_a_lost_machine_lapses(s3_url, monkeypatch):
    store = store_at(s3_url)
    store.write_bytes("locks/job/elsewhere_1_abc", b"x")
    with impatient(), pytest.raises(TransientError), locked(store, "job", ""):
        pass
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.2)
    monkeypatch.setattr(locks, "_LEASES_OF_PATIENCE", 3000)
    with locked(store, "job", ""):
        assert not store.stat("locks/job/elsewhere_1_abc")
    assert list(store.walk("locks")) == []


@pytest.mark.server
def test_a_holder_renews_its_claim_and_knows_when_it_has_lapsed(s3_url, monkeypatch):
    store = store_at(s3_url)
    monkeypatch.setattr(locks, "_RENEWALS_PER_LEASE", 1200)
    with locked(store, "job", "") as lock:
        versions = set()
        while len(versions) < 3:
            versions.update(claim.version for claim in store.walk("locks"))
        lock.confirm()
        monkeypatch.setattr(locks, "_RENEWALS_PER_LEASE", 6)
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0)
        with pytest.raises(TransientError, match="lost its lock"):
            lock.confirm()


@pytest.mark.server
def test_parts_of_a_killed_upload_to_s3_are_removed(s3_url):
    store = store_at(s3_url)
    for name in ("ours.csv", "ours.csv.theirs"):
        store._client.create_multipart_upload(Bucket=store._bucket, Key=store._key(name))
    store.discard_unfinished(["ours.csv"])
    left = store._client.list_multipart_uploads(Bucket=store._bucket)["Uploads"]
    assert [upload["Key"] for upload in left] == ["root/ours.csv.theirs"]
