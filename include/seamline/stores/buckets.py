"""Amazon S3, Azure Blob Storage and Google Cloud Storage."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from os.path import commonprefix
from typing import Any
from uuid import uuid4

from seamline.errors import ConfigError, TransientError
from seamline.stores.base import Entry
from seamline.stores.failures import builtin_errors, http_answer
from seamline.stores.remote import PAGE, Download, RemoteStore, Upload

_ATTEMPTS_AT_A_BLOCK = 3
_LARGEST_S3_COPY = 5 << 30


class BucketStore(RemoteStore):
    """A store of objects, whose folders are only the beginnings of their keys."""

    read_block = 4 << 20
    # S3 takes 10,000 parts, so a file can reach 160 GB.
    write_block = 16 << 20

    @abstractmethod
    def _objects(self, prefix: str, page_size: int) -> Iterator[Entry]:
        """The objects and folders whose keys start with `prefix` and have no further `/`. Their paths are keys."""

    @abstractmethod
    def _head(self, path: str) -> Entry: ...

    @property
    def _bucket(self) -> str:
        return self._location.path.partition("/")[0]

    def _key(self, path: str) -> str:
        return self._full(path).partition("/")[2]

    def _list(self, folder: str, prefix: str, page_size: int = 0) -> Iterator[Entry]:
        parent = f"{self._key(folder)}/".lstrip("/")
        try:
            with builtin_errors():
                for entry in self._objects(parent + prefix, page_size or PAGE):
                    name = entry.path.removeprefix(parent).removesuffix("/")
                    # A folder's stub is known by its name or metadata, never by its size: an empty file is a file.
                    is_folder = entry.is_folder or entry.path.endswith("/")
                    yield Entry(name, is_folder=True) if is_folder else entry._replace(path=name)
        except FileNotFoundError:
            remedy = "Create it, or correct the `url`."
            raise ConfigError(f"there is no bucket or container named `{self._bucket}`", remedy) from None

    def _stat(self, path: str) -> Entry | None:
        if key := self._key(path):
            with suppress(FileNotFoundError), builtin_errors():
                return self._head(path)
        # The listing also tells a missing bucket from a missing file.
        is_folder = any(self._list(path, "", page_size=1)) or not key
        return Entry(path, is_folder=True) if is_folder else None

    def read_bytes(self, path: str) -> bytes:
        """Read a small file in one request, which cannot fail because the file is replaced meanwhile."""
        with suppress(FileNotFoundError):
            block = self._request("read", path, lambda: self._first_block(path))
            if len(block) < self.read_block:
                return block
        return super().read_bytes(path)

    def _first_block(self, path: str) -> bytes:
        try:
            return self._download(path).read(0, self.read_block)
        except Exception as error:
            if http_answer(error)[0] == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # The file is empty.
                return b""
            raise


class S3Store(BucketStore):
    """Its client is boto3's."""

    def _object(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._key(path)}

    def _objects(self, prefix: str, page_size: int) -> Iterator[Entry]:
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self._bucket, Prefix=prefix, Delimiter="/", MaxKeys=page_size):
            yield from (Entry(folder["Prefix"], is_folder=True) for folder in page.get("CommonPrefixes", ()))
            yield from (_s3_entry(file["Key"], file["Size"], file) for file in page.get("Contents", ()))

    def _head(self, path: str) -> Entry:
        found = self._client.head_object(**self._object(path))
        return _s3_entry(path, found["ContentLength"], found)

    def _download(self, path: str) -> Download:
        def read(first: int, end: int, attempts: int = _ATTEMPTS_AT_A_BLOCK) -> Any:
            reply = self._client.get_object(**self._object(path), Range=f"bytes={first}-{end - 1}")
            try:
                with closing(reply["Body"]) as body:
                    return body.read()
            except Exception:  # boto3 repeats a request that fails, but not one whose reply breaks off.
                if attempts == 1:
                    raise
            return read(first, end, attempts - 1)

        return Download(read)

    def _upload(self, path: str, *, exclusive: bool) -> Upload:
        target, encryption = self._object(path), self._remote.encryption
        condition = {"IfNoneMatch": "*"} if exclusive else {}
        upload: dict[str, str] = {}
        parts: list[dict[str, Any]] = []

        def write(block: bytes) -> None:
            if not upload:
                upload.update(target, UploadId=self._client.create_multipart_upload(**target, **encryption)["UploadId"])
            reply = self._client.upload_part(**upload, PartNumber=len(parts) + 1, Body=block)
            parts.append({"PartNumber": len(parts) + 1, "ETag": reply["ETag"]})

        def publish(block: bytes) -> None:
            if upload:
                write(block)
                self._client.complete_multipart_upload(**upload, **condition, MultipartUpload={"Parts": parts})
            else:
                self._client.put_object(**target, Body=block, **condition, **encryption)

        return Upload(write, publish, lambda: upload and self._client.abort_multipart_upload(**upload))

    def _delete(self, path: str) -> None:
        self._client.delete_object(**self._object(path))

    def copy(self, source: str, target: str) -> None:
        if (entry := self.stat(source)) and entry.size > _LARGEST_S3_COPY:
            super().copy(source, target)
            return
        request = {**self._object(target), "CopySource": self._object(source), **self._remote.encryption}
        self._request("copy", source, lambda: self._client.copy_object(**request))

    def discard_unfinished(self, paths: Iterable[str]) -> None:
        """Abort the uploads of these files: S3 would keep their parts, unseen, for ever."""
        keys = [self._key(path) for path in paths]
        prefix = commonprefix(keys)  # noqa: RUF071 - keys are text, not paths

        def abort() -> None:
            for each in self._client.list_multipart_uploads(Bucket=self._bucket, Prefix=prefix).get("Uploads", ()):
                if each["Key"] in keys:
                    self._client.abort_multipart_upload(Bucket=self._bucket, Key=each["Key"], UploadId=each["UploadId"])

        with suppress(ConfigError, FileNotFoundError):  # A partner's bucket may let us do nothing but write.
            self._request("list", "", abort)


def _s3_entry(key: str, size: int, found: dict[str, Any]) -> Entry:
    # Only a listing has fractions of a second.
    modified = found["LastModified"].astimezone(UTC).replace(microsecond=0)
    return Entry(key, False, size, modified, found["ETag"].strip('"'))


class AzureStore(BucketStore):
    """Its client is a BlobServiceClient."""

    def _blob(self, path: str) -> Any:
        return self._client.get_blob_client(self._bucket, self._key(path))

    def _objects(self, prefix: str, page_size: int) -> Iterator[Entry]:
        container = self._client.get_container_client(self._bucket)
        return map(_azure_entry, container.walk_blobs(prefix or None, ["metadata"], results_per_page=page_size))

    def _head(self, path: str) -> Entry:
        return _azure_entry(self._blob(path).get_blob_properties())

    def _download(self, path: str) -> Download:
        blob = self._blob(path)
        # The client would otherwise try to inflate each range of a blob whose Content-Encoding is gzip.
        return Download(lambda first, end: blob.download_blob(first, end - first, decompress=False).readall())

    def _upload(self, path: str, *, exclusive: bool) -> Upload:
        from azure.core import MatchConditions

        blob, encryption, blocks = self._blob(path), self._remote.encryption, []
        condition = {"match_condition": MatchConditions.IfMissing} if exclusive else {}

        def write(block: bytes) -> None:
            blocks.append(uuid4().hex)
            blob.stage_block(blocks[-1], block, **encryption)

        def publish(block: bytes) -> None:
            if blocks:
                write(block)
                blob.commit_block_list(blocks, **condition, **encryption)
            else:
                blob.upload_blob(block, overwrite=not exclusive, **encryption)

        return Upload(write, publish)

    def _delete(self, path: str) -> None:
        self._blob(path).delete_blob()

    def copy(self, source: str, target: str) -> None:
        if self._remote.encryption:  # Azure's own copy takes no encryption scope.
            super().copy(source, target)
            return
        original, duplicate = self._blob(source), self._blob(target)
        status = self._request("copy", source, lambda: duplicate.start_copy_from_url(original.url))["copy_status"]
        while status == "pending":
            time.sleep(1)
            status = self._request("copy", source, duplicate.get_blob_properties).copy.status
        if status != "success":
            raise TransientError(f"the copy ended as {status}", "Run again.", file=self._address(target))


def _azure_entry(blob: Any) -> Entry:
    marks = {name.lower() for name, value in (blob.get("metadata") or {}).items() if value == "true"}
    if blob.name.endswith("/") or marks & {"hdi_isfolder", "is_directory"}:
        return Entry(blob.name, is_folder=True)
    return Entry(blob.name, False, blob.size, blob.last_modified.astimezone(UTC), blob.etag.strip('"'))


class GoogleStore(BucketStore):
    """Its client is gcsfs, whose `call` makes any request of the JSON API."""

    def _objects(self, prefix: str, page_size: int) -> Iterator[Entry]:
        query = {"prefix": prefix or None, "delimiter": "/", "maxResults": page_size}
        while True:
            page = self._client.call("GET", "b/{}/o", self._bucket, json_out=True, **query)
            yield from (Entry(folder, is_folder=True) for folder in page.get("prefixes", ()))
            yield from map(_google_entry, page.get("items", ()))
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def _metadata(self, path: str) -> Any:
        return self._client.call("GET", "b/{}/o/{}", self._bucket, self._key(path), json_out=True)

    def _head(self, path: str) -> Entry:
        return _google_entry(self._metadata(path))

    def _download(self, path: str) -> Download:
        if self._metadata(path).get("contentEncoding") == "gzip":
            raise ConfigError(
                "this object has `Content-Encoding: gzip`, so Google serves other bytes than it lists",
                "Clear it with `gcloud storage objects update --clear-content-encoding`, and upload without `-Z`.",
            )
        return Download(lambda first, end: self._client.cat_file(self._full(path), start=first, end=end))

    def _upload(self, path: str, *, exclusive: bool) -> Upload:
        mode = "xb" if exclusive else "wb"
        file = self._client.open(self._full(path), mode, block_size=self.write_block, **self._remote.encryption)

        def publish(block: bytes) -> None:
            file.write(block)
            file.close()

        def abandon() -> None:
            file.closed = True  # Otherwise collecting the object would publish what it holds.

        return Upload(file.write, publish, abandon)

    def _delete(self, path: str) -> None:
        self._client.call("DELETE", "b/{}/o/{}", self._bucket, self._key(path))

    def copy(self, source: str, target: str) -> None:
        names = self._bucket, self._key(source), self._bucket, self._key(target)
        query = {"destinationKmsKeyName": self._remote.encryption.get("kms_key_name")}

        def rewrite() -> Any:
            return self._client.call("POST", "b/{}/o/{}/rewriteTo/b/{}/o/{}", *names, json={}, json_out=True, **query)

        while not (reply := self._request("copy", source, rewrite))["done"]:
            query["rewriteToken"] = reply["rewriteToken"]


def _google_entry(found: dict[str, Any]) -> Entry:
    modified = datetime.fromisoformat(found["updated"]).astimezone(UTC)
    return Entry(found["name"], False, int(found["size"]), modified, f"{found['generation']}-{found.get('crc32c')}")


BUCKET_STORES: dict[str, Callable[..., BucketStore]] = {"s3": S3Store, "abfs": AzureStore, "gs": GoogleStore}
