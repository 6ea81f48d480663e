"""The demo works from an installed copy, with no checkout in sight."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
UV = REPOSITORY / ".tools/bin/uv"


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def built_wheel(folder):
    call(UV, "build", "--wheel", "--out-dir", folder, cwd=REPOSITORY)
    [wheel] = folder.glob("*.whl")
    return wheel


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "seamline-demo")
    shutil.copytree(REPOSITORY, folder, ignore=ignored)
    shutil.copy(REPOSITORY / ".gitignore", folder)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.server
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_from_an_installed_copy(tmp_path, source):
    package = source(tmp_path / "source")
    call(UV, "venv", "--python", sys.executable, "environment", cwd=tmp_path)
    pins = ("--constraints", REPOSITORY / "requirements.txt")
    call(UV, "pip", "install", "--python", "environment", *pins, package, cwd=tmp_path)
    shutil.rmtree(tmp_path / "source")

    done = call(tmp_path / "environment/bin/seamline", "demo", "my demo", "--records", "5000", cwd=tmp_path)
    assert float(re.search(r"F1 (\S+)", done.stdout)[1]) > 0.9
    assert done.stderr.count("✓ export") == 4
    assert done.stderr.count("✓ attribution") == 2
    assert re.search(r"events → [\d,]+ visits; revenue by channel: \w+ \d+%", done.stdout)
    assert "DAG TEST" not in done.stdout + done.stderr
    exports = re.findall(r"my demo/out/\S+", done.stdout)
    assert [Path(path).name for path in exports] == ["everyone.parquet", "win_back_0000001.csv"]
    assert all((tmp_path / path).stat().st_size > 1000 for path in exports)
