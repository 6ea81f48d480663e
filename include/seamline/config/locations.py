"""Where files live: a folder, or a URL whose user name is an Airflow connection."""

import re
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from seamline.config.base import root_of, suggest, under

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
        return Location("file", str(under(root, Path(text))))
    scheme, _, rest = text.partition("://")
    if scheme not in SCHEMES:
        raise ValueError(f"`{scheme}://` is not a kind of store. {suggest(scheme, SCHEMES)}")
    # The URL is never quoted: it may hold a password. Its path is literal, so it is not unescaped either.
    connection, at, path = rest.partition("@")
    form = "sftp://CONNECTION@/path" if scheme == "sftp" else f"{scheme}://CONNECTION@bucket/path"
    if not at or not re.fullmatch(r"[\w.-]+", connection):
        raise ValueError(f"the URL must name an Airflow connection and no password. Write it like {form}.")
    host, *folders = path.split("/")
    if bool(host) == (scheme == "sftp") or host.endswith(".core.windows.net"):
        raise ValueError(f"write it like {form}. The host or account belongs in the connection.")
    return Location(scheme, "/".join([host, *filter(None, folders)]) or "/", connection)


def is_loopback(host: str) -> bool:
    """Whether what is sent to the host stays on this machine. An IPv6 address may be in brackets."""
    try:
        return host == "localhost" or ip_address(host.removeprefix("[").removesuffix("]")).is_loopback
    except ValueError:
        return False


def _validate(value: Any, info: ValidationInfo) -> Location:
    if not isinstance(value, str) or not value:
        raise ValueError("this must be a folder or a URL.")
    return parse_location(value, root_of(info))


Url = Annotated[Location, PlainValidator(_validate, json_schema_input_type=str)]
