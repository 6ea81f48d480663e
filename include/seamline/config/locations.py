"""Where files live: a folder, or a URL whose user name is an Airflow connection."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import PlainValidator, ValidationInfo

from seamline.config.base import suggest

SCHEMES = ("s3", "abfs", "gs", "sftp")


@dataclass(frozen=True)
class Location:
    scheme: str
    """`file` or one of SCHEMES."""
    path: str
    """An absolute folder, or `bucket/prefix`."""
    connection: str = ""

    def __str__(self) -> str:
        return self.path if self.scheme == "file" else f"{self.scheme}://{self.connection}@{self.path}"


def parse_location(text: str, root: Path) -> Location:
    if "://" not in text:
        return Location("file", str(root / Path(text).expanduser()))
    url = urlsplit(text)
    if url.scheme not in SCHEMES:
        raise ValueError(f"`{url.scheme}://` is not a kind of store. {suggest(url.scheme, SCHEMES)}")
    if not url.username or url.password:
        raise ValueError(f"the URL must name an Airflow connection and no password: {url.scheme}://CONNECTION@...")
    return Location(url.scheme, text.partition("@")[2].rstrip("/"), url.username)


def _validate(value: Any, info: ValidationInfo) -> Location:
    if not isinstance(value, str) or not value:
        raise ValueError("this must be a folder or a URL.")
    return parse_location(value, (info.context or {}).get("root", Path.cwd()))


Url = Annotated[Location, PlainValidator(_validate, json_schema_input_type=str)]
