import bz2
import gzip
import io
import lzma
import random
import struct
import threading
import zipfile
import zlib

import pytest
from backports import zstd
from inflate64 import Deflater

from seamline import limits
from seamline.config.reading import Reading
from seamline.errors import DataError, TransientError
from seamline.formats import read_stream
from tests.support.files import tar_of

CSV = b"id,name\n1,Ann\n2,Bob\n"
ROWS = [["1", "Ann"], ["2", "Bob"]]
LARGE = b"id,name\n" + b"".join(b"%d,%x\n" % (n, n * 2654435761) for n in range(100_000))


def zipped(files, year=2020, method=zipfile.ZIP_DEFLATED, zip64=False):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, (year, 1, 1, 0, 0, 0))
            entry.compress_type = method
            with archive.open(entry, "w", force_zip64=zip64) as file:
                file.write(content)
    return out.getvalue()


def relabelled(packed, content, method, flags=0):
    """A zip of one file whose stored bytes claim to be `content` compressed by `method`."""
    archive = bytearray(zipped({"a.csv": packed}, method=zipfile.ZIP_STORED))
    for start in (6, archive.rindex(b"PK\x01\x02") + 8):
        struct.pack_into("<HH", archive, start, flags, method)
        struct.pack_into("<III", archive, start + 8, zlib.crc32(content), len(packed), len(content))
    return bytes(archive)


LAYERINGS = {
    "a.csv.gz.pgp": (gzip.compress(CSV), ""),
    "gzip-without-its-ending.csv": (gzip.compress(CSV), ""),
    "already-unpacked.csv.gz": (CSV, ""),
    "a.csv.bz2": (bz2.compress(CSV), ""),
    "a.csv.xz": (lzma.compress(CSV), ""),
    "a.csv.zst": (zstd.compress(CSV), ""),
    "a.zip": (zipped({"in/": b"", "in/a.csv": CSV}), "in/a.csv"),
    "zip64.zip": (zipped({"a.csv": CSV}, zip64=True), "a.csv"),
    "a.tar": (tar_of({"./a.csv": CSV}), "a.csv"),
    "a.tar.gz.pgp": (gzip.compress(tar_of({"a.csv": CSV})), "a.csv"),
    "a.tgz": (gzip.compress(tar_of({"a.csv.gz": gzip.compress(CSV)})), "a.csv.gz"),
    "a.zip.gz": (gzip.compress(zipped({"b.zip": zipped({"a.csv": CSV})})), "b.zip/a.csv"),
}


@pytest.mark.parametrize("name", LAYERINGS)
def test_any_usual_layering_is_unwrapped(read, name):
    content, member = LAYERINGS[name]
    result = read(content, name)
    assert (result.values, result.members) == (ROWS, [member])


def test_every_gzip_member_is_read(read):
    assert read(gzip.compress(CSV[:14]) + gzip.compress(CSV[14:])).values == ROWS


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (gzip.compress(CSV)[:-8], "gzip"),
        (gzip.compress(LARGE, 1)[:-3], "gzip"),
        (gzip.compress(CSV) + b"\x1f", "gzip"),
        (gzip.compress(tar_of({"a.csv": CSV}))[:-4], "gzip"),
        (zipped({"a.csv": CSV})[:-30], "zip"),
        (zipped({"a.csv": CSV}, method=zipfile.ZIP_STORED).replace(b"Bob", b"Rob"), "zip"),
        (tar_of({"a.csv": CSV, "b.csv": CSV})[:1024], "tar"),
        (tar_of({"a.csv": CSV, "b.csv": CSV})[:1200], "tar"),
        (tar_of({"a.csv": CSV, "b.csv": CSV}).replace(b"b.csv", b"c.csv"), "tar"),
        (tar_of({"a.csv": CSV})[:526], "tar"),
    ],
    ids=range(10),
)
def test_a_cut_or_damaged_archive_fails(read, content, kind):
    with pytest.raises(DataError, match=f"the {kind} data is damaged"):
        read(content)


def test_deflate64_is_read_and_checked(read):
    deflater = Deflater()
    packed = deflater.deflate(LARGE[:300_000]) + deflater.flush()
    assert read(relabelled(packed, LARGE[:300_000], 9)).values == read(LARGE[:300_000]).values
    with pytest.raises(DataError, match="damaged"):
        read(relabelled(packed, LARGE[:299_999], 9))


def test_a_zip_that_cannot_be_opened_says_why(read):
    with pytest.raises(DataError, match="PPMd"):
        read(relabelled(b"x", CSV, 98))
    with pytest.raises(DataError, match="password"):
        read(relabelled(b"x", CSV, 8, flags=1))


def test_what_a_mac_or_spark_adds_is_not_data(read):
    clutter = dict.fromkeys(["__MACOSX/._a.csv", "._a.csv", "x/.DS_Store", "_SUCCESS", ".a.csv.crc"], b"\0\5\26\7")
    assert read(zipped({"a.csv": CSV, "_b.csv": CSV, **clutter})).members == ["a.csv", "_b.csv"]
    with pytest.raises(DataError, match="no data files"):
        read(zipped(clutter))


def test_only_the_chosen_members_are_opened(read):
    content = zipped({"in/Customers_1.CSV": CSV, "orders.csv": b"\xff", "broken.zip": b"PK\x03\x04", "b.csv": CSV})
    assert read(content, members="customers_*.csv").members == ["in/Customers_1.CSV"]
    with pytest.raises(DataError, match=r"matches `read\.members`"):
        read(content, members="people.csv")
    with pytest.raises(DataError, match=r"in `orders\.csv`, line 1"):
        read(content)


def test_a_member_of_an_inner_archive_is_chosen_by_its_path(read):
    content = zipped({"day.zip": zipped({"a.csv": CSV, "b.csv": CSV})})
    assert read(content, members="*.zip/a.csv").members == ["day.zip/a.csv"]


def test_each_member_has_its_own_header_and_format(read):
    result = read(tar_of({"a.csv": b"first,last\nA,B\n", "b.psv": b"last|first\nD|C\n", "c.json": b'[{"first":"E"}]'}))
    assert ([row["first"] for row in result.rows], result.numbers) == (["A", "C", "E"], [2, 2, 1])


def test_content_is_the_unpacked_bytes_and_names(read):
    assert read(CSV).content == read(gzip.compress(CSV, mtime=1)).content == read(gzip.compress(CSV, mtime=2)).content
    assert read(zipped({"a.csv": CSV})).content == read(zipped({"a.csv": CSV}, year=2021)).content
    others = [CSV, CSV + b"\n", zipped({"a.csv": CSV}), zipped({"b.csv": CSV}), zipped({"a.csv": CSV + b"3,Cy"})]
    assert len({read(each).content for each in others}) == len(others)


@pytest.mark.parametrize("error", [DataError("gpg refuses it"), TransientError("the line dropped"), OSError("EIO")])
@pytest.mark.parametrize(
    "content",
    [CSV, LARGE, b"\xff" + LARGE, gzip.compress(LARGE, 1)[:-99], tar_of({"a.csv": CSV}), zipped({"a.csv": CSV})],
    ids=["small", "large", "garbage", "gzip", "tar", "zip"],
)
def test_the_streams_own_error_comes_through_unchanged(read, content, error):
    with pytest.raises(type(error)) as raised:
        read(content, error=error)
    assert raised.value is error


def test_stopping_early_leaves_no_thread(block_size):
    block_size(1000)
    stream = read_stream(io.BytesIO(gzip.compress(LARGE, 1)), "a.csv.gz", Reading())
    next(stream)
    stream.close()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("read-ahead")]
    assert stream.content == ""


def test_nothing_is_extracted(read, tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    assert read(tar_of({"../a.csv": CSV})).values == ROWS
    assert [path.name for path in tmp_path.rglob("*")] == ["inner"]


def test_depth_members_and_expansion_are_bounded(read, monkeypatch):
    nested = CSV
    for _ in range(6):
        nested = gzip.compress(nested)
    with pytest.raises(DataError, match="nested over 5 deep"):
        read(nested)
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 2)
    with pytest.raises(DataError, match="over 2 files"):
        read(zipped(dict.fromkeys("abc", CSV)))
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 1 << 20)
    with pytest.raises(DataError, match="over 4,000 times"):
        read(bz2.compress(b"id\n" + b"1\n" * 2_000_000))


@pytest.mark.parametrize("name", LAYERINGS)
def test_a_changed_byte_never_crashes_the_reader(read, name):
    rng = random.Random(name)
    for _ in range(30):
        content = bytearray(LAYERINGS[name][0])
        content[rng.randrange(min(len(content), 600))] = rng.randrange(256)
        try:
            assert read(bytes(content), name).content
        except DataError:
            continue


def test_data_that_is_unpacked_ahead_of_its_rows_comes_through_whole(read):
    lines = [f"{row},{'a' * 2000}" for row in range(10_000)]
    plain = "\n".join(["id,value", *lines]).encode()
    result = read(gzip.compress(plain))
    assert [",".join(values) for values in result.values] == lines
    assert result.content == read(plain).content
