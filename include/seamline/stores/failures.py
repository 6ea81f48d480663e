"""Turns a client library's exception into ours. Its message is never quoted: it can hold a signed URL or a key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLCertVerificationError

from seamline.errors import ConfigError, SeamlineError, TransientError

# By name, because each library is an optional extra.
_BAD_CREDENTIALS = {
    *("NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"),  # Amazon
    *("AzureSigningError", "ClientAuthenticationError"),  # Azure
    *("DefaultCredentialsError", "RefreshError"),  # Google
    *("PermissionDenied", "SFTPPermissionDenied"),  # SFTP
    "PermissionError",
}
_BAD_REQUEST = {"ParamValidationError", "SFTPOpUnsupported", "SFTPFileIsADirectory"}
_MISSING = {"SFTPNoSuchFile", "SFTPNoSuchPath", "SFTPNotADirectory"}
_WORTH_RETRYING = {408, 409, 416, 429}


@contextmanager
def builtin_errors() -> Iterator[None]:
    """Raise FileNotFoundError or FileExistsError in place of a client's own way of saying so."""
    try:
        yield
    except Exception as error:
        kind, (status, code) = type(error).__name__, _http_answer(error) or (0, "")
        if status == 404 or kind in _MISSING:
            raise FileNotFoundError from None
        # Azure's other conflicts, such as a lease or a retention policy, have other codes.
        if code in ("PreconditionFailed", "BlobAlreadyExists") or kind == "SFTPFileAlreadyExists":
            raise FileExistsError from None
        raise


def explain(error: BaseException, doing: str, connection: str) -> SeamlineError:
    """A ConfigError if trying again cannot help, or else a TransientError. `doing` is like `read this`."""
    chain = list(_causes(error))
    kinds = {kind.__name__ for link in chain for kind in type(link).__mro__}
    status, code = http_answer(error)
    detail = f"HTTP {status} {code}".strip() if status else type(chain[-1]).__name__
    is_refused = status in (401, 403) or code in ("ExpiredToken", "InvalidToken") or kinds & _BAD_CREDENTIALS
    # Google marks a token request that failed for a passing reason.
    if is_refused and not getattr(error, "retryable", False):
        return ConfigError(
            f"cannot {doing}: access was refused ({detail})",
            f"Check the credentials in the connection `{connection}`, and what they are allowed to do.",
        )
    if SSLCertVerificationError.__name__ in kinds:
        return ConfigError(f"cannot {doing}: the server's certificate is not trusted", "Check the host and its CA.")
    if kinds & _BAD_REQUEST or (300 <= status < 500 and status not in _WORTH_RETRYING and code != "RequestTimeout"):
        remedy = f"Check the `url` and the connection `{connection}`."
        return ConfigError(f"cannot {doing}: the request was rejected ({detail})", remedy)
    if isinstance(error, TimeoutError):
        remedy = f"Run again. On a slow link, raise `request_timeout` in the extras of the connection `{connection}`."
        return TransientError(f"cannot {doing}: the server stopped answering", remedy)
    remedy = f"Run again. If it goes on, check the server and the connection `{connection}`."
    return TransientError(f"cannot {doing}: the server failed or could not be reached ({detail})", remedy)


def http_answer(error: BaseException) -> tuple[int, str]:
    """The status and the code of the reply that caused it, or 0 if none did."""
    return next(filter(None, map(_http_answer, _causes(error))), (0, ""))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        # Azure keeps the cause as `inner_exception`.
        error = error.__cause__ or getattr(error, "inner_exception", None) or error.__context__


def _http_answer(error: BaseException) -> tuple[int, str] | None:
    if isinstance(response := getattr(error, "response", None), dict):  # botocore
        status, code = response["ResponseMetadata"].get("HTTPStatusCode"), response.get("Error", {}).get("Code")
    elif hasattr(error, "status_code"):  # Azure
        status, code = error.status_code, getattr(error, "error_code", "")
    elif type(error).__name__ == "HttpError":  # gcsfs, which has plain exceptions for 400 and 403
        status, code = getattr(error, "code", 0), ""
    else:
        status, code = {"Bad Request": 400, "Forbidden": 403}.get(str(error).partition(":")[0]), ""
    code = getattr(code, "value", code) or ""
    return (status, code if re.fullmatch(r"[A-Za-z.]+", code) else "") if isinstance(status, int) else None
