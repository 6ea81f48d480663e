"""Calls the functions of a courier's source, each imported only now."""

from collections.abc import Sequence
from datetime import date
from pkgutil import resolve_name
from typing import Any

from seamline.context import Context, Outcome
from seamline.errors import ConfigError


def wait(context: Context, feed: str, courier: str) -> Outcome:
    outcome: Outcome = resolve(context.project.couriers[courier].plugin.wait)(context, feed, courier)
    return outcome


def fetch(context: Context, feed: str, courier: str) -> Outcome:
    outcome: Outcome = resolve(context.project.couriers[courier].plugin.fetch)(context, feed, courier)
    return outcome


def earlier_days(context: Context, feed: str, courier: str, due: Sequence[date]) -> tuple[set[date], set[date]]:
    wanted, lacking = resolve(context.project.couriers[courier].plugin.earlier_days)(context, feed, courier, due)
    return wanted, lacking


def after_load(context: Context, feed: str) -> None:
    """Delete what the feed's sources have buffered in the lake, as far as it has loaded."""
    for courier in context.project.feeds[feed].couriers:
        if function := context.project.couriers[courier].plugin.after_load:
            resolve(function)(context, courier)


def fetch_buffered(context: Context, feed: str) -> list[str]:
    """Fetch from the feed's couriers that have data buffered in the lake, and return their names."""
    fetched = []
    for courier in context.project.feeds[feed].couriers:
        function = context.project.couriers[courier].plugin.has_buffered
        if function and resolve(function)(context, courier):
            fetch(context, feed, courier)
            fetched.append(courier)
    return fetched


def resolve(function: Any) -> Any:
    """A source's function, given as itself or as "module:function"."""
    try:
        return resolve_name(function) if isinstance(function, str) else function
    except (ImportError, AttributeError, SyntaxError) as error:
        cause = f"the source's function `{function}` cannot be imported ({type(error).__name__}: {error})"
        raise ConfigError(cause, "Repair or reinstall its package, with the packages that it needs.") from error
