"""`${NAME}` in the project file's values, which takes its text from the environment."""

import os
import re
from typing import Any

from seamline.config.problems import Keys, Problem

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?", re.ASCII)
_LITERAL = "For the text `${` itself, write `$${`."
_SHORTEST_SECRET = 6


class Variables:
    """A document with its variables filled in. That happens after parsing, so a value is only ever text."""

    def __init__(self, written: Any) -> None:
        self.problems: list[Problem] = []
        self._used: list[tuple[Keys, str, str]] = []
        self.document = self._filled(written, ())

    def _filled(self, node: Any, keys: tuple[str | int, ...]) -> Any:
        if isinstance(node, dict):
            for key in node:
                if any(match[1] for match in _VARIABLE.finditer(key)):
                    self.problems.append(Problem("a variable can fill only a value. Write the key out.", (*keys, key)))
            return {key: self._filled(value, (*keys, key)) for key, value in node.items()}
        if isinstance(node, list):
            return [self._filled(item, (*keys, place)) for place, item in enumerate(node)]
        if isinstance(node, str) and "${" in node:
            return _VARIABLE.sub(lambda match: self._value(match, keys), node)
        return node

    def _value(self, match: re.Match[str], keys: Keys) -> str:
        if match[0] == "$${":
            return "${"
        if not (name := match[1]):
            problem = f"a variable is written like ${{NAME}}, with letters, digits and underscores. {_LITERAL}"
        elif (value := os.environ.get(name, "")).strip():
            self._used.append((keys, name, value))
            return value
        else:  # An empty one would turn `${ROOT}/lake` into `/lake`.
            state = "empty" if name in os.environ else "not set"
            problem = f"the environment variable {name} is {state}. Set it wherever Seamline runs. {_LITERAL}"
        self.problems.append(Problem(problem, keys))
        return match[0]

    def hidden(self, problem: Problem) -> str:
        """The problem's message with each variable's name in place of its value, which may be a secret."""
        message = problem.message
        for keys, name, value in sorted(self._used, key=lambda used: -len(used[2])):
            shown = f"${{{name}}}"
            if len(value) >= _SHORTEST_SECRET:
                message = message.replace(value, shown)
            if not problem.file and all(one == other for one, other in zip(keys, problem.keys, strict=False)):
                # The cause may quote only a piece of the value.
                cause, stop, remedy = message.partition(". ")
                for quoted in re.findall("`([^`]+)`", cause):
                    if quoted.lower() in value.lower():
                        cause = cause.replace(f"`{quoted}`", f"`{shown}`")
                message = cause + stop + remedy
        return message
