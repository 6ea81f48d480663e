"""Templates, patterns and the project file."""

import json
import tempfile
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from pathlib import Path

from babel.dates import format_datetime
from pydantic import TypeAdapter
from ruamel.yaml import YAML

from seamline.config.export_paths import lay_out, outline, path_values
from seamline.config.joda import format_moment
from seamline.config.loader import load_project
from seamline.config.templates import Pattern, pattern_for_day, render
from seamline.errors import ConfigError
from seamline.sources.files.matching import find
from seamline.stores.folder import FolderStore
from tests.fuzz.making import damaged, moment, words

_FIELDS = [
    "yyyy",
    "yy",
    "M",
    "MM",
    "MMM",
    "MMMM",
    "d",
    "dd",
    "D",
    "DDD",
    "EEE",
    "EEEE",
    "H",
    "HH",
    "hh",
    "a",
    "mm",
    "ss",
]
_GAPS = ["-", "/", " ", ":", "_", "'T'", "'at'", "-''-", "'o''clock'", "年"]
_SYNTAX = [
    *("{{", "}}", "{{", "}}", "{", "}", "|", ":", "'", '"', "/", ".", "..", "*", " ", "\\", "\n", "\0", "’"),
    *("day", "now", "format", "local", "next_day", "file_number", "column.a", "yyyy", "MM", "UTC", ".csv", ".zip"),
    *("{{day}}", "{{now|format:'", "{{day|local:'", "'}}", "{yyyy}", "ZZZ", "../"),
]
_YAML = [
    *("&a ", "*a", "<<: ", "? ", "- ", ": ", "{", "[", "!!set ", "!!binary ", "!x ", "!!int ", "!!timestamp ", "|"),
    *(
        "\n",
        "\t",
        "\0",
        "'",
        '"',
        "---\n",
        "%YAML 1.1\n",
        "%YAML 9.9\n---\n",
        "2025-13-45",
        "0x",
        "\\U99999999",
        "&a [*a]",
    ),
]
_VALUES = [
    *(None, True, -1, 0, 1.5, 10**30, "", " ", "\0", "a" * 300, [], {}, [[]], [None], {"a": None}, {"": {}}, [{}]),
    *("99999999999999d", "9" * 5000 + "s", "{{", "{{day|x}}", "~nobody/a", "http://[", "s3://", "sftp://@:x/", "../a"),
    *("* * *", "0 0 31 2 *", "(", "decimal(0,0)", "²", "Europe", "a.b", "@daily", "1e999", "http://a:99999/"),
]


def joda_agrees_with_babel(rng):
    pattern = "".join(rng.choice(_FIELDS) + rng.choice(_GAPS) for _ in range(rng.randrange(1, 6)))
    when = moment(rng)
    assert format_moment(when, pattern) == format_datetime(when, pattern, locale="en_US"), pattern


def a_template_agrees_with_strftime(rng):
    when, text, days = moment(rng), words(rng, "a/._|:' é"), rng.randrange(3)
    quote, gap = rng.choice(("''", '""', "‘’")), rng.choice(("", " "))
    filters = f"{gap}|{gap}next_day" * days + f"|format:{gap}{quote[0]}yyyy/MM/dd HH:mm{quote[1]}"
    value = words(rng, _SYNTAX)
    rendered = render(f"{text}{{{{{gap}day{filters}{gap}}}}}{text}{{{{name}}}}", {"day": when, "name": value})
    assert rendered == f"{text}{when + timedelta(days):%Y/%m/%d %H:%M}{text}{value}"


def an_export_path_is_refused_or_stays_inside(rng):
    path = words(rng, _SYNTAX, 10) + rng.choice(("", ".csv"))
    try:
        layout = lay_out(path, words(rng, _SYNTAX, 2), rng.choice((None, "day")), rng.choice((None, "csv")))
    except ValueError:
        return
    rendered = outline(layout.template, path_values("p", "e", "t", "t", moment(rng), 1))
    assert not {"", ".", ".."} & set(rendered.split("/")), path
    assert layout.template.startswith(layout.manifest_folder)


@cache
def _patterns():
    return TypeAdapter(Pattern)


def a_file_pattern_is_refused_or_stays_inside(rng):
    try:
        pattern = _patterns().validate_python(words(rng, _SYNTAX, 6))
    except ValueError:
        return
    path = pattern_for_day(pattern, date(2025, 1, 1) + timedelta(rng.randrange(999)))
    assert ".." not in f"{path}".split("/") and not path.startswith("/"), pattern  # noqa: PT018


def wildcards_agree_with_a_plain_matcher(rng):
    names = {"a" + words(rng, "aab.[?+\n") for _ in range(8)} | {"a" * 200}
    pattern = rng.choice(("a", "*")) + rng.choice((words(rng, "**ab.[?+"), "*a" * 12 + "*b"))
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            Path(folder, name).touch()
        found = [match.entry.path for match in find(FolderStore(Path(folder)), pattern)]
    assert found == sorted(name for name in names if _matches(pattern, name)), pattern


def _matches(pattern, name):
    reached = {0}
    for mark in pattern:
        if mark == "*":
            reached = set(range(min(reached, default=999), len(name) + 1))
        else:
            reached = {place + 1 for place in reached if name[place : place + 1] == mark}
    return len(name) in reached


@cache
def _example():
    text = files("seamline_example").joinpath("seamline.yaml").read_text()
    return text, json.dumps(YAML(typ="safe").load(text), default=str)


def _load(text):
    with tempfile.TemporaryDirectory() as folder, suppress(ConfigError):
        Path(folder, "seamline.yaml").write_text(text)
        load_project(Path(folder))


def damaged_yaml_is_a_config_error(rng):
    lines = _example()[0].splitlines(keepends=True)
    start = rng.randrange(len(lines))
    _load(damaged(rng, "name: a\n" + "".join(lines[start : start + rng.randrange(12)]), _YAML))


def _places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from _places(value)


def a_wrong_setting_is_a_config_error(rng):
    project = json.loads(_example()[1])
    places = list(_places(project))
    keys = [key for _, key in places if isinstance(key, str)]
    for node, key in rng.sample(places, rng.choice((1, 8, 30))):
        other, other_key = rng.choice(places)
        value = json.loads(json.dumps(rng.choice((*_VALUES, other[other_key], words(rng, _SYNTAX)))))
        node[rng.choice((key, key, rng.choice(keys))) if isinstance(node, dict) else key] = value
    _load(json.dumps(project))
