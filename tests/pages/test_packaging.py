"""What the plugin loads, and what the wheel holds of it."""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

pytestmark = pytest.mark.server

REPOSITORY = Path(__file__).parents[2]


def test_the_plugin_loads_nothing_heavy():
    heavy = ("polars", "pyarrow", "deltalake", "seamline_airflow.pages.app")
    script = f"import sys, seamline_airflow.plugin; print('heavy:', [name for name in {heavy} if name in sys.modules])"
    assert "heavy: []" in subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True).stdout


def test_the_wheel_has_the_templates_and_static_files(tmp_path):
    subprocess.run([REPOSITORY / ".tools/bin/uv", "build", "-q", "--wheel", "-o", tmp_path, REPOSITORY], check=True)
    [wheel] = tmp_path.glob("*.whl")
    folder = REPOSITORY / "plugins"
    files = [file for kind in ("templates", "static") for file in (folder / "seamline_airflow/pages" / kind).iterdir()]
    assert {str(file.relative_to(folder)) for file in files} <= set(ZipFile(wheel).namelist())
