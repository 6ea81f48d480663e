import subprocess
import sys

import pytest


@pytest.mark.server
@pytest.mark.timeout(1800)
def test_a_run_after_each_kind_of_fault_gives_what_an_undisturbed_run_does(request):
    command = [sys.executable, "-m", "tests.faults", "--faults", "26", "--no-bucket-lake"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "26 of 26 faults passed" in done.stdout
