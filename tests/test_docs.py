import re
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent


def test_generated_files_are_current(tmp_path):
    (tmp_path / "docs").mkdir()
    subprocess.run(["make", "--silent", "generated", f"INTO={tmp_path}"], cwd=REPOSITORY, check=True)
    for name in ("requirements.txt", "docs/project-file.md", "docs/seamline.schema.json"):
        assert (tmp_path / name).read_text() == (REPOSITORY / name).read_text(), "run `make generated`"


@pytest.mark.parametrize(
    "page", [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_project_is_valid(workspace):
    workspace.configure(re.search(r"```yaml\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1])
    assert "is valid" in workspace.seamline("check").out
