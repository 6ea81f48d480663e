"""Searches every file of a lake for values, however the file is encoded, packed or encrypted."""

import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

from seamline.pgp import looks_encrypted


def traces(lake, values, key=None):
    """By path, the values that each file holds, whatever their case. A value may also be bytes."""
    wanted = {value: value if isinstance(value, bytes) else value.lower().encode() for value in values}
    found = {}
    for file in filter(lambda path: path.is_file(), lake.rglob("*")):
        path = file.relative_to(lake).as_posix()
        layers = [path.encode(), *_layers(file.read_bytes(), key)]
        layers += [layer.lower() for layer in layers]
        if held := [value for value, text in wanted.items() if any(text in layer for layer in layers)]:
            found[path] = held
    return found


def _layers(content, key):
    yield content
    if looks_encrypted(content[:64]):
        yield from _layers(key.decrypt(content), key)
    elif content.startswith(b"\x1f\x8b"):
        yield from _layers(gzip.decompress(content), key)
    elif content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from _layers(archive.read(name), key)
    elif content.startswith(b"PAR1"):
        yield repr(pq.ParquetFile(io.BytesIO(content)).read().to_pydict()).encode()
    elif content.startswith(b"ARROW1"):
        yield repr(pa.ipc.open_file(content).read_all().to_pydict()).encode()
