"""`seamline token`: the tokens that let senders post to a stream."""

import re
import time
from pathlib import Path
from typing import Annotated

import typer

from seamline.errors import ConfigError
from seamline_cli.common import ProjectFolder, known, note, open_project

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(token, name="token", help="Create, list and revoke the tokens of `seamline serve`.")

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="The token's name, such as its sender's.")]


@token.command()
def create(
    name: TokenName,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several streams.")] = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Print a new token for one stream. It is never shown again."""
    from seamline.sources.stream.server import require_streams
    from seamline.sources.stream.tokens import Tokens

    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
        raise ConfigError(f"`{name}` cannot name a token", "Use up to 64 letters, digits, dashes and underscores.")
    context = open_project(folder)
    streams = require_streams(context.project)
    if stream is None and len(streams) > 1:
        raise ConfigError("the project has several streams", f"Add `--stream` with one of: {', '.join(streams)}.")
    (stream,) = known("stream", [stream or streams[0]], streams)
    print(Tokens(context.lake.store).create(name, stream))
    note(f"This token can post to `{stream}`. Keep it now: the lake holds only its hash.")


@token.command("list")
def list_tokens(folder: ProjectFolder = Path()) -> None:
    """Print each token's name, stream and time of creation."""
    from seamline.sources.stream.tokens import Tokens

    for each in Tokens(open_project(folder).lake.store).read():
        print(each.name, each.stream, each.created.isoformat(), sep="\t")


@token.command()
def revoke(name: TokenName, folder: ProjectFolder = Path()) -> None:
    """End a token. Once this has returned, running servers refuse it."""
    from seamline.sources.stream.tokens import TRUSTED_SECONDS, Tokens

    Tokens(open_project(folder).lake.store).revoke(name)
    time.sleep(TRUSTED_SECONDS)
    note(f"The token `{name}` is revoked.")
