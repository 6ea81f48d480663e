"""Amazon S3, Azure Blob Storage and Google Cloud Storage.

Each lists for itself, page by page: fsspec's `ls` has no prefix, holds the whole listing, and cannot tell a missing
bucket from a missing folder.
"""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from os.path import commonprefix
from typing import Any

from fsspec.asyn import sync

from seamline.errors import ConfigError, TransientError
from seamline.stores.base import Entry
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
        if not entry and not self._has_seen_bucket:
            self._request("list", "", lambda: next(self._listing("", path), None))
        return entry

    def _download(self, path: str) -> Download:
        return Download(lambda first, end: self._fs.cat_file(self._full(path), start=first, end=end))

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

    def _download(self, path: str) -> Download:
        async def read(first: int, end: int) -> Any:
            # The client would otherwise try to inflate each range of a blob whose Content-Encoding is gzip.
            return await (await self._blob(path).download_blob(first, end - first, decompress=False)).readall()

        return Download(lambda first, end: sync(self._fs.loop, read, first, end))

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

    def _download(self, path: str) -> Download:
        if self._info(path).get("contentEncoding") == "gzip":
            raise ConfigError(
                "this object has `Content-Encoding: gzip`, so Google serves other bytes than it lists",
                "Clear it with `gcloud storage objects update --clear-content-encoding`, and upload without `-Z`.",
            )
        return super()._download(path)


BUCKET_STORES: dict[str, type[S3Store | AzureStore | GoogleStore]] = {
    "s3": S3Store,
    "abfs": AzureStore,
    "gs": GoogleStore,
}
