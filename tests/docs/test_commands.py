"""Every command that the docs show exists, with the options that they give it."""

import json
import re
import shlex
import subprocess
from importlib.util import find_spec

import pytest
import typer

from seamline_cli.main import make_app
from tests.support.manual import PAGES, REPOSITORY, examples, prose, transcript

SEAMLINE = typer.main.get_command(make_app())


def scripts(page):
    yield from (example.text for example in examples("sh", pages=[page]))
    yield from (command for example in examples("console", pages=[page]) for command, _ in transcript(example))


def commands(page, program):
    """What follows the program's name, in blocks and in the running text."""
    inline = (" ".join(span.split()) for span in re.findall("`([^`]+)`", prose(page)))
    for text in (*scripts(page), *inline):
        for rest in re.findall(rf"(?:^|\$\(|\| ){program} (.*)", text, re.MULTILINE):
            lexer = shlex.shlex(rest.replace("\\|", "/"), posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = [*lexer, "&"]
            yield words[: next(place for place, word in enumerate(words) if word in "&|<>)")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_seamline_has_the_commands_and_options(page):
    for words in commands(page, "seamline"):
        command = SEAMLINE
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        given = {word.strip("[]") for word in words if word.startswith(("--", "[--"))}
        assert given <= options | {"--debug", "--help"}, command.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_other_commands_are_sound(page):
    for script in scripts(page):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
        for connection in re.findall("AIRFLOW_CONN_\\w+='(.*?)'", script, re.DOTALL):
            assert json.loads(connection)["conn_type"]
    for target, *_ in commands(page, "make"):
        assert f"\n{target}:" in (REPOSITORY / "Makefile").read_text()
    for module in re.findall(r"python -m (tests[\w.]*)", page.read_text()):
        assert find_spec(module)
    for script in re.findall(r"benchmarks/[a-z0-9_/]+\.py", page.read_text()):
        assert (REPOSITORY / script).exists()
