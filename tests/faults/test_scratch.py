"""Temporary files hold plaintext, so they stay in TMPDIR and never stay long."""

import os
import subprocess
import sys

from seamline.scratch import scratch_folder

_ON_A_FULL_DISK = """
import resource, tempfile
from seamline.errors import explaining_outages
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
with explaining_outages():
    print(tempfile.gettempdir())
"""


def test_what_a_power_cut_left_is_removed_and_a_folder_in_use_is_not(tmp_path):
    for name in ("seamline-sql-0123abcd", "seamline-sql-notes"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "rows").touch()
    with scratch_folder("sql", tmp_path) as first:
        (first / "rows").touch()
        with scratch_folder("sql", tmp_path):
            assert (first / "rows").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["seamline-sql-notes"]


def test_a_full_tmpdir_is_not_swapped_for_another_folder(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    chosen = subprocess.check_output([sys.executable, "-B", "-c", _ON_A_FULL_DISK], env=environment, text=True)
    assert chosen.strip() == str(tmp_path)
