"""Follows the tutorial: saves its files, types its commands, and expects what it shows. `…` stands for anything."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from tests.support.manual import REPOSITORY, examples, transcript


def shows(output, shown):
    lines = (
        re.escape(line).replace("…", ".*") + r" *\n" if line != "…" else r"(?:.*\n)*" for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), output)


def type_in(command, workspace, monkeypatch):
    """What the terminal then shows."""
    match shlex.split(command):
        case ["cd", folder]:
            monkeypatch.chdir(folder)
        case ["export", setting]:
            monkeypatch.setenv(*setting.split("=", 1))
        case ["seamline", *arguments, ">", file]:
            Path(file).write_text(workspace.seamline(*arguments).out)
        case ["seamline", *arguments]:
            result = workspace.seamline(*arguments)
            return result.out or result.err
        case _:
            return subprocess.run(["bash", "-c", command], check=True, stdout=subprocess.PIPE, text=True).stdout
    return ""


def test_every_step_does_what_the_tutorial_says(workspace, monkeypatch, partner):
    monkeypatch.delenv("SEAMLINE_PROJECT")
    monkeypatch.setenv("GNUPGHOME", os.fspath(partner.home))
    for example in examples(pages=[REPOSITORY / "docs/tutorial.md"]):
        if saved := re.search("Save this as `(.+)`:$", example.lead):
            workspace.write(Path(saved[1]).absolute(), example.text)
        for command, shown in transcript(example) if example.language == "console" else ():
            output = type_in(command, workspace, monkeypatch)
            assert shows(output, shown), f"{example}: {command}\n{output}"

    assert len(Path("out/2025-03-01/audience.csv").read_text().splitlines()) == 3
