"""`seamline keys` makes and rotates couriers' PGP keys; `seamline secret` passes one on through SnapPass."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from seamline.errors import ConfigError, DataError
from seamline_cli.common import ProjectFolder, known, note, open_project

if TYPE_CHECKING:
    from seamline.config.pgp import Decryption
    from seamline.context import Context
    from seamline.pgp.keys import Key

keys = typer.Typer(name="keys", help="Make, export and rotate the PGP keys of couriers.", no_args_is_help=True)
CourierName = Annotated[
    str | None, typer.Argument(metavar="[COURIER]", help="Not needed if the project has only one key.")
]
Days = Annotated[int, typer.Option(min=0, max=20_000, help="How long the key lasts; 0 is for ever.")]
Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="For a key held in a connection: write its new text here.")
]
Use = tuple[str, str, set[str]]
"""A feed, its latest day, and the keys that decrypted that day's files."""
_SWITCHED = "The sender has switched. Finish with `seamline keys retire`."
secret = typer.Typer(
    name="secret", help="Pass a key or a credential through SnapPass, as a one-time link.", no_args_is_help=True
)


@keys.command()
def generate(courier: CourierName = None, days: Days = 730, folder: ProjectFolder = Path()) -> None:
    """Make a courier's key, in its `key_file`, and print the public key for its sender."""
    from seamline.pgp import generate_key
    from seamline.pgp.keys import read_passphrase

    context = open_project(folder)
    names, settings = _one_key(context, courier)
    if not settings.key_file or not settings.passphrase_env:
        raise ConfigError(f"a new key for `{names[0]}` needs a file and a passphrase", _how_to_configure(names[0]))
    if settings.key_file.exists():
        raise ConfigError(f"{settings.key_file} exists already", "To replace its key, use `seamline keys rotate`.")
    pair = generate_key(_key_name(context, names), read_passphrase(settings.passphrase_env), days=days)
    _save(settings.key_file, pair.private)
    note(f"Made the key {pair.fingerprint} in {settings.key_file}. Back it up, and give the sender this public key.")
    print(pair.public, end="")


@keys.command()
def export(courier: CourierName = None, folder: ProjectFolder = Path()) -> None:
    """Print the public key that the sender should encrypt to: during a rotation, the new one."""
    context = open_project(folder)
    _, settings = _one_key(context, courier)
    *_, newest = _public_keys(context, settings).values()
    print(newest, end="")


@keys.command()
def rotate(courier: CourierName = None, days: Days = 730, out: Out = None, folder: ProjectFolder = Path()) -> None:
    """Add a new key beside the old one, so that both decrypt, and print the new public key."""
    from seamline.pgp import generate_key
    from seamline.pgp.keys import KeySource, split_keys

    context = open_project(folder)
    names, settings = _one_key(context, courier)
    target, source = _target(settings, out), KeySource.from_settings(settings, context.connections)
    current, *others = split_keys(source)
    if others:
        raise ConfigError(f"a rotation is under way in {source.origin}", "Finish it with `seamline keys retire`.")
    pair = generate_key(_key_name(context, names), source.passphrase or None, days=days)
    _save(target, current.private + pair.private)
    note(f"{target} now holds the old key and {pair.fingerprint}. Once your workers have it, give the sender this key.")
    print(pair.public, end="")


@keys.command()
def status(courier: CourierName = None, folder: ProjectFolder = Path()) -> None:
    """Show each key, when it expires, and which key each feed's latest files were encrypted to."""
    context = open_project(folder)
    for names, settings in _keys_in_use(context, courier):
        held = list(_public_keys(context, settings))
        print(f"{', '.join(names)}: {settings.key_file or f'the connection `{settings.connection}`'}")
        for key in held:
            print(f"  {'current' if key == held[-1] else 'old    '}  {key.fingerprint}  {_lifetime(key)}")
        latest = list(_latest_use(context, names))
        for feed, day, used in latest:
            print(f"  {feed}: the files of {day} used {', '.join(sorted(used))}")
        if len(held) > 1:
            print(f"  {_why_keep_old_keys(latest, held[-1].fingerprint) or _SWITCHED}")


@keys.command()
def retire(
    courier: CourierName = None,
    force: Annotated[bool, typer.Option("--force", help="Even if the sender has not switched.")] = False,
    out: Out = None,
    folder: ProjectFolder = Path(),
) -> None:
    """Finish a rotation: move the old key to a file of its own, once the sender uses the new one."""
    from seamline.pgp.keys import KeySource, split_keys

    context = open_project(folder)
    names, settings = _one_key(context, courier)
    target, source = _target(settings, out), KeySource.from_settings(settings, context.connections)
    *old, current = split_keys(source)
    if not old:
        raise ConfigError(f"{source.origin} holds only one key", "Start a rotation with `seamline keys rotate`.")
    if not force and (reason := _why_keep_old_keys(list(_latest_use(context, names)), current.fingerprint)):
        raise DataError(reason, "Wait for them, or add --force.")
    for pair in old:
        archive = target.with_name(f"{target.stem}.retired-{pair.fingerprint[-16:]}.asc")
        _save(archive, pair.private)
        note(f"Retired {pair.fingerprint} to {archive}. Only loading old files afresh needs it.")
    _save(target, current.private)
    note(f"{target} now holds only {current.fingerprint}.")


def _keys_in_use(context: Context, courier: str | None) -> list[tuple[list[str], Decryption]]:
    """Each key, or only the courier's, with all the couriers that share it."""
    couriers = context.project.couriers
    if courier:
        known("courier", [courier], couriers)
    sharing: dict[Path | str | None, tuple[list[str], Decryption]] = {}
    for name in sorted(couriers, key=lambda name: name != courier):
        if pgp := couriers[name].pgp:
            sharing.setdefault(pgp.key_file.resolve() if pgp.key_file else pgp.connection, ([], pgp))[0].append(name)
    if found := [(names, pgp) for names, pgp in sharing.values() if not courier or courier in names]:
        return found
    cause = f"the courier `{courier}` has no `pgp`" if courier else "no courier has `pgp`"
    raise ConfigError(cause, _how_to_configure(courier or context.project.name))


def _one_key(context: Context, courier: str | None) -> tuple[list[str], Decryption]:
    found = _keys_in_use(context, courier)
    if len(found) > 1:
        raise ConfigError("this project has several keys", f"Name a courier: {', '.join(n[0] for n, _ in found)}.")
    return found[0]


def _how_to_configure(name: str) -> str:
    variable = f"{name.upper().replace('-', '_').replace('.', '_')}_PASSPHRASE"
    return f"Give the courier `pgp: {{key_file: keys/{name}.asc, passphrase_env: {variable}}}`."


def _key_name(context: Context, couriers: list[str]) -> str:
    return context.project.name if len(couriers) > 1 else f"{context.project.name} {couriers[0]}"


def _public_keys(context: Context, settings: Decryption) -> dict[Key, str]:
    from seamline.pgp.keys import KeySource, public_keys

    locked = settings.model_copy(update={"passphrase_env": None})
    return public_keys(KeySource.from_settings(locked, context.connections))


def _lifetime(key: Key) -> str:
    end = key.usable_until
    if end is None:
        return f"made {key.created:%Y-%m-%d}, never expires"
    advice = "  (rotate it now)" if key.needs_replacing else ""
    return f"made {key.created:%Y-%m-%d}, lasts until {end:%Y-%m-%d}{advice}"


def _latest_use(context: Context, couriers: list[str]) -> Iterator[Use]:
    from seamline.lake.ledger import Ledger

    for feed in context.project.feeds:
        deliveries = Ledger.of(context.lake.table(feed)).live
        for courier in couriers:
            if theirs := [d for d in deliveries if d.arrival.courier == courier and d.parsed.pgp_key]:
                day = max(delivery.arrival.day for delivery in theirs)
                label = f"{feed} from {courier}" if len(couriers) > 1 else feed
                yield label, str(day), {d.parsed.pgp_key for d in theirs if d.arrival.day == day}


def _why_keep_old_keys(latest: list[Use], current: str) -> str:
    if not latest:
        return "No file has been loaded yet, so nothing shows that the sender has switched."
    behind = [feed for feed, _, used in latest if used != {current}]
    return f"The sender has not switched to the new key for: {', '.join(behind)}." if behind else ""


def _target(settings: Decryption, out: Path | None) -> Path:
    """The file that a changed key is written to."""
    if out and out.exists():
        raise ConfigError(f"{out} exists already", "Name a new file.")
    if target := out or settings.key_file:
        return target
    remedy = "Add --out FILE, then put that file's text in the connection's `key`."
    raise ConfigError(f"Seamline cannot change the connection `{settings.connection}`", remedy)


def _save(path: Path, text: str) -> None:
    """Write a file that only its owner can read, all at once: it may be the only copy of a key."""
    path = path.resolve()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            draft = Path(folder, path.name)
            draft.touch(0o600)
            with draft.open("w") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}", "Run this where the key can be changed.") from None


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
