"""Puts tables straight into a workspace's lake, for tests of what comes after loading and Stitch."""

import json

import pyarrow as pa


def put(workspace, name, rows):
    """Publish an Arrow table, or a dict of columns."""
    table = pa.table(rows)
    change = workspace.context().lake.table(name).change(table.schema)
    change.write([table])
    change.commit()


def declare(workspace, *feeds, settings=""):
    """A project with these feeds, whose tables the test fills with `put`."""
    lines = [f"  {name}: {{courier: office, files: x.csv, load: append, columns: {{id: string}}}}" for name in feeds]
    workspace.configure("\n".join(["name: test", "couriers: {office: {url: drops}}", "feeds:", *lines, settings]))


def query(workspace, text, *options):
    """The rows that `seamline sql` prints."""
    printed = workspace.seamline("sql", text, "--format", "jsonl", *options).out
    return [json.loads(line) for line in printed.splitlines()]
