"""An HTTP client that logs in, retries, and keeps credentials to their own host."""

from seamline.http.client import Client, Reply, Request
from seamline.http.failures import RefusedError

__all__ = ["Client", "RefusedError", "Reply", "Request"]
