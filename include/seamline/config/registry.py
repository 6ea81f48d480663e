"""Plugins: the sources and destinations that installed packages declare as entry points, Seamline's own included.

A section of the project file selects its plugin by having the plugin's name as a key, or else by its `url`.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, PrivateAttr, TypeAdapter, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from seamline.config.base import Model, keys_of
from seamline.errors import ConfigError

FILES = "files"
"""The name of the source, and of the destination, that a folder's or a bucket's `url` selects."""


class PluginSettings(Model):
    """A section whose keys are those of a plugin."""

    _plugin_name: str = PrivateAttr("")


class _HasSettings(Protocol):
    @property
    def settings(self) -> type[PluginSettings]: ...


Plugin = TypeVar("Plugin", bound=_HasSettings)


@cache
def _declared() -> list[EntryPoint]:
    """Seamline's entry points. Finding them opens a file in every installed package, so it is done once."""
    found = entry_points()
    return [entry for group in found.groups if group.startswith("seamline.") for entry in found.select(group=group)]


class Registry(ABC, Generic[Plugin]):
    """The plugins of one entry-point group. As in `Annotated[Courier, SOURCES]`, it validates their sections.

    A plugin is imported only when it is asked for, so a broken one fails only the projects that use it.
    """

    selected_by_url: ClassVar[tuple[str, ...]] = (FILES,)
    """The plugins that have no key of their own."""

    def __init__(self, noun: str, plugin_type: type[Plugin]) -> None:
        self._noun = noun
        self._type = plugin_type
        self._loaded: dict[str, Plugin] = {}

    @abstractmethod
    def for_http_url(self, section: dict[str, Any]) -> str | None:
        """The plugin that an http:// or https:// `url` selects, if any does."""

    def tidied(self, section: dict[str, Any], plugin: Plugin) -> dict[str, Any]:
        """The section as the plugin's model is given it."""
        return section

    def names(self) -> list[str]:
        return sorted({entry.name for entry in self._entries()})

    def load(self, name: str) -> Plugin:
        """The plugin of this name. Raises ConfigError if it is missing, claimed twice or broken."""
        if name not in self._loaded:
            self._loaded[name] = self._import(self._find(name))
        return self._loaded[name]

    def models(self) -> dict[str, type[PluginSettings]]:
        """The settings of every plugin that can be loaded, for the reference and the JSON Schema."""
        models = {}
        for name in self.names():
            with suppress(ConfigError):
                models[name] = self.load(name).settings
        return models

    def select(self, section: Any) -> str:
        """The name of the plugin that a raw section means, even if the section has faults."""
        if not isinstance(section, dict):
            return FILES
        keyed = [name for name in self.names() if name not in self.selected_by_url]
        is_http = str(section.get("url")).lower().startswith(("http://", "https://"))
        by_url = self.for_http_url(section) if is_http else FILES
        selectors = ({"url": by_url} if by_url else {}) | {name: name for name in keyed}
        given = [key for key in selectors if section.get(key) is not None]
        if not given:
            given = [meant for key in section for meant in get_close_matches(key.lower(), selectors, 1, cutoff=0.65)]
        for key in given:
            # One plugin's key, such as `url` or `database`, can be an ordinary setting of another.
            if set(given) <= keys_of(self.load(selectors[key]).settings).keys():
                return selectors[key]
        if not given and (unknown := [key for key in section if key not in keys_of(self.load(FILES).settings)]):
            cause = f"no {self._noun} named `{unknown[0]}` is installed"
            raise ConfigError(
                cause if "url" in section else f"this has no `url`, and {cause}",
                f"Use one of: {', '.join(['url', *keyed])}, or install the package that provides that {self._noun}.",
            )
        others = " or ".join(", ".join(f"`{name}`" for name in keyed).rsplit(", ", 1))
        raise ConfigError(f"this needs either a `url` or a {others}. Give exactly one.")

    def __get_pydantic_core_schema__(self, annotation: Any, handler: GetCoreSchemaHandler, /) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler, /) -> dict[str, Any]:
        models = self.models().values()
        for model in models:
            model.model_rebuild()
        return handler(core_schema.union_schema([TypeAdapter(model).core_schema for model in models]))

    def _validate(self, section: Any, info: ValidationInfo) -> PluginSettings:
        try:
            name = self.select(section)
            plugin = self.load(name)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        if isinstance(section, dict):
            section = self.tidied(section, plugin)
        settings = plugin.settings.model_validate(section, context=info.context)
        settings._plugin_name = name
        return settings

    def _entries(self) -> list[EntryPoint]:
        return [entry for entry in _declared() if entry.group == f"seamline.{self._noun}s"]

    def _find(self, name: str) -> EntryPoint:
        claims = [entry for entry in self._entries() if entry.name == name]
        if not claims:  # Only Seamline's own are asked for without having been listed.
            cause = f"no {self._noun} named `{name}` is installed"
            raise ConfigError(cause, "Install Seamline as a package, with pip or uv.")
        if len({claim.value for claim in claims}) > 1:
            packages = " and ".join(sorted(map(_package, claims)))
            cause = f"the packages {packages} each provide a {self._noun} named `{name}`"
            raise ConfigError(cause, "Uninstall all but one.")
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
            expected = f"seamline.{self._noun}s.{self._type.__name__}"
            raise ConfigError(f"{subject} is not a {expected}", f"Make `{entry.value}` an instance of that class.")
        if missing := sorted(plugin.settings.__abstractmethods__):
            cause = f"{subject} is incomplete: `{plugin.settings.__name__}` lacks `{missing[0]}`"
            raise ConfigError(cause, "Define it in that class.")
        return plugin


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
