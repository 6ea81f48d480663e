"""Rivery's path templates, such as `{river_name}/{yyyy}{mm}{dd}`, rewritten as Seamline's own."""

import re

from seamline.config.base import suggest

# Rivery's month and minute have the opposite case to Joda's.
_DATE_FIELDS = {"yyyy": "yyyy", "mm": "MM", "dd": "dd", "hh": "HH", "MM": "mm", "SS": "ss", "MS": "SSS"}
_EXPRESSIONS = {
    "river_name": "export",
    "river_id": "export_id",
    "entity_source": "table",
    "entity_target": "target",
    **{
        prefix + field: f"now|format:'{pattern}'"
        for prefix in ("", "river_run_time::")
        for field, pattern in _DATE_FIELDS.items()
    },
}
_BRACES = re.compile(r"\{\{.*?\}\}|(?<!\{)\{([^{}]*)\}")


def from_rivery(template: str) -> str:
    """The template with each `{name}` replaced by its `{{...}}`. Raises ValueError for a name that Rivery lacks."""
    return _BRACES.sub(_rewrite, template)


def _rewrite(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    name = match[1].strip()
    if name not in _EXPRESSIONS:
        raise ValueError(
            f"`{match[0]}` is not one of Rivery's variables, and Seamline's own take two braces. "
            + suggest(name, _EXPRESSIONS)
        )
    return "{{" + _EXPRESSIONS[name] + "}}"
