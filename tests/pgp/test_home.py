import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.loopback import wait_for

SCRIPT = """
import io, sys
from seamline.config.pgp import Decryption
from seamline.pgp import open_keyring

with open_keyring(Decryption(key_file="keys/private.asc", passphrase_env="PGP_PASSPHRASE"), None) as keyring:
    with keyring.decrypt(open("message", "rb")) as plain:
        print(plain.read().decode(), flush=True)
    sys.stdin.readline()
"""


def running_in(home):
    return [process for process in psutil.process_iter(["cmdline"]) if str(home) in (process.info["cmdline"] or ())]


@pytest.mark.usefixtures("pgp_project")
@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("temporary", ["", "long" * 40])
def test_nothing_is_left_behind(workspace, pgp_key, tmp_path, killed, temporary):
    workspace.write("message", pgp_key.encrypt(b"hello"))
    user = tmp_path / "user"
    (user / temporary).mkdir(parents=True)
    variables = {**os.environ, "HOME": str(user), "GNUPGHOME": str(user), "TMPDIR": str(user / temporary)}
    if not temporary:
        del variables["TMPDIR"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], env=variables, start_new_session=True, **pipes) as run:
        assert run.stdout.readline() == b"hello\n"
        (janitor,) = psutil.Process(run.pid).children()
        home = Path(janitor.cmdline()[-1])
        assert "gpg-agent" in [process.name() for process in running_in(home)]
        assert home.stat().st_mode & 0o777 == 0o700
        if killed:
            os.killpg(run.pid, signal.SIGKILL)
    assert killed or not home.exists()
    wait_for(lambda: not (home.exists() or running_in(home)), longest_pause=0.1)
    assert [path.name for path in user.rglob("*")] == [temporary] * bool(temporary)
