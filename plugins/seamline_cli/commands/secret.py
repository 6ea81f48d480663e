"""`seamline secret`: passes a key or a credential through a SnapPass server, as a link that works once."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import note

app = typer.Typer()
secret = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(secret, name="secret", help="Pass a key or a credential through SnapPass, as a one-time link.")


@secret.command()
def share(
    server: Annotated[str, typer.Option(envvar="SEAMLINE_SNAPPASS_URL", metavar="URL", help="Your SnapPass server.")],
    file: Annotated[str, typer.Argument(metavar="[FILE]", help="The secret, as text; by default, stdin.")] = "-",
    expires: Annotated[
        Literal["hour", "day", "week", "two-weeks"], typer.Option(help="How long the link lasts if nobody opens it.")
    ] = "day",
) -> None:
    """Print a link that shows the secret once."""
    from seamline_cli import snappass

    try:
        text = (sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()).decode()
    except OSError as error:
        # The name is not quoted: it may be the secret itself.
        remedy = "Name a file that holds the secret, or pipe it in."
        raise ConfigError(f"cannot read the file: {error.strerror}", remedy) from None
    except UnicodeDecodeError:
        raise DataError("SnapPass carries only UTF-8 text", "Export a key with `gpg --armor`.") from None
    if not text.strip():
        raise DataError("there is nothing to share: the input is empty")
    print(snappass.share(server, text, expires.replace("-", " ")))


@secret.command()
def receive(
    link: Annotated[str, typer.Argument(help="The link that you were sent.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file, that only you can read.")] = None,
) -> None:
    """Print a link's secret, or save it. The link then stops working."""
    from seamline_cli import snappass

    if out is None:
        sys.stdout.buffer.write(snappass.receive(link).encode())
        sys.stdout.flush()
        return
    # The file is made first, because the secret cannot be fetched twice.
    try:
        out.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(out, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise ConfigError(f"cannot make {out}: {error.strerror}", "Name another file; the link is unused.") from None
    with os.fdopen(descriptor, "wb") as file:
        try:
            file.write(snappass.receive(link).encode())
        except BaseException:
            out.unlink()
            raise
    note(f"Saved the secret in {out}.")
