"""The README and the docs, as tests read them."""

import re
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    language: str
    text: str
    lead: str
    """The paragraph before it, on one line."""

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def examples(*languages, pages=PAGES):
    """The fenced blocks in these languages, or else all of them."""
    found = []
    for page in pages:
        text = page.read_text()
        for block in _FENCE.finditer(text):
            before = text[: block.start()]
            lead = " ".join(before.rstrip().rpartition("\n\n")[2].split())
            found.append(Example(page, before.count("\n") + 1, block[1], block[2], lead))
    return [example for example in found if example.language in languages or not languages]


def prose(page):
    return _FENCE.sub("", page.read_text())


def transcript(example):
    """Each command of a `console` block, with what it prints."""
    return [step.partition("\n")[::2] for step in re.split(r"^\$ ", example.text, flags=re.MULTILINE)[1:]]
