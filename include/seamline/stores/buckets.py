"""Amazon S3, Azure Blob Storage and Google Cloud Storage.

Each lists for itself, page by page: fsspec's `ls` has no prefix, holds the whole listing, and cannot tell a missing
bucket from a missing folder.
"""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from os.path import commonprefix
from typing import Any

from fsspec.asyn import sync

from seamline.errors import ConfigError, TransientError
from seamline.stores.base import Entry, changed
from seamline.stores.failures import http_answer
from seamline.stores.remote import PAGE, Download, Info, RemoteStore, Upload

Page = tuple[list[Info], str | None]
"""What was listed, and the token of the next page."""


class BucketStore(RemoteStore):
    read_block = 4 << 20
    # S3 takes 10,000 parts, so a file can reach 160 GB.
    write_block = 16 << 20

    _has_seen_bucket = False

    @abstractmethod
    def _page(self, prefix: str, token: str | None) -> Page:
        """Raises FileNotFoundError only if the bucket is missing."""

    @property
    def _bucket(self) -> str:
        return self._location.path.partition("/")[0]

    def _key(self, path: str) -> str:
        return self._full(path).partition("/")[2]

    def _named(self, key: str, kind: str = "directory", **details: Any) -> Info:
        return {"name": f"{self._bucket}/{key}", "type": kind, **details}

    def _listing(self, folder: str, prefix: str) -> Iterator[Info]:
        key = self._key(folder)
        token = None
        while True:
            try:
                infos, token = self._page(f"{key}/{prefix}" if key else prefix, token)
            except FileNotFoundError:
                remedy = "Create it, or correct the `url`."
                raise ConfigError(f"there is no bucket or container named `{self._bucket}`", remedy) from None
            self._has_seen_bucket = True
            yield from infos
            if not token:
                return

    def stat(self, path: str) -> Entry | None:
        entry = super().stat(path)
        if not entry:
            self._require_bucket(path)
        return entry

    def _require_bucket(self, missing: str) -> None:
        if not self._has_seen_bucket:
            self._request("list", "", lambda: next(self._listing("", missing), None))

    def read_bytes(self, path: str) -> bytes:
        """Most such files fit in a block, and so take one request."""
        try:
            block = self._request("read", path, lambda: self._first_block(path))
        except FileNotFoundError:
            self._require_bucket(path)
            raise
        return block if len(block) < self.read_block else super().read_bytes(path)

    def _first_block(self, path: str) -> bytes:
        try:
            return self._download(path).read(0, self.read_block)
        except Exception as error:
            if http_answer(error)[0] == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # The file is empty.
                return b""
            raise

    def _upload(self, path: str, *, exclusive: bool) -> Upload:
        file = self._fs.open(self._full(path), "xb" if exclusive else "wb", block_size=self.write_block)

        def abandon() -> None:
            file.closed = True  # Otherwise collecting the object would publish what it holds.
            if isinstance(self, S3Store):  # The others drop unfinished uploads by themselves.
                file.discard()

        return Upload(file.write, file.close, abandon)

    def copy(self, source: str, target: str) -> None:
        self._request("copy", source, lambda: self._fs.cp_file(self._full(source), self._full(target)))


class S3Store(BucketStore):
    checks_versions = True

    def _page(self, prefix: str, token: str | None) -> Page:
        following = {"ContinuationToken": token} if token else {}
        query = {"Bucket": self._bucket, "Prefix": prefix, "Delimiter": "/", "MaxKeys": PAGE, **following}
        page = self._fs.call_s3("list_objects_v2", **query)
        folders = [self._named(folder["Prefix"]) for folder in page.get("CommonPrefixes", ())]
        files = [self._named(file["Key"], "file", size=file["Size"], **file) for file in page.get("Contents", ())]
        return folders + files, page.get("NextContinuationToken")

    def _describe(self, path: str, info: Info) -> Entry:
        # Only a listing has fractions of a second.
        modified = info["LastModified"].astimezone(UTC).replace(microsecond=0)
        return Entry(path, False, info["size"], modified, info["ETag"].strip('"'))

    def _download(self, path: str, version: str = "") -> Download:
        from s3fs.core import _error_wrapper

        async def read(first: int, end: int) -> Any:
            # `cat_file` would do this, and leave out the ETag.
            query = {"Bucket": self._bucket, "Key": self._key(path), "Range": f"bytes={first}-{end - 1}"}
            reply = await self._fs._call_s3("get_object", **query)
            with closing(reply["Body"]) as body:
                return await body.read(), reply["ETag"]

        def retried(first: int, end: int) -> bytes:
            reply = sync(self._fs.loop, _error_wrapper, read, args=(first, end), retries=self._fs.retries)
            return _of_version(version, *reply)

        return Download(retried)

    def discard_unfinished(self, paths: Iterable[str]) -> None:
        """S3 keeps the parts of an unfinished upload, unseen, for ever."""
        keys = [self._key(path) for path in paths]
        prefix = commonprefix(keys)  # noqa: RUF071 - keys are text, not paths

        def abort() -> None:
            found = self._fs.call_s3("list_multipart_uploads", Bucket=self._bucket, Prefix=prefix)
            for upload in found.get("Uploads", ()):
                if upload["Key"] in keys:
                    self._fs.abort_mpu(self._bucket, upload["Key"], upload["UploadId"])

        with suppress(ConfigError, FileNotFoundError):  # A partner's bucket may let us do nothing but write.
            self._request("list", "", abort)


class AzureStore(BucketStore):
    checks_versions = True

    def _blob(self, path: str) -> Any:
        return self._fs.service_client.get_blob_client(self._bucket, self._key(path))

    def _page(self, prefix: str, token: str | None) -> Page:
        from azure.core.exceptions import ResourceNotFoundError

        async def fetch() -> Page:
            container = self._fs.service_client.get_container_client(self._bucket)
            pages = container.walk_blobs(prefix or None, include=["metadata"], results_per_page=PAGE).by_page(token)
            blobs = [blob async for blob in await anext(pages)]
            return await self._fs._details(blobs), pages.continuation_token

        try:
            page: Page = sync(self._fs.loop, fetch)
        except ResourceNotFoundError:
            raise FileNotFoundError from None
        return page

    def _describe(self, path: str, info: Info) -> Entry:
        return Entry(path, False, info["size"], info["last_modified"].astimezone(UTC), info["etag"].strip('"'))

    def _download(self, path: str, version: str = "") -> Download:
        from azure.core.exceptions import ResourceNotFoundError

        async def read(first: int, end: int) -> bytes:
            try:
                # The client would otherwise try to inflate each range of a blob whose Content-Encoding is gzip.
                reply = await self._blob(path).download_blob(first, end - first, decompress=False)
            except ResourceNotFoundError:
                raise FileNotFoundError from None
            return _of_version(version, await reply.readall(), reply.properties.etag)

        return Download(lambda first, end: sync(self._fs.loop, read, first, end))

    def write_bytes(self, path: str, content: bytes, *, exclusive: bool = False) -> None:
        """adlfs would take two requests over the smallest file."""
        from azure.core.exceptions import ResourceExistsError, ResourceNotFoundError

        async def put() -> None:
            try:
                await self._blob(path).upload_blob(content, overwrite=not exclusive)
            except ResourceExistsError as error:  # Any conflict, such as a lease or a retention policy.
                if http_answer(error)[1] == "BlobAlreadyExists":
                    raise FileExistsError from None
                raise
            except ResourceNotFoundError:
                raise FileNotFoundError from None

        if len(content) > self.write_block:
            super().write_bytes(path, content, exclusive=exclusive)
        else:
            self._write(path, lambda: sync(self._fs.loop, put))

    def copy(self, source: str, target: str) -> None:
        if self._fs.encryption_scope:  # Azure's own copy takes none.
            RemoteStore.copy(self, source, target)
            return
        super().copy(source, target)
        # Azure may finish a copy after it has answered.
        properties = self._blob(target).get_blob_properties
        while (
            status := self._request("copy", source, lambda: sync(self._fs.loop, properties)).copy.status
        ) == "pending":
            time.sleep(1)
        if status != "success":
            raise TransientError(f"the copy ended as {status}", "Run again.", file=self._address(target))


class GoogleStore(BucketStore):
    def _page(self, prefix: str, token: str | None) -> Page:
        query = {"prefix": prefix or None, "delimiter": "/", "maxResults": PAGE, "pageToken": token}
        page = self._fs.call("GET", "b/{}/o", self._bucket, json_out=True, **query)
        folders = [self._named(folder) for folder in page.get("prefixes", ())]
        files = [file | self._named(file["name"], "file") for file in page.get("items", ())]
        return folders + files, page.get("nextPageToken")

    def _describe(self, path: str, info: Info) -> Entry:
        modified = datetime.fromisoformat(info["updated"]).astimezone(UTC)
        return Entry(path, False, int(info["size"]), modified, f"{info['generation']}-{info.get('crc32c')}")

    def _download(self, path: str, version: str = "") -> Download:
        if self._info(path).get("contentEncoding") == "gzip":
            raise ConfigError(
                "this object has `Content-Encoding: gzip`, so Google serves other bytes than it lists",
                "Clear it with `gcloud storage objects update --clear-content-encoding`, and upload without `-Z`.",
            )
        return Download(lambda first, end: self._fs.cat_file(self._full(path), start=first, end=end))


def _of_version(version: str, block: bytes, etag: str) -> bytes:
    if version and etag.strip('"') != version:
        raise changed()
    return block


BUCKET_STORES: dict[str, type[S3Store | AzureStore | GoogleStore]] = {
    "s3": S3Store,
    "abfs": AzureStore,
    "gs": GoogleStore,
}
