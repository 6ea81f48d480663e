"""Keeps erased people out of messages, which quote the names of files."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from seamline.config.project import Project
from seamline.context import Context
from seamline.errors import SeamlineError
from seamline.lake import Lake
from seamline.lake.erasures import Suppression, anybody_is_erased


def without_erased(project: Project, lake: Lake, texts: Sequence[str]) -> list[str]:
    if not texts or not anybody_is_erased(lake.store):
        return list(texts)
    from seamline.privacy.filter import ErasureFilter, Roles
    from seamline.privacy.filter.paths import redacted

    return redacted(ErasureFilter(Suppression.of(lake), Roles("", project.country)), texts)


def redact_failure(context: Context, error: SeamlineError) -> None:
    """Take them out of an error, and out of any hold that was recorded with it."""
    lake, before = context.lake, [error.cause, error.remedy, error.file]
    after = without_erased(context.project, lake, before)
    if after == before:
        return
    error.cause, error.remedy, error.file = after
    error.args = error.cause, error.remedy
    for path in (entry.path for entry in lake.store.walk("holds") if entry.path.endswith(".json")):
        hold = json.loads(lake.store.read_bytes(path))
        if [hold["reason"]] != (reason := without_erased(context.project, lake, [hold["reason"]])):
            lake.store.write_bytes(path, json.dumps(hold | {"reason": reason[0]}).encode())


@contextmanager
def redacting_failures(context: Context) -> Iterator[None]:
    try:
        yield
    except SeamlineError as error:
        with suppress(SeamlineError):  # The lake itself may be what failed.
            redact_failure(context, error)
        raise
