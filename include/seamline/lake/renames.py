"""What the lake records of `seamline rename`: the one that is under way, and the names that erasures were keyed by."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from seamline.errors import ConfigError, DataError
from seamline.lake.catalog import CATALOG
from seamline.stores import Store

Kind = Literal["feed", "export"]
_COPIES = ("renames.json", f"{CATALOG}/renames.json")
"""Erased people could load again without this record, so there are two."""
_TABLE_IN_A_KIND = re.compile(r"(?:(?<=^record )|(?<=^columns ))\w+|(?<= in )(?<!^person in )\w+$")


class Rename(NamedTuple):
    kind: Kind
    old: str
    new: str

    @property
    def command(self) -> str:
        return f"`seamline rename {self.old} {self.new}`"


@dataclass(frozen=True)
class Renames:
    """The lake's record of renames."""

    copied: list[Rename] = field(default_factory=list)
    """Those whose files have all reached the new name, oldest first."""
    unfinished: Rename | None = None
    is_copying: bool = False
    """Whether the unfinished one's files still count under the old name."""
    first_names: dict[str, str] = field(default_factory=dict)
    """The name that a table's keys are hashed with, where that is not its own."""

    @staticmethod
    def of(store: Store) -> "Renames":
        damaged = ""
        for path in _COPIES:
            with suppress(FileNotFoundError):
                try:
                    return _JSON.validate_json(store.read_bytes(path))
                except ValidationError:
                    damaged = path
        if damaged:
            remedy = "Copy it from a backup that was taken since the last `seamline rename`."
            raise DataError("this file is damaged, and erasures depend on it", remedy, file=store.uri(damaged))
        return Renames()

    def save(self, store: Store) -> "Renames":
        store.sync()
        for path in reversed(_COPIES):
            store.write_bytes(path, _JSON.dump_json(self))
        store.sync()
        return self

    def with_copied(self, rename: Rename) -> "Renames":
        names, (kind, old, new) = dict(self.first_names), rename
        if kind == "feed":
            names[new] = names.get(old, old)
            # A later feed of the old name has other people under the same keys.
            names[old] = f"{old}#{len(self.copied)}"
        return replace(self, copied=[*self.copied, rename], is_copying=False, first_names=names)

    def names_of(self, kind: Kind, name: str) -> list[str]:
        """The name, and those that came before it."""
        names = [name]
        for each in reversed(self.copied):
            if (each.kind, each.new) == (kind, names[-1]):
                names.append(each.old)
        return names

    def require_finished(self) -> None:
        if rename := self.unfinished:
            cause = f"the {rename.kind} `{rename.old}` is being renamed to `{rename.new}`"
            raise ConfigError(cause, f"If that was interrupted, run {rename.command} again.")


_JSON = TypeAdapter(Renames)


class Secret(bytes):
    """The lake's secret, with the tables' first names. Hashes cannot be made again, so they keep those names."""

    first_names: dict[str, str]


def kind_as_hashed(secret: bytes, kind: str) -> str:
    """A kind of the suppression list, such as `record TABLE`, with its table's first name."""
    if not (isinstance(secret, Secret) and secret.first_names):
        return kind
    return _TABLE_IN_A_KIND.sub(lambda table: secret.first_names.get(table[0], table[0]), kind)
