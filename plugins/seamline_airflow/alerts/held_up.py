"""Says what waits on a set of steps, in the words of those who wait."""

from collections.abc import Iterable

from seamline.config.plan import Kind, Step

_RESULTS: dict[Kind, str] = {
    "land": "the raw landing",
    "users": "the users of events",
    "domain": "the domain SQL tables",
    "stitch": "Stitch",
    "forget": "requests to be erased",
    "attribution": "attribution",
    "refresh": "the customer 360 and segments",
}


def held_up(steps: Iterable[Step]) -> str:
    waiting = set(steps)
    results = [
        *_named("table", waiting, "load"),
        *(result for kind, result in _RESULTS.items() if any(step.kind == kind for step in waiting)),
        *_named("export", waiting, "export"),
    ]
    if not results:
        return "Nothing."
    text = "; ".join(results)
    return f"{text[0].upper()}{text[1:]}."


def _named(noun: str, steps: set[Step], kind: Kind) -> list[str]:
    names = sorted(f"`{step.name}`" for step in steps if step.kind == kind)
    return [f"the {noun}{'s' * (len(names) > 1)} {', '.join(names)}"] if names else []
