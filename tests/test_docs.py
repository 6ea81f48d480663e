import re
import subprocess

import pytest

from seamline.config import tags
from tests.support.manual import PAGES, REPOSITORY, prose


def test_generated_files_are_current(tmp_path):
    (tmp_path / "docs").mkdir()
    subprocess.run(["make", "--silent", "generated", f"INTO={tmp_path}"], cwd=REPOSITORY, check=True)
    for name in ("requirements.txt", "docs/project-file.md", "docs/commands.md", "docs/seamline.schema.json"):
        assert (tmp_path / name).read_text() == (REPOSITORY / name).read_text(), "run `make generated`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert [page.name for page in others if f"(docs/{page.name})" not in readme.read_text()] == []


def test_every_tag_is_described():
    named = set(re.findall("`(?:txn-item/)?([^`]*)`", (REPOSITORY / "docs/tags.md").read_text()))
    known = (*tags.PROFILE_TAGS, *tags.RECORD_TAGS, *tags.TRANSACTION_TAGS, *tags.CONSENT_TAGS)
    assert [tag for tag in known if tag.removeprefix("txn-item/") not in named] == []


def test_the_architecture_names_modules_that_exist():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    named = re.findall(r"`([a-z_/0-9]+(?:/|\.py))`", page[page.index("Imports go one way") : page.index("## The plan")])
    roots = [REPOSITORY / "include/seamline", REPOSITORY / "plugins", REPOSITORY]
    assert named
    assert [path for path in named if not any((root / path).exists() for root in roots)] == []
