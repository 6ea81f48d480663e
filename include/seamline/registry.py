"""Finds the sources and destinations that installed packages declare as entry points, Seamline's own included."""

from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from seamline.errors import ConfigError

Plugin = TypeVar("Plugin")


@cache
def _declared() -> list[EntryPoint]:
    """Seamline's entry points. Finding them opens a file in every installed package, so it is done once."""
    found = entry_points()
    return [entry for group in found.groups if group.startswith("seamline.") for entry in found.select(group=group)]


class Registry(Generic[Plugin]):
    """The plugins of one entry-point group.

    A plugin is imported only when it is asked for, so a broken one fails only the projects that use it.
    """

    def __init__(self, group: str, plugin_type: type[Plugin]) -> None:
        self._group = group
        self._type = plugin_type
        self._noun = group.rpartition(".")[2].removesuffix("s")
        self._loaded: dict[str, Plugin] = {}

    def names(self) -> list[str]:
        """The names that are installed, sorted. This imports nothing."""
        return sorted({entry.name for entry in _declared() if entry.group == self._group})

    def load(self, name: str) -> Plugin:
        """The plugin of this name. Raises ConfigError if it is missing, claimed twice or broken."""
        if name not in self._loaded:
            self._loaded[name] = self._import(self._find(name))
        return self._loaded[name]

    def load_all(self) -> dict[str, Plugin]:
        """Every plugin that can be loaded, by name, for the reference and the JSON Schema."""
        plugins = {}
        for name in self.names():
            with suppress(ConfigError):
                plugins[name] = self.load(name)
        return plugins

    def not_installed(self, name: str) -> ConfigError:
        """The error for a name that no package declares."""
        if not (names := self.names()):
            return ConfigError(f"no {self._noun} is installed", "Install Seamline as a package, with pip or uv.")
        return ConfigError(
            f"no {self._noun} named `{name}` is installed",
            f"Install the package that provides it, or use one of: {', '.join(names)}.",
        )

    def _find(self, name: str) -> EntryPoint:
        claims = [entry for entry in _declared() if (entry.group, entry.name) == (self._group, name)]
        if not claims:
            raise self.not_installed(name)
        if len({claim.value for claim in claims}) > 1:
            packages = " and ".join(sorted(map(_package, claims)))
            raise ConfigError(
                f"the packages {packages} each provide a {self._noun} named `{name}`", "Uninstall all but one."
            )
        return claims[0]

    def _import(self, entry: EntryPoint) -> Plugin:
        subject = f"the {self._noun} `{entry.name}` of the package {_package(entry)}"
        try:
            plugin = entry.load()
        except Exception as error:
            # Other errors are not quoted: what a plugin does as it is imported may involve a secret.
            detail = f": {error}" if isinstance(error, ImportError | AttributeError | SyntaxError) else ""
            raise ConfigError(
                f"{subject} cannot be imported ({type(error).__name__}{detail})",
                f"Repair or reinstall the package. `python -c 'import {entry.module}'` shows the traceback.",
            ) from error
        if not isinstance(plugin, self._type):
            expected = f"{self._type.__module__}.{self._type.__name__}"
            raise ConfigError(f"{subject} is not a {expected}", f"Make `{entry.value}` an instance of that class.")
        return plugin


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
